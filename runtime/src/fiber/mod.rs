//! Fibers: a stack, a set of thread-locals and a place to resume. This is the only room that switches between them.
//!
//! The compiler keeps a thread-local's address across calls, and safe code may hold a borrow of one while it waits.
//! If a fiber borrowed its thread's thread-locals and then resumed on another thread, it would share them with
//! whatever ran on the first. So every fiber has thread-locals of its own, by one of two means that the scheduler
//! cannot tell apart:
//!
//! - [`native`] gives it a thread control block of the C library, and switches the thread pointer with the stack;
//! - [`threads`] makes it an OS thread, which runs only while it holds a baton.
//!
//! A [`Carrier`] is one line of execution, which passes from fiber to fiber. Its home is the thread that made it.

#[cfg(fibers)]
mod native;
#[cfg(not(fibers))]
#[path = "no_native.rs"]
mod native;
mod overflow;
mod resume_point;
pub mod segment;
mod signal_stack;
mod stack_size;
mod threads;
pub mod visit;
mod walk;

#[cfg(feature = "tracing")]
pub use native::destroy_thread_locals_first_used_in;
#[cfg(all(fibers, target_env = "musl"))]
pub use native::holds_file_lock;
pub use native::prefetch;
pub use native::stale_pages::trim_some as trim_stale_pages;
pub use overflow::Describe;
pub use stack_size::StackSize;

use crate::sys::{self, invalid, os_thread::OsThread, sync::Mutex};

use resume_point::ResumePoint;
use signal_stack::SignalStack;
use std::cell::UnsafeCell;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::*};

/// How goroutines get their stacks and thread-locals in this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Stacks that are switched in user space: Linux with glibc 2.34 or later, on x86-64 and aarch64, or with
    /// musl on x86-64.
    Fibers,
    /// An OS thread stands in for each started goroutine. It works everywhere, and is slow.
    Threads,
}

static BACKEND: OnceLock<Backend> = OnceLock::new();

/// Chooses the backend, once. Must precede every other use of this room.
pub fn prepare(describe: Describe) -> io::Result<Backend> {
    static CHOOSING: Mutex<()> = Mutex::new(());
    sys::fork::check("start a runtime")?;
    let _alone = CHOOSING.lock();
    match BACKEND.get() {
        Some(&backend) => Ok(backend),
        None => choose(describe).inspect(|&backend| _ = BACKEND.set(backend)),
    }
}

fn choose(describe: Describe) -> io::Result<Backend> {
    let guards = setting("GMP_GUARDS", ["markers", "mprotect"])?;
    let asked = setting("GMP_BACKEND", ["fibers", "threads"])?;
    sys::library::keep_loaded();
    sys::fork::watch()?;
    overflow::install(describe);
    if asked == Some("threads") {
        return Ok(Backend::Threads);
    }
    let Err(why) = native::prepare(guards == Some("mprotect")) else { return Ok(Backend::Fibers) };
    // The checks need threads and a stack. A shortage of those may pass, and must not decide for the whole process.
    if matches!(why.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory) {
        return Err(why);
    }
    if asked.is_some() {
        return Err(invalid(format!("GMP_BACKEND is \"fibers\", which cannot work here: {why}")));
    }
    // Other systems have only this backend, so their users could do nothing about it.
    if cfg!(target_os = "linux") {
        sys::report(format_args!(
            "each goroutine will use an OS thread, which is slow: {why} (GMP_BACKEND=threads hides this)"
        ));
    }
    Ok(Backend::Threads)
}

fn setting(name: &str, choices: [&'static str; 2]) -> io::Result<Option<&'static str>> {
    let Some(value) = sys::env::variable(name) else { return Ok(None) };
    let malformed = || invalid(format!("{name} is {value:?}; it must be {:?} or {:?}", choices[0], choices[1]));
    choices.into_iter().find(|&choice| value == choice).map(Some).ok_or_else(malformed)
}

fn is_native() -> bool {
    matches!(BACKEND.get(), Some(Backend::Fibers))
}

/// What a fiber runs, given itself and its first carrier. It returns when a switch brings it no carrier, which
/// [`Fiber::retire`] arranges.
pub type Entry = unsafe fn(NonNull<Fiber>, NonNull<Carrier>);

/// What a switch needs comes first, and with the start of `kind` it fills one cache line.
#[repr(C)]
pub struct Fiber {
    resume_point: ResumePoint,
    /// Written by whoever resumes the fiber, and read by the fiber. Null tells it to end.
    carrier: CarrierSlot,
    stack_size: StackSize,
    /// Those of the thread that made it.
    float_modes: native::FloatModes,
    kind: Kind,
    /// The scheduler's to use.
    attachment: AtomicPtr<()>,
}

/// It is atomic only for the sake of [`Fiber::os_thread`]. The switch orders every other use.
#[derive(Default)]
struct CarrierSlot(AtomicPtr<Carrier>);

impl CarrierSlot {
    #[inline(always)]
    fn get(&self) -> *const Carrier {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    fn set(&self, carrier: *const Carrier) {
        self.0.store(carrier.cast_mut(), Release);
    }
}

enum Kind {
    Native(native::Fiber),
    Thread(threads::Fiber),
}

impl Fiber {
    fn with(kind: Kind, stack_size: StackSize) -> Self {
        Self {
            resume_point: ResumePoint::new(),
            carrier: CarrierSlot::default(),
            attachment: AtomicPtr::default(),
            stack_size,
            float_modes: native::FloatModes::get(),
            kind,
        }
    }

    /// Makes a suspended fiber, or up to `most` if that is cheaper for each. They live until [`Fiber::retire`].
    pub fn create(stack_size: StackSize, entry: Entry, most: usize) -> io::Result<Vec<NonNull<Fiber>>> {
        if is_native() {
            native::create(stack_size, entry, most).map_err(|error| stack_size.blame(error))
        } else {
            threads::create(stack_size, entry).map(|fiber| vec![fiber])
        }
    }

    /// For one who has a pointer to a fiber, and finds inside `look` that it is still in use.
    pub fn while_none_is_freed<R>(look: impl FnOnce() -> R) -> R {
        static LOOKING: Mutex<()> = Mutex::new(());
        let _looking = LOOKING.lock();
        look()
    }

    pub fn is_a_thread() -> bool {
        !is_native()
    }

    #[inline]
    pub fn stack_size(&self) -> StackSize {
        self.stack_size
    }

    /// The caller is this fiber, and `attachment` is the thread-local that it uses most.
    pub fn attach(&self, attachment: *const ()) {
        prefetch::learn_offsets(self, attachment);
        self.attachment.store(attachment.cast_mut(), Relaxed);
    }

    pub fn attachment(&self) -> *const () {
        self.attachment.load(Relaxed)
    }

    /// # Safety
    /// The caller has the right to resume the fiber, so nobody else writes this.
    pub unsafe fn last_carrier(&self) -> *const Carrier {
        self.carrier.get()
    }

    /// The thread that runs the fiber, or that ran it last.
    ///
    /// # Safety
    /// The caller has found the fiber in use within [`Fiber::while_none_is_freed`], and is still in there.
    pub unsafe fn os_thread(&self) -> Option<OsThread> {
        // SAFETY: a scheduler retires its fibers before its carriers go. The load pairs with `CarrierSlot::set`.
        unsafe { self.carrier.0.load(Acquire).as_ref() }.map(Carrier::os_thread)
    }

    /// Whether the fiber has wholly left its last carrier. A fiber makes itself known to others before it switches
    /// away, so whoever means to resume it must see this first.
    #[inline]
    pub fn is_suspended(&self) -> bool {
        self.resume_point.is_set()
    }

    /// The caller must not be a fiber that someone may be waiting for in turn.
    pub fn wait_until_suspended(&self) {
        self.resume_point.wait();
    }

    /// Call this before each goroutine, so that it does not suffer from what an earlier one has left behind.
    ///
    /// # Safety
    /// The caller is this fiber.
    #[inline(always)]
    pub unsafe fn begin_use(&self) {
        self.float_modes.restore();
        if let Kind::Native(_) = self.kind {
            // SAFETY: the caller's promise.
            unsafe { native::begin_use(self) }
        }
    }

    /// Returns the deep part of the stack to the OS.
    ///
    /// # Safety
    /// Until this returns, the fiber runs nothing but its entry function's own frames.
    pub unsafe fn trim(&self) {
        if let Kind::Native(fiber) = &self.kind {
            // SAFETY: the caller's promise.
            unsafe { fiber.trim() }
        }
    }

    /// Has the fiber return from its entry function and run its thread-locals' destructors, then frees it. Those are
    /// user code, and may block the calling thread, which must be a plain one.
    ///
    /// # Safety
    /// The caller owns the fiber, which is suspended, or about to be, in its entry function's own frames.
    pub unsafe fn retire(fibers: impl IntoIterator<Item = NonNull<Fiber>>) {
        signal_stack::note_retirement();
        let carrier = Carrier::new();
        // SAFETY: nobody else knows this carrier.
        let _attached = unsafe { carrier.attach() };
        for fiber in fibers {
            // Any later look finds that the fiber is no longer in use.
            Self::while_none_is_freed(|| ());
            // SAFETY: the caller owns the fiber. Each backend returns only when nothing runs on it any more.
            unsafe {
                fiber.as_ref().wait_until_suspended();
                fiber.as_ref().carrier.set(ptr::null());
                match &fiber.as_ref().kind {
                    Kind::Native(_) => native::retire(&carrier, fiber),
                    Kind::Thread(thread) => {
                        thread.finish();
                        drop(Box::from_raw(fiber.as_ptr()));
                    }
                }
            }
        }
    }
}

pub struct Carrier {
    /// The thread's own stack, as a fiber. Written by [`Carrier::attach`] alone.
    home: UnsafeCell<Option<Fiber>>,
    /// The OS thread that does the running now.
    os_thread: AtomicI32,
    signal_stack: SignalStack,
}

// SAFETY: `os_thread` is atomic, and only unsafe functions reach the rest, for the one who is being carried.
unsafe impl Sync for Carrier {}
// SAFETY: between two attachments it holds nothing that is tied to a thread.
unsafe impl Send for Carrier {}

impl Carrier {
    pub fn new() -> Self {
        Self { home: UnsafeCell::new(None), os_thread: AtomicI32::new(0), signal_stack: SignalStack::default() }
    }

    /// Makes the calling thread the carrier's home, until the result is dropped.
    ///
    /// # Safety
    /// The carrier is not attached, and the caller is a plain thread.
    pub unsafe fn attach(&self) -> impl Sized {
        let kind = if is_native() { Kind::Native(native::home()) } else { Kind::Thread(threads::home()) };
        // SAFETY: nothing is being carried, so nothing refers to `home`.
        unsafe { *self.home.get() = Some(Fiber::with(kind, StackSize::DEFAULT)) };
        self.os_thread.store(OsThread::current().0, Relaxed);
        self.signal_stack.install()
    }

    /// # Safety
    /// The carrier is attached, and is carrying the caller.
    #[inline]
    pub unsafe fn home(&self) -> &Fiber {
        // SAFETY: `attach` has filled it, and cannot run again meanwhile.
        unsafe { (*self.home.get()).as_ref().unwrap_unchecked() }
    }

    pub fn os_thread(&self) -> OsThread {
        OsThread(self.os_thread.load(Relaxed))
    }
}

/// Suspends `from` and resumes `to`. Returns the carrier on which `from` is resumed in its turn, or none if it is to
/// end. This is the one switch point.
///
/// # Safety
/// `from` is the caller, and `carrier` is carrying it. The caller alone has the right to resume `to`, and has seen
/// it suspended; a home is resumed only by its own carrier, and is always suspended when it is not running.
#[inline(always)]
pub unsafe fn switch(carrier: NonNull<Carrier>, from: &Fiber, to: &Fiber) -> Option<NonNull<Carrier>> {
    to.carrier.set(carrier.as_ptr());
    // SAFETY: the caller's promises. All fibers of a process are of one kind.
    unsafe {
        match from.kind {
            Kind::Native(_) => native::switch(carrier.as_ref(), from, to),
            Kind::Thread(_) => threads::switch(carrier.as_ref(), from, to),
        }
    }
    NonNull::new(from.carrier.get().cast_mut())
}
