//! Which Ms have threads, and the requests for more.
//!
//! A new thread inherits much from the one that starts it, such as its affinity, niceness, signal mask and namespaces.
//! Whoever needs a worker may have changed those. So it only leaves a request here, and the monitor, which never runs a
//! goroutine, starts the thread.

use super::{Machine, OwnedProcessor, Scheduler};
use crate::sys::os_thread::JoinHandle;
use crate::sys::parker::Parker;
use crate::sys::sync::{Arc, Mutex};
use std::collections::{BTreeSet, VecDeque};
use std::io;

#[derive(Default)]
pub struct Threads {
    /// By M.
    pub handles: Vec<Option<JoinHandle<()>>>,
    /// The Ms that have no thread and may get one. The lowest is used first, so that spares come last.
    pub unused: BTreeSet<usize>,
    pub requests: VecDeque<ThreadRequest>,
    /// The monitor answers no more requests.
    pub is_closed: bool,
}

pub enum ThreadRequest {
    /// Any M is to spin on this P.
    Search(OwnedProcessor),
    /// This M is to serve its pinned queue. If the reply has a result already, nobody waits for it, and
    /// the monitor tries until it succeeds.
    Pinned { machine: usize, reply: Arc<Reply> },
}

#[derive(Default)]
pub struct Reply {
    pub result: Mutex<Option<io::Result<()>>>,
    pub parker: Parker,
}

impl Scheduler {
    /// Makes the M if there has not been one with this number.
    pub fn machine(&self, index: usize) -> &Machine {
        self.machine_under(&mut self.threads.lock(), index)
    }

    /// The same, for a caller that holds the lock.
    pub fn machine_under(&self, threads: &mut Threads, index: usize) -> &Machine {
        for new in threads.handles.len()..=index {
            self.machines.push(Box::new(Machine::new(self, new)));
            threads.handles.push(None);
            threads.unused.insert(new);
        }
        &self.machines[index]
    }

    pub fn existing_machine(&self, index: usize) -> &Machine {
        &self.machines[index]
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().map(|(_, machine)| &**machine)
    }
}
