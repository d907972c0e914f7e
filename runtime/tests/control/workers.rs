//! Threads' names, `Handle::current`, and the hooks.

use crate::fixtures::*;
use crate::support::*;
use gmp::{Handle, Runtime, chan, go};
use std::collections::BTreeSet;

#[cfg(target_os = "linux")]
#[test]
fn a_goroutine_knows_its_runtime_and_runs_on_a_thread_named_after_it() {
    with_settings(
        &PROCS,
        |builder| builder.name("jobs"),
        |runtime| {
            assert!(Handle::try_current().is_none());
            let (name, thread) =
                runtime.run(|| go!((Handle::current().name().to_owned(), os_thread_name())).join()).unwrap();
            assert_eq!(name, "jobs");
            assert!(thread.starts_with("jobs-"), "{thread}");
            assert!(!has_fibers() || thread["jobs-".len()..].parse::<usize>().is_ok(), "{thread}");
        },
    );
}

#[cfg(target_os = "linux")]
#[test]
fn each_thread_calls_both_hooks_with_its_number() {
    for procs in PROCS {
        watchdog(move || {
            let ((start, started), (stop, stopped)) = (chan::unbounded(), chan::unbounded());
            let hook = |tx: chan::Sender<_>| move |worker| _ = tx.send((worker, os_thread(), os_thread_name()));
            let builder = Runtime::builder().procs(procs).name("w");
            let runtime = builder.on_worker_start(hook(start)).on_worker_stop(hook(stop)).build().unwrap();
            let all = Latch::new(procs + 2);
            let block = |all: Latch| runtime.spawn(move || (all.signal(), all.block_thread(), os_thread()).2);
            let threads = join_all(vec![all; procs + 2].into_iter().map(block));
            runtime.drain();
            let (started, stopped) = (BTreeSet::from_iter(started), BTreeSet::from_iter(stopped));
            assert_eq!(started, stopped);
            assert!(
                started.len() >= procs + 2 && started.iter().all(|(worker, _, name)| *name == format!("w-{worker}"))
            );
            assert!(!has_fibers() || threads.iter().all(|thread| started.iter().any(|start| start.1 == *thread)));
        });
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_hook_can_set_the_affinity_that_goroutines_get() {
    fn keep_to_present_cpu(_: usize) {
        // SAFETY: all zeros are an empty set, and the size is that of the set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
    }
    with_settings(
        &[2],
        |builder| builder.on_worker_start(keep_to_present_cpu),
        |runtime| {
            let status = runtime.run(|| std::fs::read_to_string("/proc/thread-self/status")).unwrap();
            let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
            assert!(cpus.trim().parse::<usize>().is_ok(), "{cpus}");
        },
    );
}

#[test]
fn a_thread_goes_on_after_its_hook_panics() {
    with_settings(
        &PROCS,
        |builder| builder.on_worker_start(|_| panic_quietly()).on_worker_stop(|_| panic_quietly()),
        |runtime| assert_eq!(runtime.run(|| go!(7).join().unwrap()), 7),
    );
}

/// The waker may be inside a wait of its own, where no user code may run.
#[cfg(target_os = "linux")]
#[test]
fn hooks_are_not_dropped_by_one_who_wakes_the_last_goroutine() {
    /// On one processor, a thread of this class loses it to any that it wakes.
    fn be_last_in_line() {
        // SAFETY: all zeros are a valid `sched_param`.
        assert_eq!(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) }, 0);
    }
    in_own_process(|| {
        // SAFETY: all zeros are an empty set, and the size is the set's.
        unsafe {
            let mut one = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
        }
        for _ in 0..10 {
            let (tx, dropper) = std::sync::mpsc::channel();
            let witness = std::sync::Mutex::new(on_drop(move || tx.send(std::thread::current().id()).unwrap()));
            let runtime = Runtime::builder().procs(1).on_worker_start(move |_| drop(witness.lock())).build().unwrap();
            let last = runtime.handle().spawn(move || (gmp::park(), drop(runtime)).1);
            await_state(&last, gmp::State::Waiting);
            let goroutine = last.goroutine().clone();
            let waker = std::thread::spawn(move || (be_last_in_line(), gmp::sleep(ms(10)), goroutine.unpark()).2);
            last.join().unwrap();
            // Keeps the waker off the processor while the runtime takes itself apart.
            compute_for(ms(10));
            assert_ne!(dropper.recv().unwrap(), waker.thread().id());
        }
    });
}
