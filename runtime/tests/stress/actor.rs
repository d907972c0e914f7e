//! How an act starts goroutines and judges their ends.

use crate::faults;
use crate::ledger::{Entry, Room, Token};
use crate::round::Round;
use crate::support::has_fibers;
use fastrand::Rng;
use gmp::{Builder, JoinError, JoinHandle, Priority};
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

thread_local!(static FIBER: Room = Room::default());
gmp::goroutine_local! { static KEPT: RefCell<Option<Token>> = RefCell::new(None); }

/// The payload with which an act gives up, once something that it needs has been stopped.
struct GivenUp;

/// A goroutine's or a thread's part in a round.
pub struct Actor {
    pub round: Arc<Round>,
    pub random: Rng,
    /// The thread that it must be on.
    pub home: Option<i32>,
}

/// A goroutine, unless that was turned away.
pub struct Job<T> {
    pub handle: Option<JoinHandle<(T, Token)>>,
    closure: Arc<Entry>,
}

/// The kernel's id for the caller's thread.
pub fn os_thread() -> i32 {
    // SAFETY: the call takes no argument.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

impl Actor {
    pub fn new(round: Arc<Round>, random: Rng) -> Self {
        Self { round, random, home: None }
    }

    pub fn fork(&mut self) -> Self {
        Self::new(self.round.clone(), self.random.fork())
    }

    #[track_caller]
    pub fn token(&self) -> Token {
        self.round.ledger.token()
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// About as long as a wake-up takes, so that timeouts race with events.
    pub fn moment(&mut self) -> Duration {
        let longest = self.random.choice([2, 30, 300, 1500]).unwrap();
        Duration::from_micros(self.random.u64(..longest))
    }

    /// Goes between two operations, and may give others a turn.
    pub fn dally(&mut self) {
        match self.random.u8(..64) {
            0..8 => gmp::yield_now(),
            8..12 => gmp::checkpoint(),
            12 => gmp::sleep(self.moment()),
            13 => gmp::blocking(|| ()),
            _ => {}
        }
        self.round.operations.fetch_add(1, Relaxed);
        assert!(self.home.is_none_or(|home| home == os_thread()), "{} has left its thread", gmp::current());
    }

    pub fn builder(&mut self) -> Builder {
        let builder = match self.random.u8(..8) {
            0 => Builder::new().priority(Priority::High),
            1 => Builder::new().priority(Priority::Low),
            _ => Builder::new(),
        };
        if self.one_in(8) { builder.stack_size(256 << 10).name("small") } else { builder }
    }

    /// Starts a goroutine of any kind.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(&mut self, act: impl FnOnce(&mut Self) -> T + Send + 'static) -> Job<T> {
        let is_pinned = self.one_in(6) && self.round.plan.binds && has_fibers();
        self.launch(is_pinned, act)
    }

    /// For what a goroutine waits for while it keeps its thread from those that are pinned to it.
    #[track_caller]
    pub fn spawn_unpinned<T: Send + 'static>(&mut self, act: impl FnOnce(&mut Self) -> T + Send + 'static) -> Job<T> {
        self.launch(false, act)
    }

    #[track_caller]
    fn launch<T: Send + 'static>(
        &mut self,
        is_pinned: bool,
        act: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> Job<T> {
        let (mut child, token, builder) = (self.fork(), self.token(), self.builder());
        let (closure, worker) = (token.entry(), self.random.usize(..4) % self.round.runtime.procs());
        let builder = if is_pinned { builder.pin_to(worker) } else { builder };
        let spawned = builder.spawn_on(&self.round.runtime, move || {
            token.use_once();
            assert!(KEPT.with(|kept| kept.replace(Some(token))).is_none(), "a goroutine-local is not fresh");
            child.home = is_pinned.then(os_thread);
            child.round.expose(&mut child.random, gmp::current());
            FIBER.with(|fiber| {
                let _alone = fiber.enter();
                (act(&mut child), child.token())
            })
        });
        Job { handle: spawned.inspect_err(|error| self.excuse_refusal(error)).ok(), closure }
    }

    pub fn excuse_refusal(&self, error: &std::io::Error) {
        let (plan, message) = (&self.round.plan, error.to_string());
        let is_due = plan.refused_percent > 0 && faults::names_shortage(&message)
            || plan.resizes && message.contains("cannot pin to worker")
            || message.contains("shut down") && (self.round.is_rough() || gmp::Handle::try_current().is_none());
        assert!(is_due, "a spawn has failed: {error}");
    }

    /// Fails unless the round has given a goroutine cause to end so.
    #[track_caller]
    pub fn excuse(&self, error: &JoinError) {
        let is_refused = self.round.plan.refused_percent > 0 && faults::is_refusal(&error.to_string());
        let is_stopped = self.round.is_rough() && (error.is_killed() || error.is_panic());
        assert!(is_refused || is_stopped, "{error}");
    }

    /// Joins in any of the ways. `None` if the goroutine had cause not to finish.
    #[track_caller]
    pub fn outcome<T>(&mut self, job: Job<T>) -> Option<T> {
        let mut handle = job.handle?;
        let result = match self.random.u8(..4) {
            0 => gmp::block_on(handle.into_future()),
            1 => {
                handle.wait_timeout(self.moment());
                handle.join()
            }
            _ => handle.join(),
        };
        assert!(job.closure.is_dropped(), "a closure or a goroutine-local has outlived the join");
        let (value, token) = result.inspect_err(|error| self.excuse(error)).ok()?;
        assert!(job.closure.is_used());
        token.use_once();
        Some(value)
    }

    /// Joins them all, and tells whether all have finished.
    #[track_caller]
    pub fn all_finish(&mut self, jobs: Vec<Job<()>>) -> bool {
        let mut is_whole = true;
        for job in jobs {
            is_whole &= self.outcome(job).is_some();
        }
        is_whole
    }

    /// Starts some goroutines with the same work.
    #[track_caller]
    pub fn crowd(&mut self, most: usize, act: impl FnOnce(&mut Self) + Clone + Send + 'static) -> Vec<Job<()>> {
        let mut jobs = Vec::new();
        for _ in 0..self.random.usize(1..=most) {
            jobs.push(self.spawn(act.clone()));
        }
        jobs
    }

    /// Ends the act, which only a rough round may force.
    #[track_caller]
    pub fn give_up(&self) -> ! {
        assert!(self.round.is_rough(), "an act cannot finish, though nothing has disturbed it");
        resume_unwind(Box::new(GivenUp))
    }

    /// Runs an act in place.
    pub fn attempt(&mut self, act: fn(&mut Self)) {
        if catch_unwind(AssertUnwindSafe(|| act(self))).is_err() {
            assert!(self.round.is_rough(), "an act has unwound, though nothing has disturbed it");
        }
    }
}
