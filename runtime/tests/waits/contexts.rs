//! Cancellation, deadlines and values.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, RecvError, Select, TryRecvError};
use gmp::sync::Barrier;
use gmp::{Builder, Cancel, Cause, Context, select};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

fn root() -> (Context, Cancel) {
    Context::background().with_cancel()
}

fn chain(top: &Context, length: usize) -> Vec<(Context, Cancel)> {
    let links = std::iter::successors(Some(top.with_cancel()), |(last, _)| Some(last.with_value(0u8).with_cancel()));
    links.take(length).collect()
}

#[test]
fn cancellation_goes_down_the_tree_and_not_up_or_sideways() {
    let (top, _cancel) = root();
    let ((left, cancel_left), (right, _cancel_right)) = (top.with_cancel(), top.with_timeout(HOUR));
    let ((leaf, _cancel_leaf), detached) = (left.with_value(1).with_cancel(), left.without_cancel());
    drop(cancel_left);
    let all = [&top, &left, &right, &leaf, &detached, &left.with_cancel().0, &Context::background()];
    assert_eq!(all.map(Context::is_cancelled), [false, true, false, true, false, true, false]);
    for context in all {
        let expected = if context.is_cancelled() { TryRecvError::Disconnected } else { TryRecvError::Empty };
        assert!(!context.done().close());
        assert_eq!((context.done().try_recv(), context.check().err()), (Err(expected), context.cause()));
    }
}

#[test]
fn cancellation_wakes_everyone_in_any_mix() {
    in_each_mix(|mix| {
        let (top, cancel) = root();
        let causes = mix.run(5, |party| {
            let (own, _cancel) = top.with_timeout(Duration::MAX);
            if party == 4 {
                cancel.cancel();
            }
            assert_eq!(
                if party < 2 { own.done().recv() } else { select!(recv(own.done()) -> got => got) },
                Err(RecvError)
            );
            own.cause()
        });
        assert_eq!(causes, [const { Some(Cause::Cancelled) }; 5]);
    });
}

#[test]
fn the_first_cause_stays_and_descendants_share_it() {
    let (top, cancel) = root();
    let ((child, _cancel), (earlier, cancel_earlier)) = (top.with_cancel(), top.with_cancel());
    cancel_earlier.cancel();
    cancel.cancel_with("disk full");
    cancel.cancel_with("later");
    cancel.cancel();
    assert_eq!(top.cause().unwrap().to_string(), "disk full");
    assert_eq!([child.cause(), top.with_cancel().0.cause()], [top.cause(), top.cause()]);
    assert_eq!(earlier.cause(), Some(Cause::Cancelled));
}

#[test]
fn the_earliest_deadline_holds_and_is_never_early() {
    in_each_mix(|mix| {
        let deadline = Instant::now() + ms(5);
        let (parent, cancel) = Context::background().with_deadline(deadline);
        mix.run(2, |party| {
            let (child, _cancel) = parent.with_timeout(Duration::MAX);
            let mut select = Select::new();
            select.recv(child.done());
            assert!(if party == 0 { child.done().recv().is_err() } else { select.ready() == 0 });
            assert!(Instant::now() >= deadline && child.deadline() == Some(deadline));
            assert_eq!(child.cause(), Some(Cause::DeadlineExceeded));
        });
        cancel.cancel();
        assert_eq!(parent.cause(), Some(Cause::DeadlineExceeded));
    });
    let (parent, _cancel) = root();
    assert_eq!(parent.with_timeout(Duration::ZERO).0.cause(), Some(Cause::DeadlineExceeded));
    assert_eq!((parent.cause(), parent.deadline()), (None, None));
}

#[test]
fn the_nearest_value_of_a_type_is_found_and_is_dropped_with_its_last_context() {
    let drops = Drops::default();
    let outer =
        Context::background().with_value(1u8).with_value("name").with_value(std::sync::Mutex::new(drops.token()));
    let inner = outer.with_cancel().0.with_value(2u8).without_cancel();
    assert_eq!((outer.value(), inner.value(), inner.value()), (Some(&1u8), Some(&2u8), Some(&"name")));
    drop(outer);
    assert_eq!((inner.value::<u16>(), drops.count()), (None, 0));
    drop(inner);
    assert_eq!(drops.count(), 1);
}

#[test]
fn a_chain_far_deeper_than_the_stack_is_cancelled_and_dropped() {
    in_goroutine(|| {
        let test = || {
            let (top, cancel) = root();
            let links = chain(&top.with_value("top"), 20_000);
            let last = links[19_999].0.clone();
            cancel.cancel();
            drop(links);
            assert!(last.is_cancelled() && last.value() == Some(&"top"));
            chain(&root().0, 20_000).into_iter().rev().for_each(drop);
        };
        Builder::new().stack_size(64 << 10).spawn(test).unwrap().join().unwrap();
    });
}

#[test]
fn every_descendant_is_cancelled_when_cancel_returns_even_if_another_came_first() {
    watchdog(|| {
        for _ in 0..10 {
            let (top, cancel) = root();
            let links = chain(&top, 5000);
            let (middle, last) = (&links[0], &links[4999].0);
            std::thread::scope(|scope| {
                scope.spawn(|| cancel.cancel_with("first"));
                while !middle.0.done().is_closed() {
                    std::hint::spin_loop();
                }
                middle.1.cancel();
                assert!(last.done().is_closed());
                assert_eq!(last.cause(), top.cause());
            });
        }
    });
}

#[test]
fn a_child_or_callback_that_is_added_during_the_cancellation_is_not_missed() {
    run_on_each_procs(|| {
        for _ in 0..50 {
            let ((top, cancel), start, (tx, rx)) = (root(), Barrier::new(2), chan::unbounded());
            let children = gmp::scope(|scope| {
                scope.spawn(|| (start.wait(), cancel.cancel()));
                start.wait();
                [(); 5].map(|()| tx.clone()).map(|tx| (top.with_cancel(), top.on_cancel(move || tx.send(()))))
            });
            drop(tx);
            assert!(children.iter().all(|((child, _), _)| child.is_cancelled()));
            assert_eq!(rx.iter().count(), 5);
        }
    });
}

#[test]
fn a_callback_runs_once_after_the_cancellation_whatever_its_cause() {
    in_goroutine(|| {
        let (parent, cancel) = root();
        let ((expired, _first), (child, _second)) = (parent.with_timeout(ms(1)), parent.with_timeout(Duration::MAX));
        let watch = |context: &Context| {
            let ((tx, rx), seen) = (chan::bounded(0), context.clone());
            (context.on_cancel(move || tx.send(seen.cause())), rx)
        };
        assert_eq!(Vec::from_iter(watch(&expired).1), [Some(Cause::DeadlineExceeded)]);
        let before = watch(&child);
        cancel.cancel();
        for (call, rx) in [before, watch(&child)] {
            assert!(!call.stop());
            assert_eq!(Vec::from_iter(rx), [Some(Cause::Cancelled)]);
        }
    });
}

#[test]
fn a_callback_is_stopped_once_and_then_never_runs() {
    in_goroutine(|| {
        let (context, cancel) = root();
        for context in [Context::background(), context] {
            let (tx, rx) = chan::unbounded();
            let call = context.on_cancel(move || tx.send(()));
            assert_eq!((call.stop(), call.stop()), (true, false));
            assert_eq!(rx.try_recv(), Err(TryRecvError::Disconnected));
        }
        cancel.cancel();
    });
}

#[test]
fn a_context_works_after_the_runtime_that_made_it_is_gone() {
    with_procs(1, |later| {
        let (first, (tx, rx)) = (runtime(1), chan::unbounded());
        let ((timed, _cancel), (context, cancel)) = first.run(|| (Context::background().with_timeout(ms(20)), root()));
        let call = first.run(|| context.on_cancel(move || tx.send(())));
        drop(first);
        assert_eq!(later.run(|| timed.done().recv()), Err(RecvError));
        assert_eq!((rx.recv(), call.stop()), (Err(RecvError), false));
        let waiter = later.spawn(move || context.done().recv());
        cancel.cancel();
        assert_eq!(waiter.join().unwrap(), Err(RecvError));
    });
}

#[test]
fn a_cancellation_that_shows_in_one_way_shows_in_every_way_throughout_the_tree() {
    let ways: [fn(&Context) -> bool; 7] = [
        |context| context.is_cancelled(),
        |context| context.done().is_closed(),
        |context| context.done().try_recv() == Err(TryRecvError::Disconnected),
        |context| select! { recv(context.done()) -> _ => true, default => false },
        |context| {
            let mut select = Select::new();
            select.recv(context.done());
            select.try_ready().is_ok()
        },
        |context| context.with_cancel().0.check().is_err(),
        |context| !context.on_cancel(|| ()).stop(),
    ];
    in_goroutine(move || {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..scaled(200, 100) {
            let (top, cancel) = if round % 3 == 0 { Context::background().with_timeout(moment()) } else { root() };
            let branches = [chain(&top, 30), chain(&top, 30)];
            let family = [&top, &branches[0][0].0, &branches[0][29].0, &branches[1][0].0, &branches[1][29].0];
            let mut pick = || (random.usize(..ways.len()), random.usize(..family.len()));
            let (first, second) = (pick(), pick());
            let ask = |(way, member): (usize, usize)| ways[way](family[member]);
            std::thread::scope(|threads| {
                threads.spawn(|| cancel.cancel());
                while !ask(first) {}
                assert!(ask(second), "{first:?} shows it and {second:?} does not");
                assert!(family.iter().all(|context| context.cause() == top.cause()));
            });
        }
    });
}

#[test]
fn a_cancel_wakes_everyone_before_it_drops_a_descendants_error() {
    /// Calls its function when it is dropped, as an error or as a waker that has been woken.
    struct Hook(#[allow(dead_code, reason = "it is only dropped")] Mutex<OnDrop>);

    impl Wake for Hook {
        fn wake(self: Arc<Self>) {}
    }
    impl std::error::Error for Hook {}
    impl std::fmt::Debug for Hook {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.pad("hook")
        }
    }
    impl std::fmt::Display for Hook {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.pad("hook")
        }
    }

    fn when_woken(done: &chan::Receiver<()>, action: OnDrop) -> impl Sized {
        let (mut future, waker) = (Box::pin(done.recv_async()), Waker::from(Arc::new(Hook(action.into()))));
        assert!(future.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
        future
    }

    watchdog(|| {
        let ((top, cancel), (log, logged)) = (root(), chan::unbounded());
        let note = |what: &'static str| {
            let log = log.clone();
            on_drop(move || log.send(what).unwrap())
        };
        let ((child, cancel_child), (sibling, _cancel_sibling)) = (top.with_cancel(), top.with_cancel());
        let (done, error, (resume, resumed)) = (child.done().clone(), Hook(note("dropped").into()), chan::bounded(0));
        drop(child);

        // The child's canceller stays until the parent's has found the child, and then leaves it the last reference.
        let _in_child = when_woken(&done, on_drop(move || (0..2).for_each(|_| resumed.recv().unwrap())));
        let canceller = std::thread::spawn(move || cancel_child.cancel_with(error));
        resume.send(()).unwrap();
        let finish_child = on_drop(move || (resume.send(()).unwrap(), canceller.join().unwrap()).1);
        let _others = (when_woken(sibling.done(), finish_child), when_woken(top.done(), note("woken")));
        cancel.cancel();
        assert_eq!(Vec::from_iter(logged.try_iter()), ["woken", "dropped"]);
    });
}
