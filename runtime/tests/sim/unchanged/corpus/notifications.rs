//! Waits in std that nobody ends.

use gmp::{checkpoint, go, scope};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

pub fn notified_before_the_wait(fixed: bool) {
    let (is_done, changed) = (Mutex::new(false), Condvar::new());
    scope(|s| {
        s.spawn(|| {
            *is_done.lock().unwrap() = true;
            changed.notify_one();
        });
        checkpoint();
        let guard = is_done.lock().unwrap();
        drop(if fixed { changed.wait_while(guard, |is_done| !*is_done) } else { changed.wait(guard) });
    });
}

pub fn flag_set_outside_the_mutex(fixed: bool) {
    let (is_stopping, lock, changed) = (AtomicBool::new(false), Mutex::new(()), Condvar::new());
    scope(|s| {
        s.spawn(|| {
            let mut guard = lock.lock().unwrap();
            while !is_stopping.load(SeqCst) {
                checkpoint();
                guard = changed.wait(guard).unwrap();
            }
        });
        checkpoint();
        let _guard = fixed.then(|| lock.lock());
        is_stopping.store(true, SeqCst);
        changed.notify_all();
    });
}

pub fn the_wrong_waiter_is_woken(fixed: bool) {
    let (turn, changed) = (&Mutex::new(0), &Condvar::new());
    let play = move |own| {
        *changed.wait_while(turn.lock().unwrap(), |turn| *turn != own).unwrap() += 1;
        if fixed { changed.notify_all() } else { changed.notify_one() }
    };
    scope(|s| (0..3).for_each(|own| _ = s.spawn(move || play(own))));
}

pub fn unparked_before_the_flag_is_set(fixed: bool) {
    let (is_ready, waiter) = (Arc::new(AtomicBool::new(false)), thread::current());
    let shared = is_ready.clone();
    go!(move || {
        shared.store(fixed, SeqCst);
        waiter.unpark();
        shared.store(true, SeqCst);
    });
    while !is_ready.load(SeqCst) {
        thread::park();
    }
}

pub fn locks_taken_in_the_order_of_a_hash_set(fixed: bool) {
    let accounts = [Mutex::new(()), Mutex::new(())];
    let lock_all = || {
        let mut order = Vec::from_iter(HashSet::from([0, 1]));
        if fixed {
            order.sort_unstable();
        }
        let _held = Vec::from_iter(order.iter().map(|&index| accounts[index].lock()).inspect(|_| checkpoint()));
    };
    scope(|s| (0..2).for_each(|_| _ = s.spawn(lock_all)));
}
