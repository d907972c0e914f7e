//! Gives back the stack pages that a goroutine has inherited and does not use.
//!
//! A fiber keeps the pages that its earlier goroutines have touched. That saves short goroutines their page faults, but
//! one that stays would hold the pages for as long as it lives. Nobody knows at its start which kind it is. So a fiber
//! is listed when it is used again, and is looked at after [`PERIOD`]. If it has been used once more by then, it stays
//! listed. Otherwise its goroutine is one that stays: the pages below its frames go back, and it leaves the list.
//!
//! A goroutine's start so costs one load, and the system calls are the monitor's.

use super::super::{Fiber, walk};
use super::native;
use crate::sys::{clock, sync::Mutex, time::Time};
use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(100);
/// One call of [`trim_some`] ends after this many fibers, or this long. So its cost does not grow with their number.
const TURN: (usize, Duration) = (16, Duration::from_micros(200));
/// So little is left alone, since the goroutine's own calls are likely to need it again.
const SLACK: usize = 8 << 10;

/// No goroutine has begun on it.
const NEW: u8 = 0;
const UNLISTED: u8 = 1;
/// Listed, and a goroutine has begun on it since it was last looked at.
const REUSED: u8 = 2;
/// Listed, and none has.
const KEPT: u8 = 3;

/// A fiber's own part of the list.
#[repr(C)]
pub struct Listing {
    /// It becomes `UNLISTED` and `KEPT` under the list's lock. Whoever ends `UNLISTED` lists the fiber.
    state: AtomicU8,
    /// Under the list's lock: the first half of its latest key.
    due: AtomicU64,
}

impl Listing {
    pub fn new() -> Self {
        Self { state: AtomicU8::new(NEW), due: AtomicU64::new(0) }
    }
}

struct Listed(NonNull<Fiber>);

// SAFETY: of a listed fiber, only atomics and constants are used, and its stack while it is held.
unsafe impl Send for Listed {}

/// By when each is due, and by address.
struct List(BTreeMap<(Time, usize), Listed>);

/// The lock also keeps a listed fiber from being freed.
static LIST: Mutex<List> = Mutex::new(List(BTreeMap::new()));
/// Those that are yet to be sorted in. They have a lock of their own, so that a goroutine never waits for a trim.
static NEWCOMERS: Mutex<Vec<Listed>> = Mutex::new(Vec::new());

fn listing(fiber: &Fiber) -> &Listing {
    // SAFETY: only this backend's fibers come to this file.
    unsafe { &native(fiber).listing }
}

impl List {
    fn add(&mut self, fiber: &Fiber, now: Time) {
        let (due, pointer) = (now + PERIOD, NonNull::from(fiber));
        listing(fiber).due.store(due.0, Relaxed);
        self.0.insert((due, pointer.addr().get()), Listed(pointer));
    }

    fn add_newcomers(&mut self) {
        let (newcomers, now) = (std::mem::take(&mut *NEWCOMERS.lock()), clock::real_now());
        for Listed(fiber) in newcomers {
            // SAFETY: `forget` comes here, under the same lock, before a fiber is freed.
            self.add(unsafe { fiber.as_ref() }, now);
        }
    }
}

/// A goroutine begins on the calling fiber.
#[inline(always)]
pub(super) fn note_use(fiber: &Fiber) {
    if listing(fiber).state.load(Relaxed) != REUSED {
        note_first_use_in_period(fiber);
    }
}

#[cold]
fn note_first_use_in_period(fiber: &Fiber) {
    let state = &listing(fiber).state;
    if state.load(Relaxed) == NEW {
        state.store(UNLISTED, Relaxed);
    } else if state.swap(REUSED, Relaxed) == UNLISTED {
        NEWCOMERS.lock().push(Listed(fiber.into()));
    }
}

/// The fiber is about to be freed.
pub(super) fn forget(fiber: &Fiber) {
    let mut list = LIST.lock();
    list.add_newcomers();
    list.0.remove(&(Time(listing(fiber).due.load(Relaxed)), std::ptr::from_ref(fiber).addr()));
}

/// Looks at fibers that are due, of any runtime, for a moment. Returns when to call this again.
pub fn trim_some() -> Time {
    let mut list = LIST.lock();
    list.add_newcomers();
    let (start, mut looks) = (clock::real_now(), 0);
    while let Some(first) = list.0.first_entry() {
        let ((due, _), now) = (*first.key(), clock::real_now());
        // Those that are due at about the same time share a wake-up.
        if due > start + PERIOD / 2 || looks == TURN.0 || now - start > TURN.1 {
            return due;
        }
        looks += 1;
        // SAFETY: it was listed while the lock has been held.
        let fiber = unsafe { first.remove().0.as_ref() };
        let change = |from, to| listing(fiber).state.compare_exchange(from, to, Relaxed, Relaxed).is_ok();
        if change(REUSED, KEPT) || !change(KEPT, UNLISTED) {
            list.add(fiber, now);
        } else {
            trim(fiber);
        }
    }
    Time::NEVER
}

/// Under the list's lock. A fiber that is running keeps its pages: it has a thread, so there are few such.
fn trim(fiber: &Fiber) {
    // SAFETY: as in `listing`.
    let (stack, _) = unsafe { native(fiber) }.own.as_ref().expect("a home runs no goroutine");
    let frames = stack.bottom().addr()..std::ptr::from_ref(fiber).addr();
    // A suspended context is its stack pointer. This first look needs no hold, and for most fibers it is the last.
    let glimpse = fiber.resume_point.peek().addr();
    if !frames.contains(&glimpse) || stack.resident_below(glimpse) <= SLACK {
        return;
    }
    fiber.resume_point.hold(|context| {
        let lowest = context.addr().get();
        // SAFETY: the fiber has run, and is held. If all its frames lie above the context, nothing below is in use.
        unsafe {
            if frames.contains(&lowest) && walk::frames_rise_to(context.as_ptr(), frames.end) {
                stack.trim(stack.top().addr() - lowest);
            }
        }
    });
}
