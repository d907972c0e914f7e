//! The timer heap against a sorted set. This is no loom model, so it has the runtime's own `sys`.

#[allow(dead_code, unused_imports)]
#[path = "../../runtime/src/sys/mod.rs"]
mod sys;
#[path = "../../runtime/src/sched/queue/timers.rs"]
mod timers;

use std::collections::BTreeSet;
use std::time::Duration;
use sys::time::Time;
use timers::{Timer, Timers};

/// Sets, cancels and fires timers at random. The heap grows and drains twice.
fn compare(seed: u64, count: usize, times: u64, slack: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let all: Vec<_> = (0..count).map(Timer::new).collect();
    let (heap, mut sorted, mut deadlines) = (Timers::new(), BTreeSet::new(), vec![None; count]);
    let phase = 20_000.max(3 * count);
    for step in 0..4 * phase {
        let is_growing = (step / phase).is_multiple_of(2);
        let (index, time) = (random.usize(..count), Time(random.u64(..times)));
        match random.u8(..10) {
            roll if roll < if is_growing { 7 } else { 1 } => {
                if deadlines[index].is_none() {
                    let mut when = time;
                    let give_slack = || {
                        when = Time(time.0.next_multiple_of(slack.max(1)));
                        Duration::from_nanos(slack)
                    };
                    // SAFETY: the timer is in no heap, and outlives this one.
                    unsafe { heap.insert(time, give_slack, &all[index]) };
                    deadlines[index] = Some(when);
                    sorted.insert((when, index));
                }
            }
            roll if roll % 2 == 0 => {
                // SAFETY: there is no other heap.
                unsafe { heap.remove(&all[index]) };
                deadlines[index].take().map(|when| sorted.remove(&(when, index)));
            }
            _ => {
                let now = if is_growing { time } else { Time(2 * time.0) };
                let due = sorted.first().map(|&(when, _)| when).filter(|&when| when <= now);
                let foreseen = heap.look_ahead(now, &mut [None; 4], |&index| deadlines[index]).to_vec();
                assert!(foreseen.is_empty() == due.is_none() && foreseen.iter().all(|&when| when == due));
                let fired = heap.expire(now, |&index| (deadlines[index].take().unwrap(), index));
                assert_eq!(fired.map(|(when, _)| when), due, "seed {seed}, step {step}");
                assert!(fired.is_none_or(|fired| sorted.remove(&fired)));
            }
        }
        let earliest = sorted.first().map_or(Time::NEVER, |&(when, _)| when);
        assert_eq!(heap.earliest(), earliest, "seed {seed}, step {step}");
    }
}

#[test]
fn the_heap_agrees_with_a_sorted_set() {
    // Few distinct times make ties, and tens of thousands of timers make the slots move as the heap drains.
    for (seed, (count, times)) in (0..).zip([(3, 2), (30, 8), (300, 1 << 40), (5000, 1000), (40_000, 1 << 20)]) {
        compare(seed, count, times, 0);
    }
}

#[test]
fn timers_with_slack_fire_at_the_next_round_time() {
    for (seed, (count, times)) in (0..).zip([(100, 1000), (5000, 1 << 20), (40_000, 1 << 20)]) {
        compare(seed, count, times, 64);
    }
}

#[test]
fn a_timer_is_exact_while_there_are_few() {
    let (heap, timer) = (Timers::new(), Timer::new(0));
    // SAFETY: the timer is in no heap, and is not used after this one.
    unsafe { heap.insert(Time(1), || Duration::from_secs(1), &timer) };
    assert_eq!(heap.earliest(), Time(1));
}
