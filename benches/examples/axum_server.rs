//! `axum_server ADDRESS BACKEND`: the peer of `gmp_server` for a handler that blocks.

#[path = "shared/driver.rs"]
mod driver;
#[path = "shared/listen.rs"]
mod listen;

use axum::serve::ListenerExt;

#[tokio::main]
async fn main() {
    let backend: &str = std::env::args().nth(2).expect("usage: axum_server ADDRESS BACKEND").leak();
    let greet = move || async move {
        tokio::task::spawn_blocking(move || driver::query(backend)).await.unwrap();
        "Hello, World!\n"
    };
    let listener = listen::listen().tap_io(|stream| stream.set_nodelay(true).unwrap());
    axum::serve(listener, axum::Router::new().route("/", axum::routing::get(greet))).await.unwrap();
}
