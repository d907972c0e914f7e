//! `scope`, `try_scope` and `JoinSet`.

use crate::fixtures::*;
use crate::support::*;
use gmp::sync::Mutex;
use gmp::{Cause, Context, JoinSet, State, chan};
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn nested_scopes_borrow_and_wait() {
    fn fill(numbers: &mut [usize], first: usize) {
        if let [only] = numbers {
            return *only = first;
        }
        let (left, right) = numbers.split_at_mut(numbers.len() / 2);
        let middle = first + left.len();
        gmp::scope(|scope| drop((scope.spawn(|| fill(left, first)), scope.spawn(|| fill(right, middle)))));
    }
    fn check() {
        let mut numbers = [0; 100];
        fill(&mut numbers, 0);
        assert!(numbers.into_iter().eq(0..100));
    }
    run_on_each_procs(check);
    watchdog(check);
}

#[test]
fn a_scope_waits_for_what_its_members_and_other_threads_spawn_and_for_forgotten_handles() {
    in_each_mix(|mix| {
        let counts = mix.run(2, |_| {
            let count = AtomicUsize::new(0);
            let late = || (gmp::sleep(ms(2)), count.fetch_add(1, SeqCst));
            gmp::scope(|scope| {
                std::mem::forget(scope.spawn(late));
                scope.spawn(move || (late(), drop(scope.spawn(late))));
                std::thread::scope(|threads| drop(threads.spawn(|| drop(scope.spawn(late)))));
            });
            count.into_inner()
        });
        assert_eq!(counts, [4, 4]);
    });
}

#[test]
fn a_panic_leaves_the_scope_only_after_all_have_ended_and_not_if_it_was_joined() {
    in_goroutine(|| {
        let drops = Drops::default();
        let slow = || drop(drops.token_after(|| gmp::sleep(ms(2))));
        let unjoined =
            panic_message(|| gmp::scope(|scope| drop((scope.spawn(slow), scope.spawn(panic_quietly::<()>)))));
        assert_contains(&unjoined, "was not joined");
        assert_contains(&unjoined, "on purpose");
        assert_eq!(drops.count(), 1);
        assert_eq!(
            panic_message(|| gmp::scope(|scope| (drop(scope.spawn(slow)), panic_quietly::<()>()))),
            "on purpose"
        );
        assert_eq!(drops.count(), 2);
        assert!(gmp::scope(|scope| scope.spawn(panic_quietly::<()>).join().unwrap_err().is_panic()));
    });
}

#[test]
fn a_member_that_is_killed_before_it_starts_is_dropped_and_its_scope_returns() {
    with_procs(1, |runtime| {
        let attempt = || {
            let (drops, ran) = (Drops::default(), Latch::new(1));
            let (token, has_run) = (drops.token(), &ran);
            gmp::scope(|scope| {
                let member = scope.spawn(move || (has_run.signal(), gmp::sleep(HOUR), token));
                member.goroutine().kill();
                let is_unstarted = member.goroutine().state() == State::Idle;
                assert!(member.join().is_err_and(|error| error.is_killed()));
                assert!(drops.count() == 1 && !(is_unstarted && ran.is_open()));
                is_unstarted
            })
        };
        // The owner may lose its P between the spawn and the kill.
        runtime.run(|| eventually(attempt));
    });
}

#[test]
fn a_scope_returns_only_after_destructors_that_lock_sleep_or_panic() {
    gmp::goroutine_local!(static LOCAL: RefCell<Vec<OnDrop>> = RefCell::default());
    static LOCK: Mutex<()> = Mutex::new(());
    run_on_each_procs(|| {
        let (drops, detached) = (Drops::default(), Latch::new(1));
        let tokens = || {
            let slow = drops.token_after(|| drop((LOCK.lock(), gmp::sleep(ms(1)))));
            vec![slow, on_drop(panic_quietly), drops.token()]
        };
        gmp::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| {
                    LOCAL.with(|local| local.replace(tokens()));
                    detached.wait();
                    tokens()
                });
            }
            detached.signal();
        });
        assert_eq!(drops.count(), 20);
    });
}

#[test]
fn killing_the_owner_kills_nested_members_and_unwinds_it_last() {
    run_on_each_procs(|| {
        let (drops, started) = (Drops::default(), Latch::new(3));
        let (counted, all_started) = (drops.clone(), started.clone());
        let owner = gmp::spawn(move || {
            let seen = drops.clone();
            let _last = drops.token_after(move || assert_eq!(seen.count(), 3));
            let leaf = || (drops.token_after(|| gmp::sleep(ms(1))), started.signal(), gmp::sleep(HOUR));
            let branch = || gmp::scope(|scope| drop(scope.spawn(leaf)));
            gmp::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(branch))));
        });
        all_started.wait();
        kill_and_join(owner);
        assert_eq!(counted.count(), 4);
    });
}

#[test]
fn a_killed_owner_unwinds_even_if_its_members_have_died_first() {
    watchdog(|| {
        let (runtime, started) = (runtime(2), Latch::new(1));
        let has_started = started.clone();
        let owner = runtime.spawn(move || {
            gmp::scope(|scope| {
                let member = scope.spawn(|| gmp::sleep(HOUR));
                let _busy = gmp::defer_kill();
                started.signal();
                eventually(|| member.is_finished() && gmp::current().is_killed());
            });
            "the work is done"
        });
        has_started.wait();
        drop(runtime);
        assert!(owner.join().is_err_and(|error| error.is_killed()));
    });
}

#[test]
fn a_scope_never_returns_with_work_that_a_shutdown_refused() {
    watchdog(|| {
        for _ in 0..50 {
            let (runtime, started) = (runtime(1), Latch::new(3));
            let has_started = started.clone();
            let owner = runtime.spawn(move || {
                let mut is_done = true;
                while std::mem::take(&mut is_done) {
                    gmp::scope(|scope| drop(scope.spawn(|| is_done = true)));
                    if !started.is_open() {
                        started.signal();
                    }
                }
            });
            has_started.wait();
            drop(runtime);
            assert!(owner.join().is_err_and(|error| error.is_killed()));
        }
    });
}

#[test]
fn the_first_error_cancels_the_rest_and_is_returned_after_them() {
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let ended = AtomicUsize::new(0);
            let result = gmp::try_scope(|scope| {
                for _ in 0..5 {
                    scope.spawn(|context| {
                        _ = (context.done().recv(), ended.fetch_add(1, SeqCst));
                        Err("cancelled")
                    });
                }
                scope.spawn(|_| Err("first"));
            });
            assert_eq!((result, ended.load(SeqCst)), (Err("first"), 5));
        });
    });
}

#[test]
fn a_try_scope_is_under_its_parent_and_its_context_ends_with_it() {
    in_goroutine(|| {
        let ((parent, cancel), mut own) = (Context::background().with_value(7u8).with_cancel(), None);
        let result = parent.try_scope(|scope| {
            own = Some(scope.context().clone());
            scope.spawn(|context| context.value::<u8>().map(drop).ok_or("no value"));
        });
        assert!(result.is_ok() && own.unwrap().is_cancelled() && !parent.is_cancelled());
        let result = parent.try_scope(|scope| {
            scope.spawn(|context| context.done().recv().or_else(|_| context.check()));
            cancel.cancel();
        });
        assert_eq!(result, Err(Cause::Cancelled));
    });
}

#[test]
fn a_limit_is_reached_and_never_passed() {
    run_on_each_procs(|| {
        let (running, most, release) = (AtomicUsize::new(0), AtomicUsize::new(0), Latch::new(4));
        let work = |_: &Context| {
            most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            if !release.is_open() {
                release.signal();
            }
            release.wait();
            gmp::yield_now();
            running.fetch_sub(1, SeqCst);
            Ok::<(), ()>(())
        };
        let result = gmp::try_scope(|scope| {
            scope.set_limit(3);
            assert_eq!([(); 4].map(|()| scope.try_spawn(work)), [true, true, true, false]);
            release.signal();
            (0..50).for_each(|_| scope.spawn(work));
        });
        assert_eq!((result, most.into_inner()), (Ok(()), 3));
    });
}

#[test]
fn a_panic_of_a_member_or_of_the_owner_cancels_a_try_scope() {
    in_goroutine(|| {
        for is_the_owners in [false, true] {
            let message = panic_message(|| {
                gmp::try_scope(|scope| {
                    scope.spawn(|context| context.done().recv());
                    if is_the_owners { panic_quietly() } else { scope.spawn(|_| panic_quietly()) }
                })
            });
            assert_contains(message, "on purpose");
        }
    });
}

#[test]
fn killing_the_owner_of_a_try_scope_cancels_members_that_a_kill_cannot_reach() {
    in_goroutine(|| {
        let (started, (tx, rx)) = (Latch::new(1), chan::bounded(1));
        let has_started = started.clone();
        let owner = waiting(move || {
            gmp::try_scope(|scope| {
                scope.spawn(|context| {
                    let _whole = gmp::defer_kill();
                    started.signal();
                    _ = context.done().recv_timeout(HANG / 8);
                    tx.send(context.is_cancelled())
                });
            })
        });
        has_started.wait();
        kill_and_join(owner);
        assert_eq!(rx.recv(), Ok(true));
    });
}

#[test]
fn a_try_scope_does_not_report_success_for_work_that_was_killed() {
    in_goroutine(|| {
        let killed = |_: &Context| {
            gmp::current().kill();
            chan::never().recv()
        };
        assert_contains(panic_message(|| gmp::try_scope(|scope| scope.spawn(killed))), "was killed");
        let with_an_error = gmp::try_scope(|scope| {
            scope.spawn(|context| context.done().recv());
            scope.spawn(killed);
        });
        assert_eq!(with_an_error, Err(chan::RecvError));
    });
}

#[test]
fn a_join_set_gives_results_in_the_order_in_which_they_come() {
    run_on_each_procs(|| {
        let gates = [(); 5].map(|()| Latch::new(1));
        gmp::scope(|scope| {
            let mut set = scope.join_set();
            for _ in 0..2 {
                assert!(set.is_empty() && set.next().is_none());
                set.spawn(panic_quietly);
                assert!(set.next().unwrap().unwrap_err().is_panic());
            }
            gates.iter().enumerate().for_each(|(index, gate)| _ = set.spawn(move || (gate.wait(), index).1));
            for (taken, index) in [3, 0, 4, 2, 1].into_iter().enumerate() {
                gates[index].signal();
                assert_eq!((set.len(), set.next().unwrap().unwrap()), (5 - taken, index));
            }
        });
    });
}

#[test]
fn a_join_set_reports_those_that_it_kills_and_detaches_those_that_it_drops() {
    fn check() {
        let (mut set, (tx, rx)) = (JoinSet::new(), chan::bounded(0));
        (0..20).for_each(|_| _ = set.spawn(|| gmp::sleep(HOUR)));
        set.kill_all();
        assert_eq!(set.by_ref().filter(|result| result.as_ref().is_err_and(|error| error.is_killed())).count(), 20);
        set.spawn(move || tx.send(7).unwrap());
        drop(set);
        assert_eq!(rx.recv(), Ok(7));
    }
    run_on_each_procs(check);
    watchdog(check);
}

#[test]
fn a_killed_try_scope_waits_even_if_its_cancellation_drops_a_cause_that_panics() {
    #[derive(Debug)]
    struct Bomb;

    impl std::fmt::Display for Bomb {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.pad("bomb")
        }
    }

    impl std::error::Error for Bomb {}

    impl Drop for Bomb {
        fn drop(&mut self) {
            panic_quietly()
        }
    }

    with_procs(2, |runtime| {
        let (ready, drops) = (Latch::new(1), Drops::default());
        let (signal, token) = (ready.clone(), drops.token_after(|| std::thread::sleep(ms(300))));
        let member = move |context: &gmp::Context| {
            let _token = token;
            // So many that the canceller still holds the last when this lets go of it.
            let mut children = Vec::from_iter((0..100_000).map(|_| context.with_cancel()));
            signal.signal();
            while !children[0].0.is_cancelled() {}
            children.pop().unwrap().1.cancel_with(Bomb);
            Ok::<(), ()>(())
        };
        let owner = runtime.spawn(|| gmp::try_scope(|scope| scope.spawn(member)));
        ready.wait();
        owner.goroutine().kill();
        _ = owner.join();
        assert_eq!(drops.count(), 1);
    });
}

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// Each error type has a lifetime of its own, which must not become that of the loan.
#[test]
fn a_try_scope_lends_locals_whatever_its_error_type() {
    fn boxed(words: &[String], total: &mut u32) -> Result<(), BoxedError> {
        let context = Context::background();
        context.try_scope(|scope| {
            scope.spawn(|context| {
                context.check()?;
                *total = words[0].parse()?;
                scope.try_spawn(|_| Ok(words[1].parse::<u32>().map(drop)?));
                Ok(())
            });
        })
    }

    fn constant(words: &[String]) -> Result<(), &'static str> {
        gmp::try_scope(|scope| scope.spawn(|_| if words.is_empty() { Ok(()) } else { Err("some") }))
    }

    fn borrowed<'a>(words: &'a [String], skip: &usize) -> Result<(), std::borrow::Cow<'a, str>> {
        gmp::try_scope(|scope| scope.spawn(|_| Err(words[*skip].as_str().into())))
    }

    fn generic<E: Send>(fail: impl Fn() -> E + Sync) -> Result<(), E> {
        gmp::try_scope(|scope| scope.spawn(|_| Err(fail())))
    }

    in_goroutine(|| {
        let (words, mut total) = (["7", "x"].map(String::from), 0);
        assert!(boxed(&words, &mut total).unwrap_err().is::<std::num::ParseIntError>());
        assert_eq!((total, constant(&words), generic(|| &words[0])), (7, Err("some"), Err(&words[0])));
        assert_eq!(borrowed(&words, &1), Err("x".into()));
    });
}

#[test]
fn every_call_that_lends_locals_can_return_a_boxed_error() {
    fn sum(words: &[String]) -> Result<u32, BoxedError> {
        let parse = |index: usize| Ok::<u32, BoxedError>(words[index].parse()?);
        let joined = gmp::scope(|scope| scope.spawn(|| parse(0)).join()?)?;
        let collected = gmp::scope(|scope| {
            let mut set = scope.join_set();
            set.spawn(|| parse(0));
            set.map(Result::unwrap).sum::<Result<u32, BoxedError>>()
        })?;
        let run = gmp::run(|| parse(0))? + gmp::Handle::current().try_run(|| parse(0))??;
        let in_place = gmp::blocking(|| parse(0))? + gmp::on_os_thread(|| parse(0))?;
        let awaited = gmp::block_on(async { parse(1) })?;
        Ok(joined + collected + run + in_place + awaited)
    }

    in_goroutine(|| {
        assert_eq!(sum(&["1", "10"].map(String::from)).unwrap(), 16);
        assert!(sum(&["1", "x"].map(String::from)).is_err());
    });
}
