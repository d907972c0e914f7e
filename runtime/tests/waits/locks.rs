//! The locks and their kin.

use crate::fixtures::*;
use crate::support::*;
use gmp::sync::{Barrier, Condvar, Mutex, Once, RwLock, RwLockWriteGuard, Semaphore, WaitGroup};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

/// Loses counts unless the caller is alone.
fn increment_slowly(count: &mut usize) {
    let before = *count;
    if before.is_multiple_of(16) {
        gmp::yield_now();
    }
    *count = before + 1;
}

#[test]
fn a_mutex_excludes_in_any_mix() {
    in_each_mix(|mix| {
        let count = Mutex::new(0);
        mix.run(6, |_| (0..200).for_each(|_| increment_slowly(&mut count.lock())));
        assert_eq!(count.into_inner(), 1200);
    });
}

#[test]
fn a_mutex_excludes_when_contention_follows_a_long_quiet() {
    run_on_each_procs(|| {
        let count = Mutex::new(0);
        for _ in 0..3 {
            (0..20_000).for_each(|_| *count.lock() += 1);
            let contend = || (0..50).for_each(|_| increment_slowly(&mut count.lock()));
            gmp::scope(|scope| (0..20).for_each(|_| drop(scope.spawn(contend))));
        }
        assert_eq!(count.into_inner(), 63_000);
    });
}

#[test]
fn a_waiter_that_has_starved_is_handed_the_mutex() {
    static IS_SERVED: Mutex<bool> = Mutex::new(false);
    with_procs(1, |runtime| {
        runtime.run(|| {
            let mut guard = IS_SERVED.lock();
            let waiter = waiting(|| *IS_SERVED.lock() = true);
            // The mutex is never free while the waiter runs, so only a hand-over gets it there.
            for _ in 0..2 {
                gmp::sleep(ms(2));
                eventually(|| waiter.is_finished() || waiter.goroutine().state() == gmp::State::Waiting);
                drop(guard);
                guard = IS_SERVED.lock();
            }
            assert!(*guard);
        });
    });
}

#[test]
fn a_held_lock_refuses_and_times_out_and_a_panic_does_not_poison_it() {
    in_goroutine(|| {
        let (mutex, rw_lock, semaphore) = (Mutex::new(1), RwLock::new(1), Semaphore::new(1));
        let message = panic_message(|| {
            let (_guards, start) = ((mutex.lock(), rw_lock.write(), semaphore.acquire()), Instant::now());
            assert!(mutex.is_locked() && mutex.try_lock().is_none() && semaphore.try_acquire().is_none());
            assert!(rw_lock.try_read().is_none() && rw_lock.try_write().is_none());
            assert!(mutex.try_lock_for(ms(1)).is_none() && semaphore.try_acquire_for(ms(1)).is_none());
            assert!(rw_lock.try_read_for(ms(1)).is_none() && rw_lock.try_write_for(ms(1)).is_none());
            assert!(start.elapsed() >= ms(4) && mutex.try_lock_until(start).is_none());
            assert_eq!(format!("{mutex:?} {rw_lock:?}"), "Mutex(<locked>) RwLock(<locked>)");
            panic_quietly::<()>();
        });
        assert_eq!(message, "on purpose");
        assert_eq!((*mutex.lock(), *rw_lock.write(), semaphore.available_permits()), (1, 1, 1));
    });
}

#[test]
fn readers_share_and_never_see_half_a_write_in_any_mix() {
    in_each_mix(|mix| {
        let (pair, all_reading) = (RwLock::new((0, 0)), Barrier::new(6));
        mix.run(6, |_| {
            drop((pair.read(), all_reading.wait()));
            for round in 0..100 {
                if round % 4 == 0 {
                    let mut pair = pair.write();
                    pair.0 += 1;
                    increment_slowly(&mut pair.1);
                }
                let pair = pair.read();
                assert_eq!(pair.0, pair.1);
            }
        });
        assert_eq!(pair.into_inner(), (150, 150));
    });
}

#[test]
fn a_waiting_writer_holds_up_later_readers_and_a_downgrade_admits_earlier_ones() {
    static LOCK: RwLock<u8> = RwLock::new(0);
    in_goroutine(|| {
        let writing = LOCK.write();
        let earlier = waiting(|| *LOCK.read());
        let writer = waiting(|| *LOCK.write() = 1);
        let reading = RwLockWriteGuard::downgrade(writing);
        assert_eq!(earlier.join().unwrap(), 0);
        let later = waiting(|| *LOCK.read());
        drop(reading);
        assert_eq!((writer.join().unwrap(), later.join().unwrap()), ((), 1));
    });
}

#[test]
fn a_condvar_passes_turns_in_any_mix() {
    in_each_mix(|mix| {
        let (turn, changed) = (Mutex::new(0), Condvar::new());
        mix.run(3, |party| {
            for _ in 0..50 {
                let mut turn = turn.lock();
                changed.wait_while(&mut turn, |turn| *turn % 3 != party);
                *turn += 1;
                changed.notify_all();
            }
        });
        assert_eq!(turn.into_inner(), 150);
    });
}

#[test]
fn a_condvar_keeps_no_notification_and_has_the_mutex_after_a_timeout() {
    in_goroutine(|| {
        let (mutex, changed, start) = (Mutex::new(0), Condvar::new(), Instant::now());
        let mut guard = mutex.lock();
        assert_eq!((changed.notify_one(), changed.notify_all()), (false, 0));
        assert!(changed.wait_for(&mut guard, ms(1)).timed_out() && changed.wait_for(&mut guard, ms(0)).timed_out());
        assert!(changed.wait_while_for(&mut guard, |_| true, ms(1)).timed_out() && start.elapsed() >= ms(2));
        assert!(changed.wait_until(&mut guard, start).timed_out() && mutex.is_locked());
        assert!(!changed.wait_while_for(&mut guard, |_| false, HOUR).timed_out());
    });
}

#[test]
fn once_runs_one_call_and_holds_up_the_others_in_any_mix() {
    in_each_mix(|mix| {
        let (once, runs) = (Once::new(), AtomicUsize::new(0));
        let seen = mix.run(6, |_| {
            once.call_once(|| {
                gmp::sleep(ms(2));
                runs.fetch_add(1, SeqCst);
            });
            runs.load(SeqCst)
        });
        assert_eq!(seen, [1; 6]);
    });
}

#[test]
fn once_goes_to_the_next_caller_after_a_panic_or_a_kill() {
    static ONCE: Once = Once::new();
    in_goroutine(|| {
        panic_message(|| ONCE.call_once(panic_quietly));
        let (first, next) = (waiting(|| ONCE.call_once(gmp::park)), waiting(|| ONCE.call_once(|| ())));
        assert!(!ONCE.is_completed());
        kill_and_join(first);
        next.join().unwrap();
        assert!(ONCE.is_completed());
    });
}

#[test]
fn a_semaphore_never_lends_more_than_it_has_in_any_mix() {
    in_each_mix(|mix| {
        let (semaphore, lent) = (Semaphore::new(4), AtomicUsize::new(0));
        mix.run(6, |party| {
            for count in (party..party + 50).map(|round| round % 4) {
                let _permit = semaphore.acquire_many(count);
                assert!(lent.fetch_add(count, SeqCst) + count <= 4);
                gmp::yield_now();
                lent.fetch_sub(count, SeqCst);
            }
        });
        assert_eq!(semaphore.available_permits(), 4);
    });
}

#[test]
fn a_large_request_for_permits_is_not_overtaken() {
    static SEMAPHORE: Semaphore = Semaphore::new(1);
    in_goroutine(|| {
        let (large, small) = (waiting(|| SEMAPHORE.acquire_many(2).forget()), waiting(|| drop(SEMAPHORE.acquire())));
        assert!(SEMAPHORE.try_acquire().is_none());
        SEMAPHORE.add_permits(1);
        large.join().unwrap();
        assert!(!small.is_finished());
        SEMAPHORE.add_permits(1);
        small.join().unwrap();
    });
}

#[test]
fn a_barrier_keeps_rounds_apart_with_one_leader_each_in_any_mix() {
    static BARRIER: Barrier = Barrier::new(5);
    in_each_mix(|mix| {
        let arrivals = AtomicUsize::new(0);
        let leads = |round: &usize| {
            assert_eq!(arrivals.fetch_add(1, SeqCst) / 5, *round);
            BARRIER.wait().is_leader()
        };
        assert_eq!(mix.run(5, |_| (0..50).filter(leads).count()).iter().sum::<usize>(), 50);
    });
    assert!(Barrier::new(0).wait().is_leader() && Barrier::new(1).wait().is_leader());
}

#[test]
fn a_wait_group_releases_all_at_zero_and_can_be_used_again_in_any_mix() {
    in_each_mix(|mix| {
        let group = WaitGroup::new();
        for _ in 0..3 {
            let finished = AtomicUsize::new(0);
            group.add(3);
            assert!(!group.wait_timeout(moment()));
            let seen = mix.run(6, |party| {
                if party >= 3 {
                    finished.fetch_add(1, SeqCst);
                    group.done();
                }
                group.wait();
                finished.load(SeqCst)
            });
            assert_eq!(seen, [3; 6]);
        }
    });
}

#[test]
fn a_wait_group_counts_a_goroutine_until_its_captures_are_dropped_however_it_ends() {
    run_on_each_procs(|| {
        let (group, drops) = (WaitGroup::new(), Drops::default());
        for (end, is_killed) in [((|| ()) as fn(), false), (panic_quietly, false), (gmp::park, true)] {
            let token = drops.token_after(|| gmp::sleep(ms(1)));
            let member = group.go(move || {
                let _token = &token;
                end();
            });
            if is_killed {
                member.goroutine().kill();
            }
        }
        group.wait();
        assert_eq!(drops.count(), 3);
    });
}
