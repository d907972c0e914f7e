//! The backend that works everywhere: a fiber is an OS thread, and a switch passes a baton.

use super::{Carrier, Entry, Kind, SignalStack, StackSize, native, overflow, segment};
use crate::sys::bare_thread::BareThread;
use crate::sys::kernel::{Condvar, Mutex};
use crate::sys::os_thread::OsThread;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};

pub struct Fiber(Arc<Baton>);

/// Not `thread::park`, whose token belongs to the user's code on this thread.
#[derive(Default)]
struct Baton {
    held: Mutex<bool>,
    passed: Condvar,
    fiber: AtomicPtr<super::Fiber>,
    os_thread: AtomicI32,
    thread: Mutex<Option<BareThread>>,
}

impl Baton {
    fn pass(&self) {
        *self.held.lock() = true;
        self.passed.notify_one();
    }

    fn receive(&self) {
        let mut held = self.held.lock();
        while !std::mem::take(&mut *held) {
            held = self.passed.wait(held);
        }
    }
}

impl Fiber {
    pub fn finish(&self) {
        self.0.pass();
        let thread = self.0.thread.lock().take();
        thread.expect("a fiber ends once").join();
    }
}

pub fn home() -> Fiber {
    Fiber(Arc::new(Baton { os_thread: AtomicI32::new(OsThread::current().0), ..Baton::default() }))
}

pub fn create(stack_size: StackSize, entry: Entry) -> io::Result<NonNull<super::Fiber>> {
    /// The C library takes the thread-locals out of the stack, and its frames lie above ours.
    const OVERHEAD: usize = 32 << 10;
    let baton = Arc::new(Baton::default());
    let own = baton.clone();
    let thread = BareThread::spawn(stack_size.bytes() + OVERHEAD, move || {
        let signal_stack = SignalStack::default();
        let _installed = signal_stack.install();
        overflow::watch(near_guard(stack_size.bytes() + OVERHEAD), stack_size);
        segment::find_thread_bounds(stack_size.bytes());
        own.os_thread.store(OsThread::current().0, Relaxed);
        own.receive();
        let fiber = NonNull::new(own.fiber.load(Relaxed)).expect("a fiber exists before it gets the baton");
        // SAFETY: a fiber is freed only after its thread is joined. Whoever passed the baton set `carrier` first,
        // and that carrier now carries this thread.
        unsafe {
            if let Some(carrier) = NonNull::new(fiber.as_ref().carrier.get().cast_mut()) {
                carrier.as_ref().os_thread.store(own.os_thread.load(Relaxed), Relaxed);
                entry(fiber, carrier);
            }
        }
    });
    let blame = |error| crate::sys::blame(error, format_args!("cannot start a thread with a stack of {stack_size}"));
    *baton.thread.lock() = Some(thread.map_err(blame)?);
    let fiber = Box::leak(Box::new(super::Fiber::with(Kind::Thread(Fiber(baton.clone())), stack_size)));
    fiber.resume_point.set(NonNull::dangling());
    let fiber = NonNull::from(fiber);
    baton.fiber.store(fiber.as_ptr(), Relaxed);
    Ok(fiber)
}

/// Where a fault of the calling thread, which has just begun on a stack of `size`, is an overflow.
fn near_guard(size: usize) -> Range<usize> {
    /// More than any C library's guard.
    const MARGIN: usize = 128 << 10;
    if let Some(stack) = native::own_stack() {
        return stack.start.saturating_sub(MARGIN)..stack.start;
    }
    // The C library may hand out a cached stack of up to four times the size.
    let top = (&raw const size).addr();
    top.saturating_sub(size.saturating_mul(4).saturating_add(MARGIN))..top
}

/// # Safety
/// As for [`super::switch`].
#[cold]
pub unsafe fn switch(carrier: &Carrier, from: &super::Fiber, to: &super::Fiber) {
    let (Kind::Thread(Fiber(own)), Kind::Thread(Fiber(next))) = (&from.kind, &to.kind) else { unreachable!() };
    // Once it has the baton, `to` may run to its end and be freed.
    let next = next.clone();
    to.resume_point.take();
    carrier.os_thread.store(next.os_thread.load(Relaxed), Relaxed);
    // A baton that comes early is kept, so this fiber counts as suspended from here on.
    from.resume_point.set(NonNull::dangling());
    next.pass();
    own.receive();
}
