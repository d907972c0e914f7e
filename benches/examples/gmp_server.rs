//! `gmp_server ADDRESS [BACKEND]`: greets, with the default limits. Given a backend, each request first calls it.

#[path = "shared/driver.rs"]
mod driver;

use gmp_http::http::header::{CONTENT_TYPE, HeaderValue};
use gmp_http::{Response, Server};

fn main() -> std::io::Result<()> {
    let server = Server::bind(std::env::args().nth(1).expect("usage: gmp_server ADDRESS [BACKEND]"))?;
    println!("{}", server.local_addr()?);
    let backend = std::env::args().nth(2);
    server.serve(&gmp::Context::background(), move |_| {
        if let Some(backend) = &backend {
            driver::query(backend);
        }
        let mut response = Response::new("Hello, World!\n".into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        response
    })
}
