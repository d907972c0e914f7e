//! rayon, parking_lot and crossbeam-epoch.

use crate::migration::*;
use crate::support::*;
use crossbeam_epoch::{self as epoch, Atomic, Owned};
use parking_lot::{Condvar, Mutex, ReentrantMutex, RwLock, RwLockUpgradableReadGuard};
use rayon::prelude::*;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn rayon_works_for_goroutines_and_its_jobs_can_wake_them() {
    run(|| {
        wanderers(|index| {
            for _ in 0..10 {
                let (sender, receiver) = gmp::chan::bounded(0);
                rayon::in_place_scope(|scope| {
                    scope.spawn(move |_| sender.send(index).unwrap());
                    migrate();
                    assert_eq!((receiver.recv(), rayon::current_thread_index()), (Ok(index), None));
                });
                assert_eq!((0..1000).into_par_iter().map(|n| n * index).sum::<usize>(), 499_500 * index);
            }
        });
    });
}

#[test]
fn parking_lots_locks_exclude_while_their_holder_moves() {
    run(|| {
        let (mutex, rw_lock, reentrant) = (Mutex::new(0), RwLock::new(0), ReentrantMutex::new(Cell::new(0)));
        wanderers(|_| {
            for _ in 0..5 {
                let mut guard = mutex.lock();
                *guard = (*guard + 1, migrate()).0;
                drop(guard);

                let reading = rw_lock.upgradable_read();
                let next = (*reading + 1, migrate()).0;
                *RwLockUpgradableReadGuard::upgrade(reading) = next;

                let outer = reentrant.lock();
                let next = (outer.get() + 1, migrate()).0;
                reentrant.try_lock().expect("it is still the owner").set(next);
            }
        });
        assert_eq!([*mutex.lock(), *rw_lock.read(), reentrant.lock().get()], [5 * WANDERERS; 3]);
    });
}

#[test]
fn parking_lots_condvar_wakes_goroutines_in_turn() {
    run(|| {
        let (turn, changed) = (Mutex::new(0), Condvar::new());
        wanderers(|index| {
            for round in 0..3 {
                let mut turn = turn.lock();
                changed.wait_while(&mut turn, |turn| *turn != round * WANDERERS + index);
                migrate();
                *turn += 1;
                changed.notify_all();
            }
        });
        assert_eq!(*turn.lock(), 3 * WANDERERS);
    });
}

#[test]
fn an_epoch_guard_protects_across_moves_and_garbage_is_collected() {
    const ROUNDS: usize = 20;
    static DROPPED: [AtomicUsize; WANDERERS * ROUNDS + 1] = [const { AtomicUsize::new(0) }; _];
    struct Node(usize);
    impl Drop for Node {
        fn drop(&mut self) {
            DROPPED[self.0].fetch_add(1, SeqCst);
        }
    }
    run(|| {
        let shared = Atomic::new(Node(WANDERERS * ROUNDS));
        wanderers(|index| {
            for round in 0..ROUNDS {
                assert!(!epoch::is_pinned());
                let guard = epoch::pin();
                // SAFETY: the pointer is never null, and a node is destroyed only by deferral, once it is unlinked.
                unsafe {
                    let seen = shared.load(SeqCst, &guard).deref().0;
                    guard.defer_destroy(shared.swap(Owned::new(Node(index * ROUNDS + round)), SeqCst, &guard));
                    guard.flush();
                    migrate();
                    assert_eq!((epoch::is_pinned(), DROPPED[seen].load(SeqCst)), (true, 0));
                }
            }
        });
        // SAFETY: all who used it have been joined.
        drop(unsafe { shared.into_owned() });
        eventually(|| (epoch::pin().flush(), DROPPED.iter().all(|count| count.load(SeqCst) == 1)).1);
    });
}
