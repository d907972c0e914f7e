//! An arena that orders nothing, and that gives each value out once. The values last until the model's next run.

use crate::model::Freeable;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::rc::Rc;

thread_local! {
    static VALUES: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

pub fn reset() {
    VALUES.take();
    TAKEN.set(0);
}

pub struct Arena<T>(PhantomData<fn(T) -> T>);

impl<T: Default + 'static> Arena<T> {
    pub const fn new() -> Self {
        Self(PhantomData)
    }

    fn values(&self) -> Vec<Rc<Freeable<T>>> {
        VALUES.with_borrow(|values| values.iter().map(|value| value.clone().downcast().unwrap()).collect())
    }

    /// Makes values ahead of their use. Loom lets a thread visit only those whose making happens before it.
    pub fn reserve(&self, count: usize) {
        while VALUES.with_borrow(Vec::len) < TAKEN.get() + count {
            let value = Rc::new(Freeable::new(T::default()));
            VALUES.with_borrow_mut(|values| values.push(value));
        }
    }

    pub fn take(&self, _most: usize, mut each: impl FnMut(NonNull<T>)) {
        self.reserve(1);
        each(NonNull::from(&**self.values()[TAKEN.replace(TAKEN.get() + 1)]));
    }

    pub unsafe fn give(&self, values: impl IntoIterator<Item = NonNull<T>>) {
        values.into_iter().for_each(drop);
    }

    pub fn for_each(&self, mut visit: impl FnMut(&T)) {
        self.values().iter().for_each(|value| visit(value));
    }

    /// Fails the model unless every access to the value's atomics happens before this.
    pub fn check_unused(&self, value: &T) {
        self.values().iter().find(|other| !other.is_freed() && std::ptr::eq(&****other, value)).unwrap().free();
    }
}
