//! Priorities: their order and their shares.

use crate::fixtures::*;
use crate::support::*;
use gmp::Priority::{self, High, Low, Normal};
use gmp::{Builder, JoinHandle, Runtime, Sliced, State, Step, go};
use std::sync::{Arc, Mutex};

fn spawn_at<T: Send + 'static>(level: Priority, f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().priority(level).spawn(f).unwrap()
}

/// The levels that have had turns, in order.
#[derive(Clone, Default)]
struct Turns(Arc<Mutex<Vec<Priority>>>);

impl Turns {
    /// Returns how many there have been.
    fn take(&self) -> usize {
        let mut turns = self.0.lock().unwrap();
        turns.push(gmp::current().priority());
        turns.len()
    }
}

/// The turns on one P. An order is promised only while no goroutine loses its P, and so runs beside the others.
fn turns_of(play: impl Fn(&Runtime, &Turns) + Send + Sync + 'static) -> Vec<Priority> {
    let (tx, rx) = std::sync::mpsc::channel();
    with_procs(1, move |runtime| {
        eventually(|| {
            let (turns, handoffs) = (Turns::default(), runtime.metrics().handoffs);
            runtime.run(|| play(runtime, &turns));
            runtime.metrics().handoffs == handoffs && tx.send(turns.0.lock().unwrap().clone()).is_ok()
        });
    });
    rx.recv().unwrap()
}

/// For a goroutine that must queue several before any runs: nothing switches in here.
fn at_once<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    gmp::on_os_thread(f)
}

const MIXED: [Priority; 6] = [Low, Normal, High, Normal, High, Low];
const SORTED: [Priority; 6] = [High, High, Normal, Normal, Low, Low];

#[test]
fn the_spawned_run_in_order() {
    let turns = turns_of(|runtime, turns| {
        let spawn = |level, turns: Turns| Builder::new().priority(level).spawn_on(runtime, move || turns.take());
        join_all(at_once(|| MIXED.map(|level| spawn(level, turns.clone()).unwrap())));
    });
    assert_eq!(turns, SORTED);
}

#[test]
fn the_woken_run_in_order() {
    let turns = turns_of(|_, turns| {
        let parked = MIXED.map(|level| {
            let turns = turns.clone();
            spawn_at(level, move || (gmp::park(), turns.take()))
        });
        parked.iter().for_each(|parked| await_state(parked, State::Waiting));
        at_once(|| parked.iter().for_each(|parked| parked.goroutine().unpark()));
        join_all(parked);
    });
    assert_eq!(turns, SORTED);
}

#[test]
fn sliced_tasks_run_in_order() {
    let turns = turns_of(|_, turns| {
        let tasks = MIXED.map(|level| {
            let turns = turns.clone();
            Sliced::with_priority(level, move || (turns.take(), Step::Done).1)
        });
        at_once(|| tasks.iter().for_each(Sliced::wake));
        tasks.iter().for_each(|task| task.join().unwrap());
    });
    assert_eq!(turns, SORTED);
}

#[test]
fn each_lower_level_gets_its_share_and_little_more() {
    const TURNS: usize = 64 * 20;
    let cases: [(&[Priority], usize, usize); 4] =
        [(&[High, Normal, Low], 80, 20), (&[High, Normal], 80, 0), (&[High, Low], 0, 20), (&[Normal, Low], 1260, 20)];
    for (levels, normal, low) in cases {
        let turns = turns_of(|_, turns| {
            let tasks = Vec::from_iter(levels.iter().map(|&level| {
                let turns = turns.clone();
                Sliced::with_priority(level, move || if turns.take() < TURNS { Step::Again } else { Step::Done })
            }));
            at_once(|| tasks.iter().for_each(Sliced::wake));
            tasks.iter().for_each(|task| task.join().unwrap());
        });
        for (level, share) in [(Normal, normal), (Low, low)] {
            let count = turns[..TURNS].iter().filter(|turn| **turn == level).count();
            assert!(count.abs_diff(share) <= 3, "{level:?} had {count} of {TURNS} among {levels:?}");
        }
    }
}

#[test]
fn yielding_goroutines_get_the_same_shares() {
    const TURNS: usize = 64 * 10;
    let turns = turns_of(|runtime, turns| {
        let spawn = |level, turns: Turns| {
            let work = move || {
                while turns.take() < TURNS {
                    gmp::yield_now();
                }
            };
            Builder::new().priority(level).spawn_on(runtime, work).unwrap()
        };
        join_all(at_once(|| MIXED.map(|level| spawn(level, turns.clone()))));
    });
    let count = |level| turns[..TURNS].iter().filter(|turn| **turn == level).count();
    assert!(count(Normal).abs_diff(40) <= 2 && count(Low).abs_diff(10) <= 2, "{} {}", count(Normal), count(Low));
}

#[test]
fn every_level_gets_through_every_wait_while_high_ones_never_rest() {
    run_on_each_procs(|| {
        let done = Latch::new(1);
        let busy = |done: Latch| {
            while !done.is_open() {
                gmp::yield_now();
            }
        };
        let count = gmp::Handle::current().procs().min(8) + 1;
        let busy = Vec::from_iter(vec![done.clone(); count].into_iter().map(|done| spawn_at(High, move || busy(done))));
        join_all([Low, Normal, High].map(|level| spawn_at(level, || WAITS.iter().for_each(|(_, wait)| wait()))));
        done.signal();
        join_all(busy);
    });
}

#[test]
fn a_high_one_gets_past_a_low_one_that_never_yields() {
    run_on_each_procs(|| {
        let done = Latch::new(1);
        let seen = done.clone();
        join_all([spawn_at(Low, move || seen.spin()), spawn_at(High, move || (gmp::sleep(ms(2)), done.signal()).1)]);
    });
}

#[test]
fn children_are_normal() {
    run_on_each_procs(|| {
        let family = spawn_at(High, || (gmp::current().priority(), go!(gmp::current().priority()).join().unwrap()));
        assert_eq!(family.join().unwrap(), (High, Normal));
    });
}

/// The P changes hands before each pick, and the threads are too few ever to empty the queue.
#[test]
fn a_normal_one_runs_beside_high_ones_that_keep_losing_their_processor() {
    with_settings(
        &[1],
        |builder| builder.max_threads(2),
        |runtime| {
            let (have_begun, has_run) = (Latch::new(8), Latch::new(1));
            let blockers = vec![(have_begun.clone(), has_run.clone()); 8].into_iter().map(|(begun, has_run)| {
                let block = move || {
                    begun.signal();
                    while !has_run.is_open() {
                        gmp::blocking(|| std::thread::sleep(ms(10)));
                    }
                };
                Builder::new().priority(High).spawn_on(runtime, block).unwrap()
            });
            let blockers = Vec::from_iter(blockers);
            have_begun.wait();
            runtime.spawn(move || has_run.signal());
            join_all(blockers);
        },
    );
}
