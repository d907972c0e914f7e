use crate::model::{Plain, check, spawn};
use crate::sys::real::biased_lock::{BiasedLock, Seat};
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
fn check_bias(preemptions: usize, uses: [usize; 2], is_other_seated: bool) {
    fn add(lock: &BiasedLock<Plain<usize>>, seat: Option<&'static Seat>, count: usize) {
        // SAFETY: each thread has its own seat.
        (0..count).for_each(|_| unsafe { lock.lock(seat, |_| ()) }.add_one());
    }
    check(preemptions, move || {
        let [own, other] = [(); 2].map(|()| Some(&*Box::leak(Box::<Seat>::default())));
        let lock = Arc::new(BiasedLock::new(Plain::default()));
        add(&lock, own, 1);
        let theirs = lock.clone();
        let thread = spawn(move || add(&theirs, other.filter(|_| is_other_seated), uses[1]));
        add(&lock, own, uses[0]);
        thread.join().unwrap();
        // SAFETY: there is no seat.
        assert_eq!(unsafe { lock.lock(None, |_| ()) }.get(), 1 + uses[0] + uses[1]);
    });
}

#[test]
fn a_bias_is_revoked_only_while_its_seat_is_outside() {
    check_bias(4, [2, 1], false);
}

#[test]
fn a_bias_passes_to_another_seat_behind_the_first_ones_back() {
    check_bias(3, [1, 4], true);
}
