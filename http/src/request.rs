//! What the server and the router attach to a request.

use gmp::Context;
use std::net::SocketAddr;

/// The client's address, as a value in the request's context.
pub struct Peer(pub SocketAddr);

/// The names and values of a route's parameters.
#[derive(Clone)]
pub struct Params(pub Vec<(String, String)>);

/// What the server knows about a request, beyond what the client has sent.
///
/// ```
/// use gmp_http::{Request, RequestExt, Response};
///
/// fn greet(request: Request) -> Response {
///     let name = request.param("name").unwrap_or("stranger");
///     Response::new(format!("Hello, {name} at {:?}", request.peer_addr()).into())
/// }
/// ```
pub trait RequestExt {
    /// The request's context, which is also among its extensions. It is cancelled when the client has gone, when the
    /// response has been sent, or when the server's [time to stop](crate::Limits::shutdown_timeout) runs out. It has
    /// the values of the context that was given to [`serve`](crate::Server::serve).
    ///
    /// A request that no server made, as in a test, has a context that is never cancelled.
    fn context(&self) -> &Context;

    /// The client's address, unless no server made the request.
    fn peer_addr(&self) -> Option<SocketAddr> {
        self.context().value::<Peer>().map(|peer| peer.0)
    }

    /// The part of the path that `{name}` matched in a [`Router`](crate::Router), with its percent escapes decoded.
    /// So it may hold `/` or `..`: check it before you use it as a file's name.
    fn param(&self, name: &str) -> Option<&str>;
}

impl<B> RequestExt for http::Request<B> {
    fn context(&self) -> &Context {
        static BACKGROUND: Context = Context::background();
        self.extensions().get().unwrap_or(&BACKGROUND)
    }

    fn param(&self, name: &str) -> Option<&str> {
        let Params(params) = self.extensions().get()?;
        params.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}
