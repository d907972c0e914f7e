//! TLS, with a certificate that each test makes.

#![cfg(feature = "tls")]

use crate::client;
use crate::fixtures::*;
use crate::upgrades::{assert_socket_echoes, echo_socket};
use gmp_http::rustls::pki_types::{CertificateDer, pem::PemObject};
use gmp_http::rustls::{self, ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use gmp_http::{Limits, Server};
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream};

/// A certificate for 127.0.0.1 and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    key: String,
}

impl Identity {
    pub fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    pub fn bind(&self) -> Server {
        bind().tls_from_pem(&self.certificate, &self.key).unwrap()
    }

    fn connect(&self, address: SocketAddr, protocols: &[&str]) -> StreamOwned<ClientConnection, TcpStream> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.certificate.as_bytes()).unwrap()).unwrap();
        #[allow(deprecated, reason = "the test needs no post-quantum key exchange")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let mut config =
            builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|&protocol| protocol.into()).collect();
        let mut connection = ClientConnection::new(config.into(), address.ip().into()).unwrap();
        let mut socket = client::connect(address);
        connection.complete_io(&mut socket).unwrap();
        StreamOwned::new(connection, socket)
    }
}

#[test]
fn a_large_body_goes_both_ways_and_the_connection_ends_cleanly() {
    let (identity, text) = (Identity::new(), counting(2 << 20));
    let server = Running::start(identity.bind(), echo);
    let mut stream = identity.connect(server.address, &[]);
    write!(stream, "POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{text}", text.len()).unwrap();
    assert!(io::read_to_string(stream).unwrap().ends_with(&text));
    server.finish().unwrap();
}

#[test]
fn it_offers_both_protocols() {
    let identity = Identity::new();
    let server = Running::start(identity.bind(), hello);
    for (offered, chosen) in [(&["http/1.1", "h2"][..], "h2"), (&["http/1.1"], "http/1.1")] {
        assert_eq!(identity.connect(server.address, offered).conn.alpn_protocol(), Some(chosen.as_bytes()));
    }
}

#[test]
fn a_websocket_echoes() {
    let identity = Identity::new();
    let server = Running::start(identity.bind(), echo_socket);
    assert_socket_echoes(identity.connect(server.address, &["http/1.1"]));
}

#[test]
fn a_client_that_leaves_cancels_its_context() {
    let (identity, (handler, calls)) = (Identity::new(), by_hand());
    let server = Running::start(identity.bind(), handler);
    let mut stream = identity.connect(server.address, &[]);
    stream.write_all(GET.as_bytes()).unwrap();
    let call = next(&calls);
    drop(stream);
    await_cancel(&call.context);
}

#[test]
fn a_slow_handshake_is_closed_and_plain_http_is_not_served() {
    let server = Running::start(Identity::new().bind().limits(Limits { head_timeout: ms(50), ..patient() }), hello);
    server.send("").expect_end();
    let mut reply = Vec::new();
    _ = io::copy(&mut server.send(GET).0, &mut reply);
    assert!(!reply.starts_with(b"HTTP"));
}

#[test]
fn a_stop_does_not_wait_for_a_handshake() {
    let identity = Identity::new();
    let server = Running::start(identity.bind(), hello);
    let silent = server.send("");
    // Connections are accepted in order.
    let _later = identity.connect(server.address, &[]);
    server.finish().unwrap();
    silent.expect_end();
}

#[test]
fn bad_certificates_and_keys_are_named() {
    let (mine, other) = (Identity::new(), Identity::new());
    for (certificate, key, complaint) in [
        ("", mine.key.as_str(), "cannot use the certificates"),
        (&mine.certificate, "", "cannot read the private key"),
        (&mine.certificate, &other.key, "cannot use the certificates and the key"),
    ] {
        let error = bind().tls_from_pem(certificate, key).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_contains(error, complaint);
    }
}
