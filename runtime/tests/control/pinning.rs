//! `Builder::pin_to`.

use crate::fixtures::*;
use crate::support::*;
use gmp::{Builder, Handle, Priority, Runtime, RuntimeBuilder, State, chan, go};
use std::io::{ErrorKind, Read};

fn pinning_with(settings: fn(RuntimeBuilder) -> RuntimeBuilder, test: fn(&Runtime)) {
    if can_pin() {
        with_settings(&PROCS, settings, test);
    }
}

fn pinning(test: fn(&Runtime)) {
    pinning_with(|builder| builder.name("pin"), test);
}

#[test]
fn a_pinned_goroutine_stays_on_its_workers_thread_through_every_wait() {
    pinning(|runtime| {
        let (crowd, last) = (Crowd::new(runtime, 3), runtime.procs() - 1);
        let workers = [0, last, last / 2, 0];
        let places = join_all(workers.map(|worker| pin(runtime, worker, || (stay_through_waits(), os_thread_name()))));
        crowd.disperse();
        assert_eq!(places[0], places[3]);
        assert!(places.iter().map(|(_, name)| name.clone()).eq(workers.map(|worker| format!("pin-{worker}"))));
    });
}

#[test]
fn a_worker_is_the_same_thread_for_one_pinned_goroutine_after_another() {
    pinning(|runtime| {
        let worker = runtime.procs() - 1;
        let first = pin(runtime, worker, os_thread).join().unwrap();
        for _ in 0..300 {
            let (ordinary, pinned) = (runtime.spawn(gmp::yield_now), pin(runtime, worker, os_thread));
            assert_eq!((ordinary.join().unwrap(), pinned.join().unwrap()), ((), first));
        }
    });
}

#[test]
fn a_ring_of_every_worker_loses_no_wake_up() {
    pinning(|runtime| {
        let (first, mut last) = chan::bounded::<usize>(0);
        for worker in 0..runtime.procs() {
            let (tx, rx) = chan::bounded(0);
            let from = std::mem::replace(&mut last, rx);
            pin(runtime, worker, move || from.iter().for_each(|hops| tx.send(hops + 1).unwrap()));
        }
        let laps = 1000 / runtime.procs();
        let hops = runtime.run(|| (0..laps).fold(0, |hops, _| (first.send(hops), last.recv().unwrap()).1));
        assert_eq!(hops, laps * runtime.procs());
    });
}

#[test]
fn others_go_on_elsewhere_while_a_pinned_one_waits_blocks_or_spins() {
    for settings in [|builder| builder, |builder: RuntimeBuilder| builder.max_threads(1)] {
        pinning_with(settings, |runtime| {
            for hold in [Latch::wait, Latch::block_thread, Latch::spin] {
                let (release, (tx, rx)) = (Latch::new(1), chan::bounded(1));
                let held = release.clone();
                let pinned = pin(runtime, 0, move || (tx.send(os_thread()), hold(&held)));
                let thread = rx.recv().unwrap();
                let others = runtime.run(|| join_all((0..50).map(|_| go!((gmp::sleep(ms(1)), os_thread()).1))));
                assert!(!others.contains(&thread));
                release.signal();
                pinned.join().unwrap().0.unwrap();
            }
        });
    }
}

#[test]
fn the_first_waits_for_a_goroutine_that_blocks_the_thread() {
    if can_pin() {
        with_procs(1, |runtime| {
            let (release, (tx, rx)) = (Latch::new(1), chan::bounded(1));
            let held = release.clone();
            runtime.spawn(move || (tx.send(os_thread()), held.block_thread()));
            let (thread, released) = (rx.recv().unwrap(), release.clone());
            let pinned = pin(runtime, 0, move || (released.is_open(), os_thread()));
            runtime.run(|| (gmp::sleep(ms(5)), release.signal()));
            assert_eq!(pinned.join().unwrap(), (true, thread));
        });
    }
}

#[test]
fn a_goroutine_pins_another_to_its_own_thread_and_waits_for_it() {
    pinning(|runtime| {
        runtime.run(|| {
            for worker in (0..200).map(|round| round % runtime.procs().min(4)) {
                assert_eq!(pin(runtime, worker, os_thread_name).join().unwrap(), format!("pin-{worker}"));
            }
        });
    });
}

#[test]
fn those_on_one_worker_take_turns_at_yields_and_checkpoints() {
    pinning(|runtime| {
        for turn in [gmp::yield_now, gmp::checkpoint] {
            let done = Latch::new(1);
            let seen = done.clone();
            let busy = pin(runtime, 0, move || {
                while !seen.is_open() {
                    turn();
                }
            });
            join_all([busy, pin(runtime, 0, move || (gmp::sleep(ms(2)), done.signal()).1)]);
        }
    });
}

#[test]
fn those_on_one_worker_run_by_priority() {
    pinning(|runtime| {
        let (tx, rx) = chan::unbounded();
        pin(runtime, 0, move || {
            // Nothing switches in here, so all three are queued before any runs.
            let own = Handle::current();
            gmp::on_os_thread(|| {
                for (level, tx) in [Priority::Low, Priority::Normal, Priority::High].into_iter().zip(vec![tx; 3]) {
                    Builder::new().pin_to(0).priority(level).spawn_on(&own, move || tx.send(level)).unwrap();
                }
            });
        });
        assert_eq!(Vec::from_iter(rx), [Priority::High, Priority::Normal, Priority::Low]);
    });
}

#[test]
fn children_are_not_pinned() {
    pinning(|runtime| {
        let family = pin(runtime, 0, || (os_thread(), gmp::scope(|scope| scope.spawn(os_thread).join().unwrap())));
        let (parent, child) = family.join().unwrap();
        assert_ne!(parent, child);
    });
}

#[test]
fn a_socket_wakes_a_pinned_goroutine_though_nothing_else_has_ever_run() {
    use std::io::Write;
    pinning_with(
        |builder| builder.max_threads(1),
        |runtime| {
            let (mut near, mut far) = socket_pair();
            // It blocks first, so that every other thread is asleep before there is a socket to watch.
            let reader = pin(runtime, 0, move || (block_for(ms(20)), near.read(&mut [0; 8]).unwrap()).1);
            await_state(&reader, State::Waiting);
            far.write_all(b"abc").unwrap();
            assert_eq!(reader.join().unwrap(), 3);
        },
    );
}

#[test]
fn a_kill_or_a_shutdown_unwinds_it_on_its_thread() {
    if !can_pin() {
        return;
    }
    let waits: [fn(); 3] = [gmp::park, || gmp::sleep(HOUR), || _ = socket_pair().0.read(&mut [0])];
    for (procs, wait) in PROCS.into_iter().flat_map(|procs| waits.map(|wait| (procs, wait))) {
        watchdog(move || {
            let (runtime, (tx, rx)) = (runtime(procs), chan::unbounded());
            let thread = pin(&runtime, procs - 1, os_thread).join().unwrap();
            let [killed, left] = [tx.clone(), tx].map(|tx| {
                let waiter = pin(&runtime, procs - 1, move || (on_drop(move || _ = tx.send(os_thread())), wait()).1);
                await_state(&waiter, State::Waiting);
                waiter
            });
            kill_and_join(killed);
            assert_eq!(runtime.shutdown(ms(1)).unwrap_err().goroutines().len(), 1);
            assert!(left.join().unwrap_err().is_killed());
            assert_eq!(Vec::from_iter(rx), [thread; 2]);
        });
    }
}

#[test]
fn a_worker_takes_ordinary_work_again_after_a_pinned_one_panics_or_never_starts() {
    if can_pin() {
        with_settings(
            &[1],
            |builder| builder.max_threads(1),
            |runtime| {
                assert!(pin(runtime, 0, panic_quietly::<()>).join().unwrap_err().is_panic());
                let parent = pin(runtime, 0, || kill_and_join(pin(&Handle::current(), 0, gmp::park)));
                parent.join().unwrap();
                let thread = pin(runtime, 0, os_thread).join().unwrap();
                eventually(|| runtime.run(os_thread) == thread);
            },
        );
    }
}

#[test]
fn a_worker_out_of_range_is_an_error() {
    pinning(|runtime| {
        for worker in [runtime.procs(), usize::MAX] {
            let refused = Builder::new().pin_to(worker).spawn_on(runtime, || ());
            assert_error(refused, ErrorKind::InvalidInput, &format!("worker {worker}"));
        }
        assert_eq!(runtime.metrics().goroutines, 0);
    });
}

#[test]
fn pinned_goroutines_count_against_max_goroutines() {
    pinning_with(
        |builder| builder.max_goroutines(1),
        |runtime| {
            let (only, last) = (pin(runtime, 0, gmp::park), runtime.procs() - 1);
            let refused = Builder::new().pin_to(last).spawn_on(runtime, || ());
            assert_error(refused, ErrorKind::QuotaExceeded, "max_goroutines");
            kill_and_join(only);
            assert_eq!(pin(runtime, last, || 7).join().unwrap(), 7);
        },
    );
}

#[cfg(target_os = "linux")]
#[test]
fn pinning_after_a_shutdown_is_an_error_and_leaves_no_thread() {
    if can_pin() {
        in_own_process(|| {
            let before = process::threads();
            let runtime = runtime(2);
            let handle = runtime.handle();
            runtime.drain();
            for worker in [0, 1, 1] {
                assert_contains(Builder::new().pin_to(worker).spawn_on(&handle, || ()).unwrap_err(), "shut");
            }
            eventually(|| process::threads() <= before);
        });
    }
}

#[test]
fn a_deadlock_of_pinned_goroutines_is_reported_and_a_delay_is_not() {
    pinning_with(
        |builder| builder.sealed(true),
        |runtime| {
            let delays: [fn(); 3] =
                [|| gmp::sleep(ms(60)), || std::thread::sleep(ms(60)), || _ = chan::after(ms(60)).recv()];
            for delay in delays {
                runtime.run(|| pin(runtime, 0, delay).join().unwrap());
            }
            let stuck = pin(runtime, runtime.procs() - 1, gmp::park);
            let error = runtime.try_run(gmp::park).unwrap_err();
            assert_eq!(error.deadlock().unwrap().goroutines().len(), 2);
            kill_and_join(stuck);
        },
    );
}

#[test]
fn a_worker_that_is_slow_to_start_is_no_deadlock() {
    pinning_with(
        |builder| {
            builder.sealed(true).on_worker_start(|worker| std::thread::sleep(ms(if worker == 7 { 100 } else { 0 })))
        },
        |runtime| runtime.run(|| pin(runtime, (runtime.procs() - 1).min(7), || ()).join().unwrap()),
    );
}
