//! Blocking bugs between channels, locks, wait groups and contexts.

use gmp::chan::bounded;
use gmp::sync::{Barrier, Mutex, WaitGroup};
use gmp::{Context, go, scope, select};
use std::sync::Arc;

pub fn send_under_a_lock(fixed: bool) {
    let (total, (tx, rx)) = (Mutex::new(0), bounded(2));
    scope(|s| {
        s.spawn(|| {
            for event in 0..4 {
                let mut total = total.lock();
                *total += 1;
                if fixed {
                    drop(total);
                }
                tx.send(event).unwrap();
            }
        });
        for event in rx.iter().take(4) {
            *total.lock() += event;
        }
    });
}

pub fn unsubscribe_during_a_broadcast(fixed: bool) {
    let (tx, rx) = bounded(1);
    let subscribers = Mutex::new(vec![tx]);
    scope(|s| {
        s.spawn(|| (0..4).for_each(|news| subscribers.lock().iter().for_each(|subscriber| _ = subscriber.send(news))));
        rx.iter().take(2).count();
        if fixed {
            rx.close();
        }
        subscribers.lock().clear();
    });
}

/// Two workers seldom get the same key at once.
pub fn wait_group_done_skipped(fixed: bool) {
    let (in_flight, group) = (Arc::new(Mutex::new(Vec::new())), WaitGroup::new());
    for key in ["a", "b", "c", "a"] {
        let (in_flight, group) = (in_flight.clone(), group.clone());
        group.add(1);
        go!(move || {
            let mut keys = in_flight.lock();
            if keys.contains(&key) {
                if fixed {
                    group.done();
                }
                return;
            }
            keys.push(key);
            drop(keys);
            in_flight.lock().retain(|&other| other != key);
            group.done();
        });
    }
    group.wait();
}

pub fn wait_group_awaited_in_the_loop(fixed: bool) {
    let group = WaitGroup::new();
    group.add(3);
    for _ in 0..3 {
        go!(group.clone().done());
        if !fixed {
            group.wait();
        }
    }
    group.wait();
}

pub fn wait_group_awaited_under_a_lock(fixed: bool) {
    let (sessions, group) = (Arc::new(Mutex::new(2)), WaitGroup::new());
    for _ in 0..2 {
        let sessions = sessions.clone();
        group.go(move || *sessions.lock() -= 1);
    }
    let closing = sessions.lock();
    if fixed {
        drop(closing);
    }
    group.wait();
}

/// A retry's watcher holds the table, and so the `Cancel` that would end it.
pub fn forgotten_cancel(fixed: bool) {
    let (watches, (tx, rx)) = (Arc::new(Mutex::new(Vec::new())), bounded(1));
    go!(move || _ = tx.send("connected"));
    let watch = || {
        let (context, cancel) = Context::background().with_cancel();
        let watches = watches.clone();
        watches.lock().push(cancel);
        go!(move || {
            _ = context.done().recv();
            watches.lock().len()
        });
    };
    watch();
    if rx.try_recv().is_err() {
        if fixed {
            watches.lock().pop().unwrap().cancel();
        }
        watch();
    }
    watches.lock().pop().unwrap().cancel();
}

pub fn send_that_ignores_the_context(fixed: bool) {
    let (tx, rx) = bounded(2);
    let result = gmp::try_scope(|s| {
        s.spawn(|context| {
            for row in (0..8).take_while(|_| !context.is_cancelled()) {
                select! {
                    send(tx, row) -> _ => {}
                    recv(context.done()) -> _ if fixed => {}
                }
            }
            Ok(())
        });
        s.spawn(|_| rx.iter().try_for_each(|row| if row == 2 { Err("a bad row") } else { Ok(()) }));
    });
    assert_eq!(result, Err("a bad row"));
}

/// Workers must agree on whether there is another round.
pub fn barrier_left_early(fixed: bool) {
    let (barrier, progress) = (Barrier::new(2), Mutex::new(0));
    let work = || {
        loop {
            *progress.lock() += 1;
            barrier.wait();
            let has_converged = *progress.lock() >= 3;
            if fixed {
                barrier.wait();
            }
            if has_converged {
                return;
            }
        }
    };
    scope(|s| (0..2).for_each(|_| _ = s.spawn(work)));
}

/// A pool starts a worker when there is none. A job must come after the worker's last look and before it signs off.
pub fn worker_retires_as_work_arrives(fixed: bool) {
    let (pool, (done, results)) = (Mutex::new((Vec::new(), false)), bounded(3));
    let work = || {
        loop {
            let mut state = pool.lock();
            let Some(job) = state.0.pop() else {
                if !fixed {
                    drop(state);
                    state = pool.lock();
                }
                state.1 = false;
                return;
            };
            drop(state);
            done.send(job).unwrap();
        }
    };
    scope(|s| {
        for job in 0..3 {
            let mut state = pool.lock();
            state.0.push(job);
            if !std::mem::replace(&mut state.1, true) {
                s.spawn(work);
            }
        }
        assert_eq!(results.iter().take(3).sum::<u32>(), 3);
    });
}

/// Three orders must hold: the flusher reads, the last write comes, and only then is the flag cleared.
pub fn flag_cleared_after_the_work(fixed: bool) {
    let (version, is_dirty) = (Mutex::new(0), Mutex::new(false));
    let ((kick, kicked), (saved, saves)) = (bounded(4), bounded(4));
    scope(|s| {
        s.spawn(|| {
            for () in &kicked {
                if fixed {
                    *is_dirty.lock() = false;
                }
                let snapshot = *version.lock();
                saved.send(snapshot).unwrap();
                if !fixed {
                    *is_dirty.lock() = false;
                }
            }
        });
        for _ in 0..3 {
            *version.lock() += 1;
            if !std::mem::replace(&mut *is_dirty.lock(), true) {
                kick.send(()).unwrap();
            }
        }
        saves.iter().find(|&snapshot| snapshot == 3);
        kick.close();
    });
}
