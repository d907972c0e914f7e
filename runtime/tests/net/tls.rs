//! A library that knows only `Read` and `Write`.

use crate::fixtures::*;
use gmp::net::with_context;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use std::io::{ErrorKind, Read, Write};
use std::sync::Arc;

fn parties() -> (ClientConnection, ServerConnection) {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let (certificate, key) = (made.cert.der(), PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()));
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    #[allow(deprecated, reason = "the test needs no post-quantum key exchange")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let client = ClientConfig::builder_with_provider(ring.clone()).with_safe_default_protocol_versions().unwrap();
    let client = client.with_root_certificates(roots).with_no_client_auth();
    let server = ServerConfig::builder_with_provider(ring).with_safe_default_protocol_versions().unwrap();
    let server = server.with_no_client_auth().with_single_cert(vec![certificate.clone()], key.into());
    let client = ClientConnection::new(Arc::new(client), "localhost".try_into().unwrap());
    (client.unwrap(), ServerConnection::new(Arc::new(server.unwrap())).unwrap())
}

#[test]
fn rustls_runs_over_our_stream() {
    run_on_each_procs(|| {
        let ((client, server), (near, far), message) = (parties(), tcp_pair(), noise(1 << 20));
        let (mut client, mut server) = (StreamOwned::new(client, near), StreamOwned::new(server, far));
        let server = gmp::spawn(move || {
            let mut message = vec![0; 1 << 20];
            server.read_exact(&mut message)?;
            server.write_all(&message)?;
            server.read_to_end(&mut message)
        });
        assert_echoes(&mut client, &message);
        client.conn.send_close_notify();
        client.flush().unwrap();
        assert_eq!(server.join().unwrap().unwrap(), 0);
    });
}

#[test]
fn a_context_ends_a_handshake_that_gets_no_answer() {
    in_goroutine(|| {
        let (near, _far) = tcp_pair();
        let mut client = StreamOwned::new(parties().0, near);
        let (context, _cancel) = gmp::Context::background().with_timeout(ms(30));
        assert_fails(with_context(&context, || read_byte(&mut client)), ErrorKind::TimedOut);
    });
}
