//! Who is calling: a goroutine on some M, or a plain thread.
//!
//! Each fiber has its own copy of this variable, at an address that never changes, so the compiler may keep that
//! address across a switch. The *machine* in it does change, and must be fetched anew after anything that can switch.

use super::{Machine, ProcessorGuard, Scheduler, TaskRef, Worker};
use crate::sched::goroutine::{Reason, Task, TaskFlags, WaitInfo};
use crate::sched::queue::priority::Priority;
use crate::sys::biased_lock::BiasOwner;
use crate::sys::late_local::LateLocal;
use crate::sys::sync::fiber_local;
use crate::sys::{fork, parking};
use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::panic::Location;
use std::ptr::NonNull;

/// Every switch needs its first cache line. Only a wait for a lock needs more, which is the end of `wait_info`.
#[repr(C, align(64))]
pub(super) struct Current {
    /// Both are set while the fiber runs a goroutine, and otherwise it counts as a plain thread.
    machine: Cell<Option<NonNull<Machine>>>,
    task: Cell<Option<NonNull<Task>>>,
    /// How many goroutines the fiber has begun to run.
    pub generation: Cell<u64>,
    /// How many `NoKillGuard`s the goroutine has.
    pub no_kill: Cell<u32>,
    /// How often a kill has begun to unwind the goroutine.
    unwinds: Cell<u16>,
    /// What ties the goroutine to its thread, as `worker::ties` counts it.
    ties: Cell<u16>,
    /// Drops the goroutine's locals, if it has any.
    exit_hook: Cell<Option<fn()>>,
    wait_info: WaitInfo,
}

fiber_local! {
    static CURRENT: Current = const {
        Current {
            machine: Cell::new(None),
            task: Cell::new(None),
            generation: Cell::new(0),
            no_kill: Cell::new(0),
            unwinds: Cell::new(0),
            ties: Cell::new(0),
            exit_hook: Cell::new(None),
            wait_info: WaitInfo::new(),
        }
    };
}

fiber_local!(static PLAIN_THREAD: PlainThread = PlainThread(TaskRef::for_this_thread()));

/// Its task goes on to [`ENDING_THREAD`], so that a later destructor which parks can be unparked.
struct PlainThread(TaskRef);

static ENDING_THREAD: LateLocal<TaskRef> = LateLocal::new();

impl Drop for PlainThread {
    fn drop(&mut self) {
        ENDING_THREAD.get_or_init(|| self.0.clone());
    }
}

#[inline(always)]
pub(super) fn with<R>(access: impl FnOnce(&Current) -> R) -> R {
    CURRENT.with(access)
}

/// The calling goroutine's M.
///
/// # Safety
/// Neither the result nor anything that it lends is used after the caller has switched away.
#[inline(always)]
pub unsafe fn worker<'a>() -> Option<Worker<'a>> {
    // SAFETY: the machine runs the caller until it switches, and lasts as long as the goroutine does.
    with(|current| current.machine.get()).map(|machine| unsafe { Worker::new(machine.as_ref()) })
}

/// Gives `access` the calling goroutine's scheduler, which lasts as long as the goroutine does.
#[inline(always)]
pub fn with_scheduler<R>(access: impl FnOnce(Option<&Scheduler>) -> R) -> R {
    // SAFETY: the worker is gone before `access` can switch, and the scheduler is the same on every M.
    access(unsafe { worker() }.map(Worker::scheduler))
}

/// The guard of the calling goroutine's P, if it has one. The scheduler lasts as long as the goroutine does.
#[inline(always)]
pub fn enter<'a>() -> Option<ProcessorGuard<'a>> {
    // SAFETY: the guard cannot be sent, and while it exists the caller can neither park nor end, either of which needs
    // a guard of its own. The callers keep nothing that it lends beyond it, except the scheduler.
    unsafe { worker() }?.enter()
}

/// About how many goroutines are in the ring of the caller's P.
#[inline(always)]
pub fn ring_length() -> usize {
    // SAFETY: the worker is used only for this look.
    unsafe { worker() }.map_or(0, |worker| worker.last_processor().queue.len())
}

/// Whether a goroutine waits in a queue that the caller's P serves.
#[cfg(intercept)]
pub fn is_other_work_queued() -> bool {
    // SAFETY: the worker is used only for this look.
    unsafe { worker() }
        .is_some_and(|worker| !worker.last_processor().queue.is_empty() || !worker.scheduler().queues.is_empty())
}

impl Scheduler {
    /// The M that the caller is on at this moment, if the caller is one of this scheduler's goroutines.
    #[inline(always)]
    pub fn current_machine(&self) -> Option<&Machine> {
        // SAFETY: only the part that any thread may use is kept.
        unsafe { worker() }.filter(|worker| std::ptr::eq(worker.scheduler(), self)).map(Worker::machine)
    }

    /// Whether the caller is one of its goroutines.
    #[inline(always)]
    pub fn runs_caller(&self) -> bool {
        self.current_machine().is_some()
    }
}

/// For a goroutine that has been resumed.
#[inline(always)]
pub fn set_worker(worker: Worker) {
    with(|current| current.machine.set(Some(worker.machine().into())));
}

/// From now on the caller counts as this goroutine. Without a worker, its waits block the thread.
///
/// # Safety
/// The task lasts until `end_goroutine`, and is the caller's to run. Without a worker, it is a plain thread's.
#[inline(always)]
pub unsafe fn begin_goroutine(worker: Option<Worker>, task: &Task) {
    with(|current| {
        current.machine.set(worker.map(|worker| worker.machine().into()));
        current.task.set(Some(task.into()));
        current.generation.set(current.generation.get() + 1);
        current.no_kill.set(0);
        current.unwinds.set(0);
        current.ties.set(0);
        current.wait_info.clear();
    });
    parking::set_goroutine(true);
}

/// From now on the caller counts as a plain thread. The child of a fork calls this too.
#[inline(always)]
pub extern "C" fn end_goroutine() {
    with(|current| {
        current.task.set(None);
        current.machine.set(None);
    });
    parking::set_goroutine(false);
}

/// To be called once the calling goroutine has no frame of user code left.
#[inline(always)]
pub fn run_exit_hook() {
    while let Some(hook) = with(|current| current.exit_hook.take()) {
        hook();
    }
}

/// `hook` will be called when the calling goroutine ends. It must not unwind.
pub fn set_exit_hook(hook: fn()) {
    with(|current| current.exit_hook.set(Some(hook)));
}

/// Calls `f` as a plain thread: nothing switches, a wait blocks the thread, and a kill is put off.
#[inline]
pub fn as_plain_thread<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(Option<NonNull<Machine>>, Option<NonNull<Task>>);

    impl Drop for Restore {
        fn drop(&mut self) {
            if !fork::is_child() {
                with(|current| current.machine.set(self.0));
                with(|current| current.task.set(self.1));
                parking::set_goroutine(self.1.is_some());
            }
        }
    }

    let _restore = with(|current| Restore(current.machine.get(), current.task.get()));
    end_goroutine();
    f()
}

/// The caller's task. A plain thread gets one the first time that it asks.
pub struct Me(NonNull<Task>);

#[inline(always)]
pub fn goroutine() -> Option<Me> {
    with(|current| current.task.get()).map(Me)
}

#[inline(always)]
pub fn me() -> Me {
    goroutine().unwrap_or_else(plain_thread)
}

#[inline(never)]
fn plain_thread() -> Me {
    // SAFETY: the value outlasts the destructor that is calling.
    let late = |_| NonNull::from(&**unsafe { ENDING_THREAD.get_or_init(TaskRef::for_this_thread).as_ref() });
    Me(PLAIN_THREAD.try_with(|own| NonNull::from(&*own.0)).unwrap_or_else(late))
}

impl Deref for Me {
    type Target = Task;

    #[inline(always)]
    fn deref(&self) -> &Task {
        // SAFETY: a `Me` cannot be sent, and lives only within a call into the runtime, which its task outlasts.
        unsafe { self.0.as_ref() }
    }
}

/// What the caller's M takes biased locks with.
#[inline(always)]
pub fn bias_owner() -> Option<&'static BiasOwner> {
    // SAFETY: only the part that any thread may use is kept.
    unsafe { worker() }.map(|worker| worker.bias_owner.get())
}

/// Identifies what must have time for the caller to run: its worker if it is pinned, or else its runtime. `None` if it
/// has a thread to itself.
pub fn runner() -> Option<usize> {
    // SAFETY: only addresses are kept.
    let (worker, me) = unsafe { worker() }.zip(goroutine())?;
    if me.flags.is(TaskFlags::PINNED) {
        return Some(std::ptr::from_ref(worker.machine()).addr());
    }
    (!me.flags.is(TaskFlags::LOCKED)).then(|| std::ptr::from_ref(worker.scheduler()).addr())
}

/// A plain thread's priority is `Normal`.
pub fn priority() -> Priority {
    goroutine().map_or(Priority::Normal, |me| me.flags.priority())
}

/// Notes what the calling goroutine may be about to wait for, and where.
#[inline(always)]
pub fn note_wait(reason: Reason, site: &'static Location<'static>) {
    with_wait_info(|info| info.note_call(reason, site));
}

#[inline(always)]
pub fn with_wait_info<R>(access: impl FnOnce(&WaitInfo) -> R) -> R {
    with(|current| access(&current.wait_info))
}

#[inline(always)]
pub fn with_ties<R>(access: impl FnOnce(&Cell<u16>) -> R) -> R {
    with(|current| access(&current.ties))
}

pub fn describe(out: &mut dyn fmt::Write) -> fmt::Result {
    match goroutine() {
        Some(me) => write!(out, "{}", *me),
        None => out.write_str("a plain thread, or a destructor of a goroutine's thread-local,"),
    }
}

/// Whether a kill may unwind the caller now.
#[inline(always)]
pub fn is_killable() -> bool {
    with(|current| current.no_kill.get() == 0) && !crate::sys::os_thread::panicking()
}

/// Counts an unwinding, and returns how many came before.
pub fn count_unwind() -> u32 {
    with(|current| current.unwinds.replace(current.unwinds.get().saturating_add(1))).into()
}

/// Tells the goroutines of one fiber apart, and the slices of a sliced task.
pub fn generation() -> u64 {
    with(|current| current.generation.get())
}
