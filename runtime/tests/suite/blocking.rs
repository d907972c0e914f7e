//! Goroutines that keep their thread, announced or not, and what happens when threads run out.

use crate::support::process::threads;
use crate::support::*;
use gmp::{Runtime, State, go};
use libc::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

/// Set only in a child process.
static THREADS_FAIL: AtomicBool = AtomicBool::new(false);

/// Stands before the C library's, which cannot be made to fail for root.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(a: *mut c_void, b: *mut c_void, c: *mut c_void, d: *mut c_void) -> c_int {
    // SAFETY: the arguments are the caller's.
    if THREADS_FAIL.load(SeqCst) { libc::EAGAIN } else { unsafe { process::create_thread(a, b, c, d) } }
}

#[test]
fn blocking_returns_its_value_and_may_borrow_nest_wait_and_panic() {
    fn exercise() {
        let mut local = std::rc::Rc::new(1);
        let state = gmp::blocking(|| {
            local = gmp::blocking(|| (*local + 1).into());
            gmp::sleep(ms(1));
            gmp::current().state()
        });
        assert!([State::Syscall, State::Running].contains(&state));
        assert_eq!(*local, 2);
        assert_eq!(panic_message(|| gmp::blocking(panic_quietly::<()>)), "on purpose");
        assert_eq!(gmp::current().state(), State::Running);
    }
    watchdog(exercise);
    run_on_each_procs(exercise);
}

#[test]
fn a_sleeper_goes_on_while_more_goroutines_than_ps_block() {
    for is_announced in [false, true] {
        with_procs(2, move |runtime| {
            let (entered, release) = (Latch::new(8), Latch::new(1));
            let blockers = Vec::from_iter((0..8).map(|_| {
                let (entered, release) = (entered.clone(), release.clone());
                let block = move || (entered.signal(), release.block_thread());
                runtime.spawn(move || if is_announced { gmp::blocking(block) } else { block() })
            }));
            entered.wait();
            runtime.run(|| (0..50).for_each(|_| gmp::sleep(ms(1))));
            assert!(runtime.metrics().handoffs >= 7);
            release.signal();
            join_all(blockers);
        });
    }
}

#[test]
fn goroutines_hold_a_std_mutex_across_a_sleep() {
    run_on_each_procs(|| {
        let count = Arc::new(Mutex::new(0));
        let add = |count: Arc<Mutex<u32>>| {
            let mut count = count.lock().unwrap();
            gmp::sleep(ms(1));
            *count += 1;
        };
        join_all((0..100).map(|_| go!(add(count.clone()))));
        assert_eq!(*count.lock().unwrap(), 100);
    });
}

#[test]
fn goroutines_meet_at_a_std_barrier_and_talk_over_std_channels() {
    run_on_each_procs(|| {
        let (barrier, (sender, receiver)) = (Arc::new(Barrier::new(100)), mpsc::sync_channel(0));
        for _ in 0..100 {
            let (barrier, sender) = (barrier.clone(), sender.clone());
            go!(move || sender.send(barrier.wait().is_leader()).unwrap());
        }
        drop(sender);
        let leaders = Vec::from_iter(receiver);
        assert_eq!((leaders.len(), leaders.iter().filter(|&&leads| leads).count()), (100, 1));
    });
}

/// Returns the most that were blocked at once.
fn block_many(runtime: &Runtime, count: usize) -> usize {
    let inside = Arc::new(AtomicUsize::new(0));
    let block = move || {
        gmp::blocking(|| {
            inside.fetch_add(1, SeqCst);
            thread::sleep(ms(20));
            inside.fetch_sub(1, SeqCst)
        })
    };
    join_all((0..count).map(|_| runtime.spawn(block.clone()))).into_iter().max().unwrap()
}

/// Were a P lost, as many spinning goroutines as Ps could never meet without a hand-off.
fn assert_all_ps_run(runtime: &Runtime) {
    eventually(|| {
        let (met, handoffs) = (Latch::new(runtime.procs()), runtime.metrics().handoffs);
        join_all(
            (0..runtime.procs()).map(|_| met.clone()).map(|met| runtime.spawn(move || (met.signal(), met.spin()))),
        );
        runtime.metrics().handoffs == handoffs
    });
}

#[test]
fn at_max_threads_blocking_goroutines_queue_and_finish() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).max_threads(25).build().unwrap();
        assert!((3..=25).contains(&block_many(&runtime, 1000)));
        assert!(runtime.metrics().threads <= 25);
        assert_all_ps_run(&runtime);
    });
}

#[test]
fn fewer_threads_than_ps_still_run_everything() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(8).max_threads(1).build().unwrap();
        assert_eq!(block_many(&runtime, 5), 1);
        let nap = |index| (gmp::sleep(ms(1)), index).1;
        assert_eq!(runtime.run(|| join_all((0..100).map(|index| go!(nap(index))))), Vec::from_iter(0..100));
        assert_eq!(runtime.metrics().threads, 1);
    });
}

#[test]
fn at_max_threads_a_started_lock_holder_is_rescued() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).max_threads(4).build().unwrap();
        let (lock, held, blocked) = (Arc::new(Mutex::new(0)), Latch::new(1), Arc::new(AtomicUsize::new(0)));
        let holder = runtime.spawn({
            let (lock, held, blocked) = (lock.clone(), held.clone(), blocked.clone());
            move || {
                let _guard = lock.lock().unwrap();
                held.signal();
                eventually(|| blocked.load(SeqCst) >= 4);
                // It needs rescuing again after each kind of wait.
                gmp::sleep(ms(1));
                gmp::yield_now();
                gmp::park_timeout(ms(1));
                blocked.load(SeqCst)
            }
        });
        held.wait();
        let add = {
            let lock = lock.clone();
            move || {
                blocked.fetch_add(1, SeqCst);
                gmp::on_os_thread(|| *lock.lock().unwrap() += 1);
            }
        };
        join_all((0..50).map(|_| runtime.spawn(add.clone())));
        assert!(holder.join().unwrap() < 8, "goroutines that had not started took the last thread");
        assert_eq!(*lock.lock().unwrap(), 50);
        runtime.shutdown(HANG).unwrap();
    });
}

#[test]
fn when_no_thread_can_be_made_blocking_goroutines_queue_and_finish() {
    in_own_process(|| {
        if !has_fibers() {
            return;
        }
        let runtime = runtime(2);
        let together = Arc::new(Barrier::new(20));
        join_all(
            (0..20).map(|_| together.clone()).map(|together| runtime.spawn(move || gmp::blocking(|| together.wait()))),
        );
        let before = threads();
        THREADS_FAIL.store(true, SeqCst);
        assert!(block_many(&runtime, 1000) < before);
        THREADS_FAIL.store(false, SeqCst);
        assert_all_ps_run(&runtime);
        runtime.shutdown(HANG).unwrap();
    });
}

#[test]
fn on_the_thread_backend_a_goroutine_that_can_get_no_thread_fails_alone() {
    let child = child(|| {
        let runtime = runtime(1);
        THREADS_FAIL.store(true, SeqCst);
        assert_contains(runtime.spawn(|| ()).join().unwrap_err(), "could not start: cannot start a thread");
        THREADS_FAIL.store(false, SeqCst);
        assert_eq!(runtime.run(|| 42), 42);
    });
    child.run_with(&[("GMP_BACKEND", "threads")]).assert_success();
}

#[test]
fn a_p_that_could_get_no_thread_gets_one_later() {
    in_own_process(|| {
        if !has_fibers() {
            return;
        }
        let (runtime, release) = (runtime(1), Latch::new(1));
        THREADS_FAIL.store(true, SeqCst);
        let blocker = runtime.spawn({
            let release = release.clone();
            move || release.block_thread()
        });
        await_state(&blocker, State::Running);
        let mut releaser = runtime.spawn(move || release.signal());
        assert!(!releaser.wait_timeout(ms(50)));
        THREADS_FAIL.store(false, SeqCst);
        join_all([blocker, releaser]);
    });
}

#[test]
fn a_runtime_that_can_get_no_thread_is_an_error_and_spoils_nothing() {
    let child = child(|| {
        THREADS_FAIL.store(true, SeqCst);
        assert_contains(Runtime::new().unwrap_err(), "cannot start a thread");
        assert_contains(gmp::Builder::new().spawn(|| ()).unwrap_err(), "cannot start a thread");
        THREADS_FAIL.store(false, SeqCst);
        assert_eq!(go!(6 * 7).join().unwrap(), 42);
        println!("{:?}", gmp::Handle::current().backend());
    });
    assert_contains(&child.run().assert_success().stdout, &format!("{:?}", runtime(1).backend()));
}

#[test]
fn a_goroutine_can_use_threads_and_processes() {
    run_on_each_procs(|| {
        let mut numbers = [1, 2];
        thread::scope(|scope| numbers.iter_mut().for_each(|number| _ = scope.spawn(|| *number *= 2)));
        assert_eq!(numbers, [2, 4]);
        assert!(thread::spawn(|| gmp::Handle::try_current().is_none()).join().unwrap());

        let (me, woken) = (thread::current(), Latch::new(1));
        let waker = woken.clone();
        go!(waker.signal(); me.unpark());
        while !woken.is_open() {
            thread::park();
        }

        for is_forked in [false, true] {
            let mut echo = std::process::Command::new("echo");
            if is_forked {
                // SAFETY: the hook does nothing. With one, std uses `fork` and not `posix_spawn`.
                unsafe { std::os::unix::process::CommandExt::pre_exec(&mut echo, || Ok(())) };
            }
            assert_eq!(echo.arg("hello").output().unwrap().stdout, b"hello\n");
        }
    });
}

#[test]
fn at_max_threads_a_slice_still_ends() {
    let steps: [fn(); 2] = [gmp::checkpoint, || (block_for(ms(30)), gmp::checkpoint()).1];
    for step in steps {
        watchdog(move || {
            Runtime::builder().procs(2).max_threads(1).build().unwrap().run(|| {
                let other = go!(());
                while !other.is_finished() {
                    step();
                }
            });
        });
    }
}

#[test]
fn at_max_threads_the_timers_of_a_p_without_a_thread_fire() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).max_threads(2).build().unwrap();
        let (both, done) = (Arc::new(ThreadBarrier::new(2)), Latch::new(1));
        let busy = runtime.spawn({
            let (both, done) = (both.clone(), done.clone());
            move || {
                both.wait();
                while !done.is_open() {
                    gmp::yield_now();
                }
            }
        });
        let blocked = runtime.spawn(move || {
            both.wait();
            gmp::checkpoint();
            let signal = done.clone();
            gmp::time::after_func(ms(100), move || signal.signal());
            done.block_thread();
        });
        join_all([busy, blocked]);
    });
}

#[test]
fn at_max_threads_the_queue_of_a_p_without_a_thread_runs() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).max_threads(2).build().unwrap();
        let (started, done) = (Latch::new(1), Latch::new(1));
        let busy = runtime.spawn({
            let (started, done) = (started.clone(), done.clone());
            move || {
                started.signal();
                while !done.is_open() {
                    gmp::yield_now();
                }
            }
        });
        started.wait();
        let blocked = runtime.spawn(move || {
            let signal = done.clone();
            go!(signal.signal());
            done.block_thread();
        });
        join_all([busy, blocked]);
    });
}

#[test]
fn calls_hand_their_p_off_at_once_after_slow_ones_and_no_longer_after_quick_ones() {
    with_procs(1, |runtime| {
        let is_over = AtomicBool::new(false);
        let handoffs_in = |calls: usize, call: fn()| {
            let before = runtime.metrics().handoffs;
            (0..calls).for_each(|_| gmp::blocking(call));
            runtime.metrics().handoffs - before
        };
        let (seen_from_inside, quick) = runtime.run(|| {
            gmp::scope(|scope| {
                scope.spawn(|| std::iter::repeat_with(gmp::yield_now).find(|()| is_over.load(SeqCst)));
                while handoffs_in(10, || block_for(ms(3))) < 5 {}
                let before = runtime.metrics().handoffs;
                let seen_from_inside = gmp::blocking(|| runtime.metrics().handoffs) - before;
                let quick = handoffs_in(20_000, || ());
                is_over.store(true, SeqCst);
                (seen_from_inside, quick)
            })
        });
        assert!(seen_from_inside > 0, "the call began with its P");
        assert!(quick < 1000, "{quick} hand-offs for calls that never blocked");
    });
}
