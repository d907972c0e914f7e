//! The fast backend: the `context` crate switches stacks, and the thread pointer is switched with them.
//!
//! A fiber's thread pointer never changes, so the address of a thread-local stays right across any switch.

mod arch;
mod c_library;
pub mod executable;
mod guard_set;
pub mod host;
pub mod prefetch;
mod self_test;
mod stack;
pub mod stale_pages;

pub use arch::FloatModes;
#[cfg(feature = "tracing")]
pub use c_library::destroy_thread_locals_first_used_in;
#[cfg(target_env = "musl")]
pub use c_library::holds_file_lock;
pub use c_library::own_stack;

use super::{Carrier, Entry, Kind, StackSize, overflow, segment};
use crate::sys::cache::LINE;
use c_library::ControlBlock;
use context::{Context, Transfer};
use host::Host;
use stack::Stack;
use std::cell::Cell;
use std::io;
use std::mem::transmute;
use std::ptr::{NonNull, null};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The fields that each switch or goroutine needs come first.
#[repr(C)]
pub struct Fiber {
    /// Dropped before the stack, in whose slot it lies.
    control_block: ControlBlock,
    /// Which OS thread the control block describes. Unlike a thread's id or address, the number is never reused.
    thread_serial: Cell<u64>,
    listing: stale_pages::Listing,
    /// That thread's carrier, to which a fiber that ends goes back.
    carrier: Cell<*const Carrier>,
    /// And the thread itself.
    host: Cell<Host>,
    /// The last fiber that this one brought to its thread. A new fiber learns its own address here.
    newcomer: Cell<*const super::Fiber>,
    /// A home has neither.
    own: Option<(Stack, Entry)>,
}

/// Checks every assumption, and tells why fibers cannot be used if one fails.
pub fn prepare(force_mprotect: bool) -> io::Result<()> {
    arch::check().map_err(io::Error::other)?;
    c_library::prepare()?;
    stack::prepare(force_mprotect).map_err(|error| crate::sys::blame(error, "cannot map memory"))?;
    self_test::run()?;
    crate::sys::fork::in_each_child(host::after_fork)
}

pub fn home() -> Fiber {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    Fiber::new(ControlBlock::of_this_thread(), THREADS.fetch_add(1, Relaxed), Host::this_thread(), None)
}

/// From one to `most`.
pub fn create(stack_size: StackSize, entry: Entry, most: usize) -> io::Result<Vec<NonNull<super::Fiber>>> {
    let mut fibers = Stack::batch(stack_size, extra(), most)?.into_iter().map(|stack| build(stack, stack_size, entry));
    let first = fibers.next().expect("a batch is not empty")?;
    Ok(fibers.map_while(Result::ok).chain([first]).collect())
}

fn build(stack: Stack, stack_size: StackSize, entry: Entry) -> io::Result<NonNull<super::Fiber>> {
    // SAFETY: the stack has room for `extra` below its top, and outlives the control block. What lies between its
    // bottom and the header is this fiber's alone. A `Context` is one non-null pointer.
    unsafe {
        let (control_block, rest) = ControlBlock::build(stack.bottom(), stack.top())?;
        let header = rest.map_addr(|address| address & !(LINE - 1)).sub(HEADER).cast::<super::Fiber>();
        let context = Context::new(&context::stack::Stack::new(header.cast(), stack.bottom().cast()), BOTTOM_FRAME);
        let fiber = Fiber::new(control_block, 0, Host::NONE, Some((stack, entry)));
        header.write(super::Fiber::with(Kind::Native(fiber), stack_size));
        (*header).resume_point.set(transmute::<Context, NonNull<()>>(context));
        prefetch::count_fiber();
        Ok(NonNull::new_unchecked(header))
    }
}

/// The fiber's header lies between its control block and its frames, where it shares their pages and no other
/// fiber's cache lines.
const HEADER: usize = size_of::<super::Fiber>().next_multiple_of(LINE);

/// What a slot holds besides frames.
fn extra() -> usize {
    c_library::footprint() + LINE + HEADER
}

impl Fiber {
    fn new(control_block: ControlBlock, thread_serial: u64, host: Host, own: Option<(Stack, Entry)>) -> Self {
        Self {
            control_block,
            thread_serial: Cell::new(thread_serial),
            carrier: Cell::new(null()),
            host: Cell::new(host),
            newcomer: Cell::new(null()),
            listing: stale_pages::Listing::new(),
            own,
        }
    }

    /// # Safety
    /// As for [`super::Fiber::trim`].
    pub unsafe fn trim(&self) {
        if let Some((stack, _)) = &self.own {
            // SAFETY: the entry function's frames are far smaller than what is kept.
            unsafe { stack.trim(extra() + (64 << 10)) }
        }
    }

    #[inline(always)]
    fn moving_guard(&self) -> Option<&stack::MovingGuard> {
        self.own.as_ref()?.0.moving_guard()
    }
}

/// # Safety
/// The process uses this backend.
#[inline(always)]
unsafe fn native(fiber: &super::Fiber) -> &Fiber {
    match &fiber.kind {
        Kind::Native(fiber) => fiber,
        // SAFETY: the caller's promise.
        Kind::Thread(_) => unsafe { std::hint::unreachable_unchecked() },
    }
}

/// # Safety
/// As for [`super::switch`].
#[inline(always)]
pub unsafe fn switch(carrier: &Carrier, from: &super::Fiber, to: &super::Fiber) {
    // SAFETY: the caller runs on `from` and owns `to`, so both control blocks are its to write, and the resume point
    // is a live context. Whoever switches back passes itself as the data, as is done here.
    unsafe {
        let (old, new) = (native(from), native(to));
        if stack::guards_move()
            && let Some(guard) = new.moving_guard()
        {
            guard.enter_or_abort();
        }
        if new.thread_serial.get() != old.thread_serial.get() {
            bring_over(carrier, old, to);
        }
        carrier.signal_stack.keep_installed();
        let context = to.resume_point.take();
        new.control_block.take_over(&old.control_block);
        let (context, left) = arch::switch(new.control_block.thread_pointer(), context, from);
        release(context, left);
    }
}

/// # Safety
/// As for [`super::Fiber::begin_use`], and the fiber is this backend's.
#[inline(always)]
pub unsafe fn begin_use(fiber: &super::Fiber) {
    // SAFETY: a running fiber is carried by the carrier that last resumed it.
    unsafe { (*fiber.carrier.get()).signal_stack.keep_installed() };
    stale_pages::note_use(fiber);
}

/// Has the fiber end, and frees it.
///
/// # Safety
/// The caller is the carrier's home, and owns the fiber, which is suspended and has been told to end.
pub unsafe fn retire(carrier: &Carrier, fiber: NonNull<super::Fiber>) {
    // SAFETY: the caller's promises. The fiber switches back when it has ended, and nothing runs on it after that.
    unsafe {
        stale_pages::forget(fiber.as_ref());
        switch(carrier, carrier.home(), fiber.as_ref());
        drop(fiber.read());
        prefetch::forget_fiber();
    }
}

/// Prepares a fiber that last ran on another thread, or never.
///
/// # Safety
/// As for [`switch`], with `old` as the caller.
#[cold]
unsafe fn bring_over(carrier: &Carrier, old: &Fiber, to: &super::Fiber) {
    // SAFETY: as in `switch`.
    unsafe {
        let new = native(to);
        new.thread_serial.set(old.thread_serial.get());
        new.carrier.set(carrier);
        new.host.set(old.host.get());
        new.control_block.describe(&native(carrier.home()).control_block);
    }
    old.newcomer.set(to);
}

/// The first act after a switch: lets go of the fiber that was left.
///
/// # Safety
/// Both are from the switch that has just resumed the caller.
#[inline(always)]
unsafe fn release(context: *mut (), left: *const super::Fiber) {
    // SAFETY: a fiber is not freed before its resume point is set, and the context that the switch made is not null.
    unsafe {
        if stack::guards_move()
            && let Some(guard) = native(&*left).moving_guard()
        {
            guard.leave();
        }
        (*left).resume_point.set(NonNull::new_unchecked(context));
    }
}

#[cfg(target_env = "gnu")]
const BOTTOM_FRAME: extern "C" fn(Transfer) -> ! = start;
#[cfg(target_env = "musl")]
const BOTTOM_FRAME: extern "C" fn(Transfer) -> ! = arch::call_start;

/// The first function of every fiber.
extern "C" fn start(transfer: Transfer) -> ! {
    // SAFETY: only `switch` resumes a fiber. It passes the fiber that it leaves, and it has brought this one over,
    // since no thread's serial is 0. A fiber is told to end by a home, which waits for it to switch back.
    unsafe {
        let left = transfer.data as *const super::Fiber;
        let this = NonNull::new_unchecked(native(&*left).newcomer.get().cast_mut());
        release(transmute::<Context, *mut ()>(transfer.context), left);
        let fiber = this.as_ref();
        let (stack, entry) = native(fiber).own.as_ref().unwrap_unchecked();
        host::begin(native(fiber));
        overflow::watch(stack.guard(), fiber.stack_size);
        segment::set_bounds(stack.bottom().addr(), this.addr().get() - stack.bottom().addr());
        c_library::begin_thread();
        if let Some(carrier) = NonNull::new(fiber.carrier.get().cast_mut()) {
            entry(this, carrier);
        }
        // On this stack and with these thread-locals, so that a destructor may do all that a thread's may.
        c_library::end_thread();
        let carrier = &*native(fiber).carrier.get();
        switch(carrier, fiber, carrier.home());
    }
    unreachable!("a fiber that has ended is not resumed")
}
