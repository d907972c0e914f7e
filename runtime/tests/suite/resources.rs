//! What a runtime gives back: threads, mappings, memory and processor time. Each test has a process to itself.

use crate::support::process::{mappings, resident_bytes, sleeps_of_other_threads, status, threads};
use crate::support::*;
use gmp::{Runtime, State, go};
use std::sync::Arc;
use std::thread;

const MIB: usize = 1 << 20;

/// Has `count` goroutines alive at once, each of which has done `work`.
fn burst(runtime: &Runtime, count: usize, work: fn()) -> usize {
    let (arrived, release) = (Latch::new(count), Latch::new(1));
    let all = Vec::from_iter((0..count).map(|_| {
        let (arrived, release) = (arrived.clone(), release.clone());
        runtime.spawn(move || (work(), arrived.signal(), release.wait()))
    }));
    arrived.wait();
    let peak = resident_bytes();
    release.signal();
    join_all(all);
    peak
}

fn block_together(runtime: &Runtime, count: usize) {
    let barrier = Arc::new(ThreadBarrier::new(count));
    join_all((0..count).map(|_| barrier.clone()).map(|barrier| runtime.spawn(move || barrier.wait())));
}

#[test]
fn runtimes_that_come_and_go_leave_nothing_behind() {
    let child = child(|| {
        let before = threads();
        let cycle = |round: usize| {
            let runtime = runtime(PROCS[round % 4]);
            burst(&runtime, 20, gmp::yield_now);
            block_together(&runtime, 4);
            runtime.spawn(gmp::park);
            drop(runtime);
            eventually(|| threads() == before);
        };
        let usage = || [mappings(), status("VmSize") / MIB, resident_bytes() / MIB];
        (0..20).for_each(cycle);
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let (early, early_descriptors) = (usage(), descriptors());
        (0..1000).for_each(cycle);
        let late = usage();
        assert_eq!(descriptors(), early_descriptors);
        assert!(late[0] < early[0] + 40 && late[1] < early[1] + 64 && late[2] < early[2] + 4, "{early:?} {late:?}");
    });
    // malloc keeps an arena for as many threads as have ever run at once.
    child.run_with(&[("MALLOC_ARENA_MAX", "1")]).assert_success();
}

#[test]
fn an_idle_runtime_wakes_no_thread() {
    in_own_process(|| {
        let (runtime, release) = (runtime(8), Arc::new(ThreadBarrier::new(2)));
        burst(&runtime, 10, || gmp::sleep(ms(1)));
        let may_end = release.clone();
        runtime.spawn(gmp::park);
        runtime.spawn(|| gmp::sleep(HOUR));
        runtime.spawn(move || may_end.wait());
        // Longer than any period that the runtime has.
        eventually(|| {
            let before = sleeps_of_other_threads();
            let is_quiet = |pause| (thread::sleep(pause), sleeps_of_other_threads() == before).1;
            is_quiet(ms(100)) && is_quiet(ms(2400))
        });
        release.wait();
        assert_eq!(runtime.run(|| 42), 42);
    });
}

#[test]
fn spare_threads_retire() {
    in_own_process(|| {
        let runtime = runtime(2);
        block_together(&runtime, 100);
        assert!(runtime.metrics().threads > 2);
        // The thread backend keeps a reserve of fibers.
        let most = scaled(10, 50);
        eventually(|| runtime.metrics().threads <= 2 && threads() < most);
        block_together(&runtime, 10);
    });
}

#[test]
fn memory_returns_after_a_burst() {
    in_own_process(|| {
        let runtime = runtime(2);
        let before = resident_bytes();
        // What malloc keeps of a thread's memory would hide the return of a shallow stack.
        let growth = burst(&runtime, scaled(10_000, 1000), || descend(scaled(8, 256) << 10)) - before;
        eventually(|| resident_bytes() < before + growth / 4);
    });
}

#[test]
fn memory_returns_after_a_burst_of_goroutines_that_waited_to_start() {
    in_own_process(|| {
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let (before, release) = (resident_bytes(), Latch::new(1));
        let may_end = release.clone();
        await_state(&runtime.spawn(move || may_end.block_thread()), State::Running);
        (0..300_000).for_each(|_| _ = runtime.spawn(|| ()));
        let growth = resident_bytes() - before;
        assert!(growth < 300_000 * 400, "a goroutine that has not started has no stack");
        release.signal();
        eventually(|| resident_bytes() < before + growth / 2);
    });
}

#[test]
fn memory_returns_from_stacks_that_ran_deep_whether_the_runtime_rests_or_not() {
    in_own_process(|| {
        if !has_fibers() {
            return;
        }
        let runtime = Runtime::builder().procs(1).stack_size(32 * MIB).build().unwrap();
        let before = resident_bytes();
        assert!(burst(&runtime, 4, || descend(16 * MIB)) > before + 60 * MIB);
        eventually(|| resident_bytes() < before + 8 * MIB);

        runtime.run(|| {
            join_all((0..4).map(|_| go!(descend(16 * MIB); gmp::yield_now())));
            while resident_bytes() > before + 8 * MIB {
                gmp::yield_now();
            }
        });
    });
}

#[test]
fn waits_that_end_early_leave_no_timer_behind() {
    in_own_process(|| {
        runtime(2).run(|| {
            let churn = |rounds| (0..rounds).for_each(|_| assert!(go!(()).wait_timeout(HOUR)));
            churn(1000);
            let before = resident_bytes();
            churn(scaled(300_000, 5000));
            assert!(resident_bytes() < before + 3 * MIB);
        });
    });
}
