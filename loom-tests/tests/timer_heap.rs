//! The timer heap against a sorted set. This is no loom model, so it has the runtime's own `sys`.

#[allow(dead_code, unused_imports)]
#[path = "../../runtime/src/sys/mod.rs"]
mod sys;
#[path = "../../runtime/src/sched/queue/timers.rs"]
mod timers;

use std::collections::BTreeSet;
use sys::time::Time;
use timers::{Timer, Timers};

#[test]
fn the_heap_agrees_with_a_sorted_set() {
    // Few distinct times make ties, and thousands of timers make the heap shrink as it drains.
    for (seed, (count, times)) in (0..).zip([(3, 2), (30, 8), (300, 1 << 40), (5000, 1000)]) {
        let mut random = fastrand::Rng::with_seed(seed);
        let all: Vec<_> = (0..count).map(Timer::new).collect();
        let (heap, mut sorted, mut deadlines) = (Timers::new(), BTreeSet::new(), vec![None; count]);
        for step in 0..80_000 {
            let is_growing = step / 20_000 % 2 == 0;
            let (index, time) = (random.usize(..count), Time(random.u64(..times)));
            match random.u8(..10) {
                roll if roll < if is_growing { 7 } else { 1 } => {
                    if deadlines[index].is_none() {
                        // SAFETY: the timer is in no heap, and outlives this one.
                        unsafe { heap.insert(time, &all[index]) };
                        deadlines[index] = Some(time);
                        sorted.insert((time, index));
                    }
                }
                roll if roll % 2 == 0 => {
                    // SAFETY: there is no other heap.
                    unsafe { heap.remove(&all[index]) };
                    deadlines[index].take().map(|when| sorted.remove(&(when, index)));
                }
                _ => {
                    let due = sorted.first().map(|&(when, _)| when).filter(|&when| when <= time);
                    let fired = heap.expire(time, |&index| (deadlines[index].take().unwrap(), index));
                    assert_eq!(fired.map(|(when, _)| when), due, "seed {seed}, step {step}");
                    assert!(fired.is_none_or(|fired| sorted.remove(&fired)));
                }
            }
            let earliest = sorted.first().map_or(Time::NEVER, |&(when, _)| when);
            assert_eq!(heap.earliest(), earliest, "seed {seed}, step {step}");
        }
    }
}
