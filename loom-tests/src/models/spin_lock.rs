use crate::model::{Plain, check, spawn};
use crate::sys::real::biased_lock::{BiasOwner, BiasedLock};
use crate::sys::real::spin_lock::SpinLock;
use std::sync::Arc;

#[test]
fn one_holder_at_a_time_sees_what_the_last_one_wrote() {
    check(4, || {
        let lock = Arc::new(SpinLock::new(Plain::default()));
        let theirs = lock.clone();
        let other = spawn(move || theirs.lock().add_one());
        lock.lock().add_one();
        lock.lock().add_one();
        other.join().unwrap();
        assert_eq!(lock.lock().get(), 3);
    });
}

/// The first streak is one use long, and the second two.
fn check_bias(preemptions: usize, uses: [usize; 2], other_has_owner: bool) {
    fn add(lock: &BiasedLock<Plain<usize>>, owner: Option<&'static BiasOwner>, count: usize) {
        // SAFETY: each thread has its own owner.
        (0..count).for_each(|_| unsafe { lock.lock(owner, |_| ()) }.add_one());
    }
    check(preemptions, move || {
        let [own, other] = [(); 2].map(|()| Some(&*Box::leak(Box::<BiasOwner>::default())));
        let lock = Arc::new(BiasedLock::new(Plain::default()));
        add(&lock, own, 1);
        let theirs = lock.clone();
        let thread = spawn(move || add(&theirs, other.filter(|_| other_has_owner), uses[1]));
        add(&lock, own, uses[0]);
        thread.join().unwrap();
        // SAFETY: there is no owner.
        assert_eq!(unsafe { lock.lock(None, |_| ()) }.get(), 1 + uses[0] + uses[1]);
    });
}

#[test]
fn a_bias_is_revoked_only_while_its_owner_is_outside() {
    check_bias(4, [2, 1], false);
}

#[test]
fn a_bias_passes_to_another_owner_behind_the_first_ones_back() {
    check_bias(3, [1, 4], true);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "a biased lock is taken under another")]
fn a_nested_biased_lock_panics_in_a_debug_build() {
    check(0, || {
        let (owner, locks) = (Some(&*Box::leak(Box::<BiasOwner>::default())), [(); 2].map(BiasedLock::new));
        // SAFETY: there is only one thread.
        let lock = |index: usize| unsafe { locks[index].lock(owner, |_| ()) };
        std::mem::forget(lock(0));
        drop(lock(1));
    });
}
