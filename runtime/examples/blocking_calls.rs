//! Ten thousand goroutines sleep with std and call a server with ureq. Neither knows gmp, and both park.
//!
//! `cargo run --release --example blocking_calls [COUNT]`. Each call needs a descriptor, so `ulimit -n` must be
//! above COUNT. With `GMP_INTERCEPT=off` the same program takes thousands of threads.

use gmp::go;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for name in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "all_proxy", "http_proxy", "https_proxy"] {
        // SAFETY: no other thread has been started. The calls are to go straight to the server below.
        unsafe { env::remove_var(name) };
    }
    let count: usize = env::args().nth(1).map_or(Ok(10_000), |count| count.parse())?;
    let url: &str = format!("http://{}/", start_server()?).leak();
    let (second, start) = (Duration::from_secs(1), Instant::now());

    let mut calls = Vec::new();
    for _ in 0..count {
        calls.push(go!(move || {
            std::thread::sleep(second);
            ureq::get(url).call().map(|response| response.status())
        }));
    }

    let mut most_threads = 0;
    for mut call in calls {
        while !call.wait_timeout(Duration::from_millis(10)) {
            most_threads = most_threads.max(threads());
        }
        assert_eq!(call.join()??, 200);
    }
    println!("{count} calls in {:.1?} on at most {} threads", start.elapsed(), most_threads.max(threads()));
    Ok(())
}

/// The process's threads, or zero where there is no `/proc`.
fn threads() -> usize {
    fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

/// The server uses std's sockets too. It has few connections open at a time, to leave the descriptors to the calls.
fn start_server() -> io::Result<std::net::SocketAddr> {
    let listener = Arc::new(TcpListener::bind("127.0.0.1:0")?);
    // std's queue for connections may be as short as 128, and a client that finds it full tries again a second later.
    #[cfg(unix)]
    socket2::SockRef::from(&*listener).listen(i32::MAX)?;
    for _ in 0..64 {
        let listener = listener.clone();
        go!(move || listener.incoming().for_each(|stream| _ = stream.and_then(answer)));
    }
    listener.local_addr()
}

fn answer(mut stream: std::net::TcpStream) -> io::Result<()> {
    for line in BufReader::new(&stream).lines() {
        if line?.is_empty() {
            break;
        }
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}
