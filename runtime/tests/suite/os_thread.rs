//! `on_os_thread` and `alloc::PerThread`: calls that a goroutine makes as its worker thread.

use crate::support::*;
use gmp::alloc::PerThread;
use gmp::{Builder, go, on_os_thread};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });

/// Small enough to be inlined on both sides of a call, where the optimiser would like to find the address once.
#[inline(always)]
fn count_and_locate() -> usize {
    COUNT.with(|count| (count.set(count.get() + 1), count.as_ptr().addr()).1)
}

fn tid() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// `visit` must count and locate as the worker.
fn check_one_set_for_each_worker(runtime: &gmp::Runtime, visit: impl Fn() -> usize + Copy + Send + 'static) {
    let wander = move || {
        let visits = (0..50).map(|_| {
            gmp::sleep(ms(1) / 10);
            let (own, before) = (count_and_locate(), COUNT.get());
            let workers = visit();
            assert_eq!(count_and_locate(), own);
            assert_eq!((workers != own, COUNT.get() - before), if has_fibers() { (true, 1) } else { (false, 2) });
            (tid(), workers)
        });
        visits.collect::<Vec<_>>()
    };
    let mut workers = HashMap::new();
    for (tid, address) in join_all((0..50).map(|_| runtime.spawn(wander))).concat() {
        assert_eq!(*workers.entry(tid).or_insert(address), address);
    }
}

#[test]
fn the_thread_locals_are_those_of_the_worker_of_the_moment() {
    has_fibers();
    with_each_procs(|runtime| check_one_set_for_each_worker(runtime, || on_os_thread(count_and_locate)));
}

#[test]
fn an_allocator_has_the_thread_locals_of_the_worker_of_the_moment() {
    struct Locating;
    // SAFETY: no memory is ever used or given back.
    unsafe impl GlobalAlloc for Locating {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            std::ptr::without_provenance_mut(count_and_locate())
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
    // SAFETY: the layout is not empty.
    let visit = || unsafe { PerThread::new(Locating).alloc(Layout::new::<u8>()).addr() };
    assert_eq!(visit(), count_and_locate());
    has_fibers();
    with_each_procs(|runtime| {
        // SAFETY: as above.
        check_one_set_for_each_worker(runtime, || unsafe { PerThread::new(Locating).alloc(Layout::new::<u8>()).addr() })
    });
}

#[test]
fn memory_passes_between_the_workers_malloc_and_the_goroutines() {
    run_on_each_procs(|| {
        let (wrapped, layout) = (PerThread::new(System), Layout::new::<[u8; 40]>());
        // SAFETY: both are `malloc`, and each block is used within its size and freed once.
        let churn = move |_| unsafe {
            let zeroed = wrapped.alloc_zeroed(layout);
            gmp::yield_now();
            let grown = wrapped.realloc(zeroed, layout, 400);
            assert_eq!(*grown.cast::<[u8; 40]>(), [0; 40]);
            System.dealloc(grown, Layout::new::<[u8; 400]>());
            wrapped.dealloc(black_box(System.alloc(layout)), layout);
        };
        join_all((0..20).map(|_| go!(move || (0..200).for_each(churn))));
    });
}

#[test]
fn it_borrows_nests_and_stays_on_its_thread() {
    let check = || {
        let (mut lent, before) = (vec![1], tid());
        on_os_thread(|| {
            let outer = count_and_locate();
            gmp::yield_now();
            gmp::sleep(ms(1));
            lent.push(on_os_thread(|| usize::from(count_and_locate() == outer)));
            assert_eq!(tid(), before);
        });
        assert_eq!(lent, [1, 1]);
    };
    check();
    with_procs(2, move |runtime| _ = join_all((0..20).map(|_| runtime.spawn(check))));
}

#[test]
fn a_wait_blocks_the_thread_while_other_goroutines_go_on() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let (sender, receiver) = gmp::chan::bounded(0);
            go!(move || sender.send(7).unwrap());
            assert_eq!(on_os_thread(|| receiver.recv()), Ok(7));
        })
    });
}

#[test]
fn a_kill_is_put_off_until_the_call_has_returned() {
    static HAS_RETURNED: AtomicBool = AtomicBool::new(false);
    with_procs(2, |runtime| {
        let victim = runtime.spawn(|| {
            let me = gmp::current();
            on_os_thread(|| (me.kill(), gmp::checkpoint(), gmp::sleep(ms(1))));
            HAS_RETURNED.store(true, SeqCst);
            gmp::sleep(HOUR);
        });
        assert!(victim.join().unwrap_err().is_killed());
        assert!(HAS_RETURNED.load(SeqCst));
    });
}

#[test]
fn a_panic_passes_to_the_caller_and_leaves_neither_side_panicking() {
    run_on_each_procs(|| {
        let message = panic_message(|| {
            let _outer = on_drop(|| assert!(thread::panicking() && on_os_thread(thread::panicking) != has_fibers()));
            on_os_thread(|| {
                let _inner = on_drop(|| assert!(thread::panicking()));
                panic_quietly::<()>()
            })
        });
        assert_eq!(message, "on purpose");
        // std looks at a thread's own count only while some thread of the process is panicking.
        let own = Latch::new(1);
        let (unwinding, done) = (Latch::new(1), own.clone());
        let signal = unwinding.clone();
        let other = thread::spawn(move || (on_drop(move || (signal.signal(), done.wait()).1), panic_quietly::<()>()));
        unwinding.wait();
        assert!(!thread::panicking() && !on_os_thread(thread::panicking));
        own.signal();
        assert!(other.join().is_err());
    });
}

#[test]
fn the_stack_is_the_one_that_the_thread_is_known_to_have() {
    fn depth(n: u64) -> u64 {
        if n == 0 { 0 } else { 1 + gmp::stack::grow(|| depth(black_box(n - 1))) }
    }
    #[inline(never)]
    fn the_goroutines_frame() -> String {
        black_box(on_os_thread(|| std::backtrace::Backtrace::force_capture().to_string()))
    }
    with_procs(2, |runtime| {
        runtime.run(|| {
            let (ours, stackers) = on_os_thread(|| (gmp::stack::remaining(), stacker::remaining_stack()));
            assert!(ours.unwrap().abs_diff(stackers.unwrap()) < 16 << 10 && ours.unwrap() < 64 << 20);
            assert_eq!(on_os_thread(|| depth(200_000)), 200_000);
            assert_contains(the_goroutines_frame(), "the_goroutines_frame");
        })
    });
}

#[test]
fn another_runtime_can_be_run_and_dropped_inside() {
    with_procs(2, |outer| {
        outer.run(|| {
            let own = count_and_locate();
            assert_eq!(on_os_thread(|| runtime(2).run(|| go!(|| on_os_thread(|| 7)).join().unwrap())), 7);
            assert_eq!(count_and_locate(), own);
        })
    });
}

#[test]
fn the_worker_can_serve_another_runtime_from_inside() {
    with_procs(2, |outer| {
        let inner = gmp::Runtime::builder().procs(1).use_caller(has_fibers()).build().unwrap();
        outer.run(|| {
            let own = count_and_locate();
            on_os_thread(|| {
                let worker = (tid(), count_and_locate());
                let seen = inner.run(|| {
                    let _locked = gmp::lock_os_thread();
                    gmp::sleep(ms(1));
                    assert_eq!(panic_message(|| on_os_thread(panic_quietly::<()>)), "on purpose");
                    on_os_thread(|| (tid(), count_and_locate()))
                });
                assert_eq!(seen == worker, has_fibers());
                assert_eq!(count_and_locate(), worker.1);
            });
            assert_eq!(count_and_locate(), own);
        })
    });
}

#[test]
fn an_overflow_inside_is_reported() {
    fn run_away(depth: u64) -> u64 {
        if black_box(true) { run_away(black_box([depth + 1; 16])[0]) + black_box(1) } else { 0 }
    }
    struct Deep;
    // SAFETY: it never returns.
    unsafe impl GlobalAlloc for Deep {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            std::ptr::without_provenance_mut(run_away(0) as usize)
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
    let child = child(|| {
        let overflow = || match std::env::var("INSIDE").unwrap().as_str() {
            // SAFETY: the layout is not empty.
            "allocator" => _ = black_box(unsafe { PerThread::new(Deep).alloc(Layout::new::<u8>()) }),
            _ => _ = on_os_thread(|| run_away(0)),
        };
        Builder::new().name("deep").spawn(overflow).unwrap().join().unwrap();
    });
    let ended = child.run_with(&[("INSIDE", "allocator")]);
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "has overflowed its stack of 1 MiB");
    assert_contains(&ended.stderr, "deep");
    let ended = child.run_with(&[("INSIDE", "on_os_thread")]);
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "has overflowed its");
    if has_fibers() {
        assert_contains(&ended.stderr, "worker thread's stack, in gmp::on_os_thread");
        assert_contains(&ended.stderr, "deep");
    }
}

#[test]
fn a_later_run_keeps_off_a_callers_thread_that_is_locked() {
    if !has_fibers() {
        return;
    }
    watchdog(|| {
        let runtime = gmp::Runtime::builder().procs(1).use_caller(true).build().unwrap();
        let os_thread = || gmp::on_os_thread(|| std::thread::current().id());
        let (is_locked, may_end) = (Latch::new(1), Latch::new(1));
        let (theirs, end) = (is_locked.clone(), may_end.clone());
        let holder = runtime.run(|| {
            let holder = gmp::spawn(move || {
                let _locked = gmp::lock_os_thread();
                theirs.signal();
                end.wait();
                os_thread()
            });
            is_locked.wait();
            holder
        });
        runtime.run(|| {
            let own = os_thread();
            may_end.signal();
            assert_ne!(own, holder.join().unwrap());
        });
    });
}
