//! The runtime's `fiber`, on loom: real stacks that move between loom's threads, each with its own fiber-locals.
//!
//! A switch orders nothing but what the real `ResumePoint` does.

use crate::resume_point::ResumePoint;
use crate::sys::locals::{self, Locals};
use crate::sys::os_thread::OsThread;
use crate::sys::time::Time;
use ::context::stack::ProtectedFixedSizeStack;
use ::context::{Context, Transfer};
use std::cell::{Cell, RefCell};
use std::io;
use std::ptr::{self, NonNull};

#[path = "../../runtime/src/fiber/stack_size.rs"]
mod stack_size;

pub use stack_size::StackSize;

pub type Entry = unsafe fn(NonNull<Fiber>, NonNull<Carrier>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Fibers,
    Threads,
}

thread_local! {
    /// Stacks are used again by each run of a model.
    static STACKS: RefCell<Vec<ProtectedFixedSizeStack>> = const { RefCell::new(Vec::new()) };
    #[allow(clippy::vec_box, reason = "a fiber must not move")]
    static FIBERS: RefCell<Vec<Box<Fiber>>> = const { RefCell::new(Vec::new()) };
}

/// Frees the fibers of the last run, wherever they were suspended.
pub fn reset() {
    FIBERS.take();
    prefetch::ARE_MANY.set(false);
}

pub fn prepare(_describe: fn(&mut dyn std::fmt::Write) -> std::fmt::Result) -> io::Result<Backend> {
    Ok(Backend::Fibers)
}

pub mod prefetch {
    thread_local! {
        /// Has a model's goroutines treated as if there were thousands.
        pub static ARE_MANY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    }

    pub fn is_worthwhile() -> bool {
        ARE_MANY.get()
    }

    #[inline(always)]
    pub fn stack_pointer() -> usize {
        0
    }

    pub fn pages(_: usize) {}

    pub fn lines(_: usize, _: usize) {}
}

pub fn trim_stale_pages() -> Time {
    Time::NEVER
}

pub struct Fiber {
    resume_point: ResumePoint,
    carrier: Cell<*const Carrier>,
    /// The fiber that has switched to this one.
    resumer: Cell<*const Fiber>,
    attachment: Cell<*const ()>,
    locals: *const Locals,
    stack_size: StackSize,
    entry: Option<Entry>,
}

impl Fiber {
    fn new(locals: *const Locals, stack_size: StackSize, entry: Option<Entry>) -> Self {
        let (carrier, resumer, attachment) = Default::default();
        Self { resume_point: ResumePoint::new(), carrier, resumer, attachment, locals, stack_size, entry }
    }

    pub fn create(stack_size: StackSize, entry: Entry, _most: usize) -> io::Result<Vec<NonNull<Self>>> {
        extern "C" fn start(transfer: Transfer) -> ! {
            // SAFETY: `switch` passes the fiber that it resumes, and has set its carrier.
            unsafe {
                let fiber = arrive(transfer);
                fiber.entry.unwrap()(fiber.into(), NonNull::new(fiber.carrier.get().cast_mut()).unwrap());
            }
            unreachable!("a model's fibers are not retired");
        }
        let (fiber, number) =
            (Box::new(Self::new(locals::new(), stack_size, Some(entry))), FIBERS.with_borrow(Vec::len));
        let context = STACKS.with_borrow_mut(|stacks| {
            stacks.resize_with(stacks.len().max(number + 1), || ProtectedFixedSizeStack::new(256 << 10).unwrap());
            // SAFETY: no other fiber of this run has the stack, and it is never freed.
            unsafe { Context::new(&stacks[number], start) }
        });
        let address = NonNull::from(&*fiber);
        FIBERS.with_borrow_mut(|fibers| fibers.push(fiber));
        // SAFETY: the fiber lasts until the next run, and a context is a pointer that is not null.
        unsafe { address.as_ref().resume_point.set(std::mem::transmute::<Context, NonNull<()>>(context)) };
        Ok(vec![address])
    }

    pub unsafe fn retire(_: impl IntoIterator<Item = NonNull<Self>>) {}

    pub fn while_none_is_freed<R>(look: impl FnOnce() -> R) -> R {
        look()
    }

    pub fn is_a_thread() -> bool {
        false
    }

    pub fn stack_size(&self) -> StackSize {
        self.stack_size
    }

    pub fn attach(&self, attachment: *const ()) {
        self.attachment.set(attachment);
    }

    pub fn attachment(&self) -> *const () {
        self.attachment.get()
    }

    pub unsafe fn os_thread(&self) -> Option<OsThread> {
        None
    }

    pub unsafe fn last_carrier(&self) -> *const Carrier {
        self.carrier.get()
    }

    pub fn is_suspended(&self) -> bool {
        self.resume_point.is_set()
    }

    pub fn wait_until_suspended(&self) {
        self.resume_point.wait();
    }

    pub unsafe fn begin_use(&self) {}

    pub unsafe fn trim(&self) {}

    pub unsafe fn walk(&self, _: &mut Vec<usize>) -> bool {
        false
    }
}

pub struct Carrier(std::cell::UnsafeCell<Option<Fiber>>);

// SAFETY: loom's threads take turns on one thread of the OS.
unsafe impl Sync for Carrier {}
// SAFETY: the same.
unsafe impl Send for Carrier {}

impl Carrier {
    pub fn new() -> Self {
        Self(None.into())
    }

    pub unsafe fn attach(&self) -> impl Sized {
        // SAFETY: nothing is being carried, so nothing refers to the fiber.
        unsafe { *self.0.get() = Some(Fiber::new(locals::active(), StackSize::DEFAULT, None)) };
    }

    pub unsafe fn home(&self) -> &Fiber {
        // SAFETY: the carrier is attached.
        unsafe { (*self.0.get()).as_ref().unwrap() }
    }

    pub fn os_thread(&self) -> OsThread {
        OsThread
    }
}

pub unsafe fn switch(carrier: NonNull<Carrier>, from: &Fiber, to: &Fiber) -> Option<NonNull<Carrier>> {
    to.carrier.set(carrier.as_ptr());
    to.resumer.set(from);
    let point = NonNull::new(to.resume_point.take()).expect("a fiber is resumed before it has been left");
    locals::activate(to.locals);
    // SAFETY: a resume point holds a context, which is resumed once.
    unsafe { arrive(std::mem::transmute::<NonNull<()>, Context>(point).resume(ptr::from_ref(to).expose_provenance())) };
    NonNull::new(from.carrier.get().cast_mut())
}

/// Marks the fiber that has been left as suspended, and returns the one that is resumed.
unsafe fn arrive<'a>(transfer: Transfer) -> &'a Fiber {
    // SAFETY: `switch` passes the fiber that it resumes. The other is not used again before its resume point is set.
    unsafe {
        let fiber = &*ptr::with_exposed_provenance::<Fiber>(transfer.data);
        (*fiber.resumer.get()).resume_point.set(std::mem::transmute::<Context, NonNull<()>>(transfer.context));
        fiber
    }
}
