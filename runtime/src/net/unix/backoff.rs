//! Waiting for room in another socket's queue.
//!
//! A Unix `connect` to a full backlog, and a datagram to a full receiver that is not the sender's peer, fail with
//! `EAGAIN`. The kernel wakes only a thread that blocks in the call: the caller's own socket looks writable throughout,
//! so the poller has nothing to wait for. Blocking would take a thread and could not be interrupted. So these two
//! calls try again after pauses that grow.

use crate::chan::watch;
use crate::net::{cancel, source};
use crate::sched::{Reason, current};
use crate::sys::clock;
use crate::wait::{self, Timeout, Wait};
use std::io::{self, ErrorKind};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// In [`retry`] a pause grows on, to a sixteenth of the wait so far, so that a peer which has stalled costs few wake-ups.
const LONGEST_STALLED_PAUSE: Duration = Duration::from_millis(320);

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
    let (mut pauses, mut start) = (Pauses::new(), None);
    loop {
        cancel::check()?;
        match attempt() {
            Err(error) if error.kind() == ErrorKind::WouldBlock && !limit.is_expired() => {}
            result => return result,
        }
        source::refuse_if_killed()?;
        let now = clock::now();
        let stalled_for = now - *start.get_or_insert(now);
        let until = limit.deadline().min(now + pauses.next().max(LONGEST_STALLED_PAUSE.min(stalled_for / 16)));
        // SAFETY: the watches are registered only during a wait of the caller's, and are used within this call.
        let outcome = unsafe { watch::block(Wait::begin(&current::me()), until, cancel::watches()) };
        limit.end_wait(outcome, until);
    }
}
