//! What a simulation shares with the rest of the process.

use crate::fixtures::{is_refused, passes};
use crate::support::{HOUR, await_state, runtime, watchdog};
use gmp::chan::{self, Receiver, Sender};
use gmp::sync::{Mutex, Semaphore};
use gmp::time::{self, Ticker, Timer};
use gmp::{Cause, Context, State, sim};
use std::sync::{Arc, Barrier, LazyLock};

#[test]
fn parallel_simulations_share_statics() {
    static COUNT: Mutex<u32> = Mutex::new(0);
    static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(1));
    static POOL: LazyLock<(Sender<()>, Receiver<()>)> = LazyLock::new(|| chan::bounded(1));
    static LIMITER: LazyLock<Ticker> = LazyLock::new(|| Ticker::new(HOUR));
    fn work() {
        let _permit = PERMITS.acquire();
        POOL.0.send(()).unwrap();
        let mut count = COUNT.lock();
        LIMITER.recv().unwrap();
        *count += 1;
        POOL.1.recv().unwrap();
    }
    watchdog(|| {
        let start = Barrier::new(3);
        let test = || {
            start.wait();
            sim::explore(300, || gmp::scope(|s| (0..2).for_each(|_| drop(s.spawn(work))))).unwrap();
        };
        std::thread::scope(|threads| (0..3).for_each(|_| drop(threads.spawn(test))));
        assert_eq!(*COUNT.lock(), 3 * 300 * 2);
    });
}

#[test]
fn a_real_context_expires_only_as_the_simulation_sees_it() {
    let (real, _cancel) = Context::background().with_timeout(HOUR);
    let (real_child, _cancel) = real.with_cancel();
    let seen = real_child.clone();
    passes(move || {
        let (child, _cancel) = seen.with_cancel();
        assert!(!seen.is_cancelled() && !child.is_cancelled(), "an earlier run has expired it");
        assert!(child.done().recv().is_err() && seen.done().is_closed());
        assert_eq!([seen.cause(), child.cause()], [const { Some(Cause::DeadlineExceeded) }; 2]);
    });
    assert!([real, real_child].iter().all(|context| !context.is_cancelled() && !context.done().is_closed()));
}

#[test]
fn a_real_timer_and_its_receiver_are_left_alone() {
    watchdog(|| {
        let (timer, runtime) = (Arc::new(Timer::new(HOUR)), runtime(1));
        let (theirs, simulated) = (timer.clone(), timer.clone());
        let receiver = runtime.spawn(move || theirs.recv());
        await_state(&receiver, State::Waiting);
        passes(move || {
            simulated.recv().unwrap();
            assert!(!simulated.reset(HOUR / 60) && simulated.stop());
        });
        assert!(!receiver.is_finished() && timer.reset(HOUR / 3_600_000));
        receiver.join().unwrap().unwrap();
    });
}

#[test]
fn a_real_after_func_is_refused_and_left_alone() {
    watchdog(|| {
        let runtime = runtime(1);
        let call = runtime.run(|| time::after_func(HOUR, || ()));
        let (stopped, reset) = (call.clone(), call.clone());
        is_refused("`after_func` of another runtime", move || _ = stopped.stop());
        is_refused("`after_func` of another runtime", move || _ = reset.reset(HOUR));
        assert!(call.stop());
    });
}
