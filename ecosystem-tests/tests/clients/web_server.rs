//! A server for HTTP, HTTPS and WebSockets, on `gmp::net`.
//!
//! It answers `/meet/N` once N such requests have come, `/never` never, and any other path with that path.

use gmp::net::{TcpListener, TcpStream};
use gmp::sync::{Barrier, Mutex};
use gmp::{Runtime, go};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 22;

struct Site {
    meetings: Mutex<HashMap<usize, Arc<Barrier>>>,
    certificate: Vec<u8>,
    tls: Arc<ServerConfig>,
}

impl Site {
    fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(ring()).with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap();
        Self { meetings: Mutex::default(), certificate: made.cert.der().to_vec(), tls: Arc::new(tls) }
    }

    fn answer(&self, path: &str) -> Vec<u8> {
        if let Some(count) = path.strip_prefix("/meet/") {
            let count = count.parse().unwrap();
            let meeting = self.meetings.lock().entry(count).or_insert_with(|| Arc::new(Barrier::new(count))).clone();
            meeting.wait();
        }
        match path {
            "/never" => loop {
                gmp::park();
            },
            "/certificate" => self.certificate.clone(),
            _ => path.into(),
        }
    }

    fn speak_http(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if stream.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let body = self.answer(head.split(' ').nth(1).unwrap());
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
            stream.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
        }
    }
}

#[allow(deprecated, reason = "the tests need no post-quantum key exchange")]
pub fn ring() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn serve(speak: fn(&Site, TcpStream) -> Option<()>) -> Option<(Runtime, SocketAddr)> {
    crate::crowd::allow_many_descriptors();
    let (runtime, listener) = (crate::support::runtime(1), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, site) = (listener.local_addr().unwrap(), Arc::new(Site::new()));
    runtime.spawn(move || {
        while let Ok((stream, _)) = listener.accept() {
            let site = site.clone();
            go!(move || speak(&site, stream));
        }
    });
    Some((runtime, address))
}

/// One port serves both HTTP and HTTPS, so that a client can ask for `/certificate` first.
pub fn http() -> Option<(Runtime, SocketAddr)> {
    serve(|site, stream| {
        let mut first = [0];
        stream.set_nodelay(true).and_then(|()| stream.peek(&mut first)).ok()?;
        match first {
            [HANDSHAKE] => {
                site.speak_http(StreamOwned::new(ServerConnection::new(site.tls.clone()).ok()?, stream)).ok()
            }
            _ => site.speak_http(stream).ok(),
        }
    })
}

/// Each message is a path.
pub fn websockets() -> Option<(Runtime, SocketAddr)> {
    serve(|site, stream| {
        let mut socket = tungstenite::accept(stream).ok()?;
        loop {
            let answer = site.answer(socket.read().ok()?.to_text().ok()?);
            socket.send(answer.into()).ok()?;
        }
    })
}
