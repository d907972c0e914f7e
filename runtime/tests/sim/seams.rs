//! Calls that only look, or that leave the goroutine's own stack.

use crate::fixtures::{fails, is_refused, outcomes, passes};
use crate::support::{HOUR, assert_contains};
use gmp::chan::{Select, bounded};
use gmp::sim::FailureKind::Deadlock;
use gmp::sync::{Mutex, Once, RwLock, RwLockWriteGuard, Semaphore};
use gmp::{Context, Handle, JoinSet, Sliced, State, Step, go, scope, time};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[test]
fn a_wait_inside_on_os_thread_is_refused() {
    is_refused("on_os_thread", || gmp::on_os_thread(|| gmp::sleep(HOUR)));
    is_refused("on_os_thread", || {
        let (tx, rx) = bounded(0);
        go!(move || tx.send(()));
        _ = gmp::on_os_thread(|| rx.recv());
    });
}

#[test]
fn others_run_while_a_goroutine_only_looks() {
    passes(|| {
        let (lock, permits, once) = (Mutex::new(()), Semaphore::new(0), Once::new());
        scope(|s| {
            s.spawn(|| std::mem::forget(lock.lock()));
            while !lock.is_locked() {}
            s.spawn(|| permits.add_permits(1));
            while permits.available_permits() == 0 {}
            s.spawn(|| once.call_once(|| ()));
            while !once.is_completed() {}
            let member = s.spawn(|| ());
            while !member.is_finished() {}
        });
        let (task, parked) = (Sliced::new(|| Step::Done), go!(gmp::park()));
        task.wake();
        while !task.is_finished() {}
        while parked.goroutine().state() != State::Waiting {}
        let victim = parked.goroutine().clone();
        go!(move || victim.kill());
        while !parked.goroutine().is_killed() {}
    });
}

#[test]
fn a_stop_races_with_the_callback() {
    let stops = outcomes(|| {
        let (context, cancel) = Context::background().with_cancel();
        let callback = context.on_cancel(|| ());
        let has_begun = AtomicBool::new(false);
        scope(|s| {
            s.spawn(|| (has_begun.store(true, SeqCst), cancel.cancel()));
            (has_begun.load(SeqCst), callback.stop())
        })
    });
    assert!(stops.contains(&(false, false)) && stops.contains(&(false, true)), "{stops:?}");
}

#[test]
fn printing_a_lock_does_not_switch_under_the_lock_of_the_output() {
    passes(|| {
        let (lock, output) = (Mutex::new(RwLock::new(1)), std::sync::Mutex::new(String::new()));
        let print = || output.lock().map(|mut text| *text = format!("{lock:?} {:?}", gmp::current())).unwrap();
        scope(|s| (0..2).for_each(|_| _ = s.spawn(print)));
    });
}

#[test]
fn these_steps_have_the_callers_line() {
    let failure = fails(Deadlock, || {
        let (lock, mut set) = (RwLock::new(()), JoinSet::new());
        set.spawn(gmp::park);
        set.kill_all();
        _ = (Select::new().try_select().is_ok(), Select::new().try_ready());
        drop(RwLockWriteGuard::downgrade(lock.write()));
        time::after_func(HOUR, || ()).reset(HOUR);
        gmp::park();
    });
    for step in ["kills a goroutine", "may wait in a select", "downgrades a write lock", "stops or resets a timer"] {
        assert_contains(&failure, &format!("goroutine 1 {step} at {}", file!()));
        assert!(!failure.to_string().contains(&format!("goroutine 1 {step}, inside gmp")), "{failure}");
    }
}

#[test]
fn main_can_be_found_in_a_dump() {
    passes(|| assert!(Handle::current().dump().goroutines()[0].spawn_site().line() > 0));
}
