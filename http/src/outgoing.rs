//! A response's body, as hyper gets it.
//!
//! hyper drops each piece of a body when it has written it. So the pieces that are alive show that the server is
//! waiting for the client, be it for room in the socket or for an HTTP/2 window, and each drop shows progress.

use crate::body::{Body, PolledFrame};
use crate::shared::Counted;
use bytes::{Buf, Bytes};
use gmp::Cancel;
use http_body::SizeHint;
use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;

/// The client has one write timeout for this many bytes.
const CHUNK_SIZE: usize = 64 << 10;

/// A request that has not been answered in full. Dropping it cancels the request's context.
pub struct Unanswered {
    pub cancel: Cancel,
    pub counted: Counted,
}

impl Unanswered {
    /// An HTTP/1 client that has closed its side may still be reading, so the response goes on.
    pub fn cancel_if_client_has_left(&self) {
        if self.counted.connection.client_has_left.load(Relaxed) {
            self.cancel.cancel();
        }
    }
}

pub struct Outgoing {
    pub body: Body,
    pub request: Unanswered,
}

impl http_body::Body for Outgoing {
    type Data = Chunk;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context) -> PolledFrame<Chunk> {
        self.request.cancel_if_client_has_left();
        let frame = self.body.poll_at_most(cx, CHUNK_SIZE);
        frame.map_ok(|frame| frame.map_data(|bytes| Chunk { bytes, _unwritten: self.request.counted.chunk() }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

pub struct Chunk {
    bytes: Bytes,
    _unwritten: Counted,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
