//! Wakers that panic, wait, or poll on the spot.

use crate::fixtures::*;
use crate::probe::*;
use crate::support::*;
use gmp::{chan, select};
use std::sync::{Arc, Mutex};
use std::task::Poll::Ready;
use std::task::{RawWaker, RawWakerVTable, Waker};

#[test]
fn a_waker_that_panics_harms_neither_its_caller_nor_other_futures() {
    in_goroutine(|| {
        let (tx, rx) = chan::bounded(1);
        let mut first = rx.recv_async();
        assert!(poll_with(&mut first, &waker(panic_quietly)).is_pending());
        let mut second = Probe::pending(rx.recv_async());
        assert!(tx.close());
        assert_eq!((second.wakes(), second.poll()), (1, Ready(Err::<(), _>(chan::RecvError))));

        let (parked, woken) = (waiting(gmp::park), Latch::new(1));
        let (goroutine, mut join, signal) = (parked.goroutine().clone(), parked.into_future(), woken.clone());
        assert!(poll_with(&mut join, &waker(move || (signal.signal(), panic_quietly()).1)).is_pending());
        goroutine.unpark();
        woken.wait();
        assert!(gmp::block_on(join).is_ok());
    });
}

#[test]
fn a_waker_that_panics_as_it_is_cloned_or_dropped_loses_no_message() {
    static TABLE: RawWakerVTable = RawWakerVTable::new(|_| panic_quietly::<RawWaker>(), drop, drop, drop);
    // SAFETY: none of the functions uses the pointer.
    let unclonable = unsafe { Waker::new(std::ptr::null(), &TABLE) };
    let (tx, rx) = chan::unbounded();
    let (oldest, mut receive) = (Probe::pending(rx.recv_async()), rx.recv_async());
    panic_message(|| poll_with(&mut receive, &unclonable));
    let bomb = Mutex::new(on_drop(panic_quietly));
    assert!(poll_with(&mut receive, &waker(move || _ = &bomb)).is_pending());
    tx.send(1).unwrap();
    assert_eq!((oldest.wakes(), poll_with(&mut receive, Waker::noop())), (1, Ready(Ok(1))));
}

/// The receiver can be served while it is in the waker, which with one P needs that P meanwhile.
#[test]
fn a_waker_may_wait_for_the_very_send_that_serves_its_caller() {
    for (procs, is_goroutine, is_select) in (0..8).map(|case| (1 + case / 4, case & 2 != 0, case & 1 != 0)) {
        with_procs(procs, move |runtime| {
            let (tx, rx) = chan::bounded(0);
            let (handle, other) = (runtime.handle(), tx.clone());
            let serve = move || {
                let other = other.clone();
                handle.spawn(move || other.send(1)).join().unwrap().unwrap();
                gmp::sleep(ms(1));
            };
            let mut send = tx.send_async(2);
            assert!(poll_with(&mut send, &waker(serve)).is_pending());
            let receive = || if is_select { select!(recv(rx) -> message => message) } else { rx.recv() };
            assert_eq!(if is_goroutine { runtime.run(receive) } else { receive() }, Ok(1));
            assert_eq!(send.into_inner(), Some(2));
        });
    }
}

#[test]
fn a_waker_may_poll_its_future_on_the_spot() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let (tx, rx) = chan::bounded(0);
            let (slot, (done, result)) = (Arc::new(Mutex::new(None)), chan::unbounded());
            let shared = slot.clone();
            let poll = waker(move || {
                let mut future = shared.lock().unwrap().take().unwrap();
                done.send(poll_with(&mut future, Waker::noop())).unwrap();
            });
            let mut future = Box::pin(async move { rx.recv_async().await });
            assert!(poll_with(&mut future, &poll).is_pending());
            *slot.lock().unwrap() = Some(future);
            assert_eq!((tx.send(1), result.try_recv()), (Ok(()), Ok(Ready(Ok(1)))));
        });
    });
}

#[test]
fn the_waker_of_a_goroutines_end_may_wait_for_another_on_the_only_processor() {
    with_procs(1, |runtime| {
        let (parked, handle, (tx, rx)) = (runtime.spawn(gmp::park), runtime.handle(), chan::unbounded());
        let (goroutine, mut join) = (parked.goroutine().clone(), parked.into_future());
        let wait = waker(move || tx.send(handle.spawn(|| 4).join().unwrap()).unwrap());
        assert!(poll_with(&mut join, &wait).is_pending());
        goroutine.unpark();
        assert_eq!(rx.recv(), Ok(4));
    });
}

#[test]
fn a_kill_waits_until_the_waker_has_returned() {
    in_goroutine(|| {
        let ((tx, rx), release, returned) = (chan::bounded(0), Latch::new(1), Latch::new(1));
        let (mut send, gate, signal) = (tx.send_async(1), release.clone(), returned.clone());
        assert!(poll_with(&mut send, &waker(move || (gate.wait(), signal.signal()).1)).is_pending());
        let other = rx.clone();
        let receiver = waiting(move || other.recv());
        receiver.goroutine().kill();
        release.signal();
        assert!(receiver.join().unwrap_err().is_killed() && returned.is_open());
        assert!(poll_with(&mut send, Waker::noop()).is_pending());
    });
}
