//! The text of a failure.

use crate::fixtures::fails;
use crate::support::{HOUR, assert_contains};
use gmp::sim::FailureKind::*;
use gmp::sync::{Mutex, WaitGroup};
use gmp::{Builder, chan, go};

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
