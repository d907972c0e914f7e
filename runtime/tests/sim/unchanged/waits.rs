//! std's locks, channels, sleeps and clocks.

use crate::fixtures::{fails, outcomes, passes, watched};
use crate::support::{HOUR, assert_contains, child, ms};
use gmp::sim::{self, Explorer, FailureKind};
use gmp::{Backend, go, scope};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock, RwLock, mpsc};
use std::thread;
use std::time::{Instant, SystemTime};

#[test]
fn locks_may_be_held_across_a_switch_and_are_taken_in_every_order() {
    needs_interception!();
    let orders = outcomes(|| {
        let (order, table, once) = (Mutex::new(String::new()), RwLock::new(0), OnceLock::new());
        let work = |name| {
            once.get_or_init(gmp::yield_now);
            let (mut order, mut count) = (order.lock().unwrap(), table.write().unwrap());
            thread::yield_now();
            order.push(name);
            *count += 1;
        };
        scope(|s| "abc".chars().for_each(|name| _ = s.spawn(move || work(name))));
        assert_eq!(*table.read().unwrap(), 3);
        order.into_inner().unwrap()
    });
    assert_eq!(orders, ["abc", "acb", "bac", "bca", "cab", "cba"]);
}

#[test]
fn channels_barriers_and_park_hand_over() {
    needs_interception!();
    passes(|| {
        let ((tx, rx), barrier, is_set) = (mpsc::sync_channel(0), Barrier::new(2), AtomicBool::new(false));
        scope(|s| {
            s.spawn(|| {
                tx.send(thread::current()).unwrap();
                while !is_set.load(SeqCst) {
                    thread::park();
                }
                barrier.wait();
            });
            let parked = rx.recv().unwrap();
            is_set.store(true, SeqCst);
            parked.unpark();
            barrier.wait();
        });
    });
}

#[test]
fn every_clock_and_timeout_follows_virtual_time() {
    needs_interception!();
    passes(|| {
        let (start, date, (_tx, rx), lock) = (Instant::now(), SystemTime::now(), mpsc::channel::<()>(), Mutex::new(()));
        assert_eq!(start, gmp::time::now());
        thread::sleep(HOUR);
        thread::park_timeout(HOUR);
        gmp::blocking(|| thread::sleep(HOUR));
        assert!(rx.recv_timeout(HOUR).is_err());
        assert!(Condvar::new().wait_timeout(lock.lock().unwrap(), HOUR).unwrap().1.timed_out());
        assert_eq!([start.elapsed(), date.elapsed().unwrap(), gmp::time::now() - start], [5 * HOUR; 3]);
    });
}

#[test]
fn a_spin_on_the_clock_ends() {
    needs_interception!();
    watched(|| {
        let spin = || {
            let start = Instant::now();
            while start.elapsed() < ms(5) {}
        };
        sim::explore(2, spin).unwrap();
    });
}

#[test]
fn one_notification_wakes_either_waiter_and_not_both() {
    needs_interception!();
    let firsts = outcomes(|| {
        let (woken, changed) = (Mutex::new(Vec::new()), Condvar::new());
        let wait = |name| changed.wait(woken.lock().unwrap()).unwrap().push(name);
        scope(|s| {
            s.spawn(|| wait('a'));
            thread::sleep(HOUR);
            s.spawn(|| wait('b'));
            thread::sleep(HOUR);
            changed.notify_one();
            thread::sleep(HOUR);
            let first = woken.lock().unwrap().clone();
            changed.notify_all();
            first
        })
    });
    assert_eq!(firsts, [['a'], ['b']]);
}

const LINE_OF_LOCK: u32 = line!() + 6;

fn lock_in_both_orders() {
    let locks = [Mutex::new(()), Mutex::new(())];
    let take = |first: usize| {
        let _held = (locks[first].lock(), gmp::checkpoint());
        drop(locks[1 - first].lock());
    };
    scope(|s| {
        s.spawn(|| take(0));
        take(1);
    });
}

#[test]
fn a_deadlock_that_main_is_in_is_returned_with_its_place_and_replays() {
    needs_interception!();
    let failure = fails(FailureKind::Deadlock, lock_in_both_orders);
    if gmp::run(|| gmp::Handle::current().backend()) == Backend::Fibers {
        assert_contains(&failure, &format!("waits.rs:{LINE_OF_LOCK}"));
    }
    assert_eq!(sim::replay(failure.seed(), lock_in_both_orders).unwrap_err().to_string(), failure.to_string());
}

#[test]
fn a_main_that_is_left_behind_keeps_what_it_owns() {
    needs_interception!();
    let owned = Arc::new(());
    let own = owned.clone();
    let program = move || drop((own.clone(), lock_in_both_orders()));
    let failure = watched(|| Explorer::new().explore_owned(1000, program)).unwrap_err();
    assert_eq!((failure.kind(), Arc::strong_count(&owned)), (FailureKind::Deadlock, 3));
}

#[test]
fn a_main_that_may_borrow_is_not_left_behind() {
    needs_interception!();
    let ended = child(|| {
        let (lock, never) = (Mutex::new(()), Condvar::new());
        _ = sim::explore(1, || drop(never.wait(lock.lock().unwrap())));
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "deadlock");
    assert_contains(&ended.stderr, "explore_owned");
}

#[test]
fn a_goroutine_that_sleeps_in_a_loop_after_main_is_a_leak() {
    needs_interception!();
    let program = || {
        go!(loop {
            thread::sleep(HOUR);
        });
    };
    assert_eq!(
        watched(move || Explorer::new().step_limit(100).explore(1, program)).unwrap_err().kind(),
        FailureKind::Leak
    );
}

#[test]
fn a_main_is_not_left_behind_with_a_guard_of_no_size() {
    needs_interception!();
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {}
    }

    let ended = child(|| {
        let guard = Guard;
        _ = sim::explore(1, move || (&guard, thread::park()).1);
    })
    .run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "explore_owned");
}
