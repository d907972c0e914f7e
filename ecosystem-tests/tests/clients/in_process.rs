//! parking_lot, crossbeam-channel, tokio and rusqlite, which need no server.

use crate::costs::check_library;
use crate::crowd::{Crowd, tcp_pair};
use crate::library_crowds;
use crate::parking::*;
use crate::support::programs::Scratch;
use crate::support::*;
use rusqlite::Connection;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use tokio::io::AsyncReadExt;

#[test]
fn parking_lot_parks() {
    check_library(library_crowds::parking_lot, 1000);
}

/// The table holds all of these locks while it grows, which it does when a crowd first waits.
#[test]
fn the_locks_of_parking_lots_own_table_park() {
    use parking_lot_core::{DEFAULT_UNPARK_TOKEN, unpark_one};
    static KEY: u8 = 0;

    fn with_bucket_locked(action: impl FnOnce()) {
        let callback = |_| {
            action();
            DEFAULT_UNPARK_TOKEN
        };
        // SAFETY: nobody else uses this key, and the callback calls nothing of parking_lot's on this thread.
        unsafe { unpark_one((&raw const KEY).addr(), callback) };
    }
    check_library(|crowd| with_bucket_locked(|| crowd.gather(&Arc::new(()), |(), _| with_bucket_locked(|| ()))), 1000);
}

#[test]
fn crossbeam_channel_parks() {
    check_library(library_crowds::crossbeam_channel, 1000);
}

#[test]
fn parking_lot_and_crossbeam_channel_go_on_when_they_are_stopped() {
    with_each_stop(|runtime, stop| {
        let (lock, (sender, receiver)) = (Arc::new(parking_lot::Mutex::new(0)), crossbeam_channel::bounded(0));
        let (mut held, lent) = (lock.lock(), lock.clone());
        let release = move || {
            linger();
            *held = 3;
            drop(held);
            sender.send(4).unwrap();
        };
        assert_eq!(stopped(runtime, stop, move || *lent.lock() + receiver.recv().unwrap(), release), 7);
    });
}

#[test]
fn a_tokio_runtime_parks() {
    check_library(library_crowds::tokio, 200);
}

#[test]
fn a_tokio_runtime_goes_on_with_its_sockets_and_timers_when_it_is_stopped() {
    with_each_stop(|runtime, stop| {
        let (near, mut far) = tcp_pair();
        near.set_nonblocking(true).unwrap();
        let read = async {
            let byte = tokio::net::TcpStream::from_std(near)?.read_u8().await;
            tokio::time::sleep(ms(5)).await;
            byte
        };
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let release = || {
            linger();
            far.write_all(&[7]).unwrap();
        };
        assert_eq!(stopped(runtime, stop, move || tokio.block_on(read), release).unwrap(), 7);
    });
}

#[test]
fn goroutines_wait_for_tasks_on_one_multi_thread_tokio_runtime() {
    let tasks = |crowd: &mut Crowd| {
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        let shared = Arc::new((tokio, Arc::new(tokio::sync::Semaphore::new(0))));
        crowd.gather(&shared, |(tokio, permits), _| {
            drop(tokio.block_on(tokio.spawn(permits.clone().acquire_owned())).unwrap().unwrap());
        });
        shared.1.add_permits(1);
    };
    check_crowd(tasks, 40);
}

fn open(folder: &Path) -> Connection {
    let connection = Connection::open(folder.join("shared.db")).unwrap();
    connection.busy_timeout(HANG / 2).unwrap();
    connection
}

/// Others wait, in SQLite's own sleeps, until it commits.
fn begin_writing(folder: &Path) -> Connection {
    let writer = open(folder);
    let begin = "PRAGMA synchronous = OFF; CREATE TABLE t(n); BEGIN EXCLUSIVE; INSERT INTO t VALUES (7)";
    writer.execute_batch(begin).unwrap();
    writer
}

fn read(connection: &Connection) -> rusqlite::Result<i32> {
    connection.query_row("SELECT n FROM t", [], |row| row.get(0))
}

#[test]
fn rusqlite_parks_while_the_database_is_locked() {
    let readers = |crowd: &mut Crowd| {
        let scratch = Arc::new(Scratch::new());
        let writer = begin_writing(scratch.path());
        crowd.gather(&scratch, |scratch, _| assert_eq!(read(&open(scratch.path())), Ok(7)));
        writer.execute_batch("COMMIT").unwrap();
    };
    check_library(readers, 100);
}

#[test]
fn rusqlite_goes_on_when_it_is_stopped() {
    with_each_stop(|runtime, stop| {
        let scratch = Scratch::new();
        let (writer, reader) = (begin_writing(scratch.path()), open(scratch.path()));
        let release = || {
            linger();
            writer.execute_batch("COMMIT").unwrap();
        };
        assert_eq!(stopped(runtime, stop, move || read(&reader), release), Ok(7));
    });
}
