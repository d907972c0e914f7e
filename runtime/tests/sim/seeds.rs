//! A seed is a run.

use crate::fixtures::watched;
use crate::support::{HOUR, child, join_all, ms, runtime, scaled, watchdog};
use gmp::chan::{self, bounded};
use gmp::sim::{self, Explorer};
use gmp::sync::{Mutex, WaitGroup};
use gmp::{Context, Sliced, Step, go, select, time};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Uses a little of everything, and fails with the order of its events.
fn busy() {
    let (log, start) = (Arc::new(Mutex::new(Vec::new())), time::now());
    let own = log.clone();
    let note = move |what: &str| own.lock().push(format!("{} {what} {:?}", gmp::current().id(), time::now() - start));
    let ((left, lefts), (right, rights), group) = (bounded(1), bounded(0), WaitGroup::new());
    let (context, _cancel) = Context::background().with_timeout(ms(30));
    let task = Sliced::new({
        let note = note.clone();
        move || (note("slice"), Step::Idle).1
    });
    for _ in 0..3 {
        let (note, left, right, context, task) =
            (note.clone(), left.clone(), right.clone(), context.clone(), task.clone());
        group.go(move || {
            for _ in 0..2 {
                select! {
                    send(left, ()) -> _ => note("left"),
                    send(right, ()) -> _ => gmp::sleep(ms(10)),
                    recv(context.done()) -> _ => task.wake(),
                }
            }
        });
    }
    let (late, ticks) = (note.clone(), chan::tick(ms(10)));
    time::after_func(ms(20), move || late("called"));
    let victim = go!(gmp::sleep(HOUR));
    for _ in 0..4 {
        select! {
            recv(lefts) -> _ => note("from the left"),
            recv(rights) -> _ => note("from the right"),
            recv(ticks) -> _ => note("tick"),
        }
    }
    victim.goroutine().kill();
    gmp::block_on(ticks.recv_async()).unwrap();
    group.wait();
    std::panic::resume_unwind(Box::new(log.lock().join(", ")));
}

fn reports(seeds: std::ops::Range<u64>) -> Vec<String> {
    seeds.map(|seed| sim::replay(seed, busy).unwrap_err().to_string()).collect()
}

#[test]
fn seeds_give_different_runs() {
    let events = BTreeSet::from_iter(watched(|| reports(0..20)).iter().map(|own| own.lines().next().map(String::from)));
    assert!(events.len() > 15, "{events:#?}");
}

#[test]
fn a_run_is_the_same_after_other_runs() {
    watchdog(|| {
        for seed in 40..48 {
            let runs = AtomicUsize::new(0);
            let last_fails = || {
                let outcome = std::panic::catch_unwind(busy);
                if runs.fetch_add(1, Relaxed) == 5 {
                    std::panic::resume_unwind(outcome.unwrap_err());
                }
            };
            let failure = Explorer::new().first_seed(seed - 5).explore(6, last_fails).unwrap_err();
            assert_eq!([failure.to_string()], *reports(seed..seed + 1));
        }
    });
}

#[test]
fn a_run_is_the_same_in_another_process_and_on_the_thread_backend() {
    let other = child(|| println!("{}", reports(0..24).concat()));
    let expected = watched(|| reports(0..24).concat());
    for ended in [other.run(), other.run_with(&[("GMP_BACKEND", "threads")])] {
        assert!(ended.assert_success().stdout.contains(&expected), "{}\nis not\n{expected}", ended.stdout);
    }
}

#[test]
fn simulations_run_in_parallel_beside_and_inside_a_real_runtime() {
    watchdog(|| {
        let (seeds, real) = (0..scaled(24, 4) as u64, runtime(2));
        let (expected, (tx, rx)) = (reports(seeds.clone()), bounded(0));
        let chatter = [real.spawn(move || while tx.send(()).is_ok() {}), {
            let rx = rx.clone();
            real.spawn(move || rx.iter().for_each(|()| gmp::sleep(ms(1))))
        }];
        thread::scope(|s| {
            (0..3).for_each(|_| _ = s.spawn(|| assert_eq!(reports(seeds.clone()), expected)));
            real.run(|| {
                assert_eq!(reports(seeds.clone()), expected);
                let before = std::time::Instant::now();
                assert!((before..=std::time::Instant::now() + HOUR).contains(&time::now()), "its own clock is real");
            });
        });
        rx.close();
        join_all(chatter);
    });
}
