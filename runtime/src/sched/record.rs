//! A goroutine's record (G), and the three kinds of pointer to one.

use super::bell::Bell;
use super::claim::Claim;
use super::life::Life;
use super::payload::Payload;
use super::reason::Reason;
use super::run_queue::Item;
use super::waiter::{Outcome, Waiter};
use super::{Scheduler, current, records};
use crate::fiber::{Fiber, StackSize};
use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, Ordering::*};
use std::task::Waker;
use std::{fmt, io};

/// What a goroutine is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Spawned, and not yet started. It has no stack.
    Idle,
    /// In a run queue, having started.
    Runnable,
    /// On a thread.
    Running,
    /// On a thread, inside [`blocking`](crate::blocking).
    Syscall,
    /// Parked until something wakes it.
    Waiting,
    /// Ended.
    Dead,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(["not started", "runnable", "running", "in a blocking call", "waiting", "ended"][*self as usize])
    }
}

/// Runs a goroutine's closure, or drops it if it may not start, and leaves the result in the payload.
pub type Body = unsafe fn(&Record, Option<Refusal>);

pub enum Refusal {
    Killed,
    /// For want of a stack, or because of the cap on goroutines.
    Failed(Box<io::Error>),
}

/// What a spawn decides.
pub struct Birth {
    pub site: &'static Location<'static>,
    pub name: Option<Box<Box<str>>>,
    pub stack_size: Option<StackSize>,
    pub body: Body,
}

/// All zeros are a valid record that is not in use. A plain thread that waits has one too, with no scheduler.
#[repr(C, align(64))]
pub struct Record {
    pub life: Life,
    pub waiter: Waiter,
    /// It is inside `blocking`.
    pub(super) is_blocking: AtomicBool,
    /// Of the latest call that could wait, as an index plus one. Written by the goroutine.
    reason: AtomicU8,
    // Written before `life` begins, and constant until the record is freed.
    stack_size: Cell<StackSize>,
    /// Valid as long as the goroutine has not ended.
    scheduler: Cell<*const Scheduler>,
    id: Cell<u64>,
    site: Cell<Option<&'static Location<'static>>>,
    name: UnsafeCell<Option<Box<Box<str>>>>,
    /// The `Body` until it starts, and from then on the place of the call that `reason` is for.
    body_or_call: AtomicPtr<()>,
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
        self.site.set(Some(birth.site));
        self.body_or_call.store(birth.body as *mut (), Relaxed);
        self.reason.store(0, Relaxed);
        // SAFETY: nobody else reads it yet, and `free` left it empty.
        unsafe { self.name.get().write(birth.name) };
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
            *record.as_ref().name.get() = None;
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

    pub fn name(&self) -> Option<&str> {
        // SAFETY: constant while there is a reference.
        unsafe { (*self.name.get()).as_deref().map(|name| &**name) }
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
        let is_suspended = Fiber::while_none_is_freed(|| {
            // SAFETY: until the goroutine has ended, its fiber has not been retired.
            (!self.life.is_done()).then(|| self.fiber().map(|fiber| unsafe { fiber.as_ref() }.is_suspended()))
        });
        match is_suspended {
            None if !self.is_thread() => State::Dead,
            Some(None) => State::Idle,
            _ if self.waiter.is_armed() => State::Waiting,
            Some(Some(true)) => State::Runnable,
            _ if self.is_blocking.load(Relaxed) => State::Syscall,
            _ => State::Running,
        }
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

    /// For the running goroutine itself.
    #[inline(always)]
    pub(super) fn note_wait(&self, reason: Reason, site: &'static Location<'static>) {
        self.body_or_call.store(std::ptr::from_ref(site).cast_mut().cast(), Relaxed);
        self.reason.store(reason as u8 + 1, Release);
    }

    pub(super) fn last_wait(&self) -> Option<(Reason, &'static Location<'static>)> {
        let reason = Reason::ALL[usize::from(self.reason.load(Acquire).checked_sub(1)?)];
        // SAFETY: once there is a reason, the word only ever holds such references.
        Some((reason, unsafe { &*self.body_or_call.load(Relaxed).cast() }))
    }

    /// # Safety
    /// Called once, by the holder of the goroutine's `Runnable`.
    #[inline(always)]
    pub(super) unsafe fn run(&self, refusal: Option<Refusal>) {
        // SAFETY: `begin` set the body, and the payload that it expects.
        unsafe { std::mem::transmute::<*mut (), Body>(self.body_or_call.load(Relaxed))(self, refusal) }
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

/// A name is the user's text, and is quoted so that it cannot pass for a line of a report.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.is_thread() { "plain thread" } else { "goroutine" }, self.id())?;
        self.name().map_or(Ok(()), |name| write!(f, " {name:?}"))?;
        self.site().map_or(Ok(()), |site| write!(f, " (spawned at {site})"))
    }
}

/// A counted reference.
pub struct Shared(NonNull<Record>);

// SAFETY: a record is `Sync`, and any thread may free it.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    /// # Safety
    /// The caller owns a reference, and gives it up.
    #[inline(always)]
    pub unsafe fn from_raw(record: NonNull<Record>) -> Self {
        Self(record)
    }

    /// # Safety
    /// Someone holds a reference meanwhile.
    #[inline]
    pub unsafe fn acquire(record: &Record) -> Self {
        record.life.acquire();
        Self(record.into())
    }

    #[inline(always)]
    pub fn into_raw(self) -> NonNull<Record> {
        ManuallyDrop::new(self).0
    }

    pub(super) fn for_this_thread() -> Self {
        let shared = Self(records::take_one());
        // SAFETY: the record is not in use.
        unsafe { shared.payload.put(Payload::pack(Bell::for_this_thread())) };
        shared.site.set(None);
        shared.identify(null(), records::new_ids(1));
        shared.life.begin_done();
        shared
    }
}

impl Deref for Shared {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: the reference keeps it.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Shared {
    fn clone(&self) -> Self {
        // SAFETY: `self` is a reference.
        unsafe { Self::acquire(self) }
    }
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        if self.life.release() {
            // SAFETY: the goroutine and its handle each held a reference until they were done with the payload.
            unsafe { Record::free(self.0) }
        }
    }
}

/// The right to run a goroutine next. There is at most one, so a goroutine cannot be queued twice.
#[must_use]
pub struct Runnable(pub(super) NonNull<Record>);

// SAFETY: the closure is `Send`, and a started goroutine has its own stack and thread-locals.
unsafe impl Send for Runnable {}

impl Deref for Runnable {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: a goroutine holds a reference until it ends, which it cannot do without running.
        unsafe { self.0.as_ref() }
    }
}

impl Item for Runnable {
    #[inline(always)]
    fn into_raw(self) -> NonNull<()> {
        self.0.cast()
    }

    #[inline(always)]
    unsafe fn from_raw(raw: NonNull<()>) -> Self {
        Self(raw.cast())
    }
}

/// The debt of one who has claimed a wait. The waiter, and so its stack, stays put until it is paid.
#[must_use]
pub struct Wakeup(NonNull<Record>);

// SAFETY: any thread may pay it.
unsafe impl Send for Wakeup {}

impl Wakeup {
    /// A goroutine of the caller's own runtime becomes its P's `runnext`. Never switches.
    #[inline]
    pub fn send(self) {
        if let Some(machine) = current::machine()
            // SAFETY: the waiter is still there.
            && unsafe { self.0.as_ref() }.belongs_to(machine.scheduler())
            && let Some(mut claim) = machine.claim()
        {
            claim.push_next(self.into_runnable());
        } else {
            self.send_from_outside();
        }
    }

    /// Returns the goroutine if it is `scheduler`'s, and otherwise wakes the waiter.
    #[inline]
    pub(super) fn keep_for(self, scheduler: &Scheduler) -> Option<Runnable> {
        // SAFETY: the waiter is still there.
        if unsafe { self.0.as_ref() }.belongs_to(scheduler) {
            return Some(self.into_runnable());
        }
        self.send_from_outside();
        None
    }

    #[inline(always)]
    pub(super) fn into_runnable(self) -> Runnable {
        Runnable(self.0)
    }

    #[inline(never)]
    pub(super) fn send_from_outside(self) {
        // SAFETY: the waiter is still there, and a goroutine's scheduler with it.
        unsafe {
            match self.0.as_ref().scheduler.get().as_ref() {
                // Once queued, the goroutine may end, and be the scheduler's last.
                Some(scheduler) => scheduler.share().inject(self.into_runnable()),
                None if self.0.as_ref().is_relay() => self.0.as_ref().retire_relay().wake(),
                None => Bell::ring(self.0.as_ref().bell()),
            }
        }
    }
}
