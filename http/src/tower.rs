//! Serving a tower service.

use crate::body::BoxError;
use crate::{Body, Request, RequestExt, Response, status_only};
use http::StatusCode;
use std::future::poll_fn;
use tower_service::Service;

/// Turns a tower service, such as an axum `Router`, into a handler.
///
/// The service's future runs in the request's goroutine, so it may block as well as await. It is dropped if the client
/// leaves. An error from the service gives 500.
///
/// No tokio runtime is started. A service that uses tokio's timers, sockets or `spawn` needs one: wrap the handler in
/// a closure that first calls `Handle::enter`.
///
/// ```
/// use axum::routing::get;
///
/// let handler = gmp_http::tower(axum::Router::new().route("/", get(async || "Hello from axum")));
/// let response = handler(gmp_http::Request::default());
/// assert_eq!(std::io::read_to_string(response.into_body())?, "Hello from axum");
/// # std::io::Result::Ok(())
/// ```
pub fn tower<S, B>(service: S) -> impl Fn(Request) -> Response + Send + Sync + 'static
where
    S: Service<Request, Response = http::Response<B>> + Clone + Send + Sync + 'static,
    B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
{
    move |request| {
        let (mut service, context) = (service.clone(), request.context().clone());
        let response = context.block_on(async {
            poll_fn(|cx| service.poll_ready(cx)).await?;
            service.call(request).await
        });
        match response {
            Ok(Ok(response)) => response.map(Body::from_http_body),
            Ok(Err(_)) => status_only(StatusCode::INTERNAL_SERVER_ERROR),
            Err(_) => status_only(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}
