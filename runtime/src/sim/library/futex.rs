//! The futex, on which std's and parking_lot's locks, condition variables, channels and `park` wait.
//!
//! Only one goroutine runs at a time, so none can change the word between a waiter's look at it and its wait. Threads
//! outside the simulation can, and `outsiders` deals with them.

use super::{Run, note_wait, with_run};
use crate::intercept::errno::answer;
use crate::intercept::simulated::Deadline;
use crate::sched::{Outcome, Reason, TaskRef, current};
use crate::sys::{clock, parking};
use crate::wait::Wait;
use fastrand::Rng;
use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAKE, SYS_futex, c_int, c_long};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

#[derive(Default)]
pub struct Futexes {
    /// In the order of their arrival.
    pub(super) waiters: Vec<Waiter>,
    seed: u64,
}

/// It takes itself off the list before its call returns, so its word is valid while it is listed.
pub(super) struct Waiter {
    pub address: usize,
    expected: u32,
    pub task: TaskRef,
}

impl Waiter {
    fn word(&self) -> u32 {
        // SAFETY: the waiter is listed.
        unsafe { &*std::ptr::with_exposed_provenance::<AtomicU32>(self.address) }.load(Relaxed)
    }

    /// Whether that has happened with no wake from inside the simulation.
    pub fn has_word_changed(&self) -> bool {
        self.word() != self.expected
    }
}

impl Futexes {
    pub fn new(seed: u64) -> Self {
        Self { waiters: Vec::new(), seed }
    }
}

pub unsafe fn wait(word: *const AtomicU32, expected: u32, deadline: Deadline) -> Option<c_long> {
    with_run(|run| {
        let deadline = deadline().filter(|_| parking::may_park())?;
        // SAFETY: the caller's promise.
        let (address, word) = (word.expose_provenance(), unsafe { &*word });
        Some(answer(|| {
            if run.is_changed_from_outside(word, expected, deadline) {
                return Err(libc::EAGAIN);
            }
            let (me, futexes) = (current::me(), &run.library().futexes);
            // SAFETY: a running goroutine holds a reference.
            let task = unsafe { TaskRef::acquire(&me) };
            futexes.lock().waiters.push(Waiter { address, expected, task });
            note_wait(Reason::Futex);
            let outcome = Wait::begin_unkillable(&me).block(deadline);
            futexes.lock().waiters.retain(|waiter| !std::ptr::eq(&*waiter.task, &*me));
            if outcome == Outcome::WOKEN && run.simulation.is_caller_stopped() {
                // It may never use its turn.
                run.wake_waiters(address, 1);
            }
            _ = run.check_host();
            if outcome == Outcome::TIMED_OUT { Err(libc::ETIMEDOUT) } else { Ok(0) }
        }))
    })
}

/// It is a step only if it wakes a goroutine. An unlock comes here too when an outside thread waits for the lock, and
/// that must not change the run.
pub unsafe fn wake(word: *const AtomicU32, most: usize) -> Option<c_long> {
    with_run(|run| {
        Some(answer(|| {
            let (woken, mut outside) = (run.wake_waiters(word.addr(), most), 0);
            if woken < most {
                let rest = c_int::try_from(most - woken).unwrap_or(c_int::MAX);
                // SAFETY: the call does not use the word.
                outside =
                    clock::outside(|| unsafe { libc::syscall(SYS_futex, word, FUTEX_WAKE | FUTEX_PRIVATE_FLAG, rest) });
            }
            if woken > 0 {
                super::outsiders::note_inside(word.addr());
                run.pause("wakes a goroutine that waits in std");
            }
            Ok(woken as c_long + outside.max(0))
        }))
    })
}

impl Run<'_> {
    /// The kernel promises no order, so the seed chooses.
    fn wake_waiters(self, address: usize, most: usize) -> usize {
        let mut futexes = self.library().futexes.lock();
        let Futexes { waiters, seed } = &mut *futexes;
        let mut tasks =
            Vec::from_iter(waiters.iter().filter(|waiter| waiter.address == address).map(|waiter| &waiter.task));
        if tasks.len() > most {
            let mut random = Rng::with_seed(*seed);
            random.shuffle(&mut tasks);
            *seed = random.get_seed();
        }
        let woken = Vec::from_iter(tasks.iter().filter_map(|task| task.try_wake(Outcome::WOKEN)).take(most));
        for waiter in waiters.iter_mut().filter(|waiter| waiter.address == address) {
            waiter.expected = waiter.word();
        }
        drop(futexes);
        let count = woken.len();
        for wakeup in woken {
            wakeup.ready();
        }
        count
    }
}
