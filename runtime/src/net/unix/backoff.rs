//! Waiting for room in another socket's queue.
//!
//! A Unix `connect` to a full backlog, and a datagram to a full receiver that is not the sender's peer, fail with
//! `EAGAIN`. The kernel wakes only a thread that blocks in the call: the caller's own socket looks writable throughout,
//! so the poller has nothing to wait for. Blocking would take a thread and could not be interrupted. So these two
//! calls try again after pauses that grow.

use crate::net::{cancel, source};
use crate::sched::Reason;
use crate::sys::clock;
use crate::wait::{self, Timeout};
use std::io::{self, ErrorKind};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
/// Also how late room, or a cancelled context, may be noticed.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The pauses between the attempts of one call.
pub struct Pauses(Duration);

impl Pauses {
    pub fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub fn next(&mut self) -> Duration {
        let pause = self.0;
        self.0 = LONGEST_PAUSE.min(2 * pause);
        pause
    }
}

#[track_caller]
pub fn retry<R>(mut limit: Timeout, mut attempt: impl FnMut() -> io::Result<R>) -> io::Result<R> {
    wait::enter(Reason::Io);
    wait::unwind_if_killed();
    let mut pauses = Pauses::new();
    loop {
        cancel::check()?;
        match attempt() {
            Err(error) if error.kind() == ErrorKind::WouldBlock && !limit.is_expired() => {}
            result => return result,
        }
        source::refuse_if_killed()?;
        let until = limit.deadline().min(clock::now() + pauses.next());
        wait::sleep_until(until);
        limit.note_reached(until);
    }
}
