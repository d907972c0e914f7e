//! Two hosts that both take themselves for the leader.

use crate::support::ms;
use crate::unchanged::{A, B, address};
use gmp::sim;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;

/// The backup takes over after 500 ms of silence. The primary must have stepped down by then.
pub fn primary_leads_on_behind_a_partition(fixed: bool) {
    let leads = Arc::new([AtomicBool::new(true), AtomicBool::new(false)]);
    let (of_primary, of_backup) = (leads.clone(), leads.clone());
    sim::host(B, move || {
        let (mut primary, _) = TcpListener::bind((B, 80)).unwrap().accept().unwrap();
        primary.set_read_timeout(Some(ms(500))).unwrap();
        while primary.read_exact(&mut [0]).and_then(|()| primary.write_all(b"k")).is_ok() {}
        assert!(!of_backup[0].load(SeqCst), "both lead");
        of_backup[1].store(true, SeqCst);
    });
    sim::host(A, move || {
        let mut backup = TcpStream::connect((B, 80)).unwrap();
        backup.set_read_timeout(fixed.then(|| ms(200))).unwrap();
        while backup.write_all(b"?").and_then(|()| backup.read_exact(&mut [0])).is_ok() {
            thread::sleep(ms(100));
        }
        of_primary[0].store(false, SeqCst);
    });
    thread::sleep(ms(rand::random_range(50..300)));
    sim::partition(A, B);
    thread::sleep(ms(rand::random_range(..700u64)));
    sim::heal(A, B);
    thread::sleep(ms(600));
}

/// Each candidate has its own vote, and needs the third host's.
pub fn vote_forgotten_in_a_restart(fixed: bool) {
    let (voter, on_disk) = (address(4), AtomicBool::new(false));
    let third = sim::host(voter, move || {
        let in_memory = AtomicBool::new(false);
        let has_voted = if fixed { &on_disk } else { &in_memory };
        for candidate in TcpListener::bind((voter, 80)).unwrap().incoming() {
            _ = candidate.unwrap().write_all(if has_voted.swap(true, SeqCst) { b"no" } else { b"ok" });
        }
    });
    let (tx, results) = mpsc::channel();
    for candidate in [A, B] {
        let tx = tx.clone();
        sim::host(candidate, move || {
            thread::sleep(ms(rand::random_range(..50u64)));
            let vote = TcpStream::connect((voter, 80)).and_then(io::read_to_string);
            tx.send(vote.is_ok_and(|vote| vote == "ok")).unwrap();
        });
    }
    thread::sleep(ms(rand::random_range(..200u64)));
    third.restart();
    assert!(results.iter().take(2).filter(|&has_won| has_won).count() <= 1, "both have won");
}
