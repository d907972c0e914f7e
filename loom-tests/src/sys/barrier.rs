//! The asymmetric barrier. Each thread has a location for its `light`s, and only a `heavy` touches another's. So a
//! `light` pairs with a `heavy`, and with neither a fence nor another `light`.

use loom::sync::atomic::{AtomicU8, Ordering::*, fence};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

thread_local! {
    static LOCATIONS: RefCell<Rc<[AtomicU8]>> = RefCell::default();
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

loom::thread_local! {
    static OWN: usize = TAKEN.replace(TAKEN.get() + 1);
}

/// Here the barrier needs no registering.
pub fn prepare() {}

pub fn reset() {
    LOCATIONS.set((0..loom::MAX_THREADS).map(|_| AtomicU8::new(0)).collect());
    TAKEN.set(0);
}

pub fn light() {
    LOCATIONS.with_borrow(Rc::clone)[OWN.with(|own| *own)].swap(0, AcqRel);
}

pub fn heavy() {
    fence(SeqCst);
    for location in LOCATIONS.with_borrow(Rc::clone).iter() {
        location.swap(0, AcqRel);
    }
    fence(SeqCst);
}
