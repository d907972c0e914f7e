//! `syscall`, through which std's and parking_lot's locks, condition variables and channels wait on a futex.

use super::errno::{self, answer};
use super::gate;
use super::simulated::divert;
use super::sleep::{duration, from_monotonic};
use super::symbols::symbols;
use crate::sched::Reason;
use crate::sys::sync::AtomicU32;
use crate::sys::time::Time;
use crate::sys::{clock, fork, interception};
use crate::wait::futex::Waited;
use crate::wait::{self, futex_table};
use libc::{FUTEX_BITSET_MATCH_ANY, FUTEX_CLOCK_REALTIME, FUTEX_PRIVATE_FLAG, SYS_futex, c_int, c_long, timespec};
use libc::{
    FUTEX_CMP_REQUEUE, FUTEX_REQUEUE, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, FUTEX_WAKE_OP,
};
use std::cell::Cell;
use std::ptr::with_exposed_provenance;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

symbols! {
    hidden fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
        // A futex that is not private may be shared with other processes, which only the kernel can tell.
        if number == SYS_futex && b as c_int & FUTEX_PRIVATE_FLAG != 0 && a != 0 && a.is_multiple_of(4) {
            let (word, second_word) = (with_exposed_provenance(a), with_exposed_provenance(e));
            let timeout = with_exposed_provenance(d);
            return Futex { word, operation: b as c_int, value: c as u32, timeout, second_word, mask: f as u32 }.call();
        }
        divert!(syscall(number, a, b));
        super::thread::raw_call(number, [a, b, c, d, e, f], || next::syscall(number, a, b, c, d, e, f))
    }
}

/// The arguments of one call. Each method needs them to be valid for the kernel.
#[derive(Clone, Copy)]
struct Futex {
    word: *const AtomicU32,
    operation: c_int,
    /// What a waiter expects, or how many a waker wakes.
    value: u32,
    timeout: *const timespec,
    second_word: *const AtomicU32,
    mask: u32,
}

impl Futex {
    #[inline]
    unsafe fn call(self) -> c_long {
        // SAFETY: the caller's promise.
        unsafe {
            match self.operation & !FUTEX_PRIVATE_FLAG {
                FUTEX_WAKE => self.wake(),
                FUTEX_WAKE_BITSET if self.mask != 0 => self.wake(),
                FUTEX_REQUEUE | FUTEX_CMP_REQUEUE | FUTEX_WAKE_OP => self.wake_both(),
                other if matches!(other & !FUTEX_CLOCK_REALTIME, FUTEX_WAIT | FUTEX_WAIT_BITSET) => self.wait(),
                _ => self.in_kernel(),
            }
        }
    }

    #[inline]
    unsafe fn in_kernel(self) -> c_long {
        let Self { word, operation, value, timeout, second_word, mask } = self;
        let (a, d, e) = (word.expose_provenance(), timeout.expose_provenance(), second_word.expose_provenance());
        // SAFETY: the caller's promise.
        unsafe { next::syscall(SYS_futex, a, operation as usize, value as usize, d, e, mask as usize) }
    }

    unsafe fn wait(self) -> c_long {
        let shard = futex_table::shard(self.word);
        // SAFETY: the caller's promise. The word stays in place while someone waits on it.
        unsafe {
            divert!(futex_wait(self.word.cast(), self.value, &|| self.deadline().filter(|_| !self.is_queue_node())));
            let may_park = gate::may_park_on_futex() && !self.is_queue_node();
            let Some(deadline) = may_park.then(|| self.deadline()).flatten() else {
                return if note_for_self_test(SAW_WAIT) {
                    timed_out()
                } else {
                    shard.wait_as_thread(|| self.in_kernel())
                };
            };
            answer(|| {
                wait::note_foreign(Reason::Futex);
                match shard.wait(&*self.word, self.value, deadline) {
                    Waited::Woken => Ok(0),
                    Waited::Changed => Err(libc::EAGAIN),
                    Waited::TimedOut => Err(libc::ETIMEDOUT),
                }
            })
        }
    }

    /// A queue lock, such as snmalloc's, has each waiter wait on a word of its own stack, and hands itself to the next.
    /// If that were a parked goroutine, the runtime could need the lock in order to resume it. std's waits are all of
    /// the other operation. parking_lot's inner locks also wait on the stack, but are never handed over, and must park:
    /// thousands can wait for them while its table grows. They expect a value that snmalloc never does.
    fn is_queue_node(self) -> bool {
        /// The hook's own take over a kilobyte in a debug build.
        const FEW_FRAMES: usize = 4096;
        const EXPECTED_BY_PARKING_LOT: u32 = 1;
        let here = 0u8;
        self.operation == FUTEX_WAIT | FUTEX_PRIVATE_FLAG
            && self.value != EXPECTED_BY_PARKING_LOT
            && self.word.addr().wrapping_sub((&raw const here).addr()) < FEW_FRAMES
    }

    /// Returns `None` for a wait that only the kernel can make, or that it would refuse.
    unsafe fn deadline(self) -> Option<Time> {
        let is_for_any = self.mask == FUTEX_BITSET_MATCH_ANY as u32;
        // SAFETY: the caller's promise.
        let timeout = || unsafe { duration(self.timeout) };
        match self.operation & !FUTEX_PRIVATE_FLAG {
            FUTEX_WAIT_BITSET if !is_for_any => None,
            FUTEX_WAIT | FUTEX_WAIT_BITSET if self.timeout.is_null() => Some(Time::NEVER),
            FUTEX_WAIT => Some(clock::now() + timeout()?),
            FUTEX_WAIT_BITSET => Some(from_monotonic(timeout()?)),
            _ => None,
        }
    }

    #[inline]
    unsafe fn wake(self) -> c_long {
        // SAFETY: the caller's promise.
        unsafe {
            if !interception::is_on() {
                note_for_self_test(SAW_WAKE);
                return self.in_kernel();
            }
            // The kernel wakes one for any lesser number.
            let most = (self.value as c_int).max(1) as usize;
            divert!(futex_wake(self.word.cast(), most));
            let wake_threads = |most| Self { value: most as u32, ..self }.in_kernel().max(0) as usize;
            answer(|| Ok(futex_table::shard(self.word).wake(self.word, most, may_lock_table, wake_threads) as c_long))
        }
    }

    /// For the operations on two words. Every goroutine that waits on either is woken, and looks for itself.
    #[cold]
    unsafe fn wake_both(self) -> c_long {
        answer(|| {
            // SAFETY: the caller's promise.
            let threads = errno::check(unsafe { self.in_kernel() })?;
            let wake_all = |word| futex_table::shard(word).wake(word, usize::MAX, may_lock_table, |_| 0) as c_long;
            Ok(threads + wake_all(self.word) + wake_all(self.second_word))
        })
    }
}

/// In a fork's child the waiters are the parent's, and another thread may have held the lock.
fn may_lock_table() -> bool {
    let may_lock = gate::may_enter_runtime() && !fork::is_child();
    if !may_lock {
        futex_table::ask_for_sweep();
    }
    may_lock
}

fn timed_out() -> c_long {
    errno::set(libc::ETIMEDOUT);
    -1
}

const TESTING: u8 = 1;
const SAW_WAIT: u8 = 2;
const SAW_WAKE: u8 = 4;

thread_local!(static SELF_TEST: Cell<u8> = const { Cell::new(0) });

/// Returns whether the caller is the self-test.
#[inline]
fn note_for_self_test(seen: u8) -> bool {
    let is_testing = SELF_TEST.get() != 0;
    if is_testing {
        SELF_TEST.set(SELF_TEST.get() | seen);
    }
    is_testing
}

/// Checks that both halves of std's locks come here. They do not if std is a shared library, or if the symbol is
/// another version's or the program's own.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static RUN_SELF_TEST: extern "C" fn() = {
    extern "C" fn run() {
        SELF_TEST.set(TESTING);
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        condvar.notify_one();
        if SELF_TEST.get() & SAW_WAKE != 0 {
            drop(mutex.lock().map(|guard| condvar.wait_timeout(guard, Duration::ZERO)));
        }
        if SELF_TEST.replace(0) == TESTING | SAW_WAIT | SAW_WAKE {
            interception::note_linked();
        }
    }
    run
};
