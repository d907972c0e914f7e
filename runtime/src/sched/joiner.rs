//! Who waits for a goroutine's end: a goroutine or a thread, by its record, or a future, by a boxed waker whose address
//! is tagged. The box belongs to the goroutine if that ends while it is enlisted, so a future may be forgotten.

use super::contain::contain;
use super::life::Life;
use super::record::{Record, Wakeup};
use super::waiter::Outcome;
use std::ptr::NonNull;
use std::task::Waker;

const IS_FUTURE: usize = 1;

pub enum Joiner {
    /// `None` if something else has won its wait.
    Waiter(Option<Wakeup>),
    Future(Box<Waker>),
}

impl Joiner {
    /// # Safety
    /// The address is the one that [`Life::end`] is showing to the caller.
    #[inline(always)]
    pub unsafe fn claim(address: NonNull<()>) -> Self {
        // SAFETY: a waiter enlists its record and stays meanwhile, and a future has given up its box.
        unsafe {
            if address.addr().get() & IS_FUTURE == 0 {
                Self::Waiter(address.cast::<Record>().as_ref().claim(Outcome::WOKEN))
            } else {
                Self::Future(Box::from_raw(address.byte_sub(IS_FUTURE).cast().as_ptr()))
            }
        }
    }
}

/// A future's side of that: the waker that it has enlisted.
#[derive(Default)]
pub struct Enlistment(Option<NonNull<Waker>>);

// SAFETY: it stands for a `Box<Waker>`.
unsafe impl Send for Enlistment {}
// SAFETY: a shared reference gives no access.
unsafe impl Sync for Enlistment {}

impl Enlistment {
    /// Has `waker` woken at the end, in place of any earlier one. Returns `false` if the end has come.
    ///
    /// # Safety
    /// The caller has the goroutine's join handle, and uses that for nothing else before it has called `withdraw`.
    pub unsafe fn renew(&mut self, life: &Life, waker: &Waker) -> bool {
        let earlier = self.take_back(life);
        if life.is_done() {
            return false;
        }
        let boxed = earlier.filter(|earlier| earlier.will_wake(waker)).unwrap_or_else(|| Box::new(waker.clone()));
        let address = NonNull::from(Box::leak(boxed));
        // SAFETY: the tag stays inside the box, and one that was not enlisted is still the caller's.
        unsafe {
            if life.enlist(address.byte_add(IS_FUTURE).cast()) {
                self.0 = Some(address);
            } else {
                drop(Box::from_raw(address.as_ptr()));
            }
        }
        self.0.is_some()
    }

    /// # Safety
    /// `life` is the one that `renew` was given.
    pub unsafe fn withdraw(&mut self, life: &Life) {
        let waker = self.take_back(life);
        contain(|| drop(waker));
    }

    fn take_back(&mut self, life: &Life) -> Option<Box<Waker>> {
        let address = self.0.take()?;
        // SAFETY: the goroutine has not seen the box, and now never will.
        life.withdraw().then(|| unsafe { Box::from_raw(address.as_ptr()) })
    }
}
