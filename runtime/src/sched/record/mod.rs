//! A goroutine's record (G).

mod class;
mod identity;
mod label;
mod pointers;
mod state;

pub use class::Class;
pub use identity::Identity;
pub use label::Label;
pub use pointers::{Runnable, Shared, Wakeup};
pub use state::State;

use super::bell::Bell;
use super::claim::Claim;
use super::life::Life;
use super::machine::Machine;
use super::notes::{LastWait, Notes};
use super::payload::Payload;
use super::slicing::Slicing;
use super::waiter::{Outcome, Waiter};
use super::{Birth, Scheduler, current, records};
use crate::fiber::{Fiber, StackSize};
use std::cell::{Cell, UnsafeCell};
use std::io;
use std::panic::Location;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::*};
use std::task::Waker;

/// Runs a goroutine's closure, or drops it if it may not start, and leaves the result in the payload.
pub type Body = unsafe fn(&Record, Option<Refusal>) -> Sequel;

/// What is to become of a goroutine whose body has returned.
#[derive(Clone, Copy, PartialEq)]
pub enum Sequel {
    End,
    /// For a sliced task, which keeps its closure.
    Requeue,
    Rest,
}

pub enum Refusal {
    Killed,
    /// For want of a stack, or because of the cap on goroutines.
    Failed(Box<io::Error>),
}

/// All zeros are a valid record that is not in use. A plain thread that waits has one too, with no scheduler.
#[repr(C, align(64))]
pub struct Record {
    pub life: Life,
    pub waiter: Waiter,
    /// It is inside `blocking`.
    pub(super) is_blocking: AtomicBool,
    pub class: Class,
    pub slicing: Slicing,
    /// This and those from `scheduler` to `body` are written before `life` begins, and constant until it is freed.
    stack_size: Cell<StackSize>,
    /// A sliced task's count of handles.
    pub handles: AtomicU32,
    /// Valid as long as the goroutine has not ended.
    scheduler: Cell<*const Scheduler>,
    id: Cell<u64>,
    site: Cell<Option<&'static Location<'static>>>,
    label: UnsafeCell<Label>,
    body: Cell<Option<Body>>,
    /// Null until the goroutine starts.
    fiber: AtomicPtr<Fiber>,
    /// The closure and then the result, as `life` arbitrates. A plain thread's bell. A relay's waker.
    pub payload: Payload,
}

const _: () = assert!(size_of::<Record>() <= 128);

// SAFETY: each field is atomic, or has one user at a time as its comment says.
unsafe impl Sync for Record {}

impl Record {
    /// # Safety
    /// The record is the caller's, and not in use. The payload is what `birth.body` expects.
    #[inline(always)]
    pub(super) unsafe fn begin(&self, scheduler: &Scheduler, id: u64, birth: Birth) {
        self.stack_size.set(birth.stack_size.unwrap_or(scheduler.stack_size));
        self.site.set(birth.site);
        self.body.set(Some(birth.body));
        self.class.reset(birth.priority);
        // SAFETY: nobody else reads it yet, and `free` left it empty.
        unsafe { self.label.get().write(birth.label) };
        self.fiber.store(null_mut(), Relaxed);
        self.identify(scheduler, id);
        self.life.begin();
    }

    #[inline(always)]
    fn identify(&self, scheduler: *const Scheduler, id: u64) {
        self.scheduler.set(scheduler);
        self.id.set(id);
        self.waiter.reset();
    }

    /// # Safety
    /// The caller has released the last reference, and the payload holds no closure or result.
    #[inline]
    pub unsafe fn free(record: NonNull<Self>) {
        // SAFETY: the caller's promises.
        unsafe { Self::free_to(record, current::claim().as_mut()) }
    }

    /// # Safety
    /// As for `free`.
    #[inline(always)]
    pub(super) unsafe fn free_to(record: NonNull<Self>, claim: Option<&mut Claim>) {
        // SAFETY: the record is the caller's alone, and a thread's holds a bell.
        unsafe {
            *record.as_ref().label.get() = Label::NONE;
            if record.as_ref().is_thread() {
                drop(record.as_ref().payload.take::<Bell>());
            }
        }
        match claim {
            Some(claim) => claim.local().records.put(record),
            None => records::give_one(record),
        }
    }

    /// A record that is no goroutine's or thread's, and may be on a stack. The winner of its one wait wakes `waker`,
    /// which is the runtime's own and takes only spin locks. If nobody wins it, `retire_relay` must be called.
    pub fn relay(waker: Waker) -> Self {
        // SAFETY: all zeros are a valid record, and its payload is free.
        unsafe {
            let relay: Self = std::mem::zeroed();
            relay.payload.put(Payload::pack(waker));
            relay
        }
    }

    /// Every other record has an id.
    pub fn is_relay(&self) -> bool {
        self.id() == 0
    }

    /// # Safety
    /// This is a relay, whose wait the caller has claimed.
    pub unsafe fn retire_relay(&self) -> Waker {
        // SAFETY: there is one winner, and the payload holds the waker until it comes.
        unsafe { self.payload.take() }
    }

    pub fn id(&self) -> u64 {
        self.id.get()
    }

    pub fn label(&self) -> &Label {
        // SAFETY: constant while there is a reference.
        unsafe { &*self.label.get() }
    }

    pub fn name(&self) -> Option<&str> {
        self.label().name()
    }

    pub fn site(&self) -> Option<&'static Location<'static>> {
        self.site.get()
    }

    #[inline(always)]
    pub fn is_thread(&self) -> bool {
        self.scheduler.get().is_null()
    }

    #[inline(always)]
    pub(super) fn belongs_to(&self, scheduler: &Scheduler) -> bool {
        std::ptr::eq(self.scheduler.get(), scheduler)
    }

    #[inline(always)]
    pub(super) fn stack_size(&self) -> StackSize {
        self.stack_size.get()
    }

    /// Derived, so that a switch need not write to the record: it lies among those of goroutines on other Ps.
    pub fn state(&self) -> State {
        self.with_fiber(|fiber| self.state_on(fiber)).unwrap_or_else(|| match self.is_thread() {
            true if self.waiter.is_armed() => State::Waiting,
            true => State::Running,
            false => State::Dead,
        })
    }

    fn state_on(&self, fiber: Option<&Fiber>) -> State {
        match fiber.map(Fiber::is_suspended) {
            None => State::Idle,
            _ if self.waiter.is_armed() => State::Waiting,
            Some(true) => State::Runnable,
            _ if self.is_blocking.load(Relaxed) => State::Syscall,
            _ => State::Running,
        }
    }

    pub fn last_wait(&self) -> Option<LastWait> {
        self.with_fiber(|fiber| last_wait_on(fiber?))?
    }

    /// If the goroutine is parked, does [`Fiber::walk`] and returns what it waits for.
    pub fn walk(&self, addresses: &mut Vec<usize>) -> Option<Option<LastWait>> {
        self.waiter.hold(|| {
            // SAFETY: nobody can win the wait, and until then the goroutine neither goes on, nor ends, nor gives up
            // its fiber. One that has a fiber has run on it.
            unsafe {
                let fiber = self.fiber()?.as_ref();
                fiber.walk(addresses).then(|| last_wait_on(fiber))
            }
        })?
    }

    /// A goroutine's state, and its wait if it is in one.
    pub fn state_and_wait(&self) -> (State, Option<LastWait>) {
        let look = |fiber: Option<&Fiber>| {
            let state = self.state_on(fiber);
            let wait = fiber.filter(|_| state == State::Waiting).and_then(|fiber| {
                // It notes the time only as it leaves its stack.
                let since = (!fiber.is_suspended()).then(crate::sys::clock::now);
                last_wait_on(fiber).map(|wait| LastWait { since: since.unwrap_or(wait.since), ..wait })
            });
            (state, wait)
        };
        self.with_fiber(look).unwrap_or((State::Dead, None))
    }

    /// For anyone. `None` if the goroutine has ended. It may do so meanwhile, and its fiber serve another.
    fn with_fiber<R>(&self, look: impl FnOnce(Option<&Fiber>) -> R) -> Option<R> {
        Fiber::while_none_is_freed(|| {
            // SAFETY: until the goroutine has ended or let go of its fiber, that has not been retired.
            (!self.life.is_done()).then(|| look(self.fiber().map(|fiber| unsafe { fiber.as_ref() })))
        })
    }

    #[inline(always)]
    pub(super) fn fiber(&self) -> Option<NonNull<Fiber>> {
        NonNull::new(self.fiber.load(Acquire))
    }

    /// For the goroutine, as it starts.
    #[inline(always)]
    pub(super) fn bind(&self, fiber: NonNull<Fiber>) {
        self.fiber.store(fiber.as_ptr(), Release);
    }

    /// For a sliced task, as a slice ends.
    #[inline(always)]
    pub(super) fn unbind(&self) {
        self.fiber.store(null_mut(), Release);
    }

    /// # Safety
    /// The goroutine has started, and the caller has its `Runnable`.
    pub(super) unsafe fn last_machine(&self) -> &Machine {
        // SAFETY: it keeps its fiber until it ends, and only machines have resumed that. They last as long as it does.
        unsafe { &*self.fiber().unwrap_unchecked().as_ref().last_carrier().cast() }
    }

    /// # Safety
    /// The caller has the goroutine's `Runnable`, and its body has not returned `Sequel::End`.
    #[inline(always)]
    pub(super) unsafe fn run(&self, refusal: Option<Refusal>) -> Sequel {
        // SAFETY: `begin` set the body, and the payload that it expects.
        unsafe { self.body.get().unwrap_unchecked()(self, refusal) }
    }

    /// # Safety
    /// This is a plain thread's record.
    pub(super) unsafe fn bell(&self) -> &Bell {
        // SAFETY: the payload holds the bell until the record is freed.
        unsafe { self.payload.get() }
    }

    /// Tries to end the record's wait.
    #[inline(always)]
    pub fn claim(&self, outcome: Outcome) -> Option<Wakeup> {
        self.won(self.waiter.claim(outcome))
    }

    pub fn unpark(&self) {
        if let Some(wakeup) = self.won(self.waiter.unpark()) {
            wakeup.send();
        }
    }

    /// For a sliced task: asks for a slice, or says that nobody will any more.
    #[inline]
    pub fn wake(&self, is_abandoned: bool) {
        if let Some(wakeup) = self.won(self.waiter.wake(is_abandoned)) {
            wakeup.send_counting(|scheduler, claim| scheduler.count(claim, |tally| &tally.roused));
        }
    }

    /// Whether it is a sliced task that waits to be woken.
    pub fn is_resting(&self) -> bool {
        self.waiter.is_armed_for_wake()
    }

    /// Returns whether that has ended a wait.
    pub fn kill(&self) -> bool {
        self.won(!self.life.is_done() && self.waiter.kill()).map(Wakeup::send).is_some()
    }

    /// The same as `kill` for each, with one heavy barrier for all.
    pub fn kill_each(records: &[Shared]) {
        records.iter().for_each(|record| record.waiter.mark_killed());
        crate::sys::barrier::heavy();
        records.iter().filter_map(|record| record.won(record.waiter.claim_for_kill())).for_each(Wakeup::send);
    }

    #[inline(always)]
    fn won(&self, has_claimed: bool) -> Option<Wakeup> {
        has_claimed.then(|| Wakeup(self.into()))
    }
}

fn last_wait_on(fiber: &Fiber) -> Option<LastWait> {
    // SAFETY: a fiber that a goroutine is bound to has the address of its own notes, which last as long as it.
    unsafe { fiber.attachment().cast::<Notes>().as_ref()?.read() }
}
