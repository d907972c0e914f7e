//! `lock_os_thread`. On the thread backend its promises hold anyway.

use crate::fixtures::*;
use crate::support::*;
use gmp::{Handle, RuntimeBuilder, Sliced, State, Step, chan, go, lock_os_thread};
use std::cell::UnsafeCell;
use std::sync::Arc;

/// Checks that the caller has its thread alone, and returns that.
pub fn assert_alone() -> i64 {
    let crowd = Crowd::new(&Handle::current(), 3);
    let thread = stay_through_waits();
    assert!(!crowd.disperse().contains(&thread));
    thread
}

#[test]
fn the_holder_has_its_present_thread_alone() {
    for settings in [|builder| builder, |builder: RuntimeBuilder| builder.max_threads(scaled(1, 100))] {
        with_settings(&PROCS, settings, |runtime| {
            runtime.run(|| {
                let (thread, _locked) = (os_thread(), lock_os_thread());
                assert_eq!(assert_alone(), thread);
            });
        });
    }
}

#[test]
fn the_thread_is_locked_until_the_last_guard_goes_in_any_order() {
    run_on_each_procs(|| {
        let (first, second, third, thread) = (lock_os_thread(), lock_os_thread(), lock_os_thread(), os_thread());
        drop((third, first));
        assert_eq!(assert_alone(), thread);
        drop(second);
    });
}

#[test]
fn many_holders_each_have_their_own_thread() {
    run_on_each_procs(|| {
        let all = Latch::new(70);
        let holder = |all: Latch| {
            let (_locked, thread) = (lock_os_thread(), os_thread());
            all.signal();
            all.wait();
            assert_eq!(os_thread(), thread);
            thread
        };
        let threads = join_all(vec![all; 70].into_iter().map(|all| gmp::spawn(move || holder(all))));
        assert_eq!(std::collections::BTreeSet::from_iter(threads).len(), 70);
    });
}

#[test]
fn locking_and_unlocking_in_a_crowd_loses_nobody() {
    run_on_each_procs(|| {
        let churn = || {
            for round in 0..100 {
                let (_locked, thread) = (lock_os_thread(), os_thread());
                WAITS[round % 3].1();
                assert_eq!(os_thread(), thread);
            }
        };
        join_all((0..8).map(|_| gmp::spawn(churn)));
    });
}

#[test]
fn a_guard_that_is_forgotten_or_unwound_frees_the_thread() {
    if !can_pin() {
        return;
    }
    let endings: [fn(); 3] = [
        || (std::mem::forget([lock_os_thread(), lock_os_thread()]), gmp::yield_now()).1,
        || (lock_os_thread(), gmp::yield_now(), panic_quietly()).2,
        || (lock_os_thread(), gmp::current().kill(), gmp::park()).2,
    ];
    for (index, ending) in endings.into_iter().enumerate() {
        with_procs(1, move |runtime| {
            assert_eq!(runtime.spawn(ending).join().is_ok(), index == 0);
            assert_eq!(pin(runtime, 0, ending).join().is_ok(), index == 0);
            pin(runtime, 0, stay_through_waits).join().unwrap();
            runtime.run(|| (lock_os_thread(), assert_alone()).1);
        });
    }
}

#[test]
fn a_thread_that_was_left_locked_does_not_run_the_next_goroutine_to_be_pinned() {
    if can_pin() {
        with_procs(1, |runtime| {
            let leave_locked = || {
                std::mem::forget(lock_os_thread());
                os_thread()
            };
            for _ in 0..200 {
                let left = pin(runtime, 0, leave_locked).join().unwrap();
                assert_ne!(pin(runtime, 0, os_thread).join().unwrap(), left);
            }
        });
    }
}

#[test]
fn a_slice_may_lock_its_thread_and_even_forget_the_guard() {
    run_on_each_procs(|| {
        for step in [Step::Again, Step::Idle] {
            let ((tx, rx), mut slices) = (chan::unbounded(), 0);
            let task = Sliced::new(move || {
                let (locked, thread) = (lock_os_thread(), os_thread());
                gmp::sleep(ms(1));
                tx.send(os_thread() == thread).unwrap();
                slices += 1;
                if slices % 2 == 0 {
                    std::mem::forget(locked);
                }
                if slices == 6 { Step::Done } else { step }
            });
            assert!((0..6).all(|_| (task.wake(), rx.recv().unwrap()).1));
            task.join().unwrap();
        }
    });
}

#[test]
fn those_pinned_to_the_thread_wait_for_the_holder_who_stays_pinned() {
    if can_pin() {
        with_each_procs(|runtime| {
            let holder = pin(runtime, 0, || {
                let (locked, thread) = (lock_os_thread(), os_thread());
                let other = pin(&Handle::current(), 0, os_thread);
                assert_alone();
                assert!(!other.is_finished());
                drop(locked);
                assert_eq!([other.join().unwrap(), stay_through_waits()], [thread; 2]);
            });
            holder.join().unwrap();
        });
    }
}

#[test]
fn a_holder_that_waits_for_one_pinned_behind_it_is_a_deadlock() {
    if can_pin() {
        with_settings(
            &PROCS,
            |builder| builder.sealed(true),
            |runtime| {
                let holder = pin(runtime, 0, || (lock_os_thread(), pin(&Handle::current(), 0, || ()).join()).1);
                assert!(runtime.try_run(gmp::park).unwrap_err().deadlock().is_some());
                kill_and_join(holder);
            },
        );
    }
}

#[test]
fn a_holders_deadlock_is_reported_and_its_sleep_is_not() {
    with_settings(
        &PROCS,
        |builder| builder.sealed(true),
        |runtime| {
            runtime.run(|| (lock_os_thread(), gmp::sleep(ms(60))).1);
            assert!(runtime.try_run(|| (lock_os_thread(), gmp::park()).1).unwrap_err().deadlock().is_some());
        },
    );
}

#[test]
fn a_shutdown_kills_a_holder() {
    watchdog(|| {
        let runtime = runtime(2);
        let holder = runtime.spawn(|| (lock_os_thread(), gmp::sleep(HOUR)).1);
        await_state(&holder, State::Waiting);
        drop(runtime);
        assert!(holder.join().unwrap_err().is_killed());
    });
}

#[test]
fn on_a_plain_thread_it_does_nothing() {
    with_procs(1, |runtime| {
        let _locked = lock_os_thread();
        let inside = runtime.run(|| gmp::on_os_thread(|| (lock_os_thread(), os_thread()).1));
        assert_ne!(inside, os_thread());
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
struct Recursive(UnsafeCell<libc::pthread_mutex_t>);

#[cfg(all(target_os = "linux", target_env = "gnu"))]
// SAFETY: a mutex is made to be shared.
unsafe impl Sync for Recursive {}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
impl Recursive {
    fn call(&self, operation: unsafe extern "C" fn(*mut libc::pthread_mutex_t) -> i32) -> i32 {
        // SAFETY: the mutex is initialised, does not move while in use, and answers a wrong owner with an error.
        unsafe { operation(self.0.get()) }
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_recursive_pthread_mutex_can_be_held_across_waits() {
    use libc::{pthread_mutex_lock as lock, pthread_mutex_trylock as try_lock, pthread_mutex_unlock as unlock};
    run_on_each_procs(|| {
        let mutex = Arc::new(Recursive(libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP.into()));
        let user = |mutex: Arc<Recursive>| {
            let _locked = lock_os_thread();
            assert_eq!(mutex.call(lock), 0);
            for (name, wait) in WAITS {
                wait();
                assert_eq!((mutex.call(try_lock), mutex.call(unlock)), (0, 0), "after {name}");
                let other = mutex.clone();
                assert_eq!(go!(other.call(try_lock)).join().unwrap(), libc::EBUSY);
            }
            assert_eq!(mutex.call(unlock), 0);
        };
        join_all(vec![mutex; 3].into_iter().map(|mutex| gmp::spawn(move || user(mutex))));
    });
}
