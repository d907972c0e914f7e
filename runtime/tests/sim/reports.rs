//! The text of a failure.

use crate::fixtures::fails;
use crate::support::{HOUR, assert_contains};
use gmp::sim::FailureKind::*;
use gmp::sync::{Condvar, Mutex, RwLock, WaitGroup};
use gmp::{Builder, chan, go, scope};

#[test]
fn it_has_the_seed_the_dump_and_the_last_steps_with_their_lines() {
    let line = line!();
    let failure = fails(Deadlock, || {
        let lock = Mutex::new(());
        let _held = lock.lock();
        gmp::sleep(HOUR);
        Builder::new().name("late").spawn(|| gmp::sleep(2 * HOUR)).unwrap();
        drop(lock.lock());
    });
    let at = |offset, column| format!("at {}:{}:{column}", file!(), line + offset);
    assert_contains(&failure, "seed 0: gmp::sim::replay(0, ..)");
    assert_contains(&failure, &format!("goroutine 1 \"main\" waits for a mutex {}, for 7200.000 s", at(6, 19)));
    assert_contains(&failure, &format!("goroutine 1 may wait for a mutex {}", at(3, 26)));
    assert_contains(&failure, &format!("goroutine 1 waits in a sleep {}\n  at 3600s:", at(4, 9)));
    assert_contains(&failure, &format!("goroutine 2 starts, spawned {}", at(5, 37)));
    assert_eq!(failure.to_string().matches(&at(4, 9)).count(), 1, "{failure}");
    assert_eq!(format!("{failure:?}"), failure.to_string());
}

#[test]
fn no_step_has_a_line_inside_the_runtime() {
    let failure = fails(Deadlock, || {
        WaitGroup::new().go(|| ()).join().unwrap();
        _ = gmp::try_scope(|s| s.spawn(|_| Err(())));
        gmp::park();
    });
    assert_contains(&failure, "changes a wait group's count, inside gmp");
    assert!(!failure.to_string().contains("runtime/src"), "{failure}");
}

#[test]
fn many_goroutines_read_as_a_few_lines() {
    let failure = fails(Leak, || (0..200).for_each(|_| _ = go!(chan::never::<()>().recv())));
    assert_contains(&failure, "(and 199 more like it)");
    assert!(failure.to_string().lines().count() < 50, "{failure}");
}

#[test]
fn it_says_where_a_lock_was_taken_however_long_ago() {
    let line = line!();
    let failure = fails(Deadlock, || {
        let lock = Mutex::new(());
        let _held = lock.lock();
        (0..100).for_each(|_| gmp::yield_now());
        drop(lock.lock());
    });
    assert_contains(
        &failure,
        &format!("goroutine 1 waits for a lock that goroutine 1 took at {}:{}:", file!(), line + 3),
    );
    assert_contains(&failure, "a cycle of locks: goroutine 1 waits for itself");
}

#[test]
fn it_names_every_reader_and_only_those_in_the_cycle_as_such() {
    let failure = fails(Deadlock, || {
        let (table, counter) = (RwLock::new(()), Mutex::new(()));
        let _counting = counter.lock();
        scope(|s| {
            s.spawn(|| drop((table.read(), chan::never::<()>().recv())));
            s.spawn(|| drop((table.read(), counter.lock())));
            s.spawn(|| drop(table.read()));
            gmp::sleep(HOUR);
            drop(table.write());
        });
    });
    assert_contains(&failure, "goroutine 1 waits for a lock that goroutine 2 took");
    assert_contains(&failure, "goroutine 1 waits for a lock that goroutine 3 took");
    assert!(!failure.to_string().contains("goroutine 4 took"), "{failure}");
    assert_contains(&failure, "a cycle of locks: goroutine 1 waits for 3, which waits for 1\n");
}

#[test]
fn a_condition_variable_gives_up_its_mutex_and_a_holder_may_have_ended() {
    let failure = fails(Deadlock, || {
        let lock = std::sync::Arc::new(Mutex::new(()));
        let shared = lock.clone();
        go!(move || Condvar::new().wait(&mut shared.lock()));
        gmp::sleep(HOUR);
        scope(|s| _ = s.spawn(|| std::mem::forget(lock.lock())));
        drop(lock.lock());
    });
    assert_contains(&failure, "goroutine 1 waits for a lock that goroutine 3 took");
    assert_contains(&failure, "and has ended without releasing");
    assert!(!failure.to_string().contains("goroutine 2 took"), "{failure}");
}

#[test]
fn repeated_steps_are_folded() {
    let failure = fails(Deadlock, || {
        let (tx, rx) = chan::bounded(1);
        for n in 0..500 {
            tx.send(n).unwrap();
            rx.recv().unwrap();
        }
        gmp::park();
    });
    assert_contains(&failure, "  goroutine 1 starts\n  500 times in a row");
    assert!(failure.to_string().lines().count() < 20, "{failure}");
}

#[test]
fn a_trace_has_a_slice_for_each_step_and_a_wait_lasts_until_the_next() {
    let failure = fails(Deadlock, || {
        go!(gmp::sleep(HOUR)).join().unwrap();
        gmp::park();
    });
    let mut json = Vec::new();
    failure.write_trace(&mut json).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let find = |name| events.iter().find(|event| event["name"].as_str().unwrap().starts_with(name)).unwrap();
    let (join, end) = (find("waits to join"), find("ends"));
    assert_eq!((join["tid"].as_u64(), end["tid"].as_u64()), (Some(1), Some(2)));
    assert!(join["ts"].as_u64().unwrap() + join["dur"].as_u64().unwrap() > end["ts"].as_u64().unwrap());
    assert_eq!(find("deadlock")["args"]["clock"], "3600s");
}
