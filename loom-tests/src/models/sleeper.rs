//! The real send to a receiver whose stack has left the cache, between real goroutines.

use super::runtime::options;
use crate::chan::{self, Receiver, Select};
use crate::fiber::prefetch::ARE_MANY;
use crate::goroutines::{Start, default_scheduler, driven, fire_timers};
use crate::model::{self, Ghost, check};
use crate::sys::clock::{self, DISTANT, SOON};
use crate::sys::parker::Parker;
use crate::sys::time::Time;
use std::mem::ManuallyDrop;

/// Starts a goroutine. The function that it returns waits for the result.
fn start<T: Copy + Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
    let (result, is_done) = model::keep((Ghost::default(), Parker::default()));
    let closure = move || {
        result.set(Some(body()));
        is_done.unpark();
    };
    // SAFETY: the body is for this closure, which borrows only what lasts for the whole run.
    unsafe { default_scheduler().spawn(options(&closure), closure) }.ok().unwrap().into_raw();
    move || {
        is_done.park_until(Time::NEVER);
        result.get().unwrap()
    }
}

/// The message goes to the first of the two channels that `receive` is given, while its wait ends at `SOON`.
fn check_send_to_sleeper(receive: fn(&Receiver<u8>, &Receiver<u8>) -> Option<u8>) {
    check(2, move || {
        let scheduler = driven(Start::OnNewThread);
        ARE_MANY.set(true);
        // What a run keeps is dropped in the next, where a channel could not be locked.
        let [(tx, rx), (_, idle)] = &**model::keep(ManuallyDrop::new([chan::bounded(0), chan::bounded(0)]));
        let received = start(move || receive(rx, idle));
        while scheduler.processor(0).timers.earliest() == Time::NEVER {
            loom::thread::yield_now();
        }
        let is_sent = start(|| {
            default_scheduler().set_coarse_clock(DISTANT);
            tx.try_send(7).is_ok()
        });
        fire_timers(SOON);
        assert_eq!(received(), is_sent().then_some(7));
    });
}

#[test]
fn a_sleeper_gets_its_message_or_times_out() {
    check_send_to_sleeper(|rx, _| rx.recv_deadline(clock::to_instant(SOON)).ok());
}

#[test]
fn a_sleeping_select_gets_its_message_on_the_right_arm_or_times_out() {
    check_send_to_sleeper(|rx, idle| {
        let mut select = Select::new();
        select.recv(idle);
        select.recv(rx);
        select.select_deadline(clock::to_instant(SOON)).ok().map(|operation| operation.recv(rx).unwrap())
    });
}
