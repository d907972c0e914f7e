//! Who holds the locks that goroutines wait for, and which of those waits form a cycle.

use crate::sched::goroutine::LockWait;
use crate::sched::snapshot::TaskSnapshot;
use crate::sched::{Reason, Scheduler};
use std::collections::{BTreeMap, HashMap};
use std::panic::Location;

/// A goroutine that has taken a lock and has not released it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holding {
    pub goroutine: u64,
    /// Only a simulation keeps this.
    pub site: Option<&'static Location<'static>>,
}

#[derive(Clone, Default)]
pub struct LockWaits {
    /// By the id of the goroutine that waits.
    pub holders: BTreeMap<u64, Vec<Holding>>,
    /// In each, a goroutine waits for the next, and the last for the first. No goroutine is in two.
    pub cycles: Vec<Vec<u64>>,
}

impl LockWaits {
    pub fn among<'a>(scheduler: &Scheduler, all: impl Iterator<Item = &'a TaskSnapshot> + Clone) -> Self {
        let is_for_lock = |seen: &&TaskSnapshot| {
            seen.wait.is_some_and(|wait| {
                matches!(wait.reason, Reason::Mutex | Reason::Read | Reason::Write | Reason::Condvar)
            })
        };
        let waits =
            all.clone().filter(is_for_lock).filter_map(|seen| Some((seen.task.id(), (seen, seen.task.lock_wait()?))));
        let waits = BTreeMap::from_iter(waits);
        if waits.is_empty() {
            return Self::default();
        }
        let ids: HashMap<u32, u64> = all.map(|seen| (seen.task.id() as u32, seen.task.id())).collect();
        let holders_of = |wait: LockWait| match scheduler.simulation() {
            Some(simulation) => {
                let holds = simulation.holds_of(wait.lock).into_iter();
                holds.map(|hold| Holding { goroutine: hold.goroutine, site: hold.site }).collect()
            }
            None => Vec::from_iter(ids.get(&wait.holder).map(|&goroutine| Holding { goroutine, site: None })),
        };
        let holders = BTreeMap::from_iter(waits.iter().map(|(&id, &(_, wait))| (id, holders_of(wait))));
        let mut cycles = find_cycles(&holders);
        // The goroutines were looked at one after another, so a busy lock can pass for a cycle. If two more rounds find
        // each in the same wait, then all of them were waiting throughout the second, which has seen the same holders.
        let is_unchanged = |id: &u64| waits[id].0.task.lock_wait() == Some(waits[id].1);
        cycles.retain(|cycle| cycle.iter().chain(cycle).all(is_unchanged));
        Self { holders, cycles }
    }
}

/// A search in depth, with its own stack since a chain of waits may be long.
fn find_cycles(holders: &BTreeMap<u64, Vec<Holding>>) -> Vec<Vec<u64>> {
    enum Visit {
        OnPathAt(usize),
        Done,
    }

    let (mut cycles, mut visits) = (Vec::new(), HashMap::new());
    for (&start, first_holders) in holders {
        if visits.contains_key(&start) {
            continue;
        }
        visits.insert(start, Visit::OnPathAt(0));
        let mut path = vec![(start, first_holders.iter())];
        while let Some((waiter, unvisited)) = path.last_mut() {
            let Some(next) = unvisited.next().map(|holding| holding.goroutine) else {
                visits.insert(*waiter, Visit::Done);
                path.pop();
                continue;
            };
            match (visits.get(&next), holders.get(&next)) {
                (Some(&Visit::OnPathAt(position)), _) => {
                    let cycle = Vec::from_iter(path.drain(position..).map(|(id, _)| id));
                    visits.extend(cycle.iter().map(|&id| (id, Visit::Done)));
                    cycles.push(cycle);
                }
                (None, Some(further)) => {
                    visits.insert(next, Visit::OnPathAt(path.len()));
                    path.push((next, further.iter()));
                }
                _ => {}
            }
        }
    }
    cycles
}
