//! The simulations of one process take turns, and only one run is under way at a time.
//!
//! Tests that run in parallel may share a static mutex, channel or semaphore. If their runs overlapped, one would find
//! the mutex held by a goroutine that it cannot schedule, and would report a deadlock in a correct test.

use crate::sys::kernel::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// For how long a simulation may go on starting runs before the next in line has its turn.
const LENGTH: Duration = Duration::from_millis(20);

struct Tickets {
    issued: u64,
    serving: u64,
}

static TICKETS: Mutex<Tickets> = Mutex::new(Tickets { issued: 0, serving: 0 });
static TURN_ENDED: Condvar = Condvar::new();

/// The right to run a simulation. Dropping it gives the turn to the simulation that has waited longest.
pub struct Turn {
    start: Instant,
}

impl Turn {
    pub fn wait() -> Self {
        let mut tickets = TICKETS.lock();
        let own = tickets.issued;
        tickets.issued += 1;
        while tickets.serving != own {
            tickets = TURN_ENDED.wait(tickets);
        }
        Self { start: Instant::now() }
    }

    pub fn has_time_left(&self) -> bool {
        self.start.elapsed() < LENGTH
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        TICKETS.lock().serving += 1;
        TURN_ENDED.notify_all();
    }
}
