//! Blocking bugs with shared memory alone.

use gmp::scope;
use gmp::sync::{Condvar, Mutex, Once, RwLock, Semaphore};
use std::collections::VecDeque;

/// Only the path for a full cache locks again, and it is full only if the reader falls behind.
pub fn double_lock(fixed: bool) {
    let cache = Mutex::new(Vec::new());
    let evict = || cache.lock().clear();
    scope(|s| {
        s.spawn(|| {
            for key in 0..6 {
                let mut entries = cache.lock();
                entries.push(key);
                if entries.len() == 6 {
                    if fixed { entries.clear() } else { evict() }
                }
            }
        });
        s.spawn(|| (0..6).for_each(|_| _ = cache.lock().pop()));
    });
}

fn transfer(accounts: &[Mutex<i32>], from: usize, to: usize, in_order: bool) {
    let (first, second, amount) = if in_order && to < from { (to, from, -1) } else { (from, to, 1) };
    let mut first = accounts[first].lock();
    *accounts[second].lock() += amount;
    *first -= amount;
}

pub fn lock_order(fixed: bool) {
    let accounts = [10, 10].map(Mutex::new);
    scope(|s| {
        s.spawn(|| transfer(&accounts, 0, 1, fixed));
        s.spawn(|| transfer(&accounts, 1, 0, fixed));
    });
}

pub fn lock_cycle_of_five(fixed: bool) {
    let accounts = &[10; 5].map(Mutex::new);
    scope(|s| (0..5).for_each(|from| _ = s.spawn(move || transfer(accounts, from, (from + 1) % 5, fixed))));
}

/// The one moment that matters is among hundreds that do not.
pub fn lock_order_after_a_long_start(fixed: bool) {
    let (accounts, log) = ([10, 10].map(Mutex::new), Mutex::new(0));
    let audit = |entries| (0..entries).for_each(|_| *log.lock() += 1);
    scope(|s| {
        s.spawn(|| {
            audit(10);
            transfer(&accounts, 0, 1, fixed);
            audit(40);
        });
        s.spawn(|| {
            audit(60);
            transfer(&accounts, 1, 0, fixed);
        });
    });
}

pub fn read_lock_twice_around_a_writer(fixed: bool) {
    let settings = RwLock::new((80, 443));
    let secure_port = || settings.read().1;
    scope(|s| {
        s.spawn(|| {
            let held = settings.read();
            (held.0, if fixed { held.1 } else { secure_port() })
        });
        s.spawn(|| settings.write().0 = 8080);
    });
}

/// Only a reader that comes before the loader finds nothing.
pub fn read_lock_upgraded(fixed: bool) {
    let table = RwLock::new(None);
    scope(|s| {
        s.spawn(|| *table.write() = Some(1));
        s.spawn(|| {
            let seen = table.read();
            if seen.is_none() {
                if fixed {
                    drop(seen);
                }
                table.write().get_or_insert(0);
            }
        });
    });
}

/// Rust's form of a missing unlock.
pub fn permit_lost_on_an_early_return(fixed: bool) {
    let (slots, is_paused) = (Semaphore::new(1), Mutex::new(false));
    let serve = || {
        slots.acquire().forget();
        if *is_paused.lock() {
            if fixed {
                slots.add_permits(1);
            }
            return;
        }
        slots.add_permits(1);
    };
    scope(|s| {
        s.spawn(serve);
        *is_paused.lock() = true;
        *is_paused.lock() = false;
    });
    serve();
}

pub fn permits_taken_one_by_one(fixed: bool) {
    let connections = Semaphore::new(3);
    let copy = || match fixed {
        true => drop(connections.acquire_many(2)),
        false => drop((connections.acquire(), connections.acquire())),
    };
    scope(|s| (0..3).for_each(|_| _ = s.spawn(copy)));
}

pub fn lost_signal(fixed: bool) {
    let (is_ready, changed) = (Mutex::new(false), Condvar::new());
    scope(|s| {
        s.spawn(|| {
            *is_ready.lock() = true;
            changed.notify_one();
        });
        if fixed {
            changed.wait_while(&mut is_ready.lock(), |is_ready| !*is_ready);
        } else if !*is_ready.lock() {
            changed.wait(&mut is_ready.lock());
        }
    });
}

pub fn signal_where_broadcast_is_needed(fixed: bool) {
    let (is_open, changed) = (Mutex::new(false), Condvar::new());
    scope(|s| {
        (0..2).for_each(|_| _ = s.spawn(|| changed.wait_while(&mut is_open.lock(), |is_open| !*is_open)));
        *is_open.lock() = true;
        if fixed { _ = changed.notify_all() } else { _ = changed.notify_one() }
    });
}

/// A consumer's signal, meant for the producer, goes to the other consumer.
pub fn one_condvar_for_two_conditions(fixed: bool) {
    let (queue, changed) = (Mutex::new(VecDeque::new()), Condvar::new());
    let notify = || if fixed { _ = changed.notify_all() } else { _ = changed.notify_one() };
    scope(|s| {
        for _ in 0..2 {
            s.spawn(|| {
                let mut queue = queue.lock();
                changed.wait_while(&mut queue, |queue| queue.is_empty());
                queue.pop_front();
                notify();
            });
        }
        for item in 0..2 {
            let mut queue = queue.lock();
            changed.wait_while(&mut queue, |queue| !queue.is_empty());
            queue.push_back(item);
            notify();
        }
    });
}

pub fn once_within_a_lock(fixed: bool) {
    let (registry, once) = (Mutex::new(Vec::new()), Once::new());
    let initialise = || once.call_once(|| registry.lock().push("defaults"));
    scope(|s| {
        s.spawn(|| {
            if fixed {
                initialise();
            }
            let mut entries = registry.lock();
            once.call_once(|| entries.push("defaults"));
            entries.push("plugin");
        });
        initialise();
    });
}
