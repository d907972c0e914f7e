//! Goroutines that talk over channels migrate safely, and starve nobody.

use crate::fixtures::*;
use crate::support::*;
use gmp::sync::{Mutex, RwLock, Semaphore, WaitGroup};
use gmp::{Context, chan, select, time};
use rand::RngExt;
use std::cell::RefCell;
use std::hint::black_box;

/// `CARGO_PROFILE_RELEASE_LTO=fat` gives the optimiser its best chance to keep a stale address here.
#[test]
fn a_thread_local_stays_borrowed_across_channel_operations() {
    thread_local!(static ID: RefCell<usize> = const { RefCell::new(0) });
    with_procs(8, |runtime| {
        let (tx, rx) = chan::bounded(0);
        let talk = |id: usize| {
            ID.with_borrow_mut(|held| {
                *held = id;
                for _ in 0..20 {
                    if id.is_multiple_of(2) {
                        tx.send(()).unwrap()
                    } else {
                        rx.recv().unwrap()
                    }
                    assert_eq!((*black_box(&mut *held), &raw mut *held), (id, ID.with(RefCell::as_ptr)));
                }
            })
        };
        runtime.run(|| gmp::scope(|scope| (0..1000).for_each(|id| drop(scope.spawn(move || talk(id))))));
    });
}

#[test]
fn a_generator_that_is_held_across_channel_operations_never_repeats() {
    with_procs(8, |runtime| {
        let ((tx, rx), draws) = (chan::bounded(0), if cfg!(debug_assertions) { 20 } else { 400 });
        let draw = |id: usize| {
            let (tx, rx) = (tx.clone(), rx.clone());
            runtime.spawn(move || {
                let (mut generator, mut drawn) = (rand::rng(), Vec::new());
                for _ in 0..100 {
                    drawn.extend((0..draws).map(|_| generator.random::<u64>()));
                    if id.is_multiple_of(2) { tx.send(()).unwrap() } else { rx.recv().unwrap() }
                }
                drawn
            })
        };
        let mut all = join_all((0..100).map(draw)).concat();
        all.sort_unstable();
        all.dedup();
        assert_eq!(all.len(), 10_000 * draws);
    });
}

#[test]
fn on_one_p_nothing_endless_starves_a_bystander() {
    fn chain(group: WaitGroup, context: Context) {
        if !context.is_cancelled() {
            group.clone().go(move || chain(group, context));
        }
    }
    fn repeat<T>(context: &Context, mut step: impl FnMut() -> T) {
        while !context.is_cancelled() {
            step();
        }
    }
    let hogs: [fn(&Context); _] = [
        |context| {
            let ((ping, pinged), (pong, ponged)) = (chan::bounded(0), chan::bounded(0));
            gmp::spawn(move || pinged.iter().try_for_each(|()| pong.send(())));
            repeat(context, || (ping.send(()), ponged.recv()));
        },
        |context| {
            let group = WaitGroup::new();
            chain(group.clone(), context.clone());
            group.wait();
        },
        |context| repeat(context, || gmp::scope(|scope| drop(scope.spawn(|| ())))),
        |context| {
            let (tx, rx) = chan::bounded(1);
            repeat(context, || (tx.send(()), rx.recv()));
        },
        |context| repeat(context, || select! { recv(chan::never::<u8>()) -> _ => 1, default => 2 }),
        |context| repeat(context, || chan::after(ms(0)).recv()),
        |context| repeat(context, || drop(Mutex::new(()).lock())),
        |context| repeat(context, || drop(RwLock::new(()).read())),
        |context| repeat(context, || drop(Semaphore::new(1).acquire())),
    ];
    with_procs(1, move |runtime| {
        for hog in hogs {
            let ((context, cancel), begun) = (Context::background().with_cancel(), Latch::new(1));
            let has_begun = begun.clone();
            let hog = runtime.spawn(move || (begun.signal(), hog(&context)));
            has_begun.wait();
            assert!(runtime.spawn(|| time::Timer::new(ms(1)).recv()).join().unwrap().is_ok());
            assert!(!hog.is_finished());
            cancel.cancel();
            hog.join().unwrap();
        }
    });
}

#[test]
fn one_who_is_woken_runs_while_its_waker_computes() {
    in_goroutine(|| {
        for flavour in FLAVOURS {
            let ((tx, rx), has_run) = (channel::<Latch>(flavour), Latch::new(1));
            let receiver = waiting(move || rx.recv().unwrap().signal());
            tx.send(has_run.clone()).unwrap();
            has_run.spin();
            receiver.join().unwrap();
        }
        let has_run = Latch::new(1);
        gmp::scope(|scope| {
            scope.spawn(|| has_run.signal());
            has_run.spin();
        });
        assert!(has_run.is_open());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn ping_pong_on_many_ps_does_not_wake_a_thread_for_each_message() {
    in_own_process(|| {
        let (runtime, rounds) = (runtime(16), scaled(100_000, 1000));
        let ((ping, pinged), (pong, ponged)) = (chan::bounded(0), chan::bounded(0));
        let (before, start) = (process::sleeps_of_other_threads(), time::now());
        runtime.spawn(move || pinged.iter().try_for_each(|number| pong.send(number)));
        runtime.run(|| assert!((0..rounds).all(|number| ping.send(number).is_ok() && ponged.recv() == Ok(number))));
        // Those who watch for a stalled P wake by the clock, however slowly the messages go.
        let allowed = rounds as i64 / 10 + start.elapsed().as_micros() as i64 / 50;
        let sleeps = process::sleeps_of_other_threads() - before;
        assert!(!has_fibers() || sleeps < allowed, "{sleeps} sleeps");
    });
}
