//! `use_caller`.

use crate::fixtures::*;
use crate::support::*;
use crate::thread_lock::assert_alone;
use gmp::{Runtime, RuntimeBuilder, Sliced, State, Step, chan, go, lock_os_thread};
use std::io::ErrorKind;
use std::sync::mpsc;
use std::thread;

/// `test` owns the runtime. On the thread backend this checks the error instead.
fn calling_with(procs: &[usize], settings: fn(RuntimeBuilder) -> RuntimeBuilder, test: fn(Runtime)) {
    for &procs in procs {
        let built = settings(Runtime::builder().procs(procs).use_caller(true)).build();
        if !has_fibers() {
            return assert_error(built, ErrorKind::Unsupported, "use_caller");
        }
        println!("with {procs} Ps");
        watchdog(move || test(built.unwrap()));
    }
}

fn calling(procs: &[usize], test: fn(Runtime)) {
    calling_with(procs, |builder| builder, test);
}

#[test]
fn by_default_the_caller_only_waits() {
    with_each_procs(|runtime| {
        let threads = runtime.run(|| join_all((0..100).map(|_| go!(os_thread()))));
        assert!(!threads.contains(&os_thread()) && runtime.run(os_thread) != os_thread());
    });
}

#[test]
fn the_caller_starts_the_main_goroutine_run_after_run() {
    calling(&PROCS, |runtime| {
        for _ in 0..300 {
            assert_eq!(runtime.run(|| (os_thread(), go!(gmp::yield_now())).0), os_thread());
        }
        runtime.drain();
    });
}

#[test]
fn with_one_p_everything_runs_on_the_caller() {
    calling(&[1], |runtime| {
        for _ in 0..20 {
            let waiter = |index: usize| gmp::spawn(move || (WAITS[index % 5].1(), os_thread()).1);
            assert_eq!(runtime.run(|| join_all((0..20).map(waiter))), [os_thread(); 20]);
        }
    });
}

#[test]
fn with_one_p_work_from_before_and_between_runs_waits_for_the_caller() {
    calling(&[1], |runtime| {
        for _ in 0..20 {
            let early = runtime.spawn(os_thread);
            let left = runtime.run(|| go!((gmp::sleep(ms(1)), os_thread()).1));
            thread::sleep(ms(2));
            assert_eq!(runtime.run(|| join_all([early, left])), [os_thread(); 2]);
        }
    });
}

#[test]
fn with_one_p_time_spent_idle_does_not_count_against_the_caller() {
    calling(&[1], |runtime| {
        // Longer than work is kept for the caller.
        thread::sleep(ms(1100));
        let early = runtime.spawn(os_thread);
        thread::sleep(ms(20));
        assert_eq!(runtime.run(|| early.join().unwrap()), os_thread());
    });
}

#[test]
fn work_is_done_though_the_caller_never_comes() {
    calling(&PROCS, |runtime| assert_ne!(runtime.spawn(os_thread).join().unwrap(), os_thread()));
    calling(&PROCS, |runtime| runtime.run(|| go!(gmp::sleep(ms(5)))).join().unwrap());
}

#[test]
fn a_socket_is_served_though_the_caller_never_comes_back() {
    use std::io::{Read, Write};
    calling(&PROCS, |runtime| {
        let (mut near, mut far) = socket_pair();
        let reader = runtime.run(|| {
            let reader = gmp::spawn(move || near.read(&mut [0; 8]).unwrap());
            await_state(&reader, State::Waiting);
            reader
        });
        far.write_all(b"abc").unwrap();
        assert_eq!(reader.join().unwrap(), 3);
    });
}

#[test]
fn every_kind_of_wait_works_on_the_caller() {
    calling(&PROCS, |runtime| {
        runtime.run(|| WAITS.iter().for_each(|(_, wait)| wait()));
        runtime.shutdown(HANG / 2).unwrap();
    });
}

#[test]
fn run_waits_for_what_blocks_its_thread() {
    calling(&[1], |runtime| {
        eventually(|| {
            // These are std's, since a call into the runtime would let it move the blocker.
            let ((begin, begun), (end, ended)) = (mpsc::channel(), mpsc::channel());
            let blocker = runtime.run(move || {
                gmp::spawn(move || (begin.send(os_thread()), block_for(ms(50)), end.send(())));
                gmp::yield_now();
                begun.recv().unwrap()
            });
            assert!(blocker != os_thread() || ended.try_recv().is_ok());
            blocker == os_thread()
        });
    });
}

#[test]
fn a_run_that_is_about_to_begin_is_no_deadlock() {
    calling_with(
        &PROCS,
        |builder| builder.sealed(true),
        |runtime| {
            for _ in 0..30 {
                // Long enough for the monitor to fall asleep, so that the run wakes it.
                thread::sleep(ms(10));
                runtime.run(gmp::yield_now);
            }
        },
    );
}

#[test]
fn run_returns_though_others_keep_yielding() {
    calling(&PROCS, |runtime| {
        let crowd = runtime.run(|| Crowd::new(&runtime, 4));
        (0..20).for_each(|_| runtime.run(gmp::yield_now));
        assert!(runtime.run(|| crowd.disperse()).len() >= 4);
    });
}

#[test]
fn several_threads_may_be_in_run() {
    calling(&PROCS, |runtime| {
        let barrier = gmp::sync::Barrier::new(3);
        let meet = || (0..50).filter(|_| runtime.run(|| barrier.wait().is_leader())).count();
        let leaders = thread::scope(|scope| [(); 3].map(|()| scope.spawn(meet)).map(|each| each.join().unwrap()));
        assert_eq!(leaders.iter().sum::<usize>(), 50);
        runtime.shutdown(HANG / 2).unwrap();
    });
}

#[test]
fn runs_nest_within_a_runtime_and_across_two() {
    calling(&PROCS, |outer| {
        let inner = Runtime::builder().procs(1).use_caller(true).build().unwrap();
        assert_eq!(outer.run(|| outer.run(|| inner.run(|| outer.run(|| 7)))), 7);
        assert_eq!(runtime(1).run(|| outer.run(|| 7)), 7);
        assert_eq!(outer.run(os_thread), os_thread());
    });
}

#[test]
fn run_works_within_on_os_thread() {
    calling(&PROCS, |outer| {
        let inner = Runtime::builder().procs(1).use_caller(true).build().unwrap();
        for nested in [&inner, &outer] {
            let answer = outer.run(|| {
                let answer = gmp::on_os_thread(|| nested.run(|| go!((gmp::sleep(ms(1)), 7).1).join().unwrap()));
                WAITS.iter().for_each(|(_, wait)| wait());
                answer
            });
            assert_eq!(answer, 7);
        }
    });
}

#[test]
fn a_panic_passes_to_the_caller_who_can_run_again() {
    calling(&PROCS, |runtime| {
        assert_eq!(panic_message(|| runtime.run(panic_quietly::<()>)), "on purpose");
        assert!(runtime.try_run(|| (gmp::current().kill(), gmp::park())).unwrap_err().is_killed());
        assert_eq!(runtime.run(os_thread), os_thread());
    });
}

#[test]
fn a_deadlock_is_reported_and_a_delay_is_not() {
    calling_with(
        &PROCS,
        |builder| builder.sealed(true),
        |runtime| {
            let stuck: [fn(); 2] = [gmp::park, || (lock_os_thread(), gmp::park()).1];
            for stuck in stuck {
                assert!(runtime.try_run(stuck).unwrap_err().deadlock().is_some());
                runtime.run(|| (gmp::sleep(ms(30)), block_for(ms(30))));
            }
        },
    );
}

#[test]
fn a_shutdown_drains_on_the_caller() {
    calling(&[1], |runtime| {
        let (tx, rx) = chan::unbounded();
        let report = move || tx.send(os_thread()).unwrap();
        let (sliced, mut slices) = (report.clone(), 0..3);
        let slice = move || slices.next().map_or(Step::Idle, |_| (sliced(), Step::Again).1);
        runtime.run(|| Sliced::new(slice).wake());
        runtime.spawn(move || (gmp::sleep(ms(5)), go!(report())));
        runtime.drain();
        assert_eq!(Vec::from_iter(rx), [os_thread(); 4]);
    });
}

#[test]
fn a_drop_a_stop_and_a_limit_kill_what_is_left() {
    fn left_behind(runtime: Runtime, end: fn(Runtime)) {
        let left = runtime.run(|| {
            let left = [go!(gmp::sleep(HOUR)), pin(&runtime, 0, gmp::park), go!((lock_os_thread(), gmp::park()).1)];
            left.iter().for_each(|left| await_state(left, State::Waiting));
            left
        });
        end(runtime);
        assert!(left.into_iter().all(|left| left.join().unwrap_err().is_killed()));
    }
    calling(&PROCS, |runtime| left_behind(runtime, drop));
    calling(&PROCS, |runtime| left_behind(runtime, |runtime| runtime.stop(HANG / 2).unwrap()));
    calling(&PROCS, |runtime| {
        left_behind(runtime, |runtime| assert_eq!(runtime.shutdown(ms(5)).unwrap_err().goroutines().len(), 3));
    });
}

#[test]
fn a_stop_from_another_thread_ends_run() {
    calling(&PROCS, |runtime| {
        let has_begun = Latch::new(1);
        thread::scope(|scope| {
            scope.spawn(|| (has_begun.wait(), runtime.stop(HANG / 2).unwrap()));
            assert!(runtime.try_run(|| (has_begun.signal(), gmp::sleep(HOUR))).unwrap_err().is_killed());
        });
        assert!(runtime.try_run(|| ()).is_err());
    });
}

#[test]
fn worker_0_is_the_caller_across_runs() {
    calling(&PROCS, |runtime| {
        let ((ask, asked), (answer, answered)) = (chan::bounded(0), chan::bounded(0));
        let server = pin(&runtime, 0, move || asked.iter().for_each(|()| answer.send(stay_through_waits()).unwrap()));
        for _ in 0..3 {
            assert_eq!(runtime.run(|| (ask.send(()), answered.recv()).1), Ok(os_thread()));
        }
        drop(ask);
        runtime.drain();
        server.join().unwrap();
    });
}

#[test]
fn a_second_thread_does_not_get_the_first_ones_pinned_goroutines() {
    calling(&PROCS, |runtime| {
        let pinned = pin(&runtime, 0, || [os_thread(), (gmp::park(), os_thread()).1]);
        runtime.run(|| await_state(&pinned, State::Waiting));
        pinned.goroutine().unpark();
        thread::scope(|scope| _ = scope.spawn(|| runtime.run(|| gmp::sleep(ms(5)))));
        assert_eq!(runtime.run(|| pinned.join().unwrap()), [os_thread(); 2]);
    });
}

#[test]
fn the_main_goroutine_can_lock_the_callers_thread() {
    calling(&PROCS, |runtime| {
        for _ in 0..2 {
            assert_eq!(runtime.run(|| (lock_os_thread(), assert_alone()).1), os_thread());
        }
    });
}

#[test]
fn a_later_run_keeps_off_a_thread_that_is_still_locked() {
    calling(&PROCS, |runtime| {
        let holder = pin(&runtime, 0, || (lock_os_thread(), gmp::park(), os_thread()).2);
        runtime.run(|| await_state(&holder, State::Waiting));
        assert_ne!(runtime.run(os_thread), os_thread());
        assert_eq!(runtime.run(|| (holder.goroutine().unpark(), holder.join().unwrap()).1), os_thread());
    });
}

#[test]
fn a_main_goroutine_that_blocks_does_not_hold_up_one_that_is_pinned_to_the_caller() {
    calling(&PROCS, |runtime| {
        let (tx, rx) = mpsc::channel();
        pin(&runtime, 0, move || tx.send(os_thread()));
        assert_eq!(runtime.run(move || rx.recv_timeout(HANG / 20)), Ok(os_thread()));
    });
}

#[test]
fn the_caller_works_with_one_thread_allowed() {
    calling_with(
        &PROCS,
        |builder| builder.max_threads(1),
        |runtime| {
            for _ in 0..20 {
                runtime.run(|| join_all((0..5).map(|index| gmp::spawn(WAITS[index].1))));
            }
            assert_eq!(runtime.run(|| pin(&runtime, 0, os_thread).join().unwrap()), os_thread());
        },
    );
}

#[test]
fn a_main_goroutine_over_the_cap_is_an_error() {
    calling_with(
        &PROCS,
        |builder| builder.max_goroutines(1),
        |runtime| {
            let _only = runtime.spawn(gmp::park);
            assert_contains(runtime.try_run(|| ()).unwrap_err(), "max_goroutines");
        },
    );
}

#[test]
fn resizing_keeps_the_caller_as_worker_0() {
    calling(&PROCS, |runtime| {
        for procs in [1, 8, 2, 1, 64] {
            runtime.run(|| runtime.set_procs(procs + 1)).unwrap();
            runtime.set_procs(procs).unwrap();
            assert_eq!(runtime.run(|| pin(&runtime, 0, os_thread).join().unwrap()), os_thread());
        }
    });
}

#[test]
fn the_hooks_run_on_the_caller_around_each_run() {
    calling(&[1], |_| {
        let (tx, rx) = chan::unbounded();
        let hook = |event, tx: chan::Sender<_>| move |worker| _ = tx.send((event, worker, os_thread()));
        let builder = Runtime::builder().procs(1).use_caller(true).on_worker_start(hook("start", tx.clone()));
        let runtime = builder.on_worker_stop(hook("stop", tx.clone())).build().unwrap();
        for _ in 0..2 {
            runtime.run(|| hook("run", tx.clone())(0));
            let events = Vec::from_iter(std::iter::from_fn(|| rx.try_recv().ok()));
            assert_eq!(events, ["start", "run", "stop"].map(|event| (event, 0, os_thread())));
        }
    });
}
