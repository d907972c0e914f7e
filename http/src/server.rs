//! Listening, accepting and stopping.

use crate::shared::{Connection, Handler, Site};
use crate::{Limits, Request, Response, connection, task};
use gmp::net::{self, TcpListener, ToSocketAddrs};
use gmp::sync::WaitGroup;
use gmp::{Cancel, Context};
use hyper::server::conn::http1;
use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// The pauses after failures to accept grow from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// An HTTP/1 connection's buffers grow to this size at most, unless a head may be larger.
const BUFFER_SIZE: usize = 128 << 10;

/// A socket that listens, and the settings with which to [`serve`](Self::serve) it.
///
/// It speaks HTTP/1.0, HTTP/1.1 and HTTP/2 on the one port. Without TLS, an HTTP/2 client must start in that protocol,
/// as `curl --http2-prior-knowledge` does.
pub struct Server {
    listener: TcpListener,
    limits: Limits,
    http1: http1::Builder,
    #[cfg(feature = "tls")]
    tls: Option<tokio_rustls::TlsAcceptor>,
    on_accept_error: Box<dyn Fn(io::Error) + Send + Sync>,
}

impl Server {
    /// Listens on `address`. Clients can connect from now on, and wait until [`serve`](Self::serve) is called.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        TcpListener::bind(address).map(Self::from)
    }

    /// The address that it listens on, with the port that the system chose if you asked for port 0.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Serves over TLS only. If `config` names no protocols for ALPN, it offers HTTP/2 and HTTP/1.1.
    #[cfg(feature = "tls")]
    #[must_use]
    pub fn tls(mut self, mut config: rustls::ServerConfig) -> Self {
        if config.alpn_protocols.is_empty() {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        self.tls = Some(Arc::new(config).into());
        self
    }

    /// The same as [`tls`](Self::tls), from the contents of two PEM files: the chain of certificates, with the server's
    /// own first, and its private key. The cryptography is ring's, which has no post-quantum key exchange.
    ///
    /// # Errors
    /// [`InvalidInput`](ErrorKind::InvalidInput) if either cannot be read, or they do not belong together.
    #[cfg(feature = "tls")]
    pub fn tls_from_pem(self, certificates: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
        let invalid =
            |what, error: &dyn fmt::Display| io::Error::new(ErrorKind::InvalidInput, format!("{what}: {error}"));
        let chain = CertificateDer::pem_slice_iter(certificates.as_ref()).collect::<Result<_, _>>();
        let chain = chain.map_err(|error| invalid("cannot read the certificates", &error))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_ref());
        let key = key.map_err(|error| invalid("cannot read the private key", &error))?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, as the documentation above says")]
        let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        Ok(self.tls(config.map_err(|error| invalid("cannot use the certificates and the key", &error))?))
    }

    /// Writes HTTP/1 headers as `Content-Length` instead of `content-length`, for clients that mind the case.
    #[must_use]
    pub fn title_case_headers(mut self) -> Self {
        self.http1.title_case_headers(true);
        self
    }

    /// Has `report` called when a connection cannot be accepted, mostly because descriptors have run out. By default
    /// the error is printed on stderr. Either way the server pauses, for up to a second, and tries again.
    #[must_use]
    pub fn on_accept_error(mut self, report: impl Fn(io::Error) + Send + Sync + 'static) -> Self {
        self.on_accept_error = Box::new(report);
        self
    }

    /// Calls `handler` for each request, in a new goroutine, until `context` is cancelled. A handler that panics gives
    /// 500. A request for which the runtime has no goroutine gets 503.
    ///
    /// Once `context` is cancelled, the server stops listening and closes its idle connections. It returns when the
    /// requests that had begun have been answered and their handlers have returned.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) if that takes longer than [`Limits::shutdown_timeout`]. The remaining
    /// connections are then closed, and their requests' contexts cancelled.
    pub fn serve<F>(self, context: &Context, handler: F) -> io::Result<()>
    where
        F: Fn(Request) -> Response + Send + Sync + 'static,
    {
        self.serve_boxed(context, Box::new(handler))
    }

    fn serve_boxed(mut self, context: &Context, handler: Handler) -> io::Result<()> {
        self.http1
            // Otherwise a client that closes its side after a request would get no response.
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(self.limits.head_size)
            .max_buf_size(BUFFER_SIZE.max(self.limits.head_size));
        // At its own default, which is the same, hyper parses the headers without first clearing their space.
        if self.limits.headers != Limits::default().headers {
            // hyper makes room for this many at each request, and a header takes at least three bytes.
            self.http1.max_headers(self.limits.headers.min(self.limits.head_size / 3).min(1 << 14));
        }
        let (aborting, abort) = Context::background().with_cancel();
        let (stopping, stop) = context.with_cancel();
        let site = Arc::new(Site {
            handler,
            limits: self.limits,
            http1: self.http1,
            #[cfg(feature = "tls")]
            tls: self.tls,
            stopping,
            aborting,
            tasks: Default::default(),
            open: WaitGroup::new(),
        });
        let _abort = AbortOnDrop { site: &site, cancels: [stop, abort] };

        // The caller may be a plain thread, from which each connection would start more slowly.
        gmp::scope(|scope| {
            scope.spawn(|| accept_all(self.listener, &site, &self.on_accept_error));
        });
        site.wake_connections();
        if site.open.wait_timeout(site.limits.shutdown_timeout) {
            Ok(())
        } else {
            Err(io::Error::new(ErrorKind::TimedOut, "stopped with requests unfinished"))
        }
    }
}

/// Returns when the server is told to stop, and closes the listener.
fn accept_all(listener: TcpListener, site: &Arc<Site>, report: &dyn Fn(io::Error)) {
    let mut pause = FIRST_PAUSE;
    loop {
        let started = net::with_context(&site.stopping, || listener.accept()).and_then(|(stream, peer)| {
            task::spawn(|task| connection::serve(stream, Connection::new(site.clone(), peer, task)))
        });
        match started {
            _ if site.stopping.is_cancelled() => return,
            Ok(()) => pause = FIRST_PAUSE,
            // The client gave up while it was in the queue.
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                report(error);
                _ = site.stopping.done().recv_timeout(pause);
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
        gmp::checkpoint();
    }
}

/// Closes the connections that are left when `serve` returns, or when its goroutine is killed.
struct AbortOnDrop<'a> {
    site: &'a Site,
    cancels: [Cancel; 2],
}

impl Drop for AbortOnDrop<'_> {
    fn drop(&mut self) {
        self.cancels.iter().for_each(Cancel::cancel);
        self.site.wake_connections();
    }
}

/// For a listener that was made elsewhere, such as one that a service manager has passed in.
impl From<TcpListener> for Server {
    fn from(listener: TcpListener) -> Self {
        Self {
            listener,
            limits: Limits::default(),
            http1: http1::Builder::new(),
            #[cfg(feature = "tls")]
            tls: None,
            // `eprintln!` would end the server with a panic if nobody reads stderr any more.
            on_accept_error: Box::new(|error| _ = writeln!(io::stderr(), "gmp-http: cannot accept: {error}")),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Server").field("listener", &self.listener).field("limits", &self.limits).finish_non_exhaustive()
    }
}
