//! rand, regex and rusqlite.

use crate::migration::*;
use crate::support::programs::Scratch;
use crate::support::*;
use rand::RngExt;
use regex::{Captures, Regex};
use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, OpenFlags};
use std::collections::HashSet;

#[test]
fn a_generator_that_is_held_across_moves_repeats_nobody() {
    run(|| {
        let drawn = wanderers(|_| {
            let mut held = rand::rng();
            Vec::from_iter((0..20).flat_map(|_| (migrate(), [held.random::<u64>(), rand::random()]).1))
        });
        assert_eq!(HashSet::<u64>::from_iter(drawn.concat()).len(), WANDERERS * 40);
    });
}

/// A regex lends a cache to each search, and has a quick way for the thread that owns the first.
#[test]
fn one_regex_serves_goroutines_that_move_between_matches() {
    run(|| {
        let pair = Regex::new("([a-z]+)=([0-9]+)").unwrap();
        wanderers(|index| {
            let text = format!("key={index} ").repeat(20);
            let swapped = pair.replace_all(&text, |found: &Captures| {
                migrate();
                assert_eq!(pair.find(" inner=1").unwrap().as_str(), "inner=1");
                format!("{}={}", &found[2], &found[1])
            });
            assert_eq!(swapped, format!("{index}=key ").repeat(20));
        });
    });
}

const SUM: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10) SELECT sum(twice(i)) FROM n";

fn define_twice(connection: &Connection, meanwhile: fn()) {
    let twice = move |call: &rusqlite::functions::Context| Ok((meanwhile(), 2 * call.get::<i64>(0)?).1);
    connection.create_scalar_function("twice", 1, FunctionFlags::SQLITE_UTF8, twice).unwrap();
}

#[test]
fn sqlite_transactions_and_callbacks_survive_moves() {
    run(|| {
        let scratch = Scratch::new();
        let open = || {
            let connection = Connection::open(scratch.path().join("shared.db")).unwrap();
            connection.busy_timeout(HANG / 2).unwrap();
            connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
            connection
        };
        open().execute_batch("CREATE TABLE total(n); INSERT INTO total VALUES (0)").unwrap();
        let total = |connection: &Connection| connection.query_row("SELECT n FROM total", [], |row| row.get(0));
        wanderers(|_| {
            let connection = open();
            define_twice(&connection, migrate);
            connection.execute_batch("BEGIN IMMEDIATE").unwrap();
            let before: i64 = total(&connection).unwrap();
            let sum: i64 = connection.query_row(SUM, [], |row| row.get(0)).unwrap();
            connection.execute("UPDATE total SET n = ?", [before + sum]).unwrap();
            migrate();
            connection.execute_batch("COMMIT").unwrap();
        });
        assert_eq!(total(&open()), Ok(110 * WANDERERS as i64));
    });
}

/// In this mode SQLite holds a recursive mutex, which records its thread, around each callback.
#[test]
fn a_callback_under_sqlites_own_mutex_may_wait_on_the_os_thread_or_with_that_locked() {
    run(|| {
        wanderers(|_| {
            let flags = (OpenFlags::default() - OpenFlags::SQLITE_OPEN_NO_MUTEX) | OpenFlags::SQLITE_OPEN_FULL_MUTEX;
            let connection = &mut Connection::open_in_memory_with_flags(flags).unwrap();
            define_twice(connection, || gmp::sleep(ms(1) / 10));
            for _ in 0..3 {
                let lent = &mut *connection;
                assert_eq!(gmp::on_os_thread(move || lent.query_row(SUM, [], |row| row.get(0))), Ok(110));
                migrate();
                let locked = gmp::lock_os_thread();
                assert_eq!(connection.query_row(SUM, [], |row| row.get(0)), Ok(110));
                drop(locked);
                migrate();
            }
        });
    });
}
