//! `set_procs`.

use crate::fixtures::*;
use crate::support::*;
use gmp::{Builder, Handle, State, chan, go};
use std::io::{ErrorKind, Read, Write};

#[test]
fn a_number_out_of_range_is_an_error_and_changes_nothing() {
    with_procs(2, |runtime| {
        for procs in [0, 4097, usize::MAX] {
            assert_error(runtime.set_procs(procs), ErrorKind::InvalidInput, "from 1 to 4096");
        }
        assert_eq!(runtime.procs(), 2);
    });
}

#[test]
fn every_size_works_from_inside_and_outside() {
    with_each_procs(|runtime| {
        for procs in [1, 4096, 2, 64, 8, 8, 1] {
            runtime.set_procs(procs).unwrap();
            assert_eq!(runtime.run(|| Handle::current().procs()), procs);
            runtime.run(|| Handle::current().set_procs(3)).unwrap();
            assert_eq!(runtime.procs(), 3);
        }
    });
}

#[test]
fn nothing_is_lost_while_two_sides_resize_under_load() {
    with_each_procs(|runtime| {
        let resized = Latch::new(2);
        let resize = |runtime: &Handle| {
            (0..30).for_each(|_| runtime.set_procs(PROCS[fastrand::usize(..4)]).unwrap());
            resized.signal();
        };
        let work = |index: usize| {
            let mut rounds = 0;
            while rounds == 0 || !resized.is_open() {
                WAITS[index % WAITS.len()].1();
                rounds += 1;
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(|| resize(runtime));
            runtime.run(|| {
                gmp::scope(|scope| {
                    (0..20).for_each(|index| _ = scope.spawn(move || work(index)));
                    resize(runtime);
                });
            });
        });
        eventually(|| runtime.metrics().goroutines == 0);
    });
}

#[test]
fn ps_are_taken_from_goroutines_that_spin_or_block_with_work_queued_behind_them() {
    for hold in [Latch::spin, Latch::block_thread] {
        with_procs(4, move |runtime| {
            let (release, holding, children) = (Latch::new(1), Latch::new(4), Latch::new(40));
            let holders = [(); 4].map(|()| {
                let (release, holding, children) = (release.clone(), holding.clone(), children.clone());
                runtime.spawn(move || {
                    for child in vec![children; 10] {
                        gmp::spawn(move || (gmp::sleep(ms(5)), child.signal()));
                    }
                    holding.signal();
                    hold(&release);
                })
            });
            holding.wait();
            runtime.set_procs(1).unwrap();
            children.wait();
            release.signal();
            join_all(holders);
        });
    }
}

#[test]
fn timers_and_sockets_of_removed_ps_still_wake() {
    for (procs, is_busy) in [(2, false), (8, false), (64, false), (8, true)] {
        with_procs(procs, move |runtime| {
            let (all, (mut near, mut far)) = (Latch::new(procs), socket_pair());
            let sleep = |all: Latch| runtime.spawn(move || (all.signal(), all.block_thread(), gmp::sleep(ms(100))).2);
            let sleepers = Vec::from_iter(vec![all; procs].into_iter().map(sleep));
            let reader = runtime.spawn(move || near.read(&mut [0; 8]).unwrap());
            eventually(|| sleepers.iter().all(|each| each.is_finished() || each.goroutine().state() == State::Waiting));
            runtime.set_procs(1).unwrap();
            let crowd = Crowd::new(runtime, if is_busy { 2 } else { 0 });
            join_all(sleepers);
            far.write_all(b"abc").unwrap();
            assert_eq!(reader.join().unwrap(), 3);
            crowd.disperse();
        });
    }
}

#[test]
fn after_shrinking_to_one_p_one_goroutine_runs_at_a_time() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    with_procs(8, |runtime| {
        let crowd = Crowd::new(runtime, 8);
        runtime.set_procs(1).unwrap();
        crowd.disperse();
        let (handoffs, running, most) = (runtime.metrics().handoffs, AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            for _ in 0..200 {
                most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                gmp::on_os_thread(std::thread::yield_now);
                running.fetch_sub(1, SeqCst);
                gmp::yield_now();
            }
        };
        runtime.run(|| gmp::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work))));
        // One whose P has been taken goes on without it.
        assert!(most.into_inner() as u64 <= 1 + runtime.metrics().handoffs - handoffs);
    });
}

#[test]
fn pinned_goroutines_go_on_and_only_present_workers_take_new_ones() {
    if can_pin() {
        with_procs(2, |runtime| {
            runtime.set_procs(8).unwrap();
            let (tx, rx) = chan::bounded(0);
            let pinned = pin(runtime, 7, move || while tx.send(stay_through_waits()).is_ok() {});
            let thread = rx.recv().unwrap();
            runtime.set_procs(1).unwrap();
            assert_error(Builder::new().pin_to(7).spawn_on(runtime, || ()), ErrorKind::InvalidInput, "0 to 0");
            assert_eq!([rx.recv(), rx.recv()], [Ok(thread); 2]);
            drop(rx);
            pinned.join().unwrap();
            runtime.set_procs(8).unwrap();
            assert_eq!(pin(runtime, 7, os_thread).join().unwrap(), thread);
        });
    }
}

#[test]
fn a_deadlock_is_reported_after_a_resize_and_a_sleep_is_not() {
    with_settings(
        &PROCS,
        |builder| builder.sealed(true),
        |runtime| {
            runtime.run(|| (go!(gmp::sleep(ms(40))), runtime.set_procs(1)).0.join().unwrap());
            assert!(runtime.try_run(|| (runtime.set_procs(3), gmp::park())).unwrap_err().deadlock().is_some());
        },
    );
}

#[test]
fn resizing_during_and_after_a_shutdown_is_harmless() {
    watchdog(|| {
        let runtime = runtime(2);
        let handle = runtime.handle();
        let inside = runtime.spawn(|| PROCS.iter().try_for_each(|&procs| Handle::current().set_procs(procs)));
        runtime.drain();
        inside.join().unwrap().unwrap();
        PROCS.iter().try_for_each(|&procs| handle.set_procs(procs)).unwrap();
    });
}
