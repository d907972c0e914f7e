//! Thread-locals belong to the goroutine, whichever thread runs it.

use crate::support::*;
use gmp::go;
use rand::RngExt;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::thread;

/// Waits in one of several ways, after each of which the goroutine may be on another thread.
fn wander(step: usize) {
    match step % 4 {
        0 => gmp::yield_now(),
        1 => gmp::sleep(ms(1) / 100),
        2 => go!(()).join().unwrap(),
        _ => {
            let me = gmp::current();
            go!(me.unpark());
            gmp::park();
        }
    }
}

#[test]
fn a_borrowed_thread_local_stays_the_goroutines_own() {
    thread_local!(static OWNER: RefCell<usize> = const { RefCell::new(0) });
    run_on_each_procs(|| {
        join_all((1..=scaled(1000, 50)).map(|id| {
            go!(OWNER.with_borrow_mut(move |owner| {
                *owner = id;
                for step in id..id + 20 {
                    wander(step);
                    assert_eq!(*std::hint::black_box(&mut *owner), id);
                    assert_eq!(OWNER.with(RefCell::as_ptr), &raw mut *owner);
                }
            }))
        }));
    });
}

#[test]
fn a_thread_local_follows_its_goroutine_to_another_thread() {
    thread_local!(static STEPS: Cell<usize> = const { Cell::new(0) });
    if !has_fibers() {
        return;
    }
    // SAFETY: the call takes no argument.
    let os_thread = || unsafe { libc::syscall(libc::SYS_gettid) as i32 };
    with_procs(1, move |runtime| {
        runtime.run(|| {
            let (first, id, moved) = (os_thread(), thread::current().id(), Latch::new(1));
            STEPS.set(7);
            let squatter = go!(moved.clone().block_thread());
            while os_thread() == first {
                gmp::yield_now();
            }
            assert_eq!((STEPS.get(), thread::current().id()), (7, id));
            moved.signal();
            squatter.join().unwrap();
        });
    });
}

#[test]
fn generators_held_across_waits_never_repeat_each_other() {
    with_procs(8, |runtime| {
        let draw = || {
            let mut generator = rand::rng();
            let numbers = (0..40_000).map(|index| {
                if index % 1001 == 0 {
                    wander(index);
                }
                generator.random::<u64>()
            });
            Vec::from_iter(numbers)
        };
        // The numbers are their own hashes. A sort or a `HashSet` would take most of the time in a debug build.
        let mut table = vec![0; 1 << 23];
        for number in join_all((0..100).map(|_| runtime.spawn(draw))).concat() {
            let mut place = number as usize % table.len();
            while table[place] != 0 {
                assert_ne!(table[place], number);
                place = (place + 1) % table.len();
            }
            table[place] = number;
        }
    });
}

#[test]
fn no_two_goroutines_get_the_same_hash_keys() {
    run_on_each_procs(|| {
        let hash = |step| {
            wander(step);
            RandomState::new().hash_one(0)
        };
        let hashes = join_all((0..200).map(|step| go!(hash(step))));
        assert_eq!(HashMap::<_, _>::from_iter(hashes.into_iter().zip(0..)).len(), 200);
    });
}

#[test]
fn a_goroutine_that_parks_while_it_unwinds_makes_no_bystander_panic() {
    run_on_each_procs(|| {
        let (unwinding, seen, lock) = (Latch::new(1), Latch::new(1), Arc::new(Mutex::new(())));
        // Taken before the panic and released during it, which is when a lock is poisoned.
        let held = lock.lock().unwrap();
        let panicker = go!({
            let (unwinding, seen) = (unwinding.clone(), seen.clone());
            move || {
                let _parks = on_drop(move || {
                    unwinding.signal();
                    seen.wait();
                    assert!(thread::panicking());
                });
                panic_quietly::<()>();
            }
        });
        unwinding.wait();
        drop(held);
        let bystanders = (0..100).map(|step| {
            go! {
                wander(step);
                thread::panicking()
            }
        });
        assert!(!join_all(bystanders).contains(&true));
        assert!(!lock.is_poisoned());
        seen.signal();
        assert_contains(panicker.join().unwrap_err(), "on purpose");
    });
}

#[test]
fn the_lock_on_stdout_excludes_other_goroutines_across_a_wait() {
    let ended = child(|| {
        let print = |id| {
            let mut out = std::io::stdout().lock();
            write!(out, "<{id}").unwrap();
            gmp::sleep(ms(1));
            writeln!(out, " {id}>").unwrap();
        };
        runtime(2).run(|| join_all((0..20).map(|id| go!(print(id)))));
    })
    .run();
    (0..20).for_each(|id| assert_contains(&ended.assert_success().stdout, &format!("<{id} {id}>\n")));
}

#[test]
fn a_thread_locals_destructor_may_wait_and_spawn_when_its_fiber_ends() {
    thread_local!(static KEPT: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    watchdog(|| {
        let (runtime, drops, together) = (runtime(2), Drops::default(), Latch::new(10));
        join_all((0..10).map(|_| {
            let together = together.clone();
            let token = drops.token_after(|| {
                gmp::sleep(ms(1));
                gmp::yield_now();
                assert_eq!(go!(6 * 7).join().unwrap(), 42);
            });
            runtime.spawn(move || {
                KEPT.with_borrow_mut(|kept| kept.push(token));
                together.signal();
                together.wait();
            })
        }));
        drop(runtime);
        eventually(|| drops.count() == 10);
    });
}

#[test]
fn thread_locals_are_dropped_even_if_their_fibers_p_was_taken() {
    thread_local!(static KEPT: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    watchdog(|| {
        for _ in 0..10 {
            let (runtime, drops, release) = (runtime(8), Drops::default(), Latch::new(1));
            let blockers = Vec::from_iter((0..8).map(|_| {
                let (drops, release) = (drops.clone(), release.clone());
                runtime.spawn(move || {
                    // This leaves spare fibers with the P.
                    let keep = |token| {
                        KEPT.with_borrow_mut(|kept| kept.push(token));
                        gmp::yield_now();
                    };
                    join_all((0..4).map(|_| go!(keep(drops.token()))));
                    gmp::blocking(|| release.block_thread());
                })
            }));
            blockers.iter().for_each(|blocker| await_state(blocker, gmp::State::Syscall));
            eventually(|| runtime.metrics().handoffs >= 8);
            release.signal();
            join_all(blockers);
            drop(runtime);
            eventually(|| drops.count() == 32);
        }
    });
}

#[test]
fn a_thread_can_be_unparked_in_the_destructors_of_its_thread_locals() {
    thread_local!(static LAST: Cell<Option<OnDrop>> = const { Cell::new(None) });
    watchdog(|| {
        let (tx, rx) = std::sync::mpsc::channel();
        let ending = thread::spawn(move || {
            // First, so that it is destroyed after whatever the runtime keeps for the thread.
            LAST.set(None);
            let me = gmp::current();
            LAST.set(Some(on_drop(move || {
                me.unpark();
                tx.send((gmp::current() == me, gmp::park_timeout(ms(1)))).unwrap();
            })));
        });
        assert_eq!(rx.recv().unwrap(), (true, true));
        ending.join().unwrap();
    });
}
