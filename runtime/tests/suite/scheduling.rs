//! Every goroutine runs, once, whatever the others do.

use crate::support::process::sleeps_of_other_threads;
use crate::support::*;
use gmp::{Builder, Goroutine, Priority, Runtime, go};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

/// Bounces a wake-up between the caller and a new goroutine for as long as `goes_on` says.
fn ping_pong(mut goes_on: impl FnMut() -> bool) {
    let bounce = |caller: Goroutine| {
        loop {
            gmp::park();
            caller.unpark();
        }
    };
    let partner = go!(bounce(gmp::current()));
    while goes_on() {
        partner.goroutine().unpark();
        gmp::park();
    }
    partner.goroutine().kill();
    assert!(partner.join().unwrap_err().is_killed());
}

/// Promotes a child from the ring, again and again, for as long as `goes_on` says.
fn fork_and_join(goes_on: &dyn Fn() -> bool) {
    while goes_on() {
        join_all([go!(()), go!(())]);
    }
}

/// On one P and one thread, so that no hand-off can stand in for fairness, `hog` runs until three others have: one
/// from the P's own queue, one from the global queue and one woken by a timer.
fn assert_others_run_beside(hog: fn(Latch)) {
    watchdog(move || {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (begun, others) = (Latch::new(1), Latch::new(3));
        let hog = runtime.spawn({
            let (begun, others) = (begun.clone(), others.clone());
            move || {
                let sleeper = others.clone();
                go!((0..5).for_each(|_| gmp::sleep(ms(1))); sleeper.signal());
                go!(others.clone().signal());
                begun.signal();
                hog(others);
            }
        });
        begun.wait();
        let start = Instant::now();
        runtime.spawn(move || others.signal());
        hog.join().unwrap();
        runtime.shutdown(HANG).unwrap();
        assert!(start.elapsed() < Duration::from_secs(4), "{:?}", start.elapsed());
    });
}

#[test]
fn others_run_beside_endless_ping_pong() {
    assert_others_run_beside(|others| ping_pong(|| !others.is_open()));
}

#[test]
fn others_run_beside_an_endless_chain_of_spawns() {
    fn chain(others: Latch) {
        if !others.is_open() {
            go!(chain(others));
        }
    }
    assert_others_run_beside(chain);
}

#[test]
fn others_run_beside_endless_forks_and_joins() {
    assert_others_run_beside(|others| fork_and_join(&|| !others.is_open()));
}

/// A timer is due at nearly every fair turn, and the ring never runs dry.
#[test]
fn the_global_queue_moves_beside_timers_that_are_always_due() {
    const OUTSIDERS: usize = 30;
    let have_run = [fork_and_join, |goes_on: &dyn Fn() -> bool| ping_pong(goes_on)].map(|hog| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (begun, outsiders, end) = (Latch::new(1), Latch::new(OUTSIDERS), Instant::now() + ms(20_000));
        let hog = runtime.spawn({
            let (begun, outsiders) = (begun.clone(), outsiders.clone());
            move || {
                let goes_on = || !outsiders.is_open() && Instant::now() < end;
                let tick = || {
                    while goes_on() {
                        gmp::sleep(Duration::from_micros(5));
                    }
                };
                gmp::scope(|scope| {
                    (0..2).for_each(|_| _ = scope.spawn(tick));
                    begun.signal();
                    hog(&|| {
                        compute_for(Duration::from_micros(50));
                        goes_on()
                    });
                    outsiders.is_open()
                })
            }
        });
        begun.wait();
        for outsiders in vec![outsiders; OUTSIDERS] {
            runtime.spawn(move || outsiders.signal()).join().unwrap();
        }
        hog.join().unwrap()
    });
    assert_eq!(have_run, [true; 2]);
}

/// Each sleeper computes until the other is overdue, so that the monitor makes every switch a fair turn.
#[test]
fn the_ring_moves_beside_sleepers_that_take_turns() {
    let naps = AtomicUsize::new(0);
    let is_over = || naps.load(SeqCst) >= 1000;
    let work = || {
        while !is_over() {
            compute_for(Duration::from_micros(700));
            naps.fetch_add(1, SeqCst);
            gmp::sleep(Duration::from_micros(100));
        }
    };
    runtime(1).run(|| {
        gmp::scope(|scope| {
            (0..2).for_each(|_| _ = scope.spawn(work));
            while !is_over() {
                let before = naps.load(SeqCst);
                gmp::yield_now();
                let passed = naps.load(SeqCst) - before;
                assert!(passed < 100, "{passed} naps went ahead of one yield");
            }
        })
    });
}

/// Each job computes until the monitor has asked for a look at the global queue.
#[test]
fn the_ring_moves_beside_long_jobs_from_outside() {
    const JOBS: usize = 200;
    static DONE: AtomicUsize = AtomicUsize::new(0);
    fn job() {
        compute_for(ms(3));
        DONE.fetch_add(1, SeqCst);
    }
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (begun, queued) = (Latch::new(1), Latch::new(1));
        let parent = runtime.spawn({
            let (begun, queued) = (begun.clone(), queued.clone());
            move || {
                begun.signal();
                queued.spin();
                let children = [(); 4].map(|()| go!(DONE.load(SeqCst)));
                job();
                join_all(children).into_iter().max()
            }
        });
        begun.wait();
        let jobs = Vec::from_iter((0..JOBS).map(|_| runtime.spawn(job)));
        queued.signal();
        let overtakers = parent.join().unwrap();
        assert!(overtakers < Some(JOBS / 10), "{overtakers:?}");
        join_all(jobs);
    });
}

/// Each of a chain of goroutines forks, joins and then begins a new time slice. One other is in the ring.
#[test]
fn the_ring_moves_beside_forks_whose_slices_keep_beginning_anew() {
    fn chain(queued: Latch, end: Instant, ended: gmp::chan::Sender<bool>, restart: fn()) {
        if queued.is_open() || Instant::now() > end {
            return ended.send(queued.is_open()).unwrap();
        }
        join_all([go!(()), go!(())]);
        go!(chain(queued, end, ended, restart));
        restart();
    }
    for restart in [|| _ = Builder::new().priority(Priority::High).spawn(|| ()).unwrap(), || block_for(ms(5))] {
        with_procs(1, move |runtime| {
            assert!(runtime.run(|| {
                let (queued, (ended, has_run)) = (Latch::new(1), gmp::chan::bounded(1));
                go!(queued.clone().signal());
                go!(chain(queued, Instant::now() + ms(4000), ended, restart));
                has_run.recv().unwrap()
            }));
        });
    }
}

/// Each forker keeps the P for a slice. Of sleepers that are due together, only the first could run without queueing.
#[test]
fn those_whom_timers_wake_do_not_queue_behind_recursion() {
    const FORKERS: usize = 100;
    let runtime = runtime(1);
    let mut overtakers = Vec::from_iter((0..5).map(|_| {
        let (begun, awake, due) = (AtomicUsize::new(0), Latch::new(8), Instant::now() + ms(50));
        let sleep = || (gmp::chan::at(due).recv(), awake.signal(), begun.load(SeqCst)).2;
        let fork = || {
            begun.fetch_add(1, SeqCst);
            fork_and_join(&|| !awake.is_open());
        };
        runtime.run(|| {
            gmp::scope(|scope| {
                let sleepers = [(); 8].map(|()| scope.spawn(sleep));
                (0..FORKERS).for_each(|_| _ = scope.spawn(fork));
                sleepers.map(|sleeper| sleeper.join().unwrap()).into_iter().max()
            })
        })
    }));
    overtakers.sort();
    assert!(overtakers[2] < Some(FORKERS / 2), "{overtakers:?}");
}

#[test]
fn recursion_that_forks_and_joins_goes_depth_first() {
    const DEPTH: usize = 13;
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    static MOST_OPEN: AtomicUsize = AtomicUsize::new(0);
    fn visit(depth: usize, fork: fn(usize)) {
        if depth < DEPTH {
            MOST_OPEN.fetch_max(OPEN.fetch_add(1, SeqCst) + 1, SeqCst);
            fork(depth + 1);
            OPEN.fetch_sub(1, SeqCst);
        }
    }
    fn by_handles(depth: usize) {
        join_all([go!(visit(depth, by_handles)), go!(visit(depth, by_handles))]);
    }
    fn by_scope(depth: usize) {
        gmp::scope(|scope| {
            scope.spawn(|| visit(depth, by_scope));
            visit(depth, by_scope);
        });
    }
    fn by_scope_alone(depth: usize) {
        gmp::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| visit(depth, by_scope_alone))));
    }
    with_procs(1, |runtime| {
        for fork in [by_handles, by_scope, by_scope_alone] {
            let start = Instant::now();
            runtime.run(move || visit(0, fork));
            // The end of each time slice opens another branch.
            let (most, slices) = (MOST_OPEN.swap(0, SeqCst), 2 + start.elapsed().as_millis() as usize / 10);
            assert!((DEPTH..=2 * DEPTH * slices).contains(&most), "{most} forks were open in {slices} slices");
        }
    });
}

/// A hog that repeats one operation.
macro_rules! repeating {
    ($operation:expr) => {
        |others| {
            while !others.is_open() {
                $operation;
            }
        }
    };
}

#[test]
fn others_run_beside_endless_spawns_and_joins() {
    assert_others_run_beside(repeating!(go!(()).join().unwrap()));
}

#[test]
fn others_run_beside_endless_yields_and_checkpoints() {
    assert_others_run_beside(repeating!(gmp::yield_now()));
    assert_others_run_beside(repeating!(gmp::checkpoint()));
}

#[test]
fn others_run_beside_endless_quick_blocking_calls() {
    assert_others_run_beside(repeating!(gmp::blocking(|| ())));
}

#[test]
fn others_run_beside_sleeps_that_are_always_over() {
    assert_others_run_beside(repeating!(gmp::sleep(Duration::ZERO)));
    assert_others_run_beside(repeating!(gmp::sleep(Duration::from_nanos(1))));
    assert_others_run_beside(repeating!(gmp::park_timeout(Duration::ZERO)));
}

#[test]
fn others_run_beside_parks_that_are_always_ready() {
    assert_others_run_beside(repeating!((gmp::current().unpark(), gmp::park())));
}

#[test]
fn others_run_beside_joins_that_are_always_ready() {
    assert_others_run_beside(|others| {
        let mut finished = go!(());
        while !others.is_open() {
            finished.wait_timeout(HOUR);
        }
    });
}

#[test]
fn others_run_beside_loops_that_never_call_the_runtime() {
    for procs in [1, 2] {
        with_procs(procs, |runtime| {
            let done = Latch::new(1);
            let hogs = Vec::from_iter((0..=runtime.procs()).map(|_| {
                let done = done.clone();
                runtime.spawn(move || done.spin())
            }));
            hogs.iter().for_each(|hog| await_state(hog, gmp::State::Running));
            runtime.run(|| (0..10).for_each(|_| gmp::sleep(ms(1))));
            assert!(runtime.metrics().handoffs > 0);
            done.signal();
            join_all(hogs);
        });
    }
}

#[test]
fn a_yield_lets_every_queued_goroutine_run() {
    watchdog(|| {
        Runtime::builder().procs(1).max_threads(1).build().unwrap().run(|| {
            let queued = Vec::from_iter((0..20).map(|_| go!(())));
            // One yield may be cut short by the turn that the global queue gets.
            (0..3).for_each(|_| gmp::yield_now());
            assert!(queued.iter().all(gmp::JoinHandle::is_finished));
        });
    });
}

/// While a P is idle the monitor takes none from a goroutine that computes, so only the wake-up can end these spins.
#[test]
fn an_idle_p_runs_what_a_busy_goroutine_has_spawned_or_woken() {
    for procs in [2, 8, 64] {
        with_procs(procs, |runtime| {
            let mut delays = Vec::from_iter((0..100).map(|round| {
                // Finds the other Ms spinning, on watch and asleep in turn.
                thread::sleep(Duration::from_micros(round * round / 4));
                runtime.run(|| {
                    let (spawned, woken, start) = (Latch::new(1), Latch::new(1), Instant::now());
                    let other = go!({
                        let (spawned, woken) = (spawned.clone(), woken.clone());
                        move || (spawned.signal(), gmp::park(), woken.signal())
                    });
                    spawned.spin();
                    while other.goroutine().state() != gmp::State::Waiting {
                        thread::yield_now();
                    }
                    other.goroutine().unpark();
                    woken.spin();
                    start.elapsed()
                })
            }));
            delays.sort();
            assert!(delays[50] < ms(200), "{delays:?}");
        });
    }
}

#[test]
fn ping_pong_on_many_ps_wakes_no_thread_for_each_message() {
    in_own_process(|| {
        const ROUNDS: i64 = 200_000;
        if has_fibers() {
            let (runtime, before, mut rounds) = (runtime(16), sleeps_of_other_threads(), 0..ROUNDS);
            runtime.run(|| ping_pong(|| rounds.next().is_some()));
            let sleeps = sleeps_of_other_threads() - before;
            assert!(sleeps < ROUNDS / 4, "{sleeps}");
        }
    });
}

/// With only a thread for each P, a hand-off cannot make up for a lost wake-up: the round would hang.
fn meet_on_every_p(from_goroutine: bool) {
    for (procs, rounds) in [(1, 1000), (2, 10_000), (8, 10_000), (64, 10_000)] {
        watchdog(move || {
            let runtime = Runtime::builder().procs(procs).max_threads(procs).build().unwrap();
            let round = || {
                let arrived = Arc::new(AtomicUsize::new(0));
                let meet = move || {
                    let place = arrived.fetch_add(1, SeqCst);
                    while arrived.load(SeqCst) < procs {
                        // There may be more Ps than processors.
                        thread::yield_now();
                    }
                    place
                };
                let places = join_all((0..procs).map(|_| runtime.spawn(meet.clone())));
                assert_eq!(places.iter().sum::<usize>(), procs * (procs - 1) / 2);
            };
            // With fewer free processors than Ps, a round costs some of the kernel's time slices.
            let start = Instant::now();
            for index in (0..rounds).take_while(|_| start.elapsed() < ms(1500)) {
                if index % 16 == 0 {
                    // Long enough for every M to fall asleep.
                    thread::sleep(Duration::from_micros(300));
                }
                if from_goroutine { runtime.run(round) } else { round() }
            }
        });
    }
}

#[test]
fn goroutines_spawned_by_a_goroutine_reach_every_idle_p() {
    meet_on_every_p(true);
}

#[test]
fn goroutines_spawned_by_a_plain_thread_reach_every_idle_p() {
    meet_on_every_p(false);
}

#[test]
fn every_goroutine_runs_once_while_rings_overflow_and_are_stolen_from() {
    with_each_procs(|runtime| {
        const SPAWNERS: usize = 8;
        let each = scaled(20_000, 2000);
        let runs: Arc<[AtomicU8]> = (0..SPAWNERS * each).map(|_| AtomicU8::new(0)).collect();
        let spawn_share = |share: usize| {
            let (runs, handle) = (runs.clone(), runtime.handle());
            move || {
                for index in share * each..(share + 1) * each {
                    let runs = runs.clone();
                    handle.spawn(move || {
                        if index % 97 == 0 {
                            gmp::yield_now();
                        }
                        runs[index].fetch_add(1, SeqCst);
                    });
                }
            }
        };
        let spawners = Vec::from_iter((1..SPAWNERS).map(|share| runtime.spawn(spawn_share(share))));
        spawn_share(0)();
        join_all(spawners);
        eventually(|| runtime.metrics().goroutines == 0);
        assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
        assert_eq!(runtime.metrics().spawned as usize, runs.len() + SPAWNERS - 1);
    });
}

#[test]
fn a_tree_of_joins_adds_up() {
    fn leaves(depth: usize) -> usize {
        if depth == 0 { 1 } else { join_all([go!(leaves(depth - 1)), go!(leaves(depth - 1))]).iter().sum() }
    }
    run_on_each_procs(|| assert_eq!(leaves(scaled(13, 8)), 1 << scaled(13, 8)));
}

#[test]
fn a_goroutine_is_never_on_two_threads_whatever_mix_of_things_it_does() {
    fn act(random: &mut fastrand::Rng, peers: &[Goroutine]) {
        let brief = Duration::from_micros(random.u64(..200));
        match random.u8(..10) {
            0 => gmp::yield_now(),
            1 => gmp::sleep(brief),
            2 => _ = gmp::park_timeout(brief),
            3 | 4 => peers[random.usize(..peers.len())].unpark(),
            5 => gmp::blocking(|| thread::sleep(brief)),
            6 => block_for(brief),
            7 => assert_eq!(go!(gmp::sleep(brief); brief).join().unwrap(), brief),
            8 => _ = go!(gmp::sleep(brief)).wait_timeout(brief),
            _ => {
                let victim = go!(gmp::sleep(HOUR));
                gmp::sleep(brief / 8);
                victim.goroutine().kill();
                assert!(victim.join().unwrap_err().is_killed());
            }
        }
    }
    run_on_each_procs(|| {
        let peers = Arc::new(std::sync::OnceLock::<Vec<Goroutine>>::new());
        let actors = Vec::from_iter((0..32).map(|seed| {
            let peers = peers.clone();
            go!(move || {
                let (mut random, is_between) = (fastrand::Rng::with_seed(seed), AtomicBool::new(false));
                eventually(|| peers.get().is_some());
                for _ in 0..scaled(300, 100) {
                    assert!(!is_between.swap(true, SeqCst));
                    act(&mut random, peers.get().unwrap());
                    assert!(is_between.swap(false, SeqCst));
                }
                gmp::current()
            })
        }));
        let expected = peers.get_or_init(|| actors.iter().map(|actor| actor.goroutine().clone()).collect());
        assert_eq!(&join_all(actors), expected);
    });
}

/// The processor time that a thread has used.
fn cpu_time(thread: i32) -> Duration {
    // SAFETY: all zeros are a `timespec`, which the call fills. The number is the kernel's for that thread's clock.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        assert_eq!(libc::clock_gettime((!thread << 3) | 6, &mut time), 0);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[test]
fn a_timer_interrupts_a_job_that_calls_nothing_and_does_not_start_the_next() {
    with_procs(1, |runtime| {
        let trial = || {
            let (is_over, start) = (&AtomicBool::new(false), &std::sync::OnceLock::new());
            gmp::scope(|scope| {
                let next = scope.spawn(|| {
                    let &(thread, before) = start.get().expect("the job is the newest, and so runs first");
                    let used = cpu_time(thread) - before;
                    is_over.store(true, SeqCst);
                    used
                });
                scope.spawn(|| {
                    // SAFETY: the call takes no argument.
                    let thread = unsafe { libc::gettid() };
                    start.get_or_init(|| (thread, cpu_time(thread)));
                    while !is_over.load(SeqCst) {}
                });
                while !is_over.load(SeqCst) {
                    gmp::sleep(ms(1));
                }
                next.join().unwrap()
            })
        };
        // An interruption that takes a whole millisecond ends the slice, as one may on a busy machine.
        let used = (0..5).map(|_| runtime.run(trial)).max().unwrap();
        assert!(used >= ms(10), "the next job started after {used:?} of this one's slice");
    });
}

#[test]
fn goroutines_that_spin_until_all_have_started_are_not_started_one_slice_at_a_time() {
    in_own_process(|| {
        let (runtime, started) = (runtime(2), &*Box::leak(Box::new(AtomicUsize::new(0))));
        join_all(Vec::from_iter((0..100).map(|_| {
            runtime.spawn(|| {
                started.fetch_add(1, SeqCst);
                while started.load(SeqCst) < 100 {
                    std::thread::yield_now();
                }
            })
        })));
        assert!(runtime.metrics().retakes < 50, "{}", runtime.metrics());
    });
}

#[test]
fn a_goroutine_that_is_preempted_under_a_std_lock_does_not_queue_behind_those_that_would_block_on_it() {
    with_procs(1, |runtime| {
        let (lock, blockers) = (&std::sync::Mutex::new(()), &AtomicUsize::new(0));
        let ahead = runtime.run(|| {
            gmp::scope(|scope| {
                let _held = lock.lock().unwrap();
                for _ in 0..200 {
                    scope.spawn(|| (blockers.fetch_add(1, SeqCst), gmp::on_os_thread(|| drop(lock.lock()))).1);
                }
                while blockers.load(SeqCst) == 0 {
                    gmp::checkpoint();
                }
                blockers.load(SeqCst)
            })
        });
        assert!(ahead <= 2, "{ahead} goroutines have blocked a thread each");
    });
}

/// The sleeper wakes beside a goroutine that calls nothing, and so runs on a P that is only lent to it.
#[test]
fn a_goroutine_on_a_lent_processor_lets_the_lender_run_again() {
    for give_way in [gmp::yield_now, gmp::checkpoint].repeat(5) {
        with_procs(1, move |runtime| {
            let (has_woken, is_back) = (Latch::new(1), Latch::new(1));
            let sleeper = || {
                gmp::sleep(ms(2));
                has_woken.signal();
                while !is_back.is_open() {
                    give_way();
                }
            };
            runtime.run(|| {
                gmp::scope(|scope| {
                    scope.spawn(sleeper);
                    gmp::yield_now();
                    has_woken.spin();
                    gmp::yield_now();
                    is_back.signal();
                })
            });
        });
    }
}
