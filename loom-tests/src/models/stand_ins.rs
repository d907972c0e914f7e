//! The stand-ins must allow what the real things allow, or the other models prove too little.

use crate::model::{check, spawn};
use crate::sys::barrier::{heavy, light};
use crate::sys::parker::Parker;
use crate::sys::sync::{Arc, AtomicBool, AtomicU8, Injector, Ordering::*, fence};
use std::sync::atomic;

fn is_possible(model: impl Fn() -> bool + Send + Sync + 'static) -> bool {
    let is_seen = Arc::new(atomic::AtomicBool::new(false));
    let witness = is_seen.clone();
    check(3, move || _ = witness.fetch_or(model(), Relaxed));
    is_seen.load(Relaxed)
}

/// Dekker's shape, with these between each side's store and its load.
fn both_can_miss(one: fn(), other: fn()) -> bool {
    is_possible(move || {
        let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
        let misses = |flags: &[AtomicBool; 2], side: usize, barrier: fn()| {
            flags[side].store(true, Relaxed);
            barrier();
            !flags[1 - side].load(Relaxed)
        };
        let theirs = flags.clone();
        let other = spawn(move || misses(&theirs, 1, other));
        misses(&flags, 0, one) & other.join().unwrap()
    })
}

#[test]
fn a_light_barrier_pairs_only_with_a_heavy_one() {
    assert!(!both_can_miss(light, heavy));
    assert!(!both_can_miss(heavy, light));
    assert!(!both_can_miss(heavy, || fence(SeqCst)));
    assert!(both_can_miss(light, light));
    assert!(both_can_miss(light, || fence(SeqCst)));
}

#[test]
fn a_write_that_follows_a_load_is_tried_ahead_of_other_loads() {
    assert!(is_possible(|| {
        let number = Arc::new(AtomicU8::new(0));
        let theirs = number.clone();
        spawn(move || theirs.fetch_update(Relaxed, Relaxed, |number| Some(number + 1)));
        number.load(Relaxed) == 1
    }));
}

#[test]
fn neither_an_unpark_nor_a_push_orders_a_thread_that_does_not_take_it() {
    assert!(is_possible(|| {
        let (shared, me) = (Arc::new((AtomicBool::new(false), Injector::new())), Parker::default());
        let theirs = shared.clone();
        spawn(move || {
            theirs.0.store(true, Relaxed);
            me.unpark();
            theirs.1.push(());
        });
        !shared.1.is_empty() && !shared.0.load(Relaxed)
    }));
}
