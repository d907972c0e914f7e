//! Locks that threads outside the simulation hold.

use crate::fixtures::passes;
use crate::support::{Latch, ms, watchdog};
use gmp::sim;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex, mpsc};
use std::thread;

/// The order in which three goroutines get through `use_lock`, under each of some seeds. A timeout fails the run.
fn orders(use_lock: impl Fn() + Sync + Send) -> Vec<u32> {
    let order = gmp::sync::Mutex::new(Vec::new());
    let program = || {
        let (tx, rx) = gmp::chan::unbounded();
        gmp::scope(|s| {
            for name in 0..3 {
                let (tx, use_lock) = (tx.clone(), &use_lock);
                s.spawn(move || {
                    use_lock();
                    tx.send(name)
                });
            }
            (0..3).for_each(|_| order.lock().push(rx.recv_timeout(ms(100)).unwrap()));
        });
    };
    sim::explore(30, program).unwrap();
    order.into_inner()
}

/// The same while an outside thread holds the lock, from before the first run until a while after that has come to it.
fn orders_while_held<G>(take: impl Fn() -> G + Sync + Send) -> Vec<u32> {
    let (taken, wanted) = (Latch::new(1), AtomicBool::new(false));
    thread::scope(|threads| {
        threads.spawn(|| {
            let _held = take();
            taken.signal();
            while !wanted.load(SeqCst) {
                thread::sleep(ms(1));
            }
            thread::sleep(ms(50));
        });
        taken.block_thread();
        orders(|| {
            wanted.store(true, SeqCst);
            drop(take());
        })
    })
}

#[test]
fn a_static_lock_that_is_held_outside_changes_no_run() {
    needs_interception!();
    static LOCK: Mutex<()> = Mutex::new(());
    watchdog(|| {
        let expected = orders(|| ());
        assert_eq!(orders_while_held(|| LOCK.lock()), expected);
        assert_eq!(orders_while_held(|| std::io::stdout().lock()), expected);
    });
}

#[test]
fn nor_does_one_that_goroutines_have_contended_for_before() {
    needs_interception!();
    static LOCK: Mutex<()> = Mutex::new(());
    watchdog(|| {
        orders(|| drop((LOCK.lock(), gmp::checkpoint())));
        assert_eq!(orders_while_held(|| LOCK.lock()), orders(|| ()));
    });
}

#[test]
fn nor_does_a_thread_that_keeps_taking_one() {
    needs_interception!();
    static LOCK: Mutex<()> = Mutex::new(());
    watchdog(|| {
        let is_over = AtomicBool::new(false);
        let seen = thread::scope(|threads| {
            threads.spawn(|| {
                while !is_over.load(SeqCst) {
                    drop((LOCK.lock(), thread::yield_now()));
                    thread::yield_now();
                }
            });
            let seen = orders(|| drop(LOCK.lock()));
            is_over.store(true, SeqCst);
            seen
        });
        assert_eq!(seen, orders(|| ()));
    });
}

#[test]
fn a_lazy_lock_that_takes_long_to_fill_fails_no_run() {
    needs_interception!();
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static SLOW: LazyLock<()> = LazyLock::new(|| {
        HAS_BEGUN.store(true, SeqCst);
        thread::sleep(ms(3500));
    });
    watchdog(|| {
        let filler = thread::spawn(|| *SLOW);
        crate::support::eventually(|| HAS_BEGUN.load(SeqCst));
        assert_eq!(orders(|| *SLOW).len(), 90);
        filler.join().unwrap();
    });
}

#[test]
fn a_goroutine_may_wait_in_std_for_a_quick_thread_that_it_has_started() {
    needs_interception!();
    passes(|| {
        let (tx, rx) = mpsc::channel();
        thread::scope(|threads| {
            threads.spawn(move || tx.send(7));
            assert_eq!(rx.recv_timeout(ms(10)), Ok(7));
        });
    });
}

#[test]
fn an_unlock_wakes_a_real_goroutine() {
    needs_interception!();
    static LOCK: Mutex<()> = Mutex::new(());
    watchdog(|| {
        let (real, is_held) = (crate::support::runtime(1), std::sync::Arc::new(AtomicBool::new(false)));
        let shared = is_held.clone();
        let waiter = real.spawn(move || {
            while !shared.load(SeqCst) {
                gmp::yield_now();
            }
            drop(LOCK.lock());
        });
        let program = || {
            let _held = LOCK.lock();
            is_held.store(true, SeqCst);
            while waiter.goroutine().state() != gmp::State::Waiting {}
        };
        sim::explore(1, program).unwrap();
        waiter.join().unwrap();
    });
}
