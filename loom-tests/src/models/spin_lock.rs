use crate::model::{Plain, check, spawn};
use crate::sys::real_spin_lock::SpinLock;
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
