//! Who waits for a goroutine's end: a goroutine or a thread, by its task, or a future, by a boxed waker whose address
//! is tagged. The box belongs to the goroutine if that ends while it is registered, so a future may be forgotten.

use crate::sched::goroutine::{Outcome, Task, Wakeup};
use crate::sched::shared::catch_and_report;
use std::ptr::NonNull;
use std::task::Waker;

const IS_FUTURE: usize = 1;

pub enum Joiner {
    /// `None` if something else has ended its wait.
    Waiter(Option<Wakeup>),
    Future(Box<Waker>),
}

impl Joiner {
    /// # Safety
    /// The address is the one that `JoinState::end` is showing to the caller.
    #[inline(always)]
    pub unsafe fn try_wake(address: NonNull<()>) -> Self {
        // SAFETY: a waiter registers its task and stays meanwhile, and a future has given up its box.
        unsafe {
            if address.addr().get() & IS_FUTURE == 0 {
                Self::Waiter(address.cast::<Task>().as_ref().try_wake(Outcome::WOKEN))
            } else {
                Self::Future(Box::from_raw(address.byte_sub(IS_FUTURE).cast().as_ptr()))
            }
        }
    }
}

/// The waker that a future has registered with a goroutine.
#[derive(Default)]
pub struct JoinWaker(Option<NonNull<Waker>>);

// SAFETY: it stands for a `Box<Waker>`.
unsafe impl Send for JoinWaker {}
// SAFETY: a shared reference gives no access.
unsafe impl Sync for JoinWaker {}

impl JoinWaker {
    /// Has `waker` woken at the goroutine's end, in place of any earlier one. Returns `false` if the end has come.
    ///
    /// # Safety
    /// The caller has the goroutine's join handle, and uses that for nothing else before it has called `withdraw`.
    pub unsafe fn register(&mut self, goroutine: &Task, waker: &Waker) -> bool {
        // SAFETY: the join handle is the right to register. The tag stays inside the box, and a box that was not
        // registered is still the caller's.
        unsafe {
            let earlier = self.take_back(goroutine);
            if goroutine.has_ended() {
                return false;
            }
            let boxed = earlier.filter(|earlier| earlier.will_wake(waker)).unwrap_or_else(|| Box::new(waker.clone()));
            let address = NonNull::from(Box::leak(boxed));
            if goroutine.join_state().register(address.byte_add(IS_FUTURE).cast()) {
                self.0 = Some(address);
            } else {
                drop(Box::from_raw(address.as_ptr()));
            }
        }
        self.0.is_some()
    }

    /// # Safety
    /// `goroutine` is the one that `register` was given.
    pub unsafe fn withdraw(&mut self, goroutine: &Task) {
        // SAFETY: the caller's promise is the same.
        let waker = unsafe { self.take_back(goroutine) };
        catch_and_report(|| drop(waker));
    }

    /// # Safety
    /// As for `withdraw`.
    unsafe fn take_back(&mut self, goroutine: &Task) -> Option<Box<Waker>> {
        let address = self.0.take()?;
        // SAFETY: this box is the registered one. If it is withdrawn, the goroutine has not seen it and never will.
        unsafe { goroutine.join_state().withdraw().then(|| Box::from_raw(address.as_ptr())) }
    }
}
