//! Checks that a library's calls park, and measures what one costs while it waits.

use crate::crowd::{Crowd, Waiter, allow_many_descriptors};
use crate::parking::*;
use crate::support::process::{resident_bytes, threads};
use crate::support::*;
use std::net::SocketAddr;
use std::{env, fs, thread};

const ADDRESS: &str = "GMP_TEST_SERVER";
const COST: &str = "cost: ";

/// The clients get a process of their own, so that the server is not measured. `serve` returns it and its address.
pub fn check_clients<S>(serve: fn() -> Option<(S, SocketAddr)>, kind: fn(&mut Crowd, SocketAddr), size: usize) {
    let child = child(|| {
        let address = env::var(ADDRESS).unwrap().parse().unwrap();
        measure_and_check(move |crowd| kind(crowd, address), size);
    });
    if let Some((_server, address)) = serve() {
        report(&child.run_with(&[(ADDRESS, address.to_string())]));
    }
}

/// For a library that needs no server.
pub fn check_library(kind: fn(&mut Crowd), size: usize) {
    report(&child(|| measure_and_check(kind, size)).run());
}

fn report(ended: &process::Ended) {
    match ended.assert_success().stdout.split_once(COST) {
        Some((_, cost)) => println!("{}: {}", thread::current().name().unwrap(), cost.lines().next().unwrap()),
        None => assert!(lacks_parking()),
    }
}

fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

fn measure_and_check(kind: impl Fn(&mut Crowd) + Send + Sync + 'static, size: usize) {
    allow_many_descriptors();
    if parks() {
        let runtime = runtime(2);
        let measure = |size| {
            let (memory, open, mut handles, mut cost) = (resident_bytes(), descriptors(), Vec::new(), String::new());
            let mut start = |waiters: Vec<Waiter>| {
                handles.extend(waiters.into_iter().map(|wait| parked(&runtime, wait)));
                // Some have only reached the first of several waits.
                thread::sleep(ms(100));
                let each = |growth: usize| growth as f64 / size as f64;
                let kilobytes = each(resident_bytes().saturating_sub(memory)) / 1e3;
                let open = each(descriptors().saturating_sub(open));
                cost = format!(
                    "{size} wait on {} threads, with {kilobytes:.0} KB and {open:.1} descriptors each",
                    threads()
                );
            };
            kind(&mut Crowd { size, start: &mut start });
            join_all(handles);
            cost
        };
        // What a library sets up once is not counted.
        measure(2);
        println!("{COST}{}", measure(size));
    }
    check_crowd(kind, size.min(40));
}
