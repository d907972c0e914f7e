//! Waits that end with a context, and what else a service asks of one.

use crate::fixtures::*;
use crate::support::*;
use gmp::sync::Semaphore;
use gmp::{Cause, Context, Reason, Runtime, chan, go};
use std::future::pending;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type Wait = fn(&Context) -> Result<(), Cause>;

/// Waits that only the context can end.
const WAITS: &[Wait] = &[
    |context| context.sleep(std::time::Duration::MAX),
    |context| context.block_on(pending()),
    |context| context.acquire(&Semaphore::new(0)).map(drop),
    |context| context.acquire_owned(&Semaphore::new(0).into()).map(drop),
];

#[test]
fn a_cancellation_or_a_deadline_ends_each_wait() {
    in_each_mix(|mix| {
        for wait in WAITS.iter().cycle().take(100) {
            let (parent, cancel) = Context::background().with_cancel();
            let (child, _cancel) = parent.with_timeout(HOUR);
            let (timed, _cancel) = Context::background().with_timeout(moment());
            mix.run(4, |index| match index {
                0 => assert_eq!(wait(&parent), Err(Cause::Cancelled)),
                1 => assert_eq!(wait(&child), Err(Cause::Cancelled)),
                2 => assert_eq!(wait(&timed), Err(Cause::DeadlineExceeded)),
                _ => cancel.cancel(),
            });
        }
    });
}

#[test]
fn each_wait_goes_by_the_clock_of_a_simulation() {
    for wait in WAITS {
        simulate(move || {
            let (start, (context, _cancel)) = (gmp::time::now(), Context::background().with_timeout(HOUR));
            let (child, cancel) = context.with_cancel();
            let cancelled = go!(move || wait(&child));
            drop(cancel);
            assert_eq!(cancelled.join().unwrap(), Err(Cause::Cancelled));
            assert_eq!(wait(&context), Err(Cause::DeadlineExceeded));
            assert_eq!(gmp::time::now() - start, HOUR);
        });
    }
}

#[test]
fn a_kill_ends_each_wait() {
    in_goroutine(|| {
        let (context, _cancel) = Context::background().with_cancel();
        for wait in WAITS {
            let context = context.clone();
            kill_and_join(waiting(move || wait(&context)));
        }
    });
}

#[test]
fn a_sleep_that_is_not_cancelled_lasts_its_time() {
    simulate(|| {
        let (start, (context, _cancel)) = (gmp::time::now(), Context::background().with_timeout(3 * HOUR));
        assert_eq!(
            [context.sleep(HOUR), Context::background().sleep(HOUR), context.sleep(ms(0))],
            [const { Ok(()) }; 3]
        );
        assert_eq!(gmp::time::now() - start, 2 * HOUR);
    });
}

#[test]
fn block_on_gives_the_result_or_drops_the_future() {
    simulate(|| {
        let ((context, cancel), (tx, rx), drops) =
            (Context::background().with_cancel(), chan::bounded(0), Drops::default());
        go!(move || {
            tx.send(7).unwrap();
            tx.send(8).unwrap();
            drop(cancel);
        });
        assert_eq!(context.block_on(rx.recv_async()), Ok(Ok(7)));
        rx.recv().unwrap();
        let token = drops.token();
        let holding = async move {
            let _token = token;
            pending::<()>().await;
        };
        assert_eq!((context.block_on(holding), drops.count()), (Err(Cause::Cancelled), 1));
        assert_eq!(context.block_on(async { unreachable!() }), Err::<(), _>(Cause::Cancelled));
    });
}

#[test]
fn block_on_is_a_deadlock_only_without_a_deadline() {
    watchdog(|| {
        let runtime = Runtime::builder().sealed(true).max_goroutines(1).build().unwrap();
        let (timed, _cancel) = Context::background().with_timeout(ms(50));
        assert_eq!(runtime.run(|| timed.block_on(pending::<()>())), Err(Cause::DeadlineExceeded));
        let (context, _cancel) = Context::background().with_cancel();
        let error = runtime.try_run(|| context.block_on(pending::<()>())).unwrap_err();
        let stuck = &error.deadlock().unwrap().goroutines()[0];
        assert_eq!((stuck.reason, stuck.site.file()), (Reason::Future, file!()));
    });
}

#[test]
fn any_clone_of_a_cancel_cancels_but_only_the_last_drop() {
    simulate(|| {
        let (context, cancel) = Context::background().with_cancel();
        let holders = [cancel.clone(), cancel].map(|cancel| {
            let context = context.clone();
            go!(move || {
                assert!(!context.is_cancelled());
                drop(cancel);
            })
        });
        join_all(holders);
        assert!(context.is_cancelled());
    });
    let (context, cancel) = Context::background().with_cancel();
    cancel.clone().cancel();
    assert!(context.is_cancelled());
}

#[test]
fn an_io_error_keeps_the_cause() {
    let (context, cancel) = Context::background().with_cancel();
    cancel.cancel_with("shutting down");
    let kinds = [ErrorKind::Other, ErrorKind::Other, ErrorKind::TimedOut];
    for (cause, kind) in [context.cause().unwrap(), Cause::Cancelled, Cause::DeadlineExceeded].into_iter().zip(kinds) {
        let error = io::Error::from(cause.clone());
        assert_eq!((error.kind(), error.downcast::<Cause>().unwrap()), (kind, cause));
    }
}

#[test]
fn a_waiter_that_is_cancelled_loses_no_permit_and_lets_the_next_one_in() {
    simulate(|| {
        let (semaphore, (context, cancel)) = (Semaphore::new(1), Context::background().with_cancel());
        gmp::scope(|scope| {
            scope.spawn(|| assert_eq!(context.acquire_many(&semaphore, 2).unwrap_err(), Cause::Cancelled));
            scope.spawn(|| drop(context.acquire(&semaphore)));
            scope.spawn(|| drop(Context::background().acquire(&semaphore).unwrap()));
            cancel.cancel();
        });
        assert_eq!(semaphore.available_permits(), 1);
        assert_eq!(context.acquire(&semaphore).unwrap_err(), Cause::Cancelled);
    });
    in_each_mix(|mix| {
        let (semaphore, holders) = (Semaphore::new(2), AtomicUsize::new(0));
        mix.run(6, |_| {
            for _ in 0..200 {
                let (context, _cancel) = Context::background().with_timeout(moment());
                if let Ok(_permit) = context.acquire(&semaphore) {
                    assert!(holders.fetch_add(1, SeqCst) < 2);
                    gmp::sleep(moment() / 4);
                    holders.fetch_sub(1, SeqCst);
                }
            }
        });
        assert_eq!(semaphore.available_permits(), 2);
    });
}
