//! The real `Source`, `Readiness` and `Poller`. The main thread polls, and is usually the peer too.

use super::message::{LEAVINGS, go_with};
use crate::chan;
use crate::goroutines::{Goroutine, Start, catch_kill, driven};
use crate::model::{Ghost, check, spawn};
use crate::net::cancel::with_context;
use crate::net::source::{Direction, Source};
use crate::sched::NoKillGuard;
use crate::sched::{Listener, Poller, Wakeup};
use crate::sys::clock::SOON;
use crate::sys::poller::{Event, Kernel, take_kernel};
use crate::sys::time::Time;
use crate::wait::{Timeout, block_on};
use std::io;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::vec::Drain;

struct Socket {
    source: Source,
    poller: Arc<Poller>,
    kernel: Arc<Kernel>,
    readers: Ghost<usize>,
}

fn wake_all(woken: Drain<Wakeup>) -> Option<()> {
    woken.for_each(Wakeup::ready);
    None
}

impl Socket {
    fn new() -> Rc<Self> {
        let poller = driven(Start::AtOnce).poller().unwrap().clone();
        Rc::new(Self { source: Source::new(), poller, kernel: take_kernel(), readers: Ghost::default() })
    }

    /// The descriptor is only a number here.
    fn read(&self, limit: Timeout, wanted: usize) -> io::Result<usize> {
        self.source.perform(io::stdin().as_fd(), Direction::Read, limit, || self.kernel.read(wanted))
    }

    fn read_stream(&self, limit: Timeout) -> io::Result<usize> {
        self.source.read_stream(io::stdin().as_fd(), limit, 8, || self.kernel.read(8))
    }

    fn readable(&self) -> chan::Receiver<()> {
        let kernel = self.kernel.clone();
        self.source.channel(io::stdin().as_fd(), Direction::Read, move || kernel.read(0).is_ok())
    }

    fn reader(self: &Rc<Self>, read: impl FnOnce(&Self) + 'static) -> Goroutine<()> {
        self.readers.update(|readers| readers + 1);
        go_with(self, |socket| {
            catch_kill(|| read(socket));
            if socket.readers.replace(socket.readers.get() - 1) == 1 {
                loom::skip_branch();
                socket.poller.interrupt();
            }
        })
    }

    fn reader_of_one(self: &Rc<Self>) -> Goroutine<()> {
        self.reader(|socket| assert_eq!(socket.read(Timeout::NEVER, 1).unwrap(), 1))
    }

    fn look(&self) {
        self.poller.look(wake_all);
    }

    /// Polls until every reader has returned.
    fn serve(&self) {
        while self.readers.get() > 0 {
            self.poller.wait(Time::NEVER, || true, wake_all);
        }
    }
}

#[test]
fn an_edge_between_an_attempt_and_its_wait_is_not_lost() {
    check(4, || {
        let socket = Socket::new();
        socket.reader(|socket| (0..2).for_each(|_| assert_eq!(socket.read(Timeout::NEVER, 1).unwrap(), 1)));
        socket.kernel.receive(1);
        socket.look();
        socket.kernel.receive(1);
        socket.serve();
    });
}

#[test]
fn one_edge_serves_each_reader_for_whom_there_is_something() {
    for (readers, preemptions) in [(2, 4), (3, 2)] {
        check(preemptions, move || {
            let socket = Socket::new();
            (0..readers).for_each(|_| drop(socket.reader_of_one()));
            socket.kernel.receive(readers);
            socket.serve();
        });
    }
}

#[test]
fn an_edge_passes_over_a_reader_who_times_out_or_is_killed() {
    for leaving in LEAVINGS {
        check(3, move || {
            let socket = Socket::new();
            // It takes nothing, so the other must get the byte whatever happens.
            let leaver = socket.reader(move |socket| drop(socket.read(leaving.limit(), 0)));
            socket.reader_of_one();
            socket.kernel.receive(1);
            leaving.urge_now(&leaver);
            socket.serve();
        });
    }
}

#[test]
fn a_kill_fails_the_read_of_one_who_cannot_unwind() {
    check(4, || {
        let socket = Socket::new();
        let reader = socket.reader(|socket| {
            let _in_a_destructor = NoKillGuard::new();
            assert_eq!(socket.read(Timeout::NEVER, 1).unwrap_err().kind(), io::ErrorKind::Other);
        });
        reader.task.kill();
        socket.serve();
    });
}

#[test]
fn a_context_ends_a_read_and_the_edge_goes_to_the_next_reader() {
    for (has_other, preemptions) in [(false, 4), (true, 3)] {
        check(preemptions, move || {
            let (socket, (cancel, done)) = (Socket::new(), chan::bounded::<()>(0));
            socket.reader(move |socket| drop(with_context(&done, || socket.read(Timeout::NEVER, 0))));
            if has_other {
                socket.reader_of_one();
                socket.kernel.receive(1);
                socket.look();
            }
            drop(cancel);
            socket.serve();
        });
    }
}

#[test]
fn a_stream_that_was_drained_is_read_on_to_its_end() {
    for has_end in [false, true] {
        check(4, move || {
            let socket = Socket::new();
            socket.reader(move |socket| {
                let read = || socket.read_stream(Timeout::NEVER).unwrap();
                assert!(read() == 2 || read() == 1);
                assert!(!has_end || read() == 0);
            });
            socket.kernel.receive(1);
            socket.look();
            socket.kernel.receive(1);
            if has_end {
                socket.kernel.receive_end();
            }
            socket.serve();
        });
    }
}

#[test]
fn bytes_that_came_in_time_are_no_timeout_though_their_edge_is_late() {
    for limit in [Timeout::Expired, Timeout::At(SOON)] {
        check(4, move || {
            let socket = Socket::new();
            socket.reader(move |socket| {
                for _ in 0..2 {
                    socket.kernel.receive(1);
                    assert_eq!(socket.read_stream(limit).unwrap(), 1);
                }
            });
            socket.serve();
        });
    }
}

/// Of the two descriptors, only the first has come to its end.
#[derive(Default)]
struct Ear {
    is_first: bool,
    is_forgotten: Ghost<bool>,
    has_heard: Ghost<bool>,
}

impl Listener for Ear {
    fn notify(&self, event: Event, _: &mut Vec<Wakeup>) {
        assert!(!self.is_forgotten.get(), "told after it was forgotten");
        assert_eq!(event.is_irregular, self.is_first, "told of another descriptor");
        self.has_heard.set(true);
    }
}

#[test]
fn an_event_in_flight_reaches_neither_a_closed_descriptor_nor_its_successor() {
    check(4, || {
        let (poller, kernel) = (Arc::new(Poller::new().unwrap()), take_kernel());
        let watch = |ear: &Arc<Ear>| poller.watch(0, ear.clone()).unwrap();
        let [first, second] = [true, false].map(|is_first| Arc::new(Ear { is_first, ..Ear::default() }));
        let (token, theirs) = (watch(&first), poller.clone());
        kernel.receive_end();
        let looker = spawn(move || theirs.look(wake_all));
        poller.forget(0, token);
        first.is_forgotten.set(true);
        kernel.reopen();
        watch(&second);
        kernel.receive(1);
        looker.join().unwrap();
        poller.look(wake_all);
        assert!(second.has_heard.get());
    });
}

/// A byte arrives at any step of `wait`, which must return.
fn check_arrival(preemptions: usize, wait: fn(&Socket)) {
    check(preemptions, move || {
        let mut socket = Socket::new();
        let reader = socket.reader(wait);
        socket.kernel.receive(1);
        socket.serve();
        reader.finish().unwrap();
        Rc::get_mut(&mut socket).unwrap().source.forget(io::stdin().as_fd());
    });
}

#[test]
fn a_select_on_a_socket_misses_no_edge() {
    check_arrival(4, |socket| assert_eq!(socket.readable().recv(), Ok(())));
}

#[test]
fn a_future_on_a_sockets_channel_misses_no_edge() {
    check_arrival(3, |socket| assert_eq!(block_on(socket.readable().recv_async()), Ok(())));
}

#[test]
fn an_async_read_misses_no_edge() {
    check_arrival(3, |socket| {
        let read = std::future::poll_fn(|context| {
            socket.source.poll(io::stdin().as_fd(), Direction::Read, context.waker(), || socket.kernel.read(1))
        });
        assert_eq!(block_on(read).unwrap(), 1);
    });
}
