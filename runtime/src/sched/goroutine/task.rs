//! The 128 bytes that stand for a goroutine (G). A plain thread that waits has a task too, and so has a proxy waiter.

use super::join_state::JoinState;
use super::slicing::Slicing;
use super::thread_parker::ThreadParker;
use super::wait_state::WaitState;
use super::{Label, LastWait, LockWait, Payload, State, TaskFlags, WaitInfo};
use crate::fiber::{Fiber, StackSize};
use crate::sched::queue::priority::Priority;
use crate::sys::clock;
use crate::sys::os_thread::OsThread;
use std::cell::{Cell, UnsafeCell};
use std::io;
use std::panic::Location;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering::*};
use std::task::Waker;

/// Runs a goroutine's closure, or drops it if there is an error, and leaves the result in the payload.
pub type Body = unsafe fn(&Task, Option<SpawnError>) -> RunResult;

/// What is to become of a goroutine whose body has returned.
#[derive(Clone, Copy, PartialEq)]
pub enum RunResult {
    End,
    /// This and `Rest` are for a sliced task, which keeps its closure.
    Requeue,
    Rest,
}

/// Why a goroutine ends without having started.
pub enum SpawnError {
    Killed,
    /// There was no stack for it, or the runtime has its most goroutines.
    Failed(Box<io::Error>),
}

/// What a spawn decides about its task.
pub struct TaskSettings {
    pub site: Option<&'static Location<'static>>,
    pub body: Body,
    pub label: Label,
    pub stack_size: StackSize,
    pub priority: Priority,
}

/// The default is a task that is not in use. What a wake-up and a switch need is in its first cache line.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Task {
    join_state: JoinState,
    pub wait_state: WaitState,
    /// The goroutine is inside `blocking`.
    pub is_blocking: AtomicBool,
    pub flags: TaskFlags,
    pub slicing: Slicing,
    /// This, `scheduler` and the fields from `id` to `label` are written before the task begins, and are constant after that.
    stack_size: Cell<StackSize>,
    /// A sliced task's count of handles.
    pub handles: AtomicU32,
    /// Null unless this is a goroutine. The scheduler lasts until the goroutine has ended.
    scheduler: Cell<Option<NonNull<()>>>,
    /// Null until the goroutine starts.
    fiber: AtomicPtr<Fiber>,
    id: Cell<u64>,
    body: Cell<Option<Body>>,
    site: Cell<Option<&'static Location<'static>>>,
    label: UnsafeCell<Label>,
    /// A goroutine's closure and then its result, as `join_state` decides, and in between a message that is
    /// [handed](super::Outcome::handed) to it. A thread's parker. A proxy's waker.
    pub payload: Payload,
}

// SAFETY: each field is atomic, or has one user at a time as its comment says.
unsafe impl Sync for Task {}

impl Task {
    /// Makes it a goroutine, with one reference for itself and one for its join handle.
    ///
    /// # Safety
    /// The task is the caller's and is not in use. The payload holds what the body expects.
    #[inline(always)]
    pub unsafe fn begin(&self, scheduler: NonNull<()>, id: u64, settings: TaskSettings) {
        self.stack_size.set(settings.stack_size);
        self.site.set(settings.site);
        self.body.set(Some(settings.body));
        self.flags.reset(settings.priority);
        // SAFETY: nobody else reads the label yet, and `clear` left it empty.
        unsafe { self.label.get().write(settings.label) };
        self.fiber.store(null_mut(), Relaxed);
        self.identify(Some(scheduler), id);
        self.join_state.begin();
    }

    /// Makes it the task of the calling thread, with one reference.
    ///
    /// # Safety
    /// The task is the caller's and is not in use.
    pub unsafe fn begin_thread(&self, id: u64) {
        // SAFETY: the payload of a task that is not in use is empty.
        unsafe { self.payload.put(Payload::pack(ThreadParker::default())) };
        self.site.set(None);
        self.flags.reset(Priority::Normal);
        self.identify(None, id);
        self.join_state.begin_done();
    }

    #[inline(always)]
    fn identify(&self, scheduler: Option<NonNull<()>>, id: u64) {
        self.scheduler.set(scheduler);
        self.id.set(id);
        self.wait_state.reset();
    }

    /// Drops what the task still owns, so that it can be used again.
    ///
    /// # Safety
    /// The caller has released the last reference, and the payload holds no closure or result.
    #[inline(always)]
    pub unsafe fn clear(&self) {
        // SAFETY: without references the task is the caller's alone, and a thread's holds its parker until now.
        unsafe {
            *self.label.get() = Label::default();
            if self.is_thread() {
                drop(self.payload.take::<ThreadParker>());
            }
        }
    }

    /// A task that waits in place of a goroutine or thread, and may be on a stack. Ending its one wait wakes `waker`,
    /// which is the runtime's own and takes only spin locks. If nobody does, `take_proxy_waker` must be called.
    pub fn proxy(waker: Waker) -> Self {
        let proxy = Self::default();
        // SAFETY: the payload of a new task is empty.
        unsafe { proxy.payload.put(Payload::pack(waker)) };
        proxy
    }

    /// Every other task has an id.
    pub fn is_proxy(&self) -> bool {
        self.id() == 0
    }

    /// # Safety
    /// This is a proxy, whose wait the caller has ended.
    pub unsafe fn take_proxy_waker(&self) -> Waker {
        // SAFETY: only one caller ends the wait, and the payload holds the waker until then.
        unsafe { self.payload.take() }
    }

    /// # Safety
    /// This is the task of a plain thread.
    pub unsafe fn thread_parker(&self) -> &ThreadParker {
        // SAFETY: the payload holds the parker until `clear`.
        unsafe { self.payload.get() }
    }

    /// # Safety
    /// The task is a plain thread's or a proxy, and the caller has ended its wait. It may be gone once this returns.
    #[inline(never)]
    pub(super) unsafe fn wake_thread(task: NonNull<Self>) {
        // SAFETY: the waiter stays until it is woken, which is the last thing that either branch does.
        unsafe {
            match task.as_ref().is_proxy() {
                true => task.as_ref().take_proxy_waker().wake(),
                false => ThreadParker::unpark(task.as_ref().thread_parker()),
            }
        }
    }

    /// # Safety
    /// The caller changes the state only as the holder of a reference may, and keeps to the protocol of `JoinState`.
    #[inline(always)]
    pub unsafe fn join_state(&self) -> &JoinState {
        &self.join_state
    }

    /// A plain thread's task counts as ended.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.join_state.is_done()
    }

    pub fn id(&self) -> u64 {
        self.id.get()
    }

    pub fn label(&self) -> &Label {
        // SAFETY: the label is constant while there is a reference.
        unsafe { &*self.label.get() }
    }

    pub fn name(&self) -> Option<&str> {
        self.label().name()
    }

    pub fn site(&self) -> Option<&'static Location<'static>> {
        self.site.get()
    }

    /// Whether this is no goroutine.
    #[inline(always)]
    pub fn is_thread(&self) -> bool {
        self.scheduler.get().is_none()
    }

    #[inline(always)]
    pub fn scheduler_address(&self) -> Option<NonNull<()>> {
        self.scheduler.get()
    }

    #[inline(always)]
    pub fn stack_size(&self) -> StackSize {
        self.stack_size.get()
    }

    /// Whether it is a sliced task that waits to be asked for a slice.
    pub fn is_resting(&self) -> bool {
        self.wait_state.is_resting()
    }

    /// The state is derived, so that a switch need not write to the task, which lies among those of other Ps.
    pub fn state(&self) -> State {
        self.with_fiber(|fiber| self.state_on(fiber)).unwrap_or_else(|| match self.is_thread() {
            true if self.wait_state.is_waiting() => State::Waiting,
            true => State::Running,
            false => State::Dead,
        })
    }

    fn state_on(&self, fiber: Option<&Fiber>) -> State {
        match fiber.map(Fiber::is_suspended) {
            None => State::Idle,
            _ if self.wait_state.is_waiting() => State::Waiting,
            Some(true) => State::Runnable,
            _ if self.is_blocking.load(Relaxed) => State::Syscall,
            _ => State::Running,
        }
    }

    /// The thread that a goroutine is on, or was on last.
    pub fn os_thread(&self) -> Option<OsThread> {
        // SAFETY: `with_fiber` has found the fiber in use, and keeps it from being freed.
        self.with_fiber(|fiber| unsafe { fiber?.os_thread() })?
    }

    pub fn last_wait(&self) -> Option<LastWait> {
        self.with_fiber(|fiber| last_wait_on(fiber?))?
    }

    /// If the goroutine is parked, does [`Fiber::walk`] and returns what it waits for.
    pub fn walk(&self, addresses: &mut Vec<usize>) -> Option<Option<LastWait>> {
        self.wait_state.hold(|| {
            // SAFETY: nobody can end the wait, and until then the goroutine neither goes on, nor ends, nor gives up
            // its fiber. One that has a fiber has run on it.
            unsafe {
                let fiber = self.fiber()?.as_ref();
                fiber.walk(addresses).then(|| last_wait_on(fiber))
            }
        })?
    }

    /// The goroutine's wait for a lock, if it is in one.
    pub fn lock_wait(&self) -> Option<LockWait> {
        // SAFETY: nobody can end the wait, and until then the goroutine keeps its fiber. A fiber that has run a goroutine
        // has its own `WaitInfo` attached.
        let look = || unsafe { self.fiber()?.as_ref().attachment().cast::<WaitInfo>().as_ref()?.lock_wait() };
        self.wait_state.hold(look)?
    }

    /// A goroutine's state, and its wait if it is in one.
    pub fn state_and_wait(&self) -> (State, Option<LastWait>) {
        let look = |fiber: Option<&Fiber>| {
            let state = self.state_on(fiber);
            let wait = fiber.filter(|_| state == State::Waiting).and_then(|fiber| {
                // A goroutine notes the time only as it leaves its stack.
                let since = (!fiber.is_suspended()).then(clock::now);
                last_wait_on(fiber).map(|wait| LastWait { since: since.unwrap_or(wait.since), ..wait })
            });
            (state, wait)
        };
        self.with_fiber(look).unwrap_or((State::Dead, None))
    }

    /// Returns `None` if the goroutine has ended. It may end during `look`, and its fiber then serve another.
    fn with_fiber<R>(&self, look: impl FnOnce(Option<&Fiber>) -> R) -> Option<R> {
        Fiber::while_none_is_freed(|| {
            // SAFETY: a fiber is not retired before its goroutine has ended or let go of it.
            (!self.has_ended()).then(|| look(self.fiber().map(|fiber| unsafe { fiber.as_ref() })))
        })
    }

    #[inline(always)]
    pub fn fiber(&self) -> Option<NonNull<Fiber>> {
        NonNull::new(self.fiber.load(Acquire))
    }

    pub fn has_started(&self) -> bool {
        self.fiber().is_some()
    }

    /// # Safety
    /// The caller is the goroutine. It runs on `fiber` from now on, or without one has returned from a slice.
    #[inline(always)]
    pub unsafe fn set_fiber(&self, fiber: Option<NonNull<Fiber>>) {
        self.fiber.store(fiber.map_or(null_mut(), NonNull::as_ptr), Release);
    }

    /// # Safety
    /// The caller has the goroutine's `Runnable`, and its body has not returned `RunResult::End`.
    #[inline(always)]
    pub unsafe fn run(&self, error: Option<SpawnError>) -> RunResult {
        // SAFETY: `begin` has set the body, and the payload holds what that expects.
        unsafe { self.body.get().unwrap_unchecked()(self, error) }
    }
}

fn last_wait_on(fiber: &Fiber) -> Option<LastWait> {
    // SAFETY: a fiber that has run a goroutine has the address of its own `WaitInfo` attached, which lasts as long.
    unsafe { fiber.attachment().cast::<WaitInfo>().as_ref()?.read() }
}
