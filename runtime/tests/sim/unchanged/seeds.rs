//! Random numbers, hash maps, dates and thread-locals follow the seed.

use super::A;
use crate::fixtures::watched;
use crate::support::child;
use gmp::go;
use gmp::sim::{self, Explorer};
use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::SystemTime;

/// All that could differ between two runs, in separate parts.
fn observe() -> Vec<String> {
    thread_local!(static USES: Cell<u32> = const { Cell::new(0) });
    let order = || format!("{:?}", HashSet::<u32>::from_iter(0..20));
    assert_eq!(USES.replace(1), 0, "an earlier run has used these thread-locals");
    sim::host(A, || TcpListener::bind((A, 80)).unwrap().accept().unwrap().0.write_all(&[0; 1000]).unwrap());
    let first_piece = TcpStream::connect((A, 80)).unwrap().read(&mut [0; 1000]).unwrap();
    let elsewhere = go!(format!("{} {}", order(), rand::random::<u64>())).join().unwrap();
    vec![order(), rand::random::<u64>().to_string(), elsewhere, format!("{first_piece} {:?}", SystemTime::now())]
}

fn observations(first_seed: u64, runs: u64) -> Vec<Vec<String>> {
    let all = Mutex::new(Vec::new());
    let program = || {
        let seen = observe();
        all.lock().unwrap().push(seen);
    };
    Explorer::new().first_seed(first_seed).explore(runs, program).unwrap();
    all.into_inner().unwrap()
}

#[test]
fn each_seed_has_its_own_and_keeps_them_whatever_ran_before() {
    needs_interception!();
    let together = watched(|| observations(0, 20));
    for part in 0..4 {
        assert_eq!(BTreeSet::from_iter(together.iter().map(|seen| &seen[part])).len(), 20, "{together:#?}");
    }
    let alone = watched(|| Vec::from_iter((0..20).flat_map(|seed| observations(seed, 1))));
    assert_eq!(alone, together);
}

#[test]
fn they_are_the_same_in_another_process_and_on_the_thread_backend() {
    needs_interception!();
    let other = child(|| println!("{:?}", observations(0, 10)));
    let expected = watched(|| format!("{:?}", observations(0, 10)));
    for ended in [other.run(), other.run_with(&[("GMP_BACKEND", "threads")])] {
        assert!(ended.assert_success().stdout.contains(&expected), "{}\nis not\n{expected}", ended.stdout);
    }
}

#[test]
fn nothing_simulated_gets_out() {
    needs_interception!();
    let draw = || std::thread::spawn(rand::random::<u128>).join().unwrap();
    let before = SystemTime::now();
    watched(|| observations(0, 1));
    assert_ne!(draw(), draw());
    assert!(before.elapsed().unwrap() < crate::support::HOUR);
}
