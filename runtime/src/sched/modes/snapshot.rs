//! A look at goroutines, and the one way in which every report groups and lists them.

use crate::sched::goroutine::{LastWait, Reason, State, TaskFlags};
use crate::sched::shared::{Scheduler, TaskRef};
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::panic::Location;

/// The most that are listed one by one though they have the same name.
const FEW: usize = 4;

/// A goroutine, and what it was doing when it was looked at.
#[derive(Clone)]
pub struct TaskSnapshot {
    pub task: TaskRef,
    pub state: State,
    /// Only if it was waiting.
    pub wait: Option<LastWait>,
    idleness: Option<Idleness>,
}

/// Why a goroutine has no stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Idleness {
    Resting,
    Deferred,
    Woken,
    Queued,
}

impl TaskSnapshot {
    /// `None` if it has ended.
    pub fn of(task: TaskRef) -> Option<Self> {
        let (state, wait) = task.state_and_wait();
        let idleness =
            (state == State::Idle).then(|| match (task.flags.is(TaskFlags::SLICED), task.wait_state.is_waiting()) {
                (true, true) => Idleness::Resting,
                (true, false) => Idleness::Woken,
                (false, true) => Idleness::Deferred,
                (false, false) => Idleness::Queued,
            });
        (state != State::Dead).then_some(Self { task, state, wait, idleness })
    }

    pub fn call(&self) -> Option<(Reason, Option<&'static Location<'static>>)> {
        self.wait.map(|wait| (wait.reason, wait.known_site()))
    }
}

impl fmt::Display for TaskSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ", *self.task)?;
        if self.task.flags.is(TaskFlags::BOUND) {
            f.write_str(if self.task.flags.is(TaskFlags::LOCKED) {
                "has locked its thread, and "
            } else {
                "is pinned, and "
            })?;
        }
        match (self.call(), self.idleness) {
            (Some((reason, Some(site))), _) => write!(f, "waits {reason} at {site}"),
            (Some((reason, None)), _) => write!(f, "waits {reason}"),
            (_, Some(Idleness::Resting)) => f.write_str("waits to be woken"),
            (_, Some(Idleness::Deferred)) => f.write_str("waits to be started"),
            (_, Some(Idleness::Woken)) => f.write_str("is queued for a slice"),
            (_, Some(Idleness::Queued)) => f.write_str("is queued, and has not started"),
            (None, None) => write!(f, "is {}", self.state),
        }
    }
}

impl fmt::Debug for TaskSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Scheduler {
    /// Looks at its goroutines one after another, in the order of their ids.
    pub fn snapshot(&self) -> impl Iterator<Item = TaskSnapshot> {
        let live = match self.simulation() {
            Some(simulation) => simulation.live().into_iter().filter(|task| !simulation.is_stopped(task)).collect(),
            None => self.live(),
        };
        live.into_iter().filter_map(TaskSnapshot::of)
    }
}

/// What a report lists.
pub trait Member: Sized {
    fn seen(&self) -> &TaskSnapshot;

    /// What must be equal too, besides the spawn site and what they were doing, for two to be in one group.
    fn distinction(&self) -> impl Hash + Eq {}

    /// The line that this one shares with the rest of `alike`, which it is the first of.
    fn write_line(&self, f: &mut fmt::Formatter, _alike: &[&Self]) -> fmt::Result {
        write!(f, "{}", self.seen())
    }

    /// What follows the lines of the group that this one is the first of.
    fn write_footer(&self, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
}

impl Member for TaskSnapshot {
    fn seen(&self) -> &TaskSnapshot {
        self
    }
}

/// Keeps the order within each class, and puts the classes in the order of their first items.
fn classify<T: Copy, K: Hash + Eq>(items: impl IntoIterator<Item = T>, key: impl Fn(T) -> K) -> Vec<Vec<T>> {
    let (mut classes, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert(classes.len());
        classes.resize_with(classes.len().max(place + 1), Vec::new);
        classes[place].push(item);
    }
    classes
}

/// Names do not part a group, since a server may give each of a million goroutines its own.
pub fn group<M: Member>(members: &[M]) -> Vec<Vec<&M>> {
    classify(members, |member| {
        let seen = member.seen();
        (
            seen.state,
            seen.idleness,
            seen.call(),
            seen.task.site(),
            seen.task.flags.is(TaskFlags::BOUND),
            member.distinction(),
        )
    })
}

/// Each of its lines begins with a line break.
pub struct Listing<'a, M> {
    pub members: &'a [M],
    /// Groups beyond this many are only counted.
    pub most_groups: usize,
    /// How many lines the groups share for their different names. Each has one at least.
    pub lines: usize,
}

impl<'a, M> Listing<'a, M> {
    /// For the message of an error.
    pub fn short(members: &'a [M]) -> Self {
        Self { members, most_groups: 20, lines: 20 }
    }
}

impl<M: Member> fmt::Display for Listing<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let count = |lists: &[Vec<&M>]| lists.iter().map(Vec::len).sum::<usize>();
        let groups = group(self.members);
        let (shown, unshown) = groups.split_at(self.most_groups.min(groups.len()));
        let shown = Vec::from_iter(shown.iter().map(|group| lines_of(group)));
        let fits = |&each: &usize| shown.iter().map(|lines| lines.len().min(each)).sum::<usize>() <= self.lines;
        let each = (1..=self.lines).rev().find(fits).unwrap_or(1);
        for lines in &shown {
            let (listed, rest) = lines.split_at(each.min(lines.len()));
            for alike in listed {
                f.write_str("\n  ")?;
                alike[0].write_line(f, alike)?;
                if alike.len() > 1 {
                    write!(f, " (and {} more like it)", alike.len() - 1)?;
                }
            }
            if !rest.is_empty() {
                write!(f, "\n    and {} more, spawned at the same place and doing the same", count(rest))?;
            }
            lines[0][0].write_footer(f)?;
        }
        if unshown.is_empty() { Ok(()) } else { write!(f, "\n  and {} more", count(unshown)) }
    }
}

fn lines_of<'a, M: Member>(group: &[&'a M]) -> Vec<Vec<&'a M>> {
    let mut lines = Vec::new();
    for namesakes in classify(group.iter().copied(), |member| member.seen().task.name()) {
        match namesakes.len() {
            ..=FEW => lines.extend(namesakes.into_iter().map(|one| vec![one])),
            _ => lines.push(namesakes),
        }
    }
    lines
}
