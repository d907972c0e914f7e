//! A runtime's poller: which descriptors it watches, and whom their events wake.
//!
//! It has no thread of its own. An M looks when its P runs dry, and now and then while it does not; one sleeping M
//! waits here instead of on a futex (`idle`); and the monitor looks when nobody else has.
//!
//! The kernel may hand over an event after its descriptor has been closed and the number reused. So an event names
//! a token, which is never reused, and one whose token is no longer listed is dropped.

use crate::sched::goroutine::Wakeup;
use crate::sys::clock;
use crate::sys::poller::{self, Event, Inbox, Selector};
use crate::sys::sync::{Arc, AtomicU64, AtomicUsize, CachePadded, Mutex, MutexGuard, Ordering::Relaxed};
use crate::sys::time::Time;
use std::collections::HashMap;
use std::{io, vec};

/// What stands for a descriptor.
pub trait Listener: Send + Sync {
    /// Runs no user code, and adds the goroutines and threads whose waits it has ended.
    fn notify(&self, event: Event, woken: &mut Vec<Wakeup>);
}

pub struct Poller {
    selector: Selector,
    /// The table's length, for those who only look.
    count: AtomicUsize,
    table: CachePadded<Mutex<Table>>,
    inbox: CachePadded<Mutex<(Inbox, Vec<Wakeup>)>>,
    last_look: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Table {
    listeners: HashMap<usize, Arc<dyn Listener>>,
    last_token: usize,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let (selector, inbox) = poller::open()?;
        let inbox = CachePadded::new(Mutex::new((inbox, Vec::new())));
        Ok(Self {
            selector,
            count: AtomicUsize::new(0),
            table: Default::default(),
            inbox,
            last_look: Default::default(),
        })
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.count.load(Relaxed) > 0
    }

    /// `add` gives the kernel the token, which this returns. The caller then sees to it that someone polls.
    pub fn watch(
        &self,
        listener: Arc<dyn Listener>,
        add: impl FnOnce(&Selector, usize) -> io::Result<()>,
    ) -> io::Result<usize> {
        let mut table = self.table.lock();
        table.last_token += 1;
        let token = table.last_token;
        table.listeners.insert(token, listener);
        self.count.store(table.listeners.len(), Relaxed);
        drop(table);
        add(&self.selector, token).map(|()| token).inspect_err(|_| self.forget(token, |_| ()))
    }

    /// Once this returns, the listener hears nothing more.
    pub fn forget(&self, token: usize, remove: impl FnOnce(&Selector)) {
        remove(&self.selector);
        let mut table = self.table.lock();
        let listener = table.listeners.remove(&token);
        let count = table.listeners.len();
        if table.listeners.capacity() > 1024.max(8 * count) {
            table.listeners.shrink_to(2 * count);
        }
        self.count.store(count, Relaxed);
        drop((table, listener));
    }

    pub fn last_look(&self) -> Time {
        Time(self.last_look.load(Relaxed))
    }

    /// Takes the events that have come, unless someone else is doing so or is waiting for them.
    pub fn look<R>(&self, deliver: impl FnOnce(vec::Drain<Wakeup>) -> Option<R>) -> Option<R> {
        self.collect(self.inbox.try_lock()?, Time(0), deliver)
    }

    /// Waits for events until `deadline` or an interrupt. `may_wait` is asked once nobody else can take an interrupt.
    pub fn wait<R>(
        &self,
        deadline: Time,
        may_wait: impl FnOnce() -> bool,
        deliver: impl FnOnce(vec::Drain<Wakeup>) -> Option<R>,
    ) -> Option<R> {
        let inbox = self.inbox.lock();
        if may_wait() { self.collect(inbox, deadline, deliver) } else { None }
    }

    pub fn interrupt(&self) {
        self.selector.interrupt();
    }

    fn collect<R>(
        &self,
        mut guard: MutexGuard<(Inbox, Vec<Wakeup>)>,
        deadline: Time,
        deliver: impl FnOnce(vec::Drain<Wakeup>) -> Option<R>,
    ) -> Option<R> {
        let (inbox, woken) = &mut *guard;
        let mut events = inbox.wait(deadline).peekable();
        self.last_look.store(clock::now().0, Relaxed);
        events.peek()?;
        let table = self.table.lock();
        for (token, event) in events {
            if let Some(listener) = table.listeners.get(&token) {
                listener.notify(event, woken);
            }
        }
        drop(table);
        deliver(woken.drain(..))
    }
}
