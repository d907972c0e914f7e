//! Runs one fiber before any goroutine depends on one, and checks that it is a thread in the C library's eyes.

use super::super::{Carrier, Fiber, Kind, StackSize};
use super::c_library;
use std::cell::Cell;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const CHECKS: [&str; 5] = [
    "has thread-locals of its own",
    "has an errno of its own",
    "has its own stack's bounds",
    "can allocate",
    "runs its thread-locals' destructors",
];

static PASSED: AtomicU8 = AtomicU8::new(0);

thread_local! {
    static MARK: Cell<u32> = const { Cell::new(7) };
    static LAST_ACT: LastAct = const { LastAct };
}

struct LastAct;

impl Drop for LastAct {
    fn drop(&mut self) {
        PASSED.fetch_or(1 << 4, Relaxed);
    }
}

pub fn run() -> io::Result<()> {
    let fiber = super::create(StackSize::DEFAULT, entry, 1).map_err(|error| StackSize::DEFAULT.blame(error))?[0];
    let carrier = Carrier::new();
    let _installed = carrier.signal_stack.install();
    MARK.set(8);
    // SAFETY: the carrier and the fiber are this function's alone. The fiber's entry returns at once, so the fiber
    // ends and switches back, after which nothing runs on it.
    unsafe {
        *carrier.home.get() = Some(Fiber::with(Kind::Native(super::home()), StackSize::DEFAULT));
        *libc::__errno_location() = libc::EDOM;
        super::super::switch(NonNull::from(&carrier), carrier.home(), fiber.as_ref());
        drop(fiber.read());
    }
    let passed = PASSED.load(Relaxed) & !u8::from(MARK.get() != 8);
    match CHECKS.iter().enumerate().find(|&(index, _)| passed & 1 << index == 0) {
        Some((_, check)) => Err(io::Error::other(format!("the self-test could not confirm that a fiber {check}"))),
        None => Ok(()),
    }
}

unsafe fn entry(_: NonNull<Fiber>, _: NonNull<Carrier>) {
    let errno = io::Error::last_os_error().raw_os_error();
    let results = [
        MARK.replace(9) == 7,
        errno != Some(libc::EDOM),
        c_library::own_stack().is_some_and(|stack| stack.contains(&(&raw const errno).addr())),
        std::hint::black_box(vec![1; 100]).iter().sum::<u32>() == 100,
    ];
    PASSED.store(results.iter().rev().fold(0, |bits, &passed| bits << 1 | u8::from(passed)), Relaxed);
    LAST_ACT.with(|_| ());
}
