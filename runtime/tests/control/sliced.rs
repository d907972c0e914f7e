//! `Sliced`.

use crate::fixtures::*;
use crate::support::*;
use gmp::{Builder, Handle, Priority, Sliced, Step, chan, go};
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

pub fn sliced_on(runtime: &Handle, slice: impl FnMut() -> Step + Send + 'static) -> Sliced {
    Builder::new().sliced_on(runtime, slice).unwrap()
}

#[test]
fn it_is_idle_until_woken_and_then_runs_until_it_is_done() {
    run_on_each_procs(|| {
        let ((tx, rx), mut steps) = (chan::unbounded(), [Step::Again, Step::Idle, Step::Again, Step::Done].into_iter());
        let task = Sliced::new(move || (tx.send(()), steps.next().unwrap()).1);
        for _ in 0..2 {
            assert!(rx.recv_timeout(ms(5)).is_err() && !task.is_finished());
            task.wake();
            assert_eq!(rx.iter().take(2).count(), 2);
        }
        task.join().unwrap();
        task.wake();
        assert!(task.is_finished() && rx.try_recv() == Err(chan::TryRecvError::Disconnected));
    });
}

#[test]
fn a_wake_during_a_slice_brings_another() {
    run_on_each_procs(|| {
        let (tx, rx) = chan::bounded(0);
        let task = Sliced::new(move || (tx.send("begins"), tx.send("ends"), Step::Idle).2);
        task.wake();
        for round in 0..100 {
            assert_eq!(rx.recv(), Ok("begins"));
            (round < 99).then(|| task.wake());
            assert_eq!(rx.recv(), Ok("ends"));
        }
    });
}

#[test]
fn racing_wakes_are_never_lost_and_slices_never_overlap() {
    with_each_procs(|runtime| {
        let counters = || Arc::new([const { AtomicUsize::new(0) }; 4]);
        let (asked, answered, is_running) = (counters(), counters(), AtomicBool::new(false));
        let (questions, answers) = (asked.clone(), answered.clone());
        let task = sliced_on(runtime, move || {
            assert!(!is_running.swap(true, SeqCst));
            // Relaxed, since the wake is what must make them visible.
            questions.iter().zip(&*answers).for_each(|(asked, answer)| answer.store(asked.load(Relaxed), Relaxed));
            (fastrand::u8(..8) == 0).then(gmp::yield_now);
            is_running.store(false, SeqCst);
            if fastrand::u8(..8) == 0 { Step::Again } else { Step::Idle }
        });
        let ask = |index: usize| {
            for round in 1..=scaled(1000, 200) {
                asked[index].store(round, Relaxed);
                task.wake();
                eventually(|| answered[index].load(Relaxed) == round || task.is_finished());
            }
        };
        std::thread::scope(|threads| {
            (0..2).for_each(|index| _ = threads.spawn(move || ask(index)));
            runtime.run(|| gmp::scope(|scope| (2..4).for_each(|index| _ = scope.spawn(move || ask(index)))));
        });
        assert!(!task.is_finished(), "{:?}", task.join());
    });
}

#[test]
fn a_slice_may_wait_and_block_and_a_wake_does_not_cut_that_short() {
    run_on_each_procs(|| {
        let mut waits = WAITS.into_iter();
        let task = Sliced::new(move || match waits.next() {
            Some((_, wait)) => (wait(), Step::Idle).1,
            None => {
                let start = std::time::Instant::now();
                gmp::sleep(ms(10));
                assert!(start.elapsed() >= ms(10));
                Step::Done
            }
        });
        eventually(|| (task.wake(), task.is_finished()).1);
        task.join().unwrap();
    });
}

#[test]
fn goroutine_locals_last_for_one_slice() {
    gmp::goroutine_local!(static SEEN: std::cell::Cell<bool> = std::cell::Cell::new(false));
    run_on_each_procs(|| {
        let mut slices = 0..10;
        let task = Sliced::new(move || {
            assert!(!SEEN.with(|seen| seen.replace(true)));
            slices.next().map_or(Step::Done, |_| Step::Again)
        });
        task.wake();
        task.join().unwrap();
    });
}

#[test]
fn many_may_join_and_one_gets_the_payload() {
    with_each_procs(|runtime| {
        let task = sliced_on(runtime, || std::panic::resume_unwind(Box::new(7u8)));
        let joiners = Vec::from_iter(vec![task.clone(); 20].into_iter().map(|task| runtime.spawn(move || task.join())));
        joiners.iter().for_each(|joiner| await_state(joiner, gmp::State::Waiting));
        let mut joiners = joiners.into_iter();
        joiners.by_ref().take(5).for_each(kill_and_join);
        task.wake();
        let errors = [task.join()].into_iter().chain(join_all(joiners)).map(Result::unwrap_err);
        assert_eq!(errors.map(|error| error.into_panic()).filter(|payload| payload.is::<u8>()).count(), 1);
        assert!(task.join().unwrap_err().is_panic());
    });
}

#[test]
fn with_no_handle_left_it_finishes_its_work_and_ends() {
    with_each_procs(|runtime| {
        let (drops, (tx, rx)) = (Drops::default(), chan::unbounded());
        for index in 0..200 {
            let (token, tx, mut slices) = (drops.token(), tx.clone(), 0..3);
            let task =
                sliced_on(runtime, move || slices.next().map_or(Step::Idle, |_| (&token, tx.send(()), Step::Again).2));
            (index % 2 == 0).then(|| task.clone().wake());
        }
        drop(tx);
        assert_eq!(rx.iter().count(), 300);
        eventually(|| drops.count() == 200 && runtime.metrics().goroutines == 0);
    });
}

#[test]
fn a_kill_ends_it_idle_busy_or_waiting() {
    run_on_each_procs(|| {
        let slices: [fn() -> Step; 3] = [|| Step::Idle, || Step::Again, || (gmp::sleep(HOUR), Step::Idle).1];
        for (round, slice) in slices.into_iter().cycle().take(90).enumerate() {
            let drops = Drops::default();
            let token = drops.token();
            let task = Sliced::new(move || (&token, slice()).1);
            (round % 5 > 0).then(|| task.wake());
            (round % 2 > 0).then(gmp::yield_now);
            task.goroutine().kill();
            assert!(task.join().unwrap_err().is_killed());
            assert_eq!(drops.count(), 1);
        }
    });
}

#[test]
fn a_panic_ends_it_and_is_printed_with_its_name() {
    let ended = child(|| {
        let task = Builder::new().name("client 9").sliced(|| panic!("no luck")).unwrap();
        task.wake();
        assert_contains(task.join().unwrap_err(), "no luck");
        assert_eq!(go!(7).join().unwrap(), 7);
    })
    .run();
    assert_contains(&ended.assert_success().stderr, "no luck");
    assert_contains(&ended.stderr, "client 9");
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_one_takes_128_bytes_though_it_has_run() {
    in_own_process(|| {
        const TASKS: usize = 50_000;
        static SLICES: AtomicUsize = AtomicUsize::new(0);
        let (runtime, woken) = (runtime(1), scaled(TASKS, 2000));
        let mut tasks = Vec::with_capacity(TASKS);
        let before = runtime.run(process::resident_bytes);
        runtime.run(|| {
            tasks.extend((0..TASKS).map(|_| Sliced::new(|| (SLICES.fetch_add(1, SeqCst), Step::Idle).1)));
            tasks[..woken].iter().for_each(|task| (task.wake(), gmp::yield_now()).1);
        });
        eventually(|| SLICES.load(SeqCst) == woken);
        let each = (process::resident_bytes() - before) / TASKS - size_of::<Sliced>();
        assert!(each <= 128 + 16, "{each} bytes");
    });
}

#[test]
fn the_builders_settings_apply_but_for_pinning() {
    with_settings(
        &[2],
        |builder| builder.max_goroutines(1),
        |runtime| {
            assert_error(Builder::new().pin_to(0).sliced_on(runtime, || Step::Done), ErrorKind::InvalidInput, "pinned");
            let builder = Builder::new().priority(Priority::Low).stack_size(16 << 20);
            let deep = || (std::hint::black_box(&mut [0u8; 2 << 20]).len(), Step::Done).1;
            let task = builder.sliced_on(runtime, deep).unwrap();
            assert_error(Builder::new().sliced_on(runtime, || Step::Done), ErrorKind::QuotaExceeded, "max_goroutines");
            task.wake();
            task.join().unwrap();
            assert_eq!(task.goroutine().priority(), Priority::Low);
        },
    );
}

#[test]
fn joining_one_that_nobody_wakes_is_a_deadlock() {
    with_settings(
        &PROCS,
        |builder| builder.sealed(true),
        |runtime| {
            let task = sliced_on(runtime, || Step::Idle);
            assert!(runtime.try_run(|| task.join()).unwrap_err().deadlock().is_some());
        },
    );
}

#[test]
fn a_handle_outlives_its_runtime() {
    watchdog(|| {
        let runtime = runtime(2);
        let (handle, task) = (runtime.handle(), sliced_on(&runtime, || unreachable!()));
        runtime.drain();
        task.wake();
        assert!(task.join().err().is_none_or(|error| error.is_killed()));
        assert_contains(Builder::new().sliced_on(&handle, || Step::Done).unwrap_err(), "shut");
    });
}
