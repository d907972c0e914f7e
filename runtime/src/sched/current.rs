//! Who is calling: a goroutine on some M, or a plain thread.
//!
//! Each fiber has its own copy of this thread-local, at an address that never changes, so the compiler may keep that
//! address across a switch. The *machine* in it does change, and must be fetched anew after anything that can switch.

use super::Scheduler;
use super::claim::Claim;
use super::machine::Machine;
use super::notes::Notes;
use super::reason::Reason;
use super::record::{Class, Record, Shared};
use crate::sys::biased_lock::BiasOwner;
use crate::sys::late_local::LateLocal;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::NonNull;

/// One cache line, which every switch needs.
#[repr(align(64))]
struct Current {
    /// Both are set while the fiber runs a goroutine, and otherwise it counts as a plain thread.
    machine: Cell<Option<&'static Machine>>,
    record: Cell<Option<NonNull<Record>>>,
    /// How many reasons there are to put off a kill.
    shields: Cell<usize>,
    /// How often a kill has begun to unwind this goroutine.
    unwinds: Cell<u32>,
    /// Drops the goroutine's locals, if it has any.
    last_act: Cell<Option<fn()>>,
    notes: Notes,
}

thread_local! {
    static CURRENT: Current = const {
        Current {
            machine: Cell::new(None),
            record: Cell::new(None),
            shields: Cell::new(0),
            unwinds: Cell::new(0),
            last_act: Cell::new(None),
            notes: Notes::new(),
        }
    };
    static PLAIN_THREAD: PlainThread = PlainThread(Shared::for_this_thread());
}

/// Its record goes on to [`ENDING_THREAD`], so that a later destructor which parks can be unparked.
struct PlainThread(Shared);

static ENDING_THREAD: LateLocal<Shared> = LateLocal::new();

impl Drop for PlainThread {
    fn drop(&mut self) {
        ENDING_THREAD.get_or_init(|| self.0.clone());
    }
}

#[inline(always)]
pub(super) fn machine() -> Option<&'static Machine> {
    CURRENT.with(|current| current.machine.get())
}

/// The caller's M, if the caller is one of this scheduler's goroutines.
#[inline(always)]
pub(super) fn machine_of(scheduler: &Scheduler) -> Option<&'static Machine> {
    machine().filter(|machine| std::ptr::eq(machine.scheduler(), scheduler))
}

#[inline(always)]
pub(super) fn set_machine(machine: &'static Machine) {
    CURRENT.with(|current| current.machine.set(Some(machine)));
}

#[inline(always)]
pub(super) fn claim() -> Option<Claim> {
    machine()?.claim()
}

#[inline(always)]
pub(super) fn begin_goroutine(machine: &'static Machine, record: NonNull<Record>) {
    CURRENT.with(|current| {
        current.machine.set(Some(machine));
        current.record.set(Some(record));
        current.shields.set(0);
        current.unwinds.set(0);
        current.notes.clear();
    });
}

/// Runs the goroutine's last user code, and returns the machine that it ends on.
#[inline(always)]
pub(super) fn end_goroutine() -> Option<&'static Machine> {
    perform_last_act();
    CURRENT.with(|current| {
        current.record.set(None);
        current.machine.take()
    })
}

/// The calling goroutine has no frame of user code left.
#[inline(always)]
pub fn perform_last_act() {
    while let Some(last_act) = CURRENT.with(|current| current.last_act.take()) {
        last_act();
    }
}

/// `act` will be called when the calling goroutine ends. It must not unwind.
pub fn set_last_act(act: fn()) {
    CURRENT.with(|current| current.last_act.set(Some(act)));
}

/// Calls `f` as a plain thread: nothing switches, a wait blocks the thread, and a kill is put off.
#[inline]
pub fn as_plain_thread<R>(f: impl FnOnce() -> R) -> R {
    struct Mask(Option<&'static Machine>, Option<NonNull<Record>>);

    impl Drop for Mask {
        fn drop(&mut self) {
            if !crate::sys::fork::is_child() {
                CURRENT.with(|current| (current.machine.set(self.0), current.record.set(self.1)));
            }
        }
    }

    let _mask = CURRENT.with(|current| Mask(current.machine.take(), current.record.take()));
    f()
}

/// In the child of a fork, the goroutine that made it goes on as a plain thread.
pub extern "C" fn forget_goroutine() {
    CURRENT.with(|current| (current.machine.set(None), current.record.set(None)));
}

/// Gives `access` the calling goroutine's scheduler, which lasts as long as the goroutine does.
#[inline(always)]
pub fn with_scheduler<R>(access: impl FnOnce(Option<&Scheduler>) -> R) -> R {
    access(machine().map(Machine::scheduler))
}

/// The caller's record. A plain thread gets one the first time that it asks.
pub struct Me {
    record: NonNull<Record>,
}

#[inline(always)]
pub fn goroutine() -> Option<Me> {
    CURRENT.with(|current| current.record.get()).map(|record| Me { record })
}

#[inline(always)]
pub fn me() -> Me {
    goroutine().unwrap_or_else(plain_thread)
}

#[inline(never)]
fn plain_thread() -> Me {
    // SAFETY: the value outlasts the destructor that is calling.
    let late = |_| NonNull::from(&**unsafe { ENDING_THREAD.get_or_init(Shared::for_this_thread).as_ref() });
    Me { record: PLAIN_THREAD.try_with(|own| NonNull::from(&*own.0)).unwrap_or_else(late) }
}

impl Deref for Me {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        // SAFETY: a `Me` lives only within a call into the runtime, which its goroutine or thread outlasts.
        unsafe { self.record.as_ref() }
    }
}

/// The seat of the caller's M, for biased locks.
#[inline(always)]
pub fn seat() -> Option<&'static BiasOwner> {
    machine().map(|machine| machine.seat)
}

/// Identifies what must have time for the caller to run: its worker if it is pinned, or else its runtime. `None` if it
/// has a thread to itself.
pub fn runner() -> Option<usize> {
    let (machine, me) = (machine()?, goroutine()?);
    if me.class.is(Class::PINNED) {
        return Some(std::ptr::from_ref(machine).addr());
    }
    (!me.class.is(Class::LOCKED)).then(|| std::ptr::from_ref(machine.scheduler()).addr())
}

/// The caller's priority. A plain thread's is `Normal`.
pub fn priority() -> super::Priority {
    goroutine().map_or(super::Priority::Normal, |me| me.class.priority())
}

/// Notes what the calling goroutine may be about to wait for, and where.
#[inline(always)]
pub fn note_wait(reason: Reason, site: &'static Location<'static>) {
    with_notes(|notes| notes.note_call(reason, site));
}

#[inline(always)]
pub(super) fn with_notes<R>(access: impl FnOnce(&Notes) -> R) -> R {
    CURRENT.with(|current| access(&current.notes))
}

pub(super) fn describe(out: &mut dyn fmt::Write) -> fmt::Result {
    match goroutine() {
        Some(me) => write!(out, "{}", *me),
        None => out.write_str("a plain thread, or a destructor of a goroutine's thread-local,"),
    }
}

/// Puts off a kill of the calling goroutine while it exists.
pub struct Shield(PhantomData<*const ()>);

impl Shield {
    #[inline]
    pub fn raise() -> Self {
        CURRENT.with(|current| current.shields.set(current.shields.get() + 1));
        Self(PhantomData)
    }
}

impl Drop for Shield {
    #[inline]
    fn drop(&mut self) {
        // One that was left in a thread-local may be dropped by the fiber's next goroutine.
        CURRENT.with(|current| current.shields.set(current.shields.get().saturating_sub(1)));
    }
}

/// Whether a kill may unwind the caller now.
#[inline(always)]
pub fn is_killable() -> bool {
    CURRENT.with(|current| current.shields.get() == 0) && !std::thread::panicking()
}

/// Counts an unwinding, and returns how many came before.
pub fn count_unwind() -> u32 {
    CURRENT.with(|current| current.unwinds.replace(current.unwinds.get().saturating_add(1)))
}
