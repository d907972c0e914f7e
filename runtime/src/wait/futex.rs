//! Goroutines that wait on a futex: a word in memory, on which the kernel lets threads wait and be woken.
//!
//! Threads still wait in the kernel. Goroutines wait in a table, where each word that has any has a *line* of them. A
//! waker serves both, and tries to touch only the side that has waiters:
//!
//! ```text
//! waiter:  counts itself in the shard;  fence;  reads the word, and waits if it is unchanged
//! waker:   has changed the word;        fence;  reads the counts
//! ```
//!
//! So either the waiter sees the change, or the waker sees the count.
//!
//! **Threads are woken first.** The thread may be the one that the goroutine needs in order to run, as when the runtime
//! waits for an allocator's lock. A wake-up that went only to the goroutine would then never be passed on.
//!
//! **Some wake-ups never come here.** A shared library or an inline system call asks the kernel itself, and a signal
//! handler must not take the table's locks. Each of those has changed the word first. So the monitor *sweeps* the table,
//! and wakes those whose word has changed for no reason that the table knows. A futex's waiter must expect to be woken
//! needlessly, so a wrong guess does no harm.

use super::Wait;
use super::queue::{End, Node, Queue, WakeList};
use crate::sched::{Outcome, current};
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicU32, AtomicUsize, Ordering::*, const_fn, fence};
use crate::sys::time::Time;
use allocator_api2::alloc::System;
use hashbrown::HashTable;
use std::ptr::NonNull;

/// How many wake-ups in a row may go only to threads while goroutines wait too.
const MOST_PASSED_OVER: u32 = 8;

/// The part of the table for the words that have one hash.
pub struct Shard {
    /// How many threads wait in the kernel, or are about to.
    threads: AtomicUsize,
    /// How many lines there are. It is written under the lock.
    line_count: AtomicUsize,
    /// The global allocator may be the caller, so the lines are not in its memory.
    lines: SpinLock<HashTable<Line, System>>,
}

struct Line {
    word: NonNull<AtomicU32>,
    waiters: Queue<Waiter>,
    /// How many wake-ups have come here.
    wakes: u32,
    passed_over: u32,
    swept: Swept,
}

// SAFETY: the word is an atomic, and each of the line's waiters has borrowed it.
unsafe impl Send for Line {}

/// What has happened to a line since the last sweep.
#[derive(Clone, Copy, PartialEq)]
enum Swept {
    /// Nothing. The word had this value.
    Unchanged(u32),
    Joined,
    Woken,
}

struct Waiter {
    expected: u32,
    /// The line's count when it joined.
    wakes: u32,
}

#[derive(Debug, PartialEq)]
pub enum Waited {
    Woken,
    /// The word did not have the expected value.
    Changed,
    TimedOut,
}

/// Which lines a sweep looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Sweep {
    /// A line whose waiters are being woken anyway is left for the next sweep.
    QuietLines,
    AllLines,
    /// All lines, and it wakes every waiter whose word has changed, for whatever reason.
    Thorough,
}

/// The table uses the lowest and the highest bits. Those in between are for choosing a shard.
pub fn hash(word: *const AtomicU32) -> u64 {
    let product = (word.addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

impl Shard {
    const_fn! {
        pub fn new() -> Self {
            let lines = SpinLock::new(HashTable::new_in(System));
            Self { threads: AtomicUsize::new(0), line_count: AtomicUsize::new(0), lines }
        }
    }

    pub fn has_goroutines(&self) -> bool {
        self.line_count.load(Relaxed) > 0
    }

    /// Calls `wait`, in which the caller's thread waits in the kernel.
    #[inline]
    pub fn wait_as_thread<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.threads.fetch_add(1, Relaxed);
        // Pairs with the fence in `wake`. The kernel reads the word after it.
        fence(SeqCst);
        let result = wait();
        self.threads.fetch_sub(1, Relaxed);
        result
    }

    /// Parks until a wake-up, unless the word has changed. A kill does not end the wait.
    pub fn wait(&self, word: &AtomicU32, expected: u32, deadline: Time) -> Waited {
        let me = current::me();
        let mut lines = self.lines.lock();
        let is_first = lines.find(hash(word), |line| line.is_for(word)).is_none();
        self.line_count.store(lines.len() + usize::from(is_first), Relaxed);
        // Pairs with the fence in `wake`.
        fence(SeqCst);
        if word.load(Relaxed) != expected {
            self.line_count.store(lines.len(), Relaxed);
            return Waited::Changed;
        }
        let entry = lines.entry(hash(word), |line| line.is_for(word), |line| hash(line.word.as_ptr()));
        let line = entry.or_insert_with(|| Line::new(word)).into_mut();
        if line.swept != Swept::Woken {
            line.swept = Swept::Joined;
        }
        let node = Node::new(Waiter { expected, wakes: line.wakes });
        let wait = Wait::begin_unkillable(&me);
        // SAFETY: nothing unwinds before the node has been popped, or is removed below.
        unsafe { line.waiters.push(End::Back, &me, &node) };
        drop(lines);
        if wait.block(deadline) == Outcome::WOKEN {
            return Waited::Woken;
        }
        // SAFETY: a line lasts while it has a node, so this one is in the word's line or in none.
        self.with_line(word, |line| unsafe { line.waiters.remove(&node) });
        Waited::TimedOut
    }

    /// Wakes up to `most` waiters, and returns how many. `wake_threads` asks the same of the kernel. Goroutines are
    /// woken only if `may_lock` agrees, and are otherwise left to a sweep.
    #[inline]
    pub fn wake(
        &self,
        word: *const AtomicU32,
        most: usize,
        may_lock: impl FnOnce() -> bool,
        wake_threads: impl FnOnce(usize) -> usize,
    ) -> usize {
        // Pairs with the fences of both kinds of waiter.
        fence(SeqCst);
        if !self.has_goroutines() || !may_lock() {
            return wake_threads(most);
        }
        if self.threads.load(Relaxed) > 0 {
            let threads = wake_threads(most);
            return most.min(threads + self.wake_goroutines(word, most - threads));
        }
        // A thread may also wait in code that does not count it.
        let goroutines = self.wake_goroutines(word, most);
        if goroutines < most { goroutines + wake_threads(most - goroutines) } else { most }
    }

    fn wake_goroutines(&self, word: *const AtomicU32, most: usize) -> usize {
        let (mut woken, mut count) = (WakeList::new(), 0);
        self.with_line(word, |line| {
            line.wakes = line.wakes.wrapping_add(1);
            line.swept = Swept::Woken;
            line.passed_over = if most == 0 { (line.passed_over + 1) % MOST_PASSED_OVER } else { 0 };
            let most = if line.passed_over == 0 { most.max(1) } else { 0 };
            while count < most
                && let Some(waiter) = line.waiters.pop()
            {
                woken.add(Some(waiter));
                count += 1;
            }
        });
        count
    }

    /// Calls `change` on the word's line, if it has one, and removes the line if that leaves it empty.
    #[inline]
    fn with_line(&self, word: *const AtomicU32, change: impl FnOnce(&mut Line)) {
        let mut lines = self.lines.lock();
        let Ok(mut entry) = lines.find_entry(hash(word), |line| line.is_for(word)) else { return };
        change(entry.get_mut());
        if entry.get().waiters.is_empty() {
            entry.remove();
            self.line_count.store(lines.len(), Relaxed);
        }
    }

    /// Wakes those whose wake-up may have gone only to the kernel. Returns whether it has good reason to think that any has.
    pub fn sweep(&self, which: Sweep) -> bool {
        let (mut woken, mut in_case) = (WakeList::new(), WakeList::new());
        let mut lines = self.lines.lock();
        lines.retain(|line| {
            line.sweep(which, &mut woken, &mut in_case);
            !line.waiters.is_empty()
        });
        let count = lines.len();
        if lines.capacity() > 64.max(8 * count) {
            lines.shrink_to(2 * count, |line| hash(line.word.as_ptr()));
        }
        self.line_count.store(count, Relaxed);
        woken.count() > 0
    }
}

impl Line {
    fn new(word: &AtomicU32) -> Self {
        Self { word: word.into(), waiters: Queue::new(), wakes: 0, passed_over: 0, swept: Swept::Joined }
    }

    fn is_for(&self, word: *const AtomicU32) -> bool {
        std::ptr::eq(self.word.as_ptr(), word)
    }

    fn sweep(&mut self, which: Sweep, woken: &mut WakeList<Waiter>, in_case: &mut WakeList<Waiter>) {
        if self.swept == Swept::Woken && which == Sweep::QuietLines {
            self.swept = Swept::Joined;
            return;
        }
        // SAFETY: the line has a waiter, whose borrow of the word lasts until it has left the line.
        let value = unsafe { self.word.as_ref() }.load(Relaxed);
        let is_unchanged = std::mem::replace(&mut self.swept, Swept::Unchanged(value)) == Swept::Unchanged(value);
        if which == Sweep::Thorough {
            return self.waiters.pop_all(woken, |waiter| waiter.expected != value);
        } else if is_unchanged {
            // The counts below can match by chance, as a semaphore's do. So those whom they spare are woken one by one.
            return in_case.add(self.waiters.pop_if(|waiter| waiter.expected != value));
        }
        // A condition variable adds one to its word for each wake-up, and those that have come here were for others.
        let wakes = self.wakes;
        let is_explained = |waiter: &Waiter| value.wrapping_sub(waiter.expected) == wakes.wrapping_sub(waiter.wakes);
        self.waiters.pop_all(woken, |waiter| value != waiter.expected && !is_explained(waiter));
    }
}
