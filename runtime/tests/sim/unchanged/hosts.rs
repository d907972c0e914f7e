//! Hosts that start, crash and restart.

use super::network::{echo_at, ping};
use super::{A, B, MAIN};
use crate::fixtures::{fails, passes, watched};
use crate::support::panics::plan_panics_in;
use crate::support::process::{mappings, resident_bytes};
use crate::support::{Drops, HOUR, child, in_own_process, ms, panic_message, panic_quietly, scaled};
use gmp::sim::{self, FailureKind};
use gmp::{chan, go, sync::Mutex};
use std::io::{BufWriter, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

#[test]
fn a_crash_resets_and_refuses_until_the_restart() {
    needs_interception!();
    passes(|| {
        let server = echo_at(A);
        let stream = TcpStream::connect((A, 7)).unwrap();
        ping(&stream).unwrap();
        server.crash();
        server.crash();
        assert_eq!((&stream).read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(TcpStream::connect((A, 7)).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        server.restart();
        server.restart();
        ping(&TcpStream::connect((A, 7)).unwrap()).unwrap();
    });
}

#[test]
fn a_crashed_host_does_nothing_more_wherever_it_was() {
    needs_interception!();
    let waits: [fn(); 6] = [
        || gmp::sleep(ms(1)),
        || std::thread::sleep(ms(1)),
        || std::thread::park_timeout(ms(1)),
        || _ = TcpStream::connect((MAIN, 1)),
        || _ = gmp::net::TcpStream::connect((MAIN, 1)),
        || _ = gmp::time::after_func(ms(1), || ()).reset(ms(2)).then(|| gmp::sleep(ms(1))),
    ];
    let program = move || {
        let rounds = Arc::new(AtomicU32::new(0));
        let own = rounds.clone();
        let host = sim::host(A, move || {
            for wait in waits {
                let rounds = own.clone();
                gmp::spawn(move || {
                    loop {
                        wait();
                        rounds.fetch_add(1, SeqCst);
                    }
                });
            }
        });
        gmp::sleep(ms(5));
        host.crash();
        let before = rounds.load(SeqCst);
        gmp::sleep(HOUR);
        assert!(before > 0 && rounds.load(SeqCst) == before);
    };
    watched(move || sim::explore(scaled(100, 10) as u64, program)).unwrap();
}

#[test]
fn a_crash_releases_gmps_locks_and_what_is_buffered_is_lost() {
    needs_interception!();
    passes(|| {
        let (disk, listener) = (Arc::new(Mutex::new(0)), TcpListener::bind((MAIN, 9)).unwrap());
        let own = disk.clone();
        let host = sim::host(A, move || {
            let mut starts = own.lock();
            *starts += 1;
            let mut buffered = BufWriter::new(TcpStream::connect((MAIN, 9)).unwrap());
            buffered.write_all(b"never flushed").unwrap();
            gmp::sleep(HOUR);
        });
        let (mut stream, peer) = listener.accept().unwrap();
        assert_eq!(peer.ip(), A);
        gmp::sleep(ms(100));
        host.crash();
        assert_eq!(*disk.try_lock().unwrap(), 1);
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_host_may_crash_itself() {
    needs_interception!();
    passes(|| {
        let ((handles, handle), (lives, life)) = (chan::bounded::<sim::Host>(1), chan::unbounded());
        let host = sim::host(A, move || {
            lives.send(()).unwrap();
            handle.recv().unwrap().restart();
            gmp::sleep(HOUR);
            unreachable!();
        });
        handles.send(host).unwrap();
        assert_eq!(life.iter().take(2).count(), 2);
    });
}

#[test]
fn each_host_has_its_own_loopback_and_not_anothers_address() {
    needs_interception!();
    passes(|| {
        let (tx, rx) = chan::unbounded();
        for address in [A, B] {
            let tx = tx.clone();
            sim::host(address, move || {
                let listener = TcpListener::bind("localhost:80").unwrap();
                let _client = TcpStream::connect("localhost:80").unwrap();
                tx.send(listener.accept().is_ok()).unwrap();
            });
        }
        assert_eq!(TcpListener::bind((A, 80)).unwrap_err().kind(), ErrorKind::AddrNotAvailable);
        assert!(TcpStream::connect((A, 80)).is_err() && rx.recv().unwrap() && rx.recv().unwrap());
    });
}

#[test]
fn a_panic_on_a_live_host_fails_the_run_and_a_leak_beside_hosts_is_found() {
    needs_interception!();
    fails(FailureKind::Panic, || {
        sim::host(A, panic_quietly);
    });
    fails(FailureKind::Leak, || {
        echo_at(A);
        go!(gmp::park());
    });
}

#[test]
fn a_run_waits_for_mains_goroutines_and_then_clears_its_hosts_away_in_silence() {
    needs_interception!();
    let ended = child(|| {
        let drops = Drops::default();
        let own = drops.clone();
        let program = move || {
            let (on_host, off_host) = (own.clone(), own.clone());
            sim::host(B, move || drop((on_host.token(), TcpListener::bind((B, 1)).unwrap().accept().unwrap())));
            echo_at(A);
            go!(move || ping(&TcpStream::connect((A, 7)).unwrap()).map(|()| off_host.token()).map(drop).unwrap());
        };
        sim::explore(20, program).unwrap();
        assert_eq!(drops.count(), 40);
    })
    .run();
    assert_eq!(ended.assert_success().stderr, "");
}

#[test]
fn hosts_leave_no_memory() {
    needs_interception!();
    in_own_process(|| {
        let round = || {
            let program = || {
                let server = echo_at(A);
                let stream = TcpStream::connect((A, 7)).unwrap();
                ping(&stream).unwrap();
                server.restart();
            };
            sim::explore(scaled(500, 50) as u64, program).unwrap();
            (resident_bytes(), mappings())
        };
        let (before, after) = (round(), round());
        assert!(after.0 < before.0 + (1 << 20) && after.1 < before.1 + 20, "from {before:?} to {after:?}");
    });
}

#[test]
fn goroutines_that_a_run_has_leaked_change_no_later_run() {
    needs_interception!();
    fn leak() {
        sim::host(A, || {
            for _ in 0..20 {
                go!({
                    let _no_kill = gmp::defer_kill();
                    loop {
                        gmp::sleep(HOUR);
                    }
                });
            }
        });
        gmp::sleep(ms(1));
    }
    let report = |programs: &'static [fn()]| {
        let (runs, explorer) = (AtomicU32::new(0), sim::Explorer::new().first_seed(2 - programs.len() as u64));
        let program = move || programs[runs.fetch_add(1, SeqCst) as usize]();
        watched(move || explorer.explore_owned(2, program)).unwrap_err().to_string()
    };
    assert_eq!(report(&[leak, gmp::park]), report(&[gmp::park]));
}

#[test]
fn a_crash_stops_a_hosts_callbacks_and_sliced_tasks() {
    needs_interception!();
    passes(|| {
        let (calls, (tasks, task)) = (Arc::new(AtomicU32::new(0)), chan::bounded(1));
        let own = calls.clone();
        let host = sim::host(A, move || {
            let (by_timer, by_slice) = (own.clone(), own.clone());
            gmp::time::after_func(HOUR, move || by_timer.fetch_add(1, SeqCst));
            let slice = move || {
                by_slice.fetch_add(1, SeqCst);
                gmp::Step::Idle
            };
            tasks.send(gmp::Sliced::new(slice)).unwrap();
        });
        let task = task.recv().unwrap();
        host.crash();
        task.wake();
        gmp::sleep(2 * HOUR);
        assert_eq!((calls.load(SeqCst), Arc::strong_count(&calls)), (0, 2));
    });
}

#[test]
fn misuse_is_explained() {
    needs_interception!();
    assert!(panic_message(|| sim::partition(A, B)).contains("only a goroutine of a simulation"));
    plan_panics_in("unchanged/hosts.rs");
    let twice = fails(FailureKind::Panic, || (0..2).for_each(|_| _ = sim::host(A, || ())));
    assert!(twice.to_string().contains("there is a host at 127.0.0.2 already"));
}
