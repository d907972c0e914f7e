//! Requests that arrive twice, or out of order.

use crate::support::ms;
use crate::unchanged::{A, MAIN};
use gmp::{go, sim};
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// It outlasts a restart.
#[derive(Default)]
struct Ledger {
    payments: u32,
    seen: BTreeSet<u8>,
}

#[derive(Clone, Copy)]
enum Memory {
    None,
    UntilRestart,
    OnDisk,
}

impl Ledger {
    fn pay(&mut self, request: u8, memory: Memory, seen_since_start: &mut BTreeSet<u8>) {
        self.payments += u32::from(match memory {
            Memory::None => true,
            Memory::UntilRestart => seen_since_start.insert(request),
            Memory::OnDisk => self.seen.insert(request),
        });
    }
}

/// Makes three payments over TCP, and repeats each until it has a receipt. `fault` comes at any time.
fn pay_despite(memory: Memory, fault: fn(&sim::Host)) {
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let own = ledger.clone();
    let bank = sim::host(A, move || {
        let mut seen = BTreeSet::new();
        for stream in TcpListener::bind((A, 80)).unwrap().incoming() {
            let (mut stream, mut request) = (stream.unwrap(), [0]);
            if stream.read_exact(&mut request).is_ok() {
                own.lock().unwrap().pay(request[0], memory, &mut seen);
                _ = stream.write_all(b"k");
            }
        }
    });
    go!(move || {
        gmp::sleep(Duration::from_micros(rand::random_range(..3000u64)));
        fault(&bank);
    });
    let pay = |request| -> io::Result<()> {
        let mut stream = TcpStream::connect((A, 80))?;
        stream.write_all(&[request])?;
        stream.read_exact(&mut [0])
    };
    for request in 0..3 {
        while pay(request).is_err() {}
    }
    assert_eq!(ledger.lock().unwrap().payments, 3);
}

pub fn retry_after_a_reset_pays_twice(fixed: bool) {
    pay_despite(if fixed { Memory::UntilRestart } else { Memory::None }, |_| sim::reset(MAIN, A));
}

pub fn seen_requests_forgotten_in_a_restart(fixed: bool) {
    pay_despite(if fixed { Memory::OnDisk } else { Memory::UntilRestart }, sim::Host::restart);
}

pub fn retry_after_a_lost_receipt_pays_twice(fixed: bool) {
    let (ledger, memory) = (Arc::new(Mutex::new(Ledger::default())), if fixed { Memory::OnDisk } else { Memory::None });
    let own = ledger.clone();
    sim::host(A, move || {
        let (socket, mut request) = (UdpSocket::bind((A, 80)).unwrap(), [0]);
        while let Ok((_, client)) = socket.recv_from(&mut request) {
            own.lock().unwrap().pay(request[0], memory, &mut BTreeSet::new());
            socket.send_to(&request, client).unwrap();
        }
    });
    let socket = UdpSocket::bind((MAIN, 0)).unwrap();
    socket.set_read_timeout(Some(ms(100))).unwrap();
    while socket.send_to(&[1], (A, 80)).and_then(|_| socket.recv(&mut [0])).is_err() {}
    assert_eq!(ledger.lock().unwrap().payments, 1);
}

pub fn older_update_arrives_last(fixed: bool) {
    let socket = gmp::net::UdpSocket::bind((MAIN, 80)).unwrap();
    socket.set_read_timeout(Some(ms(100))).unwrap();
    sim::host(A, || {
        let socket = gmp::net::UdpSocket::bind((A, 0)).unwrap();
        for version in 1..=3 {
            socket.send_to(&[version], (MAIN, 80)).unwrap();
            gmp::sleep(ms(2));
        }
    });
    let (mut shown, mut update) = (0, [0]);
    while socket.recv(&mut update).is_ok() {
        let next = if fixed { update[0].max(shown) } else { update[0] };
        assert!(next >= shown, "the display has gone back");
        shown = next;
    }
}
