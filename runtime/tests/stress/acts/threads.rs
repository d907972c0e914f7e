//! Goroutines that keep their threads.

use crate::actor::{Actor, os_thread};
use crate::support::{ms, on_drop};
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

pub fn blocking(actor: &mut Actor) {
    let jobs = actor.crowd(5, |actor| {
        for _ in 0..actor.random.usize(..4) {
            // Only the longer ones outlast a slice.
            let (length, start) = (if actor.one_in(10) { ms(12) } else { actor.moment() }, Instant::now());
            match actor.random.u8(..6) {
                0 => thread::sleep(length),
                1 => gmp::blocking(|| thread::sleep(length)),
                2 => gmp::blocking(|| (actor.dally(), thread::sleep(length), actor.dally()).2),
                3 => gmp::on_os_thread(|| gmp::sleep(length)),
                4 => crate::support::compute_for(length),
                _ => {
                    while start.elapsed() < length {
                        gmp::checkpoint();
                    }
                }
            }
            actor.dally();
        }
    });
    actor.all_finish(jobs);
}

pub fn locked(actor: &mut Actor) {
    static LOCKED: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
    if !actor.round.plan.binds {
        return;
    }
    let jobs = actor.crowd(4, |actor| {
        for _ in 0..actor.random.usize(..4) {
            let (guard, thread) = (gmp::lock_os_thread(), os_thread());
            let home = actor.home.replace(thread);
            assert!(LOCKED.lock().unwrap().insert(thread), "two goroutines have locked one thread");
            let listed = on_drop(move || _ = LOCKED.lock().unwrap().remove(&thread));
            for _ in 0..actor.random.usize(..6) {
                let _nested = actor.one_in(4).then(gmp::lock_os_thread);
                if actor.one_in(3) {
                    let child = actor.spawn_unpinned(move |_| assert_ne!(os_thread(), thread, "the thread is locked"));
                    // Were the parent killed, the child would find the thread free.
                    let _whole = gmp::defer_kill();
                    actor.outcome(child);
                }
                actor.dally();
            }
            drop(listed);
            actor.home = home;
            if actor.one_in(8) {
                return std::mem::forget(guard);
            }
        }
    });
    actor.all_finish(jobs);
}
