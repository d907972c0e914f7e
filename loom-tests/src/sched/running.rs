//! Blocking. As in the runtime, a plain thread times itself out, and a goroutine leaves that to a heap of timers.

use super::record::Record;
use super::timers::{Timer, Timers};
use super::waiter::Outcome;
use crate::sys::spin_lock;
use crate::sys::time::Time;
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

type Alarms = Timers<NonNull<Record>>;

thread_local! {
    static TIMERS: RefCell<Option<Rc<Alarms>>> = const { RefCell::new(None) };
    /// Lets the woken run before their waker's next instruction. Loom alone switches only before a step that it sees,
    /// so it would miss a late write to a waiter's stack.
    pub static WAKERS_YIELD: Cell<bool> = const { Cell::new(false) };
}

pub fn prepare() {
    WAKERS_YIELD.set(false);
    TIMERS.set(Some(Rc::new(Timers::new())));
}

fn timers() -> Rc<Alarms> {
    TIMERS.with_borrow(Option::clone).expect("a model is running")
}

/// # Safety
/// `me` is the caller's record, and is armed.
pub unsafe fn block(me: &Record, deadline: Time) {
    assert!(!spin_lock::is_any_held(), "waits under a spin lock");
    let mut has_given_up = false;
    me.is_asleep.set(true);
    if me.is_thread() || deadline == Time::NEVER {
        me.bell().wait(deadline, || {
            has_given_up = me.waiter.claim(Outcome::TIMED_OUT);
            has_given_up
        });
    } else {
        let (timers, timer) = (timers(), Timer::new(me.into()));
        // SAFETY: the timer stays in this frame until it is out of the heap.
        unsafe {
            timers.insert(deadline, &timer);
            // The sleeping thread doubles as the sentry, so that a deadline needs no thread of its own.
            me.bell().wait(deadline, || {
                expire_timers(deadline);
                false
            });
            if me.waiter.outcome() != Outcome::TIMED_OUT {
                timers.remove(&timer);
            }
        }
    }
    assert_ne!(me.is_woken.replace(false), has_given_up, "a wait ends by its timeout or by one wake-up");
    me.is_asleep.set(false);
    match AFTER_WAKE.with(Cell::take) {
        Some((0, stall)) => stall(),
        Some((wakes, stall)) => after_wake(wakes - 1, stall),
        None => {}
    }
}

type Stall = (usize, Box<dyn FnOnce()>);

loom::thread_local! {
    static AFTER_WAKE: Cell<Option<Stall>> = Cell::new(None);
}

/// For a model of a goroutine that is woken and gets no turn: it calls `stall` as the wait after the next `wakes` ends.
pub fn after_wake(wakes: usize, stall: impl FnOnce() + 'static) {
    AFTER_WAKE.with(|after| after.set(Some((wakes, Box::new(stall)))));
}

/// What any M may do at any moment: ends the goroutines' waits that are due at `now`.
pub fn expire_timers(now: Time) {
    // SAFETY: a waiter removes its timer before it goes on, and the heap's lock keeps it from that.
    let time_out = |waiter: &NonNull<Record>| unsafe { waiter.as_ref() }.claim(Outcome::TIMED_OUT);
    std::iter::from_fn(|| timers().expire(now, time_out)).flatten().for_each(|wakeup| wakeup.send());
}

/// No monitor asks anything here.
pub fn heed_monitor() {}

/// Loom may switch threads at any step anyway.
pub fn yield_now() {}

/// A spin only repeats the attempt that came before it.
pub fn is_spinning_worthwhile() -> bool {
    false
}

pub use is_spinning_worthwhile as others_may_run;

pub fn note_contention(_: std::time::Duration) {}
