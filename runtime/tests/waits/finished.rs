//! `JoinHandle::finished`, and the source of a `JoinError`.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, RecvError};
use gmp::{Runtime, go, select};
use std::error::Error;

fn race_with_the_end() {
    let job = go!(|| 7);
    let (watcher, finished) = (job.finished(), job.finished());
    let watcher = go!(move || watcher.recv());
    select! {
        recv(job.finished()) -> _ => assert!(job.is_finished()),
        default => {}
    }
    assert_eq!(job.join().unwrap(), 7);
    assert!(finished.is_closed());
    assert_eq!(watcher.join().unwrap(), Err(RecvError));
}

#[test]
fn watchers_and_the_joiner_all_see_the_end() {
    simulate(race_with_the_end);
    in_each_mix(|mix| _ = mix.run(3, |_| (0..300).for_each(|_| race_with_the_end())));
}

#[test]
fn a_select_takes_the_goroutine_that_has_ended() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded::<()>(0);
        let (slow, quick) = (waiting(gmp::park), waiting(move || rx.recv()));
        let selector = waiting(move || {
            select! {
                recv(slow.finished()) -> _ => unreachable!(),
                recv(quick.finished()) -> _ => (quick.join().unwrap(), slow),
            }
        });
        drop(tx);
        let (result, slow) = selector.join().unwrap();
        assert_eq!(result, Err(RecvError));
        kill_and_join(slow);
    });
}

#[test]
fn the_channel_outlasts_the_handle_however_the_goroutine_ends() {
    watchdog(|| {
        let (runtime, drops) = (runtime(2), Drops::default());
        let token = drops.token();
        let returns = runtime.spawn(move || token).finished();
        let panics = runtime.spawn(panic_quietly::<()>);
        let killed = runtime.spawn(|| gmp::sleep(HOUR)).finished();
        assert!(returns.recv().is_err() && gmp::block_on(panics.finished().recv_async()).is_err());
        assert!(panics.join().is_err_and(|error| error.is_panic()));
        assert_eq!((drops.count(), killed.is_closed()), (1, false));
        runtime.shutdown(ms(0)).unwrap_err();
        assert!(killed.recv().is_err());
    });
}

#[test]
fn a_handle_can_be_watched_and_awaited_at_once() {
    simulate(|| {
        let job = go!(gmp::yield_now());
        let finished = job.finished();
        let watcher = go!(move || finished.recv());
        gmp::block_on(job).unwrap();
        assert_eq!(watcher.join().unwrap(), Err(RecvError));
        gmp::scope(|scope| assert!(scope.spawn(gmp::yield_now).finished().recv().is_err()));
    });
}

#[test]
fn waiting_for_a_goroutine_that_is_stuck_is_a_deadlock() {
    watchdog(|| assert!(is_deadlock(|| _ = go!(gmp::park()).finished().recv())));
}

#[cfg(target_os = "linux")]
#[test]
fn an_error_has_a_source_if_the_goroutine_could_not_start() {
    in_own_process(|| {
        let runtime = Runtime::builder().procs(1).stack_size(1 << 30).build().unwrap();
        let killed = gmp::spawn(gmp::park);
        killed.goroutine().kill();
        assert!(killed.join().unwrap_err().source().is_none());
        process::limit_address_space(Some(128 << 20));
        let refused = runtime.spawn(|| ()).join().unwrap_err();
        let source = refused.source().unwrap().downcast_ref::<std::io::Error>().unwrap();
        assert_contains(&refused, &format!("could not start: {source}"));
    });
}
