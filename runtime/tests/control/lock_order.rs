//! Who gets a lock that has become free.

use crate::fixtures::*;
use crate::support::*;
use gmp::sync::{Mutex, RwLock, Semaphore};
use gmp::{Builder, JoinHandle, Priority, Runtime, State, chan};
use std::sync::Arc;

/// Calls its argument while it holds one lock alone.
type Lock = Arc<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

fn with_each_lock(test: fn(&Runtime, Lock)) {
    fn of<L: Send + Sync + 'static>(lock: L, hold: fn(&L, &mut dyn FnMut())) -> Lock {
        Arc::new(move |f| hold(&lock, f))
    }
    fn holding<G>(_guard: G, f: &mut dyn FnMut()) {
        f();
    }
    let locks = [
        of(Mutex::new(()), |lock, f| holding(lock.lock(), f)),
        of(RwLock::new(()), |lock, f| holding(lock.write(), f)),
        of(Semaphore::new(1), |lock, f| holding(lock.acquire(), f)),
    ];
    for lock in locks {
        with_procs(1, move |runtime| test(runtime, lock));
    }
}

/// Starts a goroutine, and returns once it waits for the lock, under which it will call `f`.
fn waiter(runtime: &Runtime, builder: Builder, lock: &Lock, mut f: impl FnMut() + Send + 'static) -> JoinHandle<()> {
    let lock = lock.clone();
    let handle = builder.spawn_on(runtime, move || lock(&mut f)).unwrap();
    await_state(&handle, State::Waiting);
    handle
}

#[test]
fn waiters_are_served_by_priority_and_then_in_order_of_arrival() {
    use Priority::*;
    with_each_lock(|runtime, lock| {
        let (tx, served) = chan::unbounded();
        lock(&mut || {
            for (index, priority) in [Low, Normal, High, Low, High, Normal].into_iter().enumerate() {
                let tx = tx.clone();
                waiter(runtime, Builder::new().priority(priority), &lock, move || tx.send(index).unwrap());
            }
        });
        assert_eq!(Vec::from_iter(served.iter().take(6)), [2, 4, 1, 5, 0, 3]);
    });
}

#[test]
fn a_stream_of_higher_priorities_does_not_starve_a_waiter() {
    with_each_lock(|runtime, lock| {
        let (is_served, mut waiters) = (Latch::new(1), Vec::new());
        lock(&mut || {
            let served = is_served.clone();
            waiters.push(waiter(runtime, Builder::new(), &lock, move || served.signal()));
            for _ in 0..3 {
                let (lock, is_served) = (lock.clone(), is_served.clone());
                // Each holds the lock across a wait, so that the others are always queued.
                let insist = move || {
                    while !is_served.is_open() {
                        lock(&mut || gmp::sleep(ms(1)));
                    }
                };
                waiters.push(Builder::new().priority(Priority::High).spawn_on(runtime, insist).unwrap());
                await_state(waiters.last().unwrap(), State::Waiting);
            }
        });
        join_all(waiters);
    });
}

#[test]
fn a_waiter_whose_thread_is_blocked_by_the_next_waiter_does_not_keep_the_lock_from_it() {
    if !can_pin() {
        return;
    }
    with_each_lock(|runtime, lock| {
        let mut waiters = Vec::new();
        lock(&mut || {
            waiters.push(waiter(runtime, Builder::new().pin_to(0), &lock, || ()));
            let (lock, (tx, thread)) = (lock.clone(), chan::bounded(1));
            waiters.push(pin(runtime, 0, move || {
                gmp::on_os_thread(|| {
                    tx.send(gmp::current()).unwrap();
                    lock(&mut || ());
                })
            }));
            let thread = thread.recv().unwrap();
            eventually(|| thread.state() == State::Waiting);
        });
        join_all(waiters);
    });
}

#[test]
fn a_lock_passes_a_waiter_that_cannot_run_and_serves_it_once_it_can() {
    if !can_pin() {
        return;
    }
    with_each_lock(|runtime, lock| {
        let (mut stalled, mut able, is_blocked, gate) = (Vec::new(), Vec::new(), Latch::new(1), Latch::new(1));
        lock(&mut || {
            stalled.extend([(); 3].map(|()| waiter(runtime, Builder::new().pin_to(0), &lock, || ())));
            for priority in [Priority::Normal, Priority::Low, Priority::Normal] {
                able.push(waiter(runtime, Builder::new().priority(priority), &lock, || ()));
            }
            let (blocks, gate) = (is_blocked.clone(), gate.clone());
            stalled.push(pin(runtime, 0, move || {
                blocks.signal();
                gate.block_thread();
            }));
            is_blocked.wait();
        });
        join_all(able);
        // A newcomer gets it too.
        lock(&mut || ());
        gate.signal();
        join_all(stalled);
    });
}

#[test]
fn a_deadlock_among_waiters_of_different_priorities_is_reported() {
    static LOCK: Semaphore = Semaphore::new(0);
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).sealed(true).build().unwrap();
        let error = runtime.try_run(|| {
            for priority in [Priority::Low, Priority::High, Priority::Low] {
                let waiter = Builder::new().priority(priority).spawn(|| LOCK.acquire().forget()).unwrap();
                await_state(&waiter, State::Waiting);
            }
            LOCK.add_permits(2);
            LOCK.acquire_many(3).forget();
        });
        assert!(error.unwrap_err().deadlock().is_some());
    });
}
