//! The WebSocket at `/events`, which gets a JSON message for each change that this process makes.

use crate::api::Failure;
use crate::store::Note;
use gmp::chan::{Broadcast, Lagged, Receiver};
use gmp::select;
use gmp::time::Ticker;
use gmp_http::{Body, Request, Response, Upgraded};
use serde::Serialize;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;
use tungstenite::handshake::server::create_response_with_body;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

/// How far a client may fall behind before it misses events.
pub const BACKLOG: usize = 1024;
/// Pings keep proxies from closing a quiet connection, and reveal a client that has vanished.
const PING_PERIOD: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Created(Arc<Note>),
    Deleted(u64),
    /// The client was too slow for this many events.
    Missed(u64),
}

pub fn subscribe(events: &Broadcast<Event>, request: Request) -> Result<Response, Failure> {
    let response =
        create_response_with_body(&request, Body::empty).map_err(|error| Failure::BadRequest(error.to_string()))?;
    // Before the response, so that the client gets every change that it makes after connecting.
    let events = events.subscribe();
    gmp_http::on_upgrade(request, move |stream| {
        if let Err(error) = forward(&events, stream) {
            tracing::debug!(%error, "a WebSocket has ended");
        }
    });
    Ok(response)
}

/// Waits for the client, the events and the server's stop at once.
fn forward(events: &Receiver<Result<Event, Lagged>>, mut stream: Upgraded) -> Result<(), Error> {
    let stopping = stream.context().clone();
    // Half a message from the client must not hold up the events.
    stream.set_read_timeout(Some(Duration::ZERO));
    let config =
        WebSocketConfig::default().read_buffer_size(512).max_message_size(Some(4096)).max_frame_size(Some(4096));
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, Some(config));
    let pings = Ticker::new(PING_PERIOD);
    loop {
        let readable = socket.get_mut().readable();
        select! {
            recv(readable) -> _ => discard_input(&mut socket)?,
            recv(events) -> event => {
                let Ok(event) = event else { break };
                let event = event.unwrap_or_else(|Lagged(count)| Event::Missed(count));
                socket.send(serde_json::to_string(&event).expect("our types are valid JSON").into())?;
            },
            recv(pings) -> _ => socket.send(Message::Ping(Default::default()))?,
            recv(stopping.done()) -> _ => break,
        }
    }
    socket.close(Some(CloseFrame { code: CloseCode::Away, reason: "the server is stopping".into() }))
}

/// Clients have nothing to say, but reading is what answers their pings and their close.
fn discard_input(socket: &mut WebSocket<Upgraded>) -> Result<(), Error> {
    loop {
        match socket.read() {
            Ok(_) => gmp::checkpoint(),
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}
