//! Who is in a scope: counted from the spawn, and listed, on their own stacks, while they run.
//!
//! A member leaves only after the last destructor that could see a borrow: those of its closure, of a result that
//! nobody holds a handle to, and of its goroutine-locals. Its last access to the scope is to release the lock, and
//! the owner takes that lock, or is woken afterwards, before it frees the scope.

use crate::sched::{NoKillGuard, current};
use crate::sched::{Outcome, Reason, RunResult, SpawnError, SpawnOptions, Task, TaskRef, catch_and_report, run_next};
use crate::sys::spin_lock::SpinLock;
use crate::task::body::{conclude, deliver};
use crate::task::{Handle, JoinError, JoinHandle};
use crate::wait::Timeout;
use crate::wait::queue::{End, Node, Queue, WaitEntry};
use std::collections::BTreeMap;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub struct Members {
    runtime: Handle,
    roll: SpinLock<Roll>,
    /// The last to be spawned. Only a hint for the scheduler.
    newest: AtomicPtr<Task>,
}

struct Roll {
    count: usize,
    running: Queue<()>,
    owner: Queue<()>,
    is_killed: bool,
    /// By id: the messages of those that have failed and not been joined.
    failures: BTreeMap<u64, String>,
}

/// Not a reference, because the scope may be freed while the member is still in the function that uses this. The
/// address is that of the member before it.
struct Membership(NonNull<Members>, *const Task);

// SAFETY: `Members` is `Sync`, and the address is only compared.
unsafe impl Send for Membership {}

impl Members {
    pub fn new(runtime: Handle) -> Self {
        let (running, owner, failures) = (Queue::new(), Queue::new(), BTreeMap::new());
        let roll = SpinLock::new(Roll { count: 0, running, owner, is_killed: false, failures });
        Self { runtime, roll, newest: AtomicPtr::default() }
    }

    /// # Safety
    /// `wait` is called afterwards, and `self` and whatever `F` and `T` borrow last until it returns.
    pub unsafe fn spawn<F: FnOnce() -> T + Send, T: Send>(&self, site: &'static Location, f: F) -> JoinHandle<T> {
        self.roll.lock().count += 1;
        let options = SpawnOptions::new(site, body::<F, T>, None);
        // SAFETY: the body is for this pair, and is done with what is borrowed before it leaves.
        unsafe {
            let membership = Membership(self.into(), self.newest.load(Relaxed));
            let (Ok(task) | Err(task)) = self.runtime.0.spawn(options, (f, membership));
            self.newest.store(std::ptr::from_ref::<Task>(&task).cast_mut(), Relaxed);
            JoinHandle::new(task)
        }
    }

    #[track_caller]
    pub fn join<T>(&self, handle: JoinHandle<T>) -> Result<T, JoinError> {
        let id = handle.goroutine().id();
        handle.join().inspect_err(|_| drop(self.roll.lock().failures.remove(&id)))
    }

    /// Waits until all have left, and never unwinds. A kill of the caller is passed on to them, and stays pending;
    /// `on_kill` is then called. It may run destructors, whose panics must not end the wait.
    #[track_caller]
    pub fn wait(&self, on_kill: impl Fn()) {
        let mut _no_kill = None;
        run_next(self.newest.load(Relaxed), 1);
        loop {
            current::note_wait(Reason::Scope, Location::caller());
            let roll = self.roll.lock();
            if roll.count == 0 {
                return;
            }
            let entry = WaitEntry { lock: &self.roll, queue: |roll| &mut roll.owner };
            if entry.wait(roll, (), Timeout::NEVER) == Outcome::KILLED {
                _no_kill = Some(NoKillGuard::new());
                self.kill();
                catch_and_report(&on_kill);
            }
        }
    }

    fn kill(&self) {
        let mut roll = self.roll.lock();
        roll.is_killed = true;
        // SAFETY: a listed goroutine holds a reference.
        let running: Vec<_> = roll.running.tasks().map(|task| unsafe { TaskRef::acquire(task) }).collect();
        drop(roll);
        Task::kill_each(&running);
    }

    pub fn unseen_failure(&self) -> Option<String> {
        self.roll.lock().failures.pop_first().map(|(_, message)| message)
    }
}

/// # Safety
/// The task's payload holds an `(F, Membership)`, which the caller may take.
unsafe fn body<F: FnOnce() -> T, T>(task: &Task, mut refusal: Option<SpawnError>) -> RunResult {
    // SAFETY: the caller's promise. The scope lasts until the count falls, and the node is unlinked before that.
    unsafe {
        let (f, Membership(members, elder)) = task.payload.take::<(F, Membership)>();
        let (lock, node) = (&members.as_ref().roll, Node::new(()));
        let mut roll = lock.lock();
        roll.running.push(End::Back, task, &node);
        if roll.is_killed {
            refusal = refusal.or(Some(SpawnError::Killed));
        }
        drop(roll);

        let result = conclude(task, refusal, || f);
        if let Some(error) = result.as_ref().err().filter(|error| !error.is_killed()) {
            let failure = error.to_string();
            drop(error.take_policy());
            lock.lock().failures.insert(task.id(), failure);
        }
        deliver(task, result);
        // A body that is refused may be running on someone else's stack.
        if current::goroutine().is_some_and(|me| std::ptr::eq(&*me, task)) {
            current::run_exit_hook();
        }

        let mut roll = lock.lock();
        roll.running.remove(&node);
        roll.count -= 1;
        let owner = (roll.count == 0).then(|| roll.owner.pop());
        let awaited = if roll.owner.is_empty() { 0 } else { roll.count };
        drop(roll);
        drop(owner);
        // The owner waits for that one too. A ring that holds only members keeps its order.
        if awaited > 0 {
            run_next(elder, awaited + 1);
        }
    }
    RunResult::End
}
