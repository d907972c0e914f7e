//! Choosing a handler by a request's method and path.

use crate::request::Params;
use crate::shared::Handler;
use crate::{Request, Response, status_only};
use http::header::{ALLOW, HeaderValue};
use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use std::fmt;

/// Chooses a handler by a request's method and path.
///
/// In a path, `{name}` matches one segment and `{*name}` all the rest, as [`matchit`] describes. The handler gets them
/// from [`param`](crate::RequestExt::param). An unknown path gets 404, and a known path with another method 405. A
/// `GET` handler also answers `HEAD`.
///
/// ```
/// use gmp_http::{Body, RequestExt, Response, Router, http};
///
/// let router = Router::new()
///     .get("/hello/{name}", |request| Response::new(format!("Hello, {}", request.param("name").unwrap()).into()))
///     .post("/echo", |request| Response::new(request.into_body()));
///
/// // A test needs no server. A program calls `server.serve(&context, router.into_handler())`.
/// let response = router.handle(http::Request::get("/hello/Jos%C3%A9").body(Body::empty()).unwrap());
/// assert_eq!(std::io::read_to_string(response.into_body())?, "Hello, José");
/// # std::io::Result::Ok(())
/// ```
#[derive(Default)]
pub struct Router {
    /// Gives an index into `routes`.
    paths: matchit::Router<usize>,
    routes: Vec<Route>,
    fallback: Option<Handler>,
}

struct Route {
    path: String,
    handlers: Vec<(Method, Handler)>,
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("The same as [`route`](Self::route) for `", stringify!($method), "`.")]
        #[must_use]
        #[track_caller]
        pub fn $name(self, path: &str, handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
            self.route(Method::$method, path, handler)
        }
    )*};
}

impl Router {
    /// A router with no routes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a handler for one method at one path.
    ///
    /// # Panics
    /// If the path is malformed, conflicts with another, or already has a handler for this method.
    #[must_use]
    #[track_caller]
    pub fn route(
        mut self,
        method: Method,
        path: &str,
        handler: impl Fn(Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        assert!(path.starts_with('/'), "the route {path} does not start with a slash");
        let index = self.routes.iter().position(|route| route.path == path).unwrap_or(self.routes.len());
        if index == self.routes.len() {
            if let Err(error) = self.paths.insert(path, index) {
                panic!("cannot add the route {path}: {error}");
            }
            self.routes.push(Route { path: path.into(), handlers: Vec::new() });
        }
        let route = &mut self.routes[index];
        assert!(route.handler(&method).is_none(), "the route {method} {path} has been added twice");
        route.handlers.push((method, Box::new(handler)));
        self
    }

    methods!(get GET, post POST, put PUT, patch PATCH, delete DELETE);

    /// Sets the handler for paths that match no route.
    #[must_use]
    pub fn fallback(mut self, handler: impl Fn(Request) -> Response + Send + Sync + 'static) -> Self {
        self.fallback = Some(Box::new(handler));
        self
    }

    /// Calls the request's handler. A parameter that is not UTF-8 once decoded gets 400.
    pub fn handle(&self, mut request: Request) -> Response {
        let Ok(found) = self.paths.at(request.uri().path()) else {
            return self.fallback.as_ref().map_or_else(|| status_only(StatusCode::NOT_FOUND), |other| other(request));
        };
        let route = &self.routes[*found.value];
        let for_head = || route.handler(&Method::GET).filter(|_| request.method() == Method::HEAD);
        let Some(handler) = route.handler(request.method()).or_else(for_head) else { return route.wrong_method() };
        if !found.params.is_empty() {
            let Some(params) = decode(&found.params) else { return status_only(StatusCode::BAD_REQUEST) };
            request.extensions_mut().insert(params);
        }
        handler(request)
    }

    /// The router as a function, for [`Server::serve`](crate::Server::serve).
    pub fn into_handler(self) -> impl Fn(Request) -> Response + Send + Sync + 'static {
        move |request| self.handle(request)
    }
}

fn decode(params: &matchit::Params) -> Option<Params> {
    let decoded =
        params.iter().map(|(name, value)| Some((name.into(), percent_decode_str(value).decode_utf8().ok()?.into())));
    decoded.collect::<Option<_>>().map(Params)
}

impl Route {
    fn handler(&self, method: &Method) -> Option<&Handler> {
        self.handlers.iter().find(|(known, _)| known == method).map(|(_, handler)| handler)
    }

    fn wrong_method(&self) -> Response {
        let mut allowed: Vec<_> = self.handlers.iter().map(|(method, _)| method.as_str()).collect();
        if allowed.contains(&"GET") && !allowed.contains(&"HEAD") {
            allowed.push("HEAD");
        }
        let allowed = HeaderValue::try_from(allowed.join(", ")).expect("a method's name is valid in a header");
        let mut response = status_only(StatusCode::METHOD_NOT_ALLOWED);
        response.headers_mut().insert(ALLOW, allowed);
        response
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.routes.iter().map(|route| &route.path)).finish()
    }
}
