//! Whether the C library's blocking calls park goroutines in this process. `crate::intercept` has the calls themselves.

use super::{env, kernel, report};
use std::cell::Cell;
use std::hint::black_box;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

const UNDECIDED: u8 = 0;
const PROBING: u8 = 1;
const OFF: u8 = 2;
const ON: u8 = 3;

static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);
static IS_LINKED: AtomicBool = AtomicBool::new(false);
static HAS_SIGNAL_HANDLER: AtomicBool = AtomicBool::new(false);

thread_local!(static CALLS_IN_PROBE: Cell<u32> = const { Cell::new(0) });

thread_local!(static NONBLOCKING: Cell<i32> = const { Cell::new(-1) });

/// Calls `f`, for a caller that has made `fd` non-blocking and does its own waiting. The hooks pass calls on that
/// descriptor straight on, and so save the system calls by which they would learn its kind and mode.
#[inline]
pub fn with_nonblocking<R>(fd: i32, f: impl FnOnce() -> R) -> R {
    struct Restore(i32);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            NONBLOCKING.set(self.0);
        }
    }
    let _restore = Restore(NONBLOCKING.replace(fd));
    f()
}

#[cfg(intercept)]
#[inline(always)]
pub fn is_known_nonblocking(fd: i32) -> bool {
    NONBLOCKING.get() == fd
}

#[inline(always)]
pub fn is_on() -> bool {
    STATE.load(Relaxed) == ON
}

/// The self-test has seen std's locks arrive at this copy of gmp.
#[cfg(intercept)]
pub fn note_linked() {
    IS_LINKED.store(true, Relaxed);
}

/// The program has installed a signal handler, which may wake a goroutine that waits on a futex.
#[cfg(intercept)]
pub fn note_signal_handler() {
    HAS_SIGNAL_HANDLER.store(true, Relaxed);
}

pub fn has_signal_handler() -> bool {
    HAS_SIGNAL_HANDLER.load(Relaxed)
}

/// Decides, once for the process. It is called before a runtime's first goroutine starts.
pub fn start() -> io::Result<bool> {
    static DECIDING: kernel::Mutex<()> = kernel::Mutex::new(());

    if matches!(STATE.load(Relaxed), ON | OFF) {
        return Ok(is_on());
    }
    let _alone = DECIDING.lock();
    if STATE.load(Relaxed) == UNDECIDED {
        let is_wanted = env::parse("GMP_INTERCEPT", "on or off", |text| match text {
            "on" => Some(true),
            "off" => Some(false),
            _ => None,
        })?;
        let is_on = is_wanted != Some(false) && IS_LINKED.load(Relaxed) && !does_allocator_block();
        STATE.store(if is_on { ON } else { OFF }, Relaxed);
    }
    Ok(is_on())
}

/// The runtime needs the allocator in order to resume a goroutine, so none may park while it holds the allocator's
/// lock. An allocator that only waits for that lock is safe. One that sleeps, yields or writes as it works is not.
fn does_allocator_block() -> bool {
    /// A few calls prove nothing, since an allocator may have met another thread, or be setting itself up.
    const HABIT: u32 = 4;

    STATE.store(PROBING, Relaxed);
    for size in 1..=512 {
        drop(black_box(Vec::<u8>::with_capacity(size)));
    }
    let does_block = CALLS_IN_PROBE.get() >= HABIT;
    if does_block {
        report(format_args!(
            "the global allocator sleeps, yields or writes, so std's blocking calls will keep their threads. \
             Wrap it in `gmp::alloc::PerThread`, or set GMP_INTERCEPT=off to silence this"
        ));
    }
    does_block
}

/// The caller sleeps, yields or uses a descriptor.
#[cfg(intercept)]
#[inline(always)]
pub fn note_call() {
    if STATE.load(Relaxed) == PROBING {
        CALLS_IN_PROBE.set(CALLS_IN_PROBE.get() + 1);
    }
}
