//! What every goroutine of a runtime is doing.

use super::cycles::LockWaits;
use super::stacks::{Frame, Stack, Stacks};
use crate::fiber::Backend;
use crate::sched::snapshot::{self, Listing, Member, TaskSnapshot};
use crate::sched::{Reason, Scheduler, State, Task};
use crate::sys::{clock, os_thread::OsThread};
use std::fmt;
use std::hash::Hash;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

/// What every goroutine of a runtime was doing. See [`Handle::dump`](crate::Handle::dump).
///
/// Its text has every [group](Self::groups), with as many of the different names in each as fit in a hundred lines.
#[derive(Clone)]
pub struct Dump {
    runtime: String,
    entries: Vec<Entry>,
    /// They were asked for, and cannot be had.
    lacks_stacks: bool,
    pub(crate) lock_waits: LockWaits,
}

impl Dump {
    pub(crate) fn of(scheduler: &Scheduler) -> Self {
        let (snapshot, now) = (scheduler.snapshot(), clock::now());
        let entries = snapshot.map(|mut seen| {
            seen.state = with_kernels_view(&seen.task, seen.state);
            Entry { waited: seen.wait.map(|wait| now - wait.since), stack: None, is_in_cycle: false, seen }
        });
        let mut entries = Vec::from_iter(entries);
        let lock_waits = LockWaits::among(scheduler, entries.iter().map(|entry| &entry.seen));
        for id in lock_waits.cycles.iter().flatten() {
            if let Ok(position) = entries.binary_search_by_key(id, Entry::id) {
                entries[position].is_in_cycle = true;
            }
        }
        Self { runtime: scheduler.name.clone(), entries, lacks_stacks: false, lock_waits }
    }

    pub(crate) fn with_stacks(scheduler: &Scheduler) -> Self {
        let (mut dump, mut stacks) = (Self::of(scheduler), Stacks::new());
        dump.lacks_stacks = scheduler.backend == Backend::Threads;
        for entry in dump.entries.iter_mut().filter(|entry| entry.state() == State::Waiting && !dump.lacks_stacks) {
            // It may be in another wait by now, and its line must go with its stack.
            if let Some((stack, wait)) = stacks.take(&entry.seen.task) {
                (entry.seen.wait, entry.stack) = (wait, Some(stack));
                entry.waited = wait.map(|wait| clock::now() - wait.since);
            }
        }
        dump
    }

    /// All of them, in the order of their ids.
    pub fn goroutines(&self) -> &[Entry] {
        &self.entries
    }

    /// The same goroutines, with those that are alike together, in the order of each group's lowest id.
    pub fn groups(&self) -> Vec<Group<'_>> {
        snapshot::group(&self.entries).into_iter().map(Group).collect()
    }

    /// The ids of goroutines that wait for each other's [`Mutex`](crate::sync::Mutex) or
    /// [`RwLock`](crate::sync::RwLock). In each cycle, a goroutine waits for a lock that the next has taken, and the last
    /// for one that the first has. Only a timeout or a kill ends such a wait.
    ///
    /// Outside a simulation, a lock knows one reader at most: the last to take it, until any reader releases it.
    pub fn cycles(&self) -> &[Vec<u64>] {
        &self.lock_waits.cycles
    }

    /// A line for each cycle, which begins with a line break.
    pub(crate) fn write_cycles(&self, out: &mut impl fmt::Write) -> fmt::Result {
        const MOST_LISTED: usize = 20;
        for cycle in self.cycles().iter().take(MOST_LISTED) {
            write!(out, "\na cycle of locks: goroutine {} waits for ", cycle[0])?;
            cycle[1..].iter().try_for_each(|id| write!(out, "{id}, which waits for "))?;
            if cycle.len() > 1 { write!(out, "{}", cycle[0]) } else { out.write_str("itself") }?;
        }
        match self.cycles().len().saturating_sub(MOST_LISTED) {
            0 => Ok(()),
            more => write!(out, "\nand {more} more cycles"),
        }
    }
}

/// The lines of a deadlock's report. A goroutine whose wait has no known place is shown with its stack.
pub(crate) fn list_stuck(stuck: &[TaskSnapshot]) -> String {
    struct Stuck(Entry);

    impl Member for Stuck {
        fn seen(&self) -> &TaskSnapshot {
            self.0.seen()
        }

        fn distinction(&self) -> impl Hash + Eq {
            self.0.distinction()
        }

        fn write_footer(&self, f: &mut fmt::Formatter) -> fmt::Result {
            self.0.write_footer(f)
        }
    }

    let mut stacks = Stacks::new();
    let entries = stuck.iter().map(|seen| {
        let needs_stack = seen.wait.is_some_and(|wait| wait.known_site().is_none());
        let stack = needs_stack.then(|| stacks.take(&seen.task)).flatten().map(|(stack, _)| stack);
        Stuck(Entry { seen: seen.clone(), waited: None, stack, is_in_cycle: false })
    });
    Listing::short(&Vec::from_iter(entries)).to_string()
}

/// The scheduler takes a goroutine for running if it blocks its thread without notice. Only the kernel can tell.
pub(super) fn with_kernels_view(task: &Task, state: State) -> State {
    let is_blocked = state == State::Running && task.os_thread().and_then(OsThread::is_blocked) == Some(true);
    // Its thread may have gone to sleep because the goroutine has left it.
    match is_blocked && task.state() == State::Running {
        true => State::Syscall,
        false => state,
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ending = ["s", ":", "s:"][self.entries.len().min(2)];
        write!(f, "runtime {:?} has {} goroutine{ending}", self.runtime, self.entries.len())?;
        Listing { members: &self.entries, most_groups: usize::MAX, lines: 100 }.fmt(f)?;
        self.write_cycles(f)?;
        if self.lacks_stacks {
            f.write_str("\nno call stacks on the thread backend: each goroutine is a thread, which a debugger shows")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Goroutines that were spawned at one place and were doing the same. Their names may differ.
#[derive(Clone, Debug)]
pub struct Group<'a>(Vec<&'a Entry>);

impl<'a> Group<'a> {
    /// One at least, in the order of their ids.
    pub fn goroutines(&self) -> &[&'a Entry] {
        &self.0
    }
}

/// One goroutine in a [`Dump`].
#[derive(Clone)]
pub struct Entry {
    pub(crate) seen: TaskSnapshot,
    waited: Option<Duration>,
    stack: Option<Arc<Stack>>,
    is_in_cycle: bool,
}

impl UnwindSafe for Entry {}
impl RefUnwindSafe for Entry {}

impl Entry {
    /// See [`Goroutine::id`](crate::Goroutine::id).
    pub fn id(&self) -> u64 {
        self.seen.task.id()
    }

    /// See [`Goroutine::name`](crate::Goroutine::name).
    pub fn name(&self) -> Option<&str> {
        self.seen.task.name()
    }

    /// Where in the source it was spawned.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        // The main goroutine of a simulation has none, so that a replay's report is the same.
        self.seen.task.site().unwrap_or(Location::caller())
    }

    /// The id of the goroutine that spawned it, unless a plain thread did.
    pub fn parent(&self) -> Option<u64> {
        self.seen.task.label().parent()
    }

    /// What it was doing. Never [`State::Dead`].
    pub fn state(&self) -> State {
        self.seen.state
    }

    /// What it was waiting for, if it was [waiting](State::Waiting).
    pub fn reason(&self) -> Option<Reason> {
        self.seen.wait.map(|wait| wait.reason)
    }

    /// The call in which it was waiting. A wait in std or in another library has none, and only a
    /// [stack](Self::stack) shows where it is.
    pub fn wait_site(&self) -> Option<&'static Location<'static>> {
        self.seen.wait?.known_site()
    }

    /// How long it had been parked there, to about a millisecond.
    pub fn waited(&self) -> Option<Duration> {
        self.waited
    }

    /// Whether it was waiting in one of the dump's [cycles](Dump::cycles).
    pub fn is_in_cycle(&self) -> bool {
        self.is_in_cycle
    }

    /// Its calls, innermost first and without the runtime's own, if it was parked for a
    /// [dump with stacks](crate::Handle::dump_with_stacks). Of a very deep stack there are some two hundred.
    ///
    /// Calls that the compiler has inlined show only if the program has debug information. Line tables are enough.
    pub fn stack(&self) -> Option<&[Frame]> {
        self.stack.as_ref().map(|stack| &*stack.frames)
    }
}

impl Member for Entry {
    fn seen(&self) -> &TaskSnapshot {
        &self.seen
    }

    fn distinction(&self) -> impl Hash + Eq {
        (self.stack.as_ref().map(Arc::as_ptr), self.is_in_cycle)
    }

    fn write_footer(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(stack) = &self.stack else { return Ok(()) };
        stack.frames.iter().try_for_each(|frame| write!(f, "\n      in {frame}"))?;
        f.write_str(if stack.is_cut { "\n      and further calls" } else { "" })
    }

    fn write_line(&self, f: &mut fmt::Formatter, alike: &[&Self]) -> fmt::Result {
        write!(f, "{}", self.seen)?;
        if let Some(longest) = alike.iter().filter_map(|entry| entry.waited).max() {
            let bound = if alike.len() > 1 { "up to " } else { "" };
            write!(f, ", for {bound}{:.3} s", longest.as_secs_f64())?;
        }
        self.parent().map_or(Ok(()), |parent| write!(f, ", child of {parent}"))?;
        f.write_str(if self.is_in_cycle { ", in a cycle of locks" } else { "" })
    }
}

/// Its line in a dump.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_line(f, &[self])
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
