//! Bytes over loopback and socket pairs.

use crate::actor::Actor;
use gmp::Context;
use gmp::net::unix::{UnixDatagram, UnixStream};
use gmp::net::{self, TcpListener, TcpStream};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

pub fn echo(actor: &mut Actor) {
    if actor.one_in(4) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        client.set_nodelay(true).unwrap();
        converse(actor, client, move || listener.accept().unwrap().0);
    } else {
        let (client, server) = UnixStream::pair().unwrap();
        converse(actor, client, || server);
    }
}

fn converse<S: Read + Write>(actor: &mut Actor, mut client: S, accept: impl FnOnce() -> S + Send + 'static) {
    let server = actor.spawn(|actor| {
        let (mut stream, mut buffer) = (accept(), [0; 4096]);
        while let Ok(count @ 1..) = read(actor, &mut stream, &mut buffer) {
            _ = stream.write_all(&buffer[..count]);
            actor.dally();
        }
    });
    for _ in 0..actor.random.usize(..40) {
        let mut sent = vec![0; actor.random.usize(1..4096)];
        actor.random.fill(&mut sent);
        let (mut echoed, mut filled) = (vec![0; sent.len()], 0);
        _ = client.write_all(&sent);
        while filled < sent.len() {
            let result = read(actor, &mut client, &mut echoed[filled..]);
            let Ok(count @ 1..) = result else {
                drop(client);
                return assert!(actor.outcome(server).is_none(), "the stream has ended early: {result:?}");
            };
            filled += count;
        }
        assert_eq!(echoed, sent);
    }
    drop(client);
    actor.outcome(server);
}

/// Sometimes tries under a deadline first.
fn read(actor: &mut Actor, stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    if actor.one_in(3) {
        let (context, _cancel) = Context::background().with_timeout(actor.moment());
        match net::with_context(&context, || stream.read(buffer)) {
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            result => return result,
        }
    }
    stream.read(buffer)
}

/// Several readers wait on one socket, and its writer waits for room.
pub fn datagrams(actor: &mut Actor) {
    let (near, far) = UnixDatagram::pair().unwrap();
    let (count, far) = (actor.random.u16(..400), std::sync::Arc::new(far));
    let (context, cancel) = Context::background().with_cancel();
    let (report, reports) = gmp::chan::unbounded();
    far.set_read_timeout(actor.one_in(2).then(|| actor.moment() + Duration::from_micros(50))).unwrap();
    let readers = actor.crowd(3, move |actor| {
        let mut number = [0; 2];
        while !context.is_cancelled() {
            if net::with_context(&context, || far.recv(&mut number)).is_ok() {
                // A kill would unwind at `send`, and the number would never be reported.
                _ = report.try_send(u16::from_ne_bytes(number));
            }
            actor.dally();
        }
    });
    let is_sent = (0..count).all(|number| near.send(&number.to_ne_bytes()).is_ok());
    let mut numbers = Vec::from_iter(reports.iter().take(count.into()));
    numbers.sort_unstable();
    drop(cancel);
    let has_reader = readers.into_iter().filter_map(|job| actor.outcome(job)).count() > 0;
    assert!(!has_reader || is_sent && numbers.iter().copied().eq(0..count), "of {count} came {numbers:?}");
}
