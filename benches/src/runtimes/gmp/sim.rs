//! The group `sim`.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use gmp::sync::Mutex;
use gmp::{chan, go, sim};

use crate::measure;
use crate::workload::Workload;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let an_hour = || gmp::sleep(Duration::from_secs(3600));
    match workload {
        Workload::SimRuns => measure::only(workload, size, || sim::explore(size, add_up).unwrap()),
        Workload::SimHosts if gmp::is_intercepting() => {
            measure::only(workload, size, || sim::explore(size, ask_three_hosts).unwrap())
        }
        Workload::SimHour => measure::only(workload, size, || (0..size).for_each(|n| sim::replay(n, an_hour).unwrap())),
        _ => None,
    }
}

fn add_up() {
    let (total, (tx, rx)) = (Arc::new(Mutex::new(0)), chan::bounded(0));
    for n in 1..=3 {
        let (total, tx) = (total.clone(), tx.clone());
        go!(move || {
            *total.lock() += n;
            tx.send(n).unwrap();
        });
    }
    assert_eq!(rx.iter().take(3).sum::<u32>(), *total.lock());
}

/// Fifty requests and their replies, of 32 bytes each. The hosts are asked in turn, and end as servers do, in `accept`.
fn ask_three_hosts() {
    let mut streams = [2, 3, 4].map(|last| {
        let address = IpAddr::from([127, 0, 0, last]);
        sim::host(address, move || {
            for stream in TcpListener::bind((address, 7)).unwrap().incoming() {
                let (mut stream, mut message) = (stream.unwrap(), [0; 32]);
                go!(move || while stream.read_exact(&mut message).and_then(|()| stream.write_all(&message)).is_ok() {});
            }
        });
        TcpStream::connect((address, 7)).unwrap()
    });
    for request in 0..50 {
        let (stream, mut reply) = (&mut streams[usize::from(request) % 3], [0; 32]);
        stream.write_all(&[request; 32]).unwrap();
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(reply, [request; 32]);
    }
}
