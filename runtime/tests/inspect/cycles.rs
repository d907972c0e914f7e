//! Goroutines that wait for each other's locks.

use crate::support::*;
use gmp::State;
use gmp::sync::{Barrier, Mutex, RwLock};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn a_dump_marks_those_in_a_cycle_and_not_one_that_waits_behind_it() {
    with_each_procs(|runtime| {
        let shared = Arc::new((Mutex::new(()), RwLock::new(()), Barrier::new(3)));
        let spawn = |work: fn(&Mutex<()>, &RwLock<()>, &Barrier)| {
            let shared = shared.clone();
            runtime.spawn(move || work(&shared.0, &shared.1, &shared.2))
        };
        let all = [
            spawn(|mutex, table, start| drop((mutex.lock(), start.wait(), table.write()))),
            spawn(|mutex, table, start| drop((table.read(), start.wait(), mutex.lock()))),
            spawn(|mutex, _, start| drop((start.wait(), mutex.lock()))),
        ];
        let ids = all.each_ref().map(|handle| handle.goroutine().id());
        eventually(|| runtime.dump().cycles() == [[ids[0], ids[1]]]);
        await_state(&all[2], State::Waiting);
        let dump = runtime.dump();
        assert!(dump.goroutines().iter().all(|entry| entry.is_in_cycle() == (entry.id() != ids[2])), "{dump}");
        assert_contains(&dump, ", in a cycle of locks\n");
        assert_contains(&dump, &format!("goroutine {0} waits for {1}, which waits for {0}", ids[0], ids[1]));
        all[0].goroutine().kill();
        assert_eq!(all.map(|handle| handle.join().is_ok()), [false, true, true]);
    });
}

#[test]
fn a_busy_lock_is_no_cycle() {
    watchdog(|| {
        let (runtime, shared) = (runtime(2), Arc::new((Mutex::new(()), AtomicBool::new(false))));
        let workers = [(); 8].map(|()| {
            let shared = shared.clone();
            runtime.spawn(move || {
                while !shared.1.load(Relaxed) {
                    let _held = shared.0.lock();
                    gmp::yield_now();
                }
            })
        });
        let cycle = (0..2000).map(|_| runtime.dump()).find(|dump| !dump.cycles().is_empty());
        shared.1.store(true, Relaxed);
        join_all(workers);
        assert!(cycle.is_none(), "{cycle:?}");
    });
}
