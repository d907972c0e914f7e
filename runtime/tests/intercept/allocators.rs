//! Global allocators that wait in std's ways. The runtime allocates too, and must not wait for a parked goroutine.

use crate::fixtures::*;
use gmp::go;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, OnceLock, mpsc};
use std::thread;

/// Calls its second argument, under whatever lock it has.
type Guard = fn(u32, &mut dyn FnMut());

/// The system's allocator, until a test in a process of its own gives it a guard.
struct Guarded {
    guard: OnceLock<Guard>,
    calls: AtomicU32,
}

#[global_allocator]
static ALLOCATOR: Guarded = Guarded { guard: OnceLock::new(), calls: AtomicU32::new(0) };
static LOCK: Mutex<()> = Mutex::new(());

impl Guarded {
    fn guarded(&self, action: &mut dyn FnMut()) {
        match self.guard.get() {
            Some(guard) => guard(self.calls.fetch_add(1, Relaxed), action),
            None => action(),
        }
    }
}

// SAFETY: each call is passed on to the system's allocator, once.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let mut block = std::ptr::null_mut();
        // SAFETY: the caller's argument.
        self.guarded(&mut || block = unsafe { System.alloc(layout) });
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's arguments.
        self.guarded(&mut || unsafe { System.dealloc(block, layout) });
    }
}

/// Goroutines allocate, spawn, set timers and wait for sockets and locks, so that the runtime allocates as well.
fn check(guard: Guard) {
    in_own_process(|| {
        ALLOCATOR.guard.set(guard).unwrap();
        for procs in [1, 4] {
            with_procs(procs, |runtime| {
                let totals = join_all((0..24).map(|_| runtime.spawn(converse)));
                assert_eq!(totals, [(0..20).sum::<usize>(); 24]);
            });
        }
    });
}

fn converse() -> usize {
    let ((near, mut far), (sender, receiver)) = (tcp_pair(), mpsc::sync_channel(0));
    far.set_nodelay(true).unwrap();
    go!(move || {
        while let Ok(length) = read_byte(&near) {
            sender.send(Vec::from_iter((0..length).map(Box::new))).unwrap();
        }
    });
    let ask = |length| {
        far.write_all(&[length]).unwrap();
        thread::sleep(ms(1) / 10);
        receiver.recv_timeout(HANG).unwrap().len()
    };
    (0..20).map(ask).sum()
}

#[test]
fn an_allocator_may_take_a_std_mutex() {
    check(|_, action| {
        let _held = LOCK.lock();
        action();
    });
}

#[test]
fn an_allocator_may_spin_with_yields_and_sleeps_for_its_lock() {
    static IS_LOCKED: AtomicBool = AtomicBool::new(false);
    check(|call, action| {
        while IS_LOCKED.swap(true, Acquire) {
            if call % 2 == 0 { thread::yield_now() } else { thread::sleep(ms(1) / 20) }
        }
        action();
        IS_LOCKED.store(false, Release);
    });
}

#[test]
fn an_allocator_may_yield_or_sleep_while_it_holds_a_std_mutex() {
    check(|call, action| {
        let _held = LOCK.lock();
        match call % 101 {
            0 => thread::sleep(ms(1) / 20),
            50 => thread::yield_now(),
            _ => {}
        }
        action();
    });
}

/// The second goroutine would spin for the channel's lock, on the thread that the first needs in order to release it.
/// Only an optimised build can show that, since any other counts the lock as a reason not to park.
#[test]
fn an_allocator_that_yields_does_not_leave_a_channel_locked() {
    use futures_lite::future::{block_on, poll_once};
    use gmp::chan::{Broadcast, Watch};
    if lacks_parking() {
        return;
    }
    in_own_process(|| {
        let (runtime, watch, broadcast) = (runtime(1), Watch::new(0), Broadcast::new(1));
        let (sender, receiver) = gmp::chan::unbounded();
        let (changes, news, messages) = (watch.subscribe(), broadcast.subscribe(), receiver.clone());
        let change = move || {
            for round in 0..10 {
                watch.set(round);
                broadcast.send(round);
                let mut futures = Vec::from_iter((0..30).map(|_| receiver.recv_async()));
                futures.iter_mut().for_each(|future| assert!(block_on(poll_once(future)).is_none()));
                (0..15).for_each(|message| sender.send(message).unwrap());
                drop(futures);
                assert_eq!(receiver.try_iter().count(), 15);
            }
        };
        let look = move || {
            while !changes.is_closed() {
                std::hint::black_box((news.len(), messages.len()));
                gmp::yield_now();
            }
        };
        let yield_first: Guard = |_, action| {
            thread::yield_now();
            action();
        };
        ALLOCATOR.guard.set(yield_first).unwrap();
        let pinned = || gmp::Builder::new().pin_to(0);
        join_all([pinned().spawn_on(&runtime, look).unwrap(), pinned().spawn_on(&runtime, change).unwrap()]);
    });
}

/// snmalloc hands its lock to the next waiter, which must then be able to run without the runtime's help.
#[test]
fn a_waiter_in_a_queue_lock_keeps_its_thread() {
    const SLEEPING: u32 = 3;
    with_procs(1, |runtime| {
        let (sender, waiter) = mpsc::channel();
        let goroutine = runtime.spawn(move || {
            let word = AtomicU32::new(SLEEPING);
            let (address, wait) = (word.as_ptr().expose_provenance(), libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG);
            sender.send(address).unwrap();
            // SAFETY: the word outlives the call.
            unsafe { libc::syscall(libc::SYS_futex, address, wait, SLEEPING, 0usize) }
        });
        // SAFETY: the goroutine's word lasts until this has woken it.
        let word = unsafe { &*std::ptr::with_exposed_provenance::<AtomicU32>(waiter.recv().unwrap()) };
        // This wake-up goes only to the kernel, where it would find no parked goroutine.
        eventually(|| rustix::thread::futex::wake(word, rustix::thread::futex::Flags::PRIVATE, 1) == Ok(1));
        assert_eq!(goroutine.join().unwrap(), 0);
    });
}

/// The allocator may itself be the waker, or be waiting for the lock under which the waiters are collected.
#[test]
fn collecting_many_waiters_of_a_futex_does_not_call_the_allocator() {
    const WAITERS: usize = 200;
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    static WAITING: Mutex<usize> = Mutex::new(0);
    static RELEASE: Condvar = Condvar::new();
    fn wait() {
        let mut waiting = WAITING.lock().unwrap();
        *waiting += 1;
        drop(RELEASE.wait_while(waiting, |waiting| *waiting > 0));
    }
    fn calls_in_release() -> u32 {
        let waiters = Vec::from_iter((0..WAITERS).map(|_| go!(wait())));
        while *WAITING.lock().unwrap() < WAITERS {
            gmp::sleep(ms(1));
        }
        *WAITING.lock().unwrap() = 0;
        CALLS.set(0);
        RELEASE.notify_all();
        let calls = CALLS.get();
        join_all(waiters);
        calls
    }
    in_own_process(|| {
        let count: Guard = |_, action| {
            CALLS.set(CALLS.get() + 1);
            action();
        };
        ALLOCATOR.guard.set(count).unwrap();
        // A waker that has just lost its P uses a shared queue afterwards, which does allocate.
        with_procs(1, |runtime| runtime.run(|| assert_eq!((0..5).map(|_| calls_in_release()).min(), Some(0))));
    });
}
