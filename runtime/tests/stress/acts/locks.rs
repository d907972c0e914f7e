//! Locks, held across waits.

use crate::actor::Actor;
use crate::ledger::Room;
use crate::support::on_drop;
use gmp::sync::{Condvar, Mutex, Once, RwLock, RwLockWriteGuard, Semaphore};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn mutex(actor: &mut Actor) {
    let (shared, turns) = (Arc::new((Mutex::new(0), Room::default())), actor.random.usize(..100));
    // A long quiet streak changes how it unlocks.
    (0..actor.random.choice([0, 0, 0, 8190, 9000]).unwrap()).for_each(|_| drop(shared.0.lock()));
    let own = shared.clone();
    let jobs = actor.crowd(6, move |actor| {
        let (mutex, room) = &*own;
        for _ in 0..turns {
            let early = match actor.random.u8(..4) {
                0 => mutex.try_lock(),
                1 => mutex.try_lock_for(actor.moment()),
                _ => None,
            };
            let mut count = early.unwrap_or_else(|| mutex.lock());
            let _alone = room.enter();
            actor.dally();
            *count += 1;
        }
    });
    let expected = jobs.len() * turns;
    if actor.all_finish(jobs) {
        assert_eq!(*shared.0.try_lock().expect("nobody holds it"), expected);
    }
}

pub fn rw_lock_and_semaphore(actor: &mut Actor) {
    const PERMITS: usize = 3;
    let shared = Arc::new((RwLock::new(Room::default()), Semaphore::new(PERMITS), AtomicUsize::new(0), Once::new()));
    let own = shared.clone();
    let jobs = actor.crowd(6, move |actor| {
        let (lock, semaphore, holders, once) = &*own;
        once.call_once(|| actor.dally());
        assert!(once.is_completed());
        for _ in 0..actor.random.usize(..60) {
            match actor.random.u8(..4) {
                0 => {
                    let room = lock.try_write_for(actor.moment()).unwrap_or_else(|| lock.write());
                    drop((room.enter(), actor.dally()));
                    drop((RwLockWriteGuard::downgrade(room), actor.dally()));
                }
                1 => {
                    let _reading = lock.try_read_for(actor.moment()).unwrap_or_else(|| lock.read());
                    actor.dally();
                    assert!(lock.try_write().is_none());
                }
                _ => {
                    let (count, timeout) = (actor.random.usize(1..=PERMITS), actor.moment());
                    let early = if count == 1 { semaphore.try_acquire_for(timeout) } else { None };
                    let _permit = early.unwrap_or_else(|| semaphore.acquire_many(count));
                    assert!(holders.fetch_add(count, Relaxed) + count <= PERMITS);
                    let own = own.clone();
                    let _leave = on_drop(move || _ = own.2.fetch_sub(count, Relaxed));
                    actor.dally();
                }
            }
        }
    });
    actor.all_finish(jobs);
    assert_eq!(shared.1.available_permits(), PERMITS);
    assert!(shared.0.try_write().is_some());
}

pub fn condvar(actor: &mut Actor) {
    #[derive(Default)]
    struct Stock {
        items: usize,
        is_closed: bool,
    }
    let shared = Arc::new((Mutex::new(Stock::default()), Condvar::new()));
    let (own, closing) = (shared.clone(), shared.clone());
    let close = on_drop(move || {
        let _whole = gmp::defer_kill();
        closing.0.lock().is_closed = true;
        closing.1.notify_all();
    });
    let takers = actor.crowd(4, move |actor| {
        let (mut stock, changed) = (own.0.lock(), &own.1);
        while !stock.is_closed {
            stock.items = 0;
            if actor.one_in(3) { _ = changed.wait_for(&mut stock, actor.moment()) } else { changed.wait(&mut stock) }
        }
        stock.items = 0;
    });
    for _ in 0..actor.random.usize(..100) {
        shared.0.lock().items += 1;
        shared.1.notify_one();
        actor.dally();
    }
    drop(close);
    if actor.all_finish(takers) {
        assert_eq!(shared.0.lock().items, 0);
    }
}
