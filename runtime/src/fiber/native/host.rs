//! A fiber's visit to the thread that runs it, its host: a call that is made on that thread's own control block.
//!
//! While a fiber runs, its host is suspended in a switch, so the host's thread-locals and the rest of its stack are
//! free, and to the host a visit is like a call from where it stands. A visitor counts as a plain thread and cannot
//! switch. It may become the home of a further carrier, whose fibers then visit the same host.

use super::arch;
use super::c_library::ControlBlock;
use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::{NonNull, null_mut};

thread_local! {
    /// In a fiber's block: that fiber.
    static THIS: Cell<Option<NonNull<super::Fiber>>> = const { Cell::new(None) };
    /// In a thread's block: the thread pointer of the fiber that is visiting.
    static VISITOR: Cell<*mut u8> = const { Cell::new(null_mut()) };
}

#[derive(Clone, Copy)]
pub struct Host {
    thread_pointer: *mut u8,
    visitor: *const Cell<*mut u8>,
}

impl Host {
    /// That of a fiber which has never run.
    pub const NONE: Self = Self { thread_pointer: null_mut(), visitor: std::ptr::null() };

    pub fn this_thread() -> Self {
        Self { thread_pointer: arch::thread_pointer(), visitor: VISITOR.with(std::ptr::from_ref) }
    }
}

/// The caller is `fiber`.
pub fn begin(fiber: &super::Fiber) {
    THIS.set(Some(fiber.into()));
}

#[inline(always)]
fn this() -> Option<&'static super::Fiber> {
    // SAFETY: a fiber's header outlives all that runs on its block. Unlike `get`, this is inlined into other crates.
    THIS.try_with(Cell::get).ok().flatten().map(|fiber| unsafe { fiber.as_ref() })
}

/// Calls `f` with the host's thread-locals, on the caller's stack. On a plain thread it just calls `f`.
///
/// # Safety
/// `f` does not unwind, and neither it nor its result holds anything that may not be sent to another thread.
#[inline(always)]
pub unsafe fn with_thread_locals<T>(f: impl FnOnce() -> T) -> T {
    let Some(fiber) = this() else { return f() };
    // SAFETY: whoever resumed the fiber told it of its host, whose block lasts as long as the thread, and on which
    // nothing else can run now.
    unsafe {
        let (own, host) = (&fiber.control_block, fiber.host.get());
        let thread = ManuallyDrop::new(ControlBlock::at(host.thread_pointer));
        let earlier = (*host.visitor).replace(own.thread_pointer());
        thread.take_over(own);
        let result = call_on(host.thread_pointer, own.thread_pointer(), f);
        own.take_over(&thread);
        (*host.visitor).set(earlier);
        result
    }
}

/// Calls `f` on the stack that [`free_stack`] gave.
///
/// # Safety
/// The fiber that asked has not switched since, and `f` does not unwind.
pub unsafe fn on_stack<T>(top: *mut u8, f: impl FnOnce() -> T) -> T {
    // SAFETY: the stack is unused below `top`, and ends in its thread's guard. Here `psm` needs only the sum of the
    // base and the size.
    unsafe { psm::on_stack(top, 0, f) }
}

/// Where the unused part of the host's stack begins, if the caller is a fiber.
pub fn free_stack() -> Option<*mut u8> {
    /// What a function may use below its stack pointer.
    const RED_ZONE: usize = 128;
    // SAFETY: a running fiber is carried by the carrier that last brought it over.
    let home = unsafe { (*this()?.carrier.get()).home() };
    // A suspended context is its stack pointer.
    Some(home.resume_point.peek().cast::<u8>().wrapping_sub(RED_ZONE).map_addr(|address| address & !15))
}

/// The handler for the child of a `fork`. A fiber that has called that is the only thread there, and has no host.
pub(super) extern "C" fn after_fork() {
    if let Some((own, thread)) = leave_host() {
        // SAFETY: this is that handler.
        unsafe { own.succeed(&thread) }
    }
}

/// # Safety
/// The caller is the fiber whose visit has forked, in the child.
pub unsafe fn return_from_fork() {
    if let Some((own, thread)) = leave_host() {
        // SAFETY: the caller's promise.
        unsafe { own.outlive_fork(&thread) }
    }
}

fn leave_host() -> Option<(&'static ControlBlock, ControlBlock)> {
    let fiber = this()?;
    THIS.set(None);
    Some((&fiber.control_block, ControlBlock::at(fiber.host.get().thread_pointer)))
}

/// For a signal handler: calls `f` with the thread-locals of the fiber that is visiting the caller, if one is.
///
/// # Safety
/// `f` does not unwind or allocate.
pub unsafe fn with_visitor(f: impl FnOnce()) {
    let visitor = VISITOR.get();
    if !visitor.is_null() {
        // SAFETY: the visitor waits for its visit to end, on this thread.
        unsafe { call_on(visitor, arch::thread_pointer(), f) }
    }
}

/// # Safety
/// As for [`arch::call_on`], and `f` does not unwind.
#[inline(always)]
unsafe fn call_on<F: FnOnce() -> T, T>(thread_pointer: *mut u8, own: *mut u8, f: F) -> T {
    let mut call = Call { f: ManuallyDrop::new(f), result: MaybeUninit::uninit() };
    // SAFETY: the caller's promises. The call is made once, and leaves its result.
    unsafe {
        arch::call_on(thread_pointer, own, &mut call);
        call.result.assume_init()
    }
}

struct Call<F, T> {
    f: ManuallyDrop<F>,
    result: MaybeUninit<T>,
}

impl<F: FnOnce() -> T, T> arch::Callee for Call<F, T> {
    unsafe extern "C" fn call(&mut self) {
        // SAFETY: this is called once.
        self.result.write(unsafe { ManuallyDrop::take(&mut self.f) }());
    }
}
