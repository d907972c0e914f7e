//! The routes, and what surrounds every request: a span, a deadline and a line in the log.

use crate::events::{self, Event};
use crate::store::{Note, Store, StoreError};
use gmp::chan::Broadcast;
use gmp::{Cause, Context, net, time};
use gmp_http::http::StatusCode;
use gmp_http::http::header::{CONTENT_TYPE, HeaderValue};
use gmp_http::{Body, Request, RequestExt, Response, Router};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tracing::{error, info, info_span};

pub struct App {
    pub store: Box<dyn Store>,
    pub events: Broadcast<Event>,
    /// How long a request may take.
    pub deadline: Duration,
}

pub enum Failure {
    BadRequest(String),
    NotFound,
    Store(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

type Endpoint = fn(&App, &Context, Request) -> Result<Response, Failure>;

pub fn handler(app: App) -> impl Fn(Request) -> Response {
    let app = Arc::new(app);
    let to = |endpoint: Endpoint| {
        let app = app.clone();
        move |request| call(&app, endpoint, request)
    };
    let router = Router::new()
        .get("/notes", to(list))
        .post("/notes", to(create))
        .get("/notes/{id}", to(read))
        .delete("/notes/{id}", to(delete))
        .get("/events", to(|app, _, request| events::subscribe(&app.events, request)))
        .fallback(to(|_, _, _| Err(Failure::NotFound)));

    move |request| {
        // A goroutine has its own thread-locals, so the span stays entered while the handler waits.
        let _span = info_span!("request", method = %request.method(), path = request.uri().path()).entered();
        let start = time::now();
        let response = router.handle(request);
        info!(status = response.status().as_u16(), took = ?(time::now() - start), "answered");
        response
    }
}

/// Calls `endpoint` under the request's deadline, and turns its failure into a response.
fn call(app: &App, endpoint: Endpoint, request: Request) -> Response {
    let (context, _cancel) = request.context().with_timeout(app.deadline);
    // Socket calls inside, such as the database driver's, fail at the deadline or when the client leaves.
    let failure = match net::with_context(&context, || endpoint(app, &context, request)) {
        Ok(response) => return response,
        Err(failure) => failure,
    };
    let (status, message) = match (failure, context.cause()) {
        (Failure::BadRequest(message), _) => (StatusCode::BAD_REQUEST, message),
        (Failure::NotFound, _) => (StatusCode::NOT_FOUND, "not found".into()),
        (Failure::Store(_), Some(Cause::DeadlineExceeded)) => (StatusCode::GATEWAY_TIMEOUT, "deadline exceeded".into()),
        (Failure::Store(_), Some(_)) => (StatusCode::SERVICE_UNAVAILABLE, "cancelled".into()),
        (Failure::Store(error), None) => {
            error!(%error, "the store has failed");
            (StatusCode::SERVICE_UNAVAILABLE, "the store has failed".into())
        }
    };
    json(status, &serde_json::json!({ "error": message }))
}

fn list(app: &App, context: &Context, _: Request) -> Result<Response, Failure> {
    Ok(json(StatusCode::OK, &app.store.list(context)?))
}

fn create(app: &App, context: &Context, request: Request) -> Result<Response, Failure> {
    #[derive(Deserialize)]
    struct Draft {
        text: String,
    }
    let draft: Draft =
        serde_json::from_reader(request.into_body()).map_err(|error| Failure::BadRequest(error.to_string()))?;
    let note = Note { id: app.store.add(context, &draft.text)?, text: draft.text };
    let response = json(StatusCode::CREATED, &note);
    app.events.send(Event::Created(Arc::new(note)));
    Ok(response)
}

fn read(app: &App, context: &Context, request: Request) -> Result<Response, Failure> {
    let id = note_id(&request)?;
    let text = app.store.get(context, id)?.ok_or(Failure::NotFound)?;
    Ok(json(StatusCode::OK, &Note { id, text }))
}

fn delete(app: &App, context: &Context, request: Request) -> Result<Response, Failure> {
    let id = note_id(&request)?;
    if !app.store.remove(context, id)? {
        return Err(Failure::NotFound);
    }
    app.events.send(Event::Deleted(id));
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

fn note_id(request: &Request) -> Result<u64, Failure> {
    request.param("id").and_then(|id| id.parse().ok()).ok_or(Failure::NotFound)
}

fn json(status: StatusCode, value: &impl Serialize) -> Response {
    let mut response = Response::new(serde_json::to_vec(value).expect("our types are valid JSON").into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
