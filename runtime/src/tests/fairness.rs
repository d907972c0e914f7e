//! The bounds that `docs/scheduling.md` states, on the real scheduler with one P and a clock that only goroutines move.
//!
//! The monitor has no thread. Whichever goroutine moves the clock past a millisecond makes the monitor's round, so every
//! run is the same.

use crate::sched::Hooks;
use crate::sched::monitor::preempt::Preempter;
use crate::sched::policy::Arrival;
use crate::sched::queue::shared_queues::{Queue, SharedQueues};
use crate::sched::worker::{self, threads};
use crate::sys::sync::Mutex;
use crate::sys::{clock, time::Time};
use crate::{Builder, Handle, Priority, Sliced, Step, chan, checkpoint, sleep, spawn, yield_now};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const STEP: Duration = Duration::from_micros(10);
const ROUND: Duration = ms(1);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct World {
    now: AtomicU64,
    monitor: Mutex<(Preempter, Time)>,
}

impl World {
    /// Runs `main` as the first goroutine, and kills the others when it has returned.
    fn run<T: Send + 'static>(main: impl FnOnce(&'static Self) -> T + Send + 'static) -> T {
        let world: &Self = Box::leak(Box::new(Self { now: AtomicU64::new(1), monitor: Mutex::default() }));
        let hooks = Hooks { start: Some(Arc::new(|_| world.join())), ..Hooks::default() };
        let scheduler = super::scheduler_without_monitor(hooks);
        let main = Handle(scheduler.clone()).spawn(move || {
            world.join();
            let result = main(world);
            Handle::current().0.kill_all(|_| ());
            result
        });
        threads::answer_requests(&scheduler).unwrap();
        let result = main.join().unwrap();
        threads::end_all(&scheduler);
        scheduler.fibers.retire(scheduler.fibers.take_all());
        result
    }

    /// Puts the caller on the world's clock.
    fn join(&'static self) {
        // SAFETY: the world is never freed.
        unsafe { clock::follow(Some(&self.now)) }
    }

    fn go(&'static self, body: impl FnOnce() + Send + 'static) {
        spawn(move || {
            self.join();
            body();
        });
    }

    /// Lets time pass without a call into the runtime.
    fn step(&self) {
        let now = Time(self.now.fetch_add(STEP.as_nanos() as u64, Relaxed)) + STEP;
        let (preempter, next_round) = &mut *self.monitor.lock();
        if now >= *next_round {
            *next_round = now + ROUND;
            Handle::current().0.update_clock();
            assert!(!preempter.round(&Handle::current().0, now), "the P was retaken");
        }
    }

    /// Returns the longest time for which others ran in between.
    fn compute(&self, duration: Duration) -> Duration {
        let gap = |_| {
            self.step();
            time_of(checkpoint)
        };
        (0..duration.as_nanos() / STEP.as_nanos()).map(gap).max().unwrap()
    }

    /// Two goroutines that wake each other for ever. Returns their count of steps.
    fn start_pair(&'static self) -> &'static AtomicU64 {
        let ((ping, pinged), (pong, ponged), steps) = (chan::bounded(0), chan::bounded(0), counter());
        self.go(move || pinged.iter().try_for_each(|()| pong.send(())).unwrap_or(()));
        self.go(move || {
            while ping.send(()).is_ok() && ponged.recv().is_ok() {
                self.step();
                steps.fetch_add(1, Relaxed);
            }
        });
        steps
    }

    /// Returns their counts of steps.
    fn start_hogs(&'static self, count: usize) -> Vec<&'static AtomicU64> {
        let start = |_| {
            let steps = counter();
            self.go(move || {
                loop {
                    self.compute(STEP);
                    steps.fetch_add(1, Relaxed);
                }
            });
            steps
        };
        (0..count).map(start).collect()
    }

    fn start_load(&'static self, load: Load) {
        match load {
            Load::Pair => _ = self.start_pair(),
            Load::Hogs => _ = self.start_hogs(3),
            Load::Yielders => (0..3).for_each(|_| {
                self.go(|| {
                    loop {
                        self.compute(30 * STEP);
                        yield_now();
                    }
                })
            }),
            Load::ShortJobs => (0..3000).for_each(|_| self.go(|| _ = self.compute(20 * STEP))),
            Load::LongJobs => (0..40).for_each(|_| self.go(|| _ = self.compute(ms(20)))),
            Load::Ticker => self.go(|| {
                loop {
                    self.compute(20 * STEP);
                    sleep(STEP);
                }
            }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Load {
    Pair,
    Yielders,
    ShortJobs,
    /// This needs another load beside it, since nothing moves the clock while it sleeps.
    Ticker,
    /// The last two are preempted.
    Hogs,
    LongJobs,
}

/// Every choice of `loads` that keeps the P busy.
fn mixes(loads: &[Load]) -> impl Iterator<Item = Vec<Load>> {
    let mix =
        |bits: u32| Vec::from_iter((0..loads.len()).filter(|index| bits >> index & 1 == 1).map(|index| loads[index]));
    (1..1 << loads.len()).map(mix).filter(|mix| mix != &[Load::Ticker])
}

const ALL: [Load; 6] = [Load::Pair, Load::Yielders, Load::ShortJobs, Load::Ticker, Load::Hogs, Load::LongJobs];

fn counter() -> &'static AtomicU64 {
    Box::leak(Box::default())
}

fn time_of(call: impl FnOnce()) -> Duration {
    let start = clock::now();
    call();
    clock::now() - start
}

/// Checks that `probe`, which returns a wait, stays within `bound` beside each mix.
fn check_bound(loads: &[Load], priority: Priority, bound: Duration, probe: fn(&'static World) -> Duration) {
    for mix in mixes(loads) {
        let theirs = mix.clone();
        let wait = World::run(move |world| {
            theirs.into_iter().for_each(|load| world.start_load(load));
            let prober = Builder::new().priority(priority).spawn(move || {
                world.join();
                probe(world)
            });
            prober.unwrap().join().unwrap()
        });
        assert!(wait <= bound, "it waited {wait:?} beside {mix:?}");
    }
}

fn lateness(_: &World) -> Duration {
    (0..20).map(|_| time_of(|| sleep(ms(1))) - ms(1)).max().unwrap()
}

#[test]
fn a_goroutine_of_high_priority_waits_3_ms_at_most() {
    check_bound(&ALL, Priority::High, ms(3), lateness);
}

#[test]
fn a_sleeper_is_7_ms_late_at_most() {
    check_bound(&ALL, Priority::Normal, ms(7), lateness);
}

/// Runs `probe` while a hundred timers are set, and a goroutine moves the clock and yields.
fn among_many_timers<T: Send + 'static>(probe: fn(&'static World) -> T) -> T {
    World::run(move |world| {
        (0..100).for_each(|_| world.go(|| sleep(ms(100_000))));
        world.go(|| {
            loop {
                world.step();
                yield_now();
            }
        });
        sleep(ms(1));
        probe(world)
    })
}

#[test]
fn among_many_timers_a_short_sleep_stays_precise_and_a_long_one_is_a_millisecond_late_at_most() {
    let latenesses = among_many_timers(|_| {
        [1, 3, 20, 100].map(ms).map(|length| (0..10).map(|_| time_of(|| sleep(length)) - length).max().unwrap())
    });
    let bounds = [2 * STEP, 2 * STEP, ms(1) + 7 * STEP, ms(1) + 7 * STEP];
    assert!(latenesses.iter().zip(bounds).all(|(&late, bound)| late <= bound), "{latenesses:?}");
}

#[test]
fn a_short_timer_stays_precise_when_the_monitor_has_slept() {
    let lateness = among_many_timers(|world| {
        let late = |_| {
            world.now.fetch_add(ms(1000).as_nanos() as u64, Relaxed);
            let (tx, rx) = chan::bounded(1);
            crate::time::after_func(10 * STEP, move || tx.send(()));
            time_of(|| rx.recv().unwrap()) - 10 * STEP
        };
        (0..10).map(late).max().unwrap()
    });
    assert!(lateness <= 4 * STEP, "{lateness:?}");
}

#[test]
fn goroutines_that_timers_wake_without_end_leave_the_local_ones_half_the_time() {
    for steps in [1, 90] {
        let (pair, longest) = World::run(move |world| {
            for _ in 0..100 {
                world.go(move || {
                    loop {
                        sleep(STEP);
                        (0..steps).for_each(|_| world.step());
                    }
                });
            }
            let (pair, start) = (world.start_pair(), clock::now());
            let longest = (0..100).map(|_| time_of(yield_now)).max().unwrap();
            ((STEP * pair.load(Relaxed) as u32).div_duration_f64(clock::now() - start), longest)
        });
        assert!((0.4..0.6).contains(&pair) && longest <= ms(12), "{pair} and {longest:?} beside {steps} steps");
    }
}

#[test]
fn a_preempted_goroutine_waits_45_ms_at_most() {
    check_bound(&ALL[..4], Priority::Normal, ms(45), |world| world.compute(ms(50)));
}

#[test]
fn the_oldest_in_the_global_queue_waits_2_ms_for_the_ring_at_most() {
    let requeue = |_: &World| (0..20).map(|_| time_of(|| worker::requeue_and_switch(Arrival::Yielded))).max().unwrap();
    check_bound(&[Load::Pair], Priority::Normal, ms(2), requeue);
}

#[test]
fn goroutines_that_keep_the_ring_long_do_not_starve_those_that_have_overflowed() {
    const RELAYS: u32 = 1000;
    let longest = World::run(|world| {
        let (longest, end) = (counter(), clock::now() + ms(500));
        // A spawn that is followed by another goes to the ring, so each of these keeps one place there.
        fn relay(world: &'static World, longest: &'static AtomicU64, end: Time) {
            let queued = clock::now();
            world.go(move || {
                world.step();
                longest.fetch_max((clock::now() - queued).as_nanos() as u64, Relaxed);
                if clock::now() < end {
                    relay(world, longest, end);
                    world.go(|| ());
                }
            });
        }
        (0..RELAYS).for_each(|_| relay(world, longest, end));
        while Handle::current().metrics().goroutines > 1 {
            yield_now();
        }
        Duration::from_nanos(longest.load(Relaxed))
    });
    assert!(longest <= 12 * RELAYS * STEP, "{longest:?}");
}

#[test]
fn long_jobs_in_the_global_queue_do_not_keep_runnext_waiting() {
    let longest = World::run(|world| {
        for _ in 0..400 {
            world.go(move || {
                worker::requeue_and_switch(Arrival::Yielded);
                (0..300).for_each(|_| world.step());
            });
        }
        sleep(ms(30));
        (0..5).map(|_| time_of(|| spawn(|| ()).join().unwrap())).max().unwrap()
    });
    assert!(longest <= ms(12), "{longest:?}");
}

#[test]
fn the_local_source_gets_its_turn_within_45_ms() {
    check_bound(&[Load::Pair, Load::Ticker, Load::Hogs], Priority::Normal, ms(45), |world| {
        // By then the hogs have left the ring.
        sleep(ms(100));
        let turn = |_| {
            world.compute(STEP);
            time_of(yield_now)
        };
        (0..20).map(turn).max().unwrap()
    });
}

#[test]
fn goroutines_that_wake_each_other_share_a_turn_as_long_as_that_of_the_others() {
    for turn in [0, 4, 9].map(ms) {
        let waits = World::run(move |world| {
            world.start_pair();
            let wait = |_| {
                (0..turn.as_nanos() / STEP.as_nanos()).for_each(|_| world.step());
                time_of(yield_now)
            };
            Vec::from_iter((0..10).map(wait))
        });
        assert!(waits[2..].iter().all(|wait| (turn..=turn + ms(2)).contains(wait)), "{waits:?} after {turn:?}");
    }
}

#[test]
fn sources_that_always_have_work_get_equal_time_and_the_preempted_take_turns() {
    let (pair, hogs) = World::run(|world| {
        let (pair, hogs) = (world.start_pair(), world.start_hogs(4));
        sleep(ms(100));
        hogs.iter().chain([&pair]).for_each(|steps| steps.store(0, Relaxed));
        sleep(ms(880));
        (pair.load(Relaxed), Vec::from_iter(hogs.iter().map(|steps| steps.load(Relaxed))))
    });
    let is_near = |steps: u64, share: u64| steps.abs_diff(88_000 / share) <= 88_000 / share / 8;
    assert!(is_near(pair, 2) && hogs.iter().all(|&hog| is_near(hog, 8)), "{pair} and {hogs:?}");
}

#[test]
fn a_woken_goroutine_finishes_a_short_job_before_the_next_begins() {
    let most = World::run(|world| {
        let (begun, most) = (counter(), counter());
        world.start_pair();
        let serve = move || {
            world.join();
            sleep(ms(20));
            worker::requeue_and_switch(Arrival::Woken);
            most.fetch_max(begun.fetch_add(1, Relaxed) + 1, Relaxed);
            let handler = spawn(move || {
                world.join();
                world.step();
            });
            handler.join().unwrap();
            begun.fetch_sub(1, Relaxed);
        };
        Vec::from_iter((0..1000).map(|_| spawn(serve))).into_iter().for_each(|job| job.join().unwrap());
        most.load(Relaxed)
    });
    assert_eq!(most, 1);
}

#[test]
fn a_fresh_slice_waits_for_three_other_woken_goroutines_at_most() {
    let queues = SharedQueues::new();
    "ABCD".chars().for_each(|name| queues.push(Queue::Fresh, name));
    assert!(queues.has(Queue::Woken) && !queues.is_empty());
    "abcdefg".chars().for_each(|name| queues.push(Queue::Woken, name));
    assert_eq!(String::from_iter(std::iter::from_fn(|| queues.pop(Queue::Woken))), "abcAdefBgCD");
}

#[test]
fn a_flood_of_spawns_gives_way_long_before_its_slice_is_spent() {
    let most = World::run(|world| {
        let unstarted = counter();
        let spawn_one = |_| {
            let before = unstarted.fetch_add(1, Relaxed);
            world.go(move || _ = unstarted.fetch_sub(1, Relaxed));
            before
        };
        (0..200_000).map(spawn_one).max().unwrap()
    });
    assert!(most < 10_000, "{most} were queued at once");
}

#[test]
fn sliced_tasks_that_ask_for_more_take_turns() {
    let (tx, rx) = chan::unbounded();
    World::run(move |world| {
        let tasks = [0, 1, 2].map(|name| {
            let (tx, mut slices) = (tx.clone(), 0..100);
            Sliced::new(move || {
                world.join();
                world.step();
                tx.send(name).unwrap();
                if slices.next().is_some() { Step::Again } else { Step::Done }
            })
        });
        crate::on_os_thread(|| tasks.iter().for_each(Sliced::wake));
        tasks.iter().for_each(|task| task.join().unwrap());
    });
    let names = Vec::from_iter(rx.iter().take(150));
    assert!((0..3).all(|name| names.iter().filter(|each| **each == name).count().abs_diff(50) <= 3), "{names:?}");
}
