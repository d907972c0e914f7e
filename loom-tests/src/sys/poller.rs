//! An edge-triggered kernel with one descriptor, which can only be read from.
//!
//! As with `epoll`, an arrival only lists the descriptor. Its state is read when the event is taken, and an event for
//! one that has been emptied meanwhile is dropped. An interrupt is an event too, which any wait may take.

use super::clock;
use super::sync::Mutex;
use super::time::Time;
use loom::sync::Condvar;
use std::cell::RefCell;
use std::io;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Event {
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_irregular: bool,
}

#[derive(Default)]
pub struct Kernel {
    state: Mutex<State>,
    news: Condvar,
}

#[derive(Default)]
struct State {
    bytes: usize,
    has_ended: bool,
    token: Option<usize>,
    is_listed: bool,
    is_interrupted: bool,
}

thread_local! {
    static LATEST: RefCell<Option<Arc<Kernel>>> = const { RefCell::new(None) };
}

/// That of the poller which has just been made.
pub fn take_kernel() -> Arc<Kernel> {
    LATEST.take().expect("a poller has been made")
}

impl Kernel {
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.news.notify_one();
    }

    pub fn receive(&self, bytes: usize) {
        self.change(|state| (state.bytes, state.is_listed) = (state.bytes + bytes, true));
    }

    pub fn receive_end(&self) {
        self.change(|state| (state.has_ended, state.is_listed) = (true, true));
    }

    /// A read of no bytes succeeds only if a longer one would.
    pub fn read(&self, wanted: usize) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.bytes == 0 && !state.has_ended {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let length = wanted.min(state.bytes);
        state.bytes -= length;
        Ok(length)
    }

    /// Closes the descriptor, and opens another with the same number.
    pub fn reopen(&self) {
        let mut state = self.state.lock();
        (state.bytes, state.has_ended) = (0, false);
    }
}

impl State {
    fn event(&self) -> Option<(usize, Event)> {
        let event = Event { is_readable: true, is_writable: false, is_irregular: self.has_ended };
        self.token.filter(|_| self.is_listed && (self.bytes > 0 || self.has_ended)).map(|token| (token, event))
    }
}

pub struct Selector(Arc<Kernel>);
pub struct Inbox(Arc<Kernel>);

pub fn open() -> io::Result<(Selector, Inbox)> {
    let kernel = Arc::<Kernel>::default();
    LATEST.set(Some(kernel.clone()));
    Ok((Selector(kernel.clone()), Inbox(kernel)))
}

impl Selector {
    pub fn add<S>(&self, _: &mut S, token: usize) -> io::Result<()> {
        self.0.change(|state| {
            assert!(state.token.replace(token).is_none(), "added twice");
            state.is_listed = true;
        });
        Ok(())
    }

    pub fn change<S>(&self, _: &mut S, _: usize) -> io::Result<()> {
        unreachable!("`add` never fails")
    }

    pub fn remove<S>(&self, _: &mut S) {
        self.0.state.lock().token = None;
    }

    pub fn interrupt(&self) {
        self.0.change(|state| state.is_interrupted = true);
    }
}

impl Inbox {
    pub fn wait(&mut self, deadline: Time) -> impl Iterator<Item = (usize, Event)> {
        let will_come = clock::will_come(deadline);
        if will_come {
            clock::sleep_until(deadline);
        }
        let mut state = self.0.state.lock();
        while !will_come && !state.is_interrupted && state.event().is_none() {
            state = self.0.news.wait(state).unwrap();
        }
        let event = state.event();
        (state.is_listed, state.is_interrupted) = (false, false);
        event.into_iter()
    }
}
