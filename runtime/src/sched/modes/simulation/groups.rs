//! Groups of goroutines that can be stopped together, as those of a host are when it crashes.
//!
//! A goroutine is in its parent's group. A stop kills them all, and they go first until they have unwound. But nothing
//! can unwind out of a function of the C library. A goroutine that is in one is *frozen* there until the run is over,
//! so that the run sees nothing more of it. Then it is thawed, and may go on to its end. Each has only so much *grace*
//! for all that, and one that is left afterwards is *abandoned*: it is leaked, and later runs do not count it.

use super::{Candidate, Simulation, with_simulation};
use crate::sched::goroutine::Task;
use crate::sched::policy::Arrival;
use crate::sched::shared::TaskRef;
use crate::sched::worker;
use std::collections::BTreeSet;

/// The group of the main goroutine, which is never stopped.
const MAIN_GROUP: usize = 0;

/// In steps.
pub const GRACE: u32 = 1000;
/// What a call of the C library costs a thawed goroutine. One that goes on after a few has ignored their errors.
const COST_OF_CALL: u32 = GRACE / 8;

pub(super) struct Groups {
    /// By id. The first stands for the director.
    members: Vec<Member>,
    /// This run's goroutines by id, with some that have ended. A search of all tasks in the process would take longer
    /// with each one that earlier runs have abandoned.
    tasks: Vec<TaskRef>,
    is_stopped: Vec<bool>,
    /// The goroutine that has the current step.
    running: usize,
    /// The group of the next goroutine to be spawned, if that is its first.
    opening: Option<usize>,
    /// The first goroutine of a group goes first, until it waits or has used up this many steps.
    head_start: Option<(u64, u32)>,
    frozen: Vec<Candidate>,
    is_freezing: bool,
    is_run_over: bool,
    /// The addresses of their tasks, which are never freed.
    abandoned: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
struct Member {
    group: usize,
    grace: u32,
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            members: vec![Member { group: MAIN_GROUP, grace: GRACE }],
            tasks: Vec::new(),
            is_stopped: vec![false],
            running: 0,
            opening: None,
            head_start: None,
            frozen: Vec::new(),
            is_freezing: false,
            is_run_over: false,
            abandoned: BTreeSet::new(),
        }
    }
}

fn address(task: &Task) -> usize {
    std::ptr::from_ref(task).addr()
}

impl Groups {
    /// Returns the old state, for the caller to drop once it holds no lock.
    #[must_use]
    pub fn reset(&mut self) -> Self {
        let abandoned = std::mem::take(&mut self.abandoned);
        std::mem::replace(self, Self { abandoned, ..Self::default() })
    }

    /// Returns some goroutines that have ended, for the caller to drop once it holds no lock.
    #[must_use]
    pub fn add_task(&mut self, task: TaskRef) -> Vec<TaskRef> {
        let mut ended = Vec::new();
        if self.tasks.len() == self.tasks.capacity() {
            ended.extend(self.tasks.extract_if(.., |task| task.has_ended()));
            self.tasks.reserve(self.tasks.len());
        }
        self.tasks.push(task);
        ended
    }

    fn live(&self) -> impl Iterator<Item = &TaskRef> {
        self.tasks.iter().filter(|task| !task.has_ended())
    }

    fn group_of(&self, task: &Task) -> usize {
        self.members[task.id() as usize].group
    }

    /// Returns the new goroutine's id.
    pub fn add_member(&mut self) -> u64 {
        let id = self.members.len() as u64;
        let group = self.opening.take().inspect(|_| self.head_start = Some((id, GRACE)));
        self.members.push(Member { group: group.unwrap_or(self.members[self.running].group), grace: GRACE });
        id
    }

    pub fn set_running(&mut self, id: u64) {
        self.running = id as usize;
    }

    pub fn is_member_stopped(&self, id: u64) -> bool {
        self.is_stopped[self.members[id as usize].group]
    }

    pub fn is_abandoned(&self, task: &Task) -> bool {
        self.abandoned.contains(&address(task))
    }

    /// Returns a goroutine that has become ready, unless it is not to run.
    pub fn admit(&mut self, candidate: Candidate) -> Option<Candidate> {
        if std::mem::take(&mut self.is_freezing) || self.members[candidate.id() as usize].grace == 0 {
            self.frozen.push(candidate);
            return None;
        }
        Some(candidate)
    }

    /// The position of a goroutine that takes the next step without a contest.
    pub fn first_in_line(&mut self, ready: &[Candidate]) -> Option<usize> {
        if self.is_stopped.len() == 1 {
            return None;
        }
        if let Some(position) = ready.iter().position(|candidate| self.is_member_stopped(candidate.id())) {
            let grace = &mut self.members[ready[position].id() as usize].grace;
            *grace = grace.saturating_sub(1);
            return Some(position);
        }
        let (id, steps) = self.head_start.take()?;
        let position = ready.iter().position(|candidate| candidate.id() == id)?;
        self.head_start = steps.checked_sub(1).map(|steps| (id, steps));
        Some(position)
    }
}

impl Simulation {
    /// The caller's next spawn is the first goroutine of a new group. Returns the group, and that goroutine's id.
    pub fn open_group(&self) -> (usize, u64) {
        let groups = &mut self.state.lock().groups;
        groups.opening = Some(groups.is_stopped.len());
        groups.is_stopped.push(false);
        (groups.is_stopped.len() - 1, groups.members.len() as u64)
    }

    /// The goroutine that has the current step, and its group.
    #[cfg_attr(not(intercept), allow(dead_code))]
    pub fn running(&self) -> (u64, usize) {
        let groups = &self.state.lock().groups;
        (groups.running as u64, groups.members[groups.running].group)
    }

    /// Whether the main group has nothing left but sliced tasks that rest.
    pub fn is_main_group_done(&self) -> bool {
        let groups = &self.state.lock().groups;
        groups.live().all(|task| groups.group_of(task) != MAIN_GROUP || task.is_resting())
    }

    pub fn is_stopped(&self, goroutine: &Task) -> bool {
        self.state.lock().groups.is_member_stopped(goroutine.id())
    }

    pub fn is_caller_stopped(&self) -> bool {
        let groups = &self.state.lock().groups;
        groups.is_member_stopped(groups.running as u64)
    }

    pub fn stop_groups(&self, is_chosen: impl Fn(usize) -> bool) {
        let is_chosen = |group| group != MAIN_GROUP && is_chosen(group);
        let members = {
            let groups = &mut self.state.lock().groups;
            for (group, is_stopped) in groups.is_stopped.iter_mut().enumerate() {
                *is_stopped |= is_chosen(group);
            }
            Vec::from_iter(groups.live().filter(|task| is_chosen(groups.group_of(task))).cloned())
        };
        Task::kill_each(&members);
    }

    /// For a stopped goroutine in a function of the C library. It returns only when the run is over, unless the caller
    /// is tied to its thread.
    #[cfg_attr(not(intercept), allow(dead_code))]
    pub fn freeze(&self) {
        if worker::ties::is_tied() {
            return;
        }
        {
            let groups = &mut self.state.lock().groups;
            groups.is_freezing = !groups.is_run_over;
            let grace = &mut groups.members[groups.running].grace;
            *grace = grace.saturating_sub(COST_OF_CALL);
        }
        worker::requeue_and_switch(Arrival::Yielded);
    }

    /// The run is over.
    pub fn thaw(&self) {
        let state = &mut *self.state.lock();
        if !std::mem::replace(&mut state.groups.is_run_over, true) {
            state.ready.append(&mut state.groups.frozen);
        }
    }

    /// Gives up on the goroutines that are left.
    pub fn abandon(&self) {
        let left = self.live();
        let state = &mut *self.state.lock();
        state.ready.clear();
        state.groups.tasks.retain(|task| task.has_ended());
        state.groups.abandoned.extend(left.iter().map(|task| address(task)));
    }

    pub fn abandoned(&self) -> usize {
        self.state.lock().groups.abandoned.len()
    }

    /// The goroutines of this run that have not ended.
    pub fn live(&self) -> Vec<TaskRef> {
        self.state.lock().groups.live().cloned().collect()
    }
}

/// Whether the caller is in a group that has been stopped. Its panics are then no part of the run.
pub fn is_stopped_in_simulation() -> bool {
    with_simulation(Simulation::is_caller_stopped) == Some(true)
}
