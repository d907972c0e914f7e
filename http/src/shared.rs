//! What a server shares with its connections, and a connection with its requests.

use crate::request::Peer;
use crate::{Limits, Request, Response, lock};
use gmp::Context;
use gmp::sync::WaitGroup;
use slab::Slab;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;

pub type Handler = Box<dyn Fn(Request) -> Response + Send + Sync>;

/// One call of `serve`.
pub struct Site {
    pub handler: Handler,
    pub limits: Limits,
    pub http1: hyper::server::conn::http1::Builder,
    #[cfg(feature = "tls")]
    pub tls: Option<tokio_rustls::TlsAcceptor>,
    /// It is cancelled when the server stops taking requests.
    pub stopping: Context,
    /// It is cancelled when the server stops waiting for the requests that it has.
    pub aborting: Context,
    /// The task of each [`Connection`].
    pub tasks: Mutex<Slab<Waker>>,
    /// Counts the same connections.
    pub open: WaitGroup,
}

impl Site {
    /// Has every connection look at `stopping` and `aborting`.
    pub fn wake_connections(&self) {
        let tasks: Vec<_> = lock(&self.tasks).iter().map(|(_, task)| task.clone()).collect();
        tasks.into_iter().for_each(Waker::wake);
    }
}

/// It lasts until the socket is closed and the last of its handlers has returned. `serve` waits for that.
///
/// The counts tell the connection's task which timeout applies. They publish no other data, and whoever changes one
/// outside that task wakes it afterwards.
pub struct Connection {
    pub site: Arc<Site>,
    key: usize,
    task: Waker,
    /// The parent of each request's context. It is never cancelled, so its children share no lock.
    pub values: Context,
    /// Requests that are being read or answered.
    pub requests: Tally,
    /// Parts of responses that hyper has been given and has not yet written.
    pub chunks: Tally,
    /// The handlers that are running for an HTTP/2 client, including those whose requests it has reset.
    pub http2_handlers: Tally,
    /// An HTTP/1 client has closed its side of the connection.
    pub client_has_left: AtomicBool,
    /// An HTTP/1.0 client has been given a body of no stated length, and takes any orderly close for the end of it.
    pub close_may_end_body: AtomicBool,
}

impl Connection {
    pub fn new(site: Arc<Site>, peer: SocketAddr, task: &Waker) -> Arc<Self> {
        site.open.add(1);
        let key = lock(&site.tasks).insert(task.clone());
        Arc::new(Self {
            values: site.stopping.without_cancel().with_value(Peer(peer)),
            site,
            key,
            task: task.clone(),
            requests: Tally::default(),
            chunks: Tally::default(),
            http2_handlers: Tally::default(),
            client_has_left: AtomicBool::new(false),
            close_may_end_body: AtomicBool::new(false),
        })
    }

    pub fn limits(&self) -> &Limits {
        &self.site.limits
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        lock(&self.site.tasks).remove(self.key);
        self.site.open.done();
    }
}

/// Counts things that begin and end. The totals only grow, so they also show whether anything has happened.
#[derive(Default)]
pub struct Tally {
    begun: AtomicUsize,
    ended: AtomicUsize,
}

impl Tally {
    pub fn ended(&self) -> usize {
        self.ended.load(Relaxed)
    }

    pub fn in_progress(&self) -> usize {
        let ended = self.ended();
        self.begun.load(Relaxed).saturating_sub(ended)
    }
}

/// Where a [`Counted`] is used.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// In the connection's own task, which looks at the counts after each poll.
    ConnectionTask,
    Elsewhere,
}

/// One thing in progress in one of a connection's tallies.
pub struct Counted {
    pub connection: Arc<Connection>,
    tally: fn(&Connection) -> &Tally,
    place: Place,
}

impl Counted {
    pub fn request(connection: &Arc<Connection>, place: Place) -> Self {
        Self::new(connection, |connection| &connection.requests, place)
    }

    pub fn http2_handler(connection: &Arc<Connection>) -> Self {
        Self::new(connection, |connection| &connection.http2_handlers, Place::Elsewhere)
    }

    /// A part of this request's response.
    pub fn chunk(&self) -> Self {
        let chunk = Self::new(&self.connection, |connection| &connection.chunks, self.place);
        chunk.announce();
        chunk
    }

    fn new(connection: &Arc<Connection>, tally: fn(&Connection) -> &Tally, place: Place) -> Self {
        tally(connection).begun.fetch_add(1, Relaxed);
        Self { connection: connection.clone(), tally, place }
    }

    fn announce(&self) {
        if self.place == Place::Elsewhere {
            self.connection.task.wake_by_ref();
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        (self.tally)(&self.connection).ended.fetch_add(1, Relaxed);
        self.announce();
    }
}
