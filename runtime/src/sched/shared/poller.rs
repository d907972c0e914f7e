//! A runtime's poller: which descriptors it watches, and whom their events wake.
//!
//! It has no thread of its own. An M looks when its P runs dry, and now and then while it does not; one sleeping M
//! waits here instead of on a futex (`idle`); and the monitor looks when nobody else has.
//!
//! The kernel may hand over an event after its descriptor has been closed and the number reused. So an event names
//! a token, which is never reused, and one whose token is no longer listed is dropped.
//!
//! A descriptor that is not gmp's own is *shared* instead. Nobody says when that is closed, so its listener stands for
//! the number, for good, and must expect events from earlier files. The kernel keeps one token for each descriptor, so
//! if one is both watched and shared, the watcher's token serves both.

use crate::sched::goroutine::Wakeup;
use crate::sys::clock;
use crate::sys::descriptor::SourceFd;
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
    /// How many listeners there are, for those who only look. The sharers count as one.
    count: AtomicUsize,
    table: CachePadded<Mutex<Table>>,
    inbox: CachePadded<Mutex<(Inbox, Vec<Wakeup>)>>,
    last_look: CachePadded<AtomicU64>,
}

#[derive(Default)]
struct Table {
    watched: HashMap<usize, (Fd, Arc<dyn Listener>)>,
    last_token: usize,
    /// By descriptor.
    slots: Vec<Slot>,
    is_any_shared: bool,
}

#[derive(Clone, Default)]
struct Slot {
    watchers: u32,
    sharer: Option<&'static dyn Listener>,
}

/// A descriptor's number.
type Fd = i32;

/// In a token: the rest is the number of a shared descriptor.
const SHARED: usize = 1 << (usize::BITS - 1);

impl Table {
    fn sharer(&self, fd: Fd) -> Option<&'static dyn Listener> {
        self.slots.get(fd as usize)?.sharer
    }

    fn slot(&mut self, fd: Fd) -> &mut Slot {
        self.slots.resize(self.slots.len().max(fd as usize + 1), Slot::default());
        &mut self.slots[fd as usize]
    }

    fn count(&self) -> usize {
        self.watched.len() + usize::from(self.is_any_shared)
    }

    fn notify(&self, token: usize, event: Event, woken: &mut Vec<Wakeup>) {
        let fd = if token & SHARED != 0 {
            (token & !SHARED) as Fd
        } else if let Some((fd, listener)) = self.watched.get(&token) {
            listener.notify(event, woken);
            *fd
        } else {
            return;
        };
        if let Some(listener) = self.sharer(fd) {
            listener.notify(event, woken);
        }
    }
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

    /// Returns the token to pass to `forget`. The caller then sees to it that someone polls.
    pub fn watch(&self, fd: Fd, listener: Arc<dyn Listener>) -> io::Result<usize> {
        let mut table = self.table.lock();
        table.last_token += 1;
        let token = table.last_token;
        table.watched.insert(token, (fd, listener));
        let slot = table.slot(fd);
        slot.watchers += 1;
        let is_only_watcher = slot.watchers == 1;
        self.count.store(table.count(), Relaxed);
        drop(table);
        let added = self.selector.add(&mut SourceFd(&fd), token).or_else(|error| {
            if error.kind() == io::ErrorKind::AlreadyExists && is_only_watcher {
                self.selector.change(&mut SourceFd(&fd), token)
            } else {
                Err(error)
            }
        });
        added.map(|()| token).inspect_err(|_| _ = self.unlist(fd, token))
    }

    /// Once this returns, the listener hears nothing more.
    pub fn forget(&self, fd: Fd, token: usize) {
        self.selector.remove(&mut SourceFd(&fd));
        if self.unlist(fd, token).is_some() {
            _ = self.selector.add(&mut SourceFd(&fd), SHARED | fd as usize);
        }
    }

    /// Returns the descriptor's sharer.
    fn unlist(&self, fd: Fd, token: usize) -> Option<&'static dyn Listener> {
        let mut table = self.table.lock();
        let listener = table.watched.remove(&token);
        table.slot(fd).watchers -= 1;
        let count = table.watched.len();
        if table.watched.capacity() > 1024.max(8 * count) {
            table.watched.shrink_to(2 * count);
        }
        self.count.store(table.count(), Relaxed);
        let sharer = table.sharer(fd);
        drop((table, listener));
        sharer
    }

    /// Has `listener` told of the file that has this number now. Returns whether the kernel did not report it before.
    /// The caller then sees to it that someone polls.
    #[cfg(intercept)]
    pub fn share(&self, fd: Fd, listener: &'static dyn Listener) -> io::Result<bool> {
        let mut table = self.table.lock();
        table.slot(fd).sharer = Some(listener);
        table.is_any_shared = true;
        self.count.store(table.count(), Relaxed);
        drop(table);
        match self.selector.add(&mut SourceFd(&fd), SHARED | fd as usize) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            added => added.map(|()| true),
        }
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
            table.notify(token, event, woken);
        }
        drop(table);
        deliver(woken.drain(..))
    }
}
