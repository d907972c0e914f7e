//! Variables that each of loom's threads, and each fiber, has a copy of. Their destructors never run.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::rc::Rc;

/// The values of one thread or fiber, by the addresses of their keys.
#[derive(Default)]
pub struct Locals(RefCell<Vec<(usize, Box<dyn Any>)>>);

thread_local! {
    static ALL: RefCell<Vec<Rc<Locals>>> = const { RefCell::new(Vec::new()) };
}

loom::thread_local! {
    static ACTIVE: Cell<*const Locals> = Cell::new(new());
}

pub fn reset() {
    ALL.take();
}

/// They last until the model's next run.
pub fn new() -> *const Locals {
    let locals = Rc::default();
    ALL.with_borrow_mut(|all| all.push(Rc::clone(&locals)));
    Rc::as_ptr(&locals)
}

pub fn active() -> *const Locals {
    ACTIVE.with(Cell::get)
}

pub fn activate(locals: *const Locals) {
    ACTIVE.with(|active| active.set(locals));
}

pub struct Key<T>(pub fn() -> T);

impl<T: 'static> Key<T> {
    pub fn with<R>(&'static self, access: impl FnOnce(&T) -> R) -> R {
        // SAFETY: the locals last for the whole run.
        let (values, key) = (unsafe { &(*active()).0 }, std::ptr::from_ref(self).addr());
        if !values.borrow().iter().any(|(other, _)| *other == key) {
            let value = Box::new(ManuallyDrop::new(self.0()));
            values.borrow_mut().push((key, value));
        }
        let value = values.borrow().iter().find(|(other, _)| *other == key).map(|(_, value)| &raw const **value);
        // SAFETY: a value is boxed, and stays for the whole run.
        access(unsafe { &*value.unwrap() }.downcast_ref::<ManuallyDrop<T>>().unwrap())
    }

    pub fn try_with<R>(&'static self, access: impl FnOnce(&T) -> R) -> Result<R, Infallible> {
        Ok(self.with(access))
    }
}

macro_rules! fiber_local {
    ($(#[$attribute:meta])* static $name:ident: $type:ty = $value:expr $(;)?) => {
        $(#[$attribute])*
        static $name: $crate::sys::locals::Key<$type> = $crate::sys::locals::Key(|| $value);
    };
}
pub(crate) use fiber_local;

/// No destructor of a local runs, so none is used late.
pub struct LateLocal<T>(std::marker::PhantomData<fn() -> T>);

impl<T> LateLocal<T> {
    pub const fn new() -> Self {
        Self(std::marker::PhantomData)
    }

    pub fn get_or_init(&self, _: impl FnOnce() -> T) -> std::ptr::NonNull<T> {
        unreachable!()
    }
}
