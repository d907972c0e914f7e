//! What the kernel keeps for each thread stays on the thread where it was set.

use crate::support::process::threads;
use crate::support::*;
use gmp::Runtime;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

/// The calling thread's niceness, count of permitted processors, and whether it blocks `SIGTERM`.
fn state() -> (i32, i32, bool) {
    // SAFETY: all zeros are valid for both sets, which the calls fill.
    unsafe {
        let (mut processors, mut signals) = (std::mem::zeroed(), std::mem::zeroed());
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&processors), &mut processors), 0);
        assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut signals), 0);
        let niceness = libc::getpriority(libc::PRIO_PROCESS, 0);
        (niceness, libc::CPU_COUNT(&processors), libc::sigismember(&signals, libc::SIGTERM) == 1)
    }
}

fn change_state() {
    // SAFETY: all zeros are valid for both sets.
    unsafe {
        let (mut processors, mut signals) = (std::mem::zeroed(), std::mem::zeroed());
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut processors);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&processors), &processors), 0);
        libc::sigaddset(&mut signals, libc::SIGTERM);
        assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut()), 0);
        assert_eq!(libc::setpriority(libc::PRIO_PROCESS, 0, 19), 0);
    }
}

/// The states of eight threads, which have to exist together.
fn states_of_workers(runtime: &Runtime) -> Vec<(i32, i32, bool)> {
    let together = Arc::new(ThreadBarrier::new(8));
    let look = |together: Arc<ThreadBarrier>| runtime.spawn(move || (together.wait(), state()).1);
    join_all(Vec::from_iter((0..8).map(|_| together.clone()).map(look)))
}

#[test]
fn a_worker_inherits_nothing_from_the_thread_that_needs_it() {
    with_procs(8, |runtime| {
        let needy = || {
            change_state();
            let pinned = has_fibers().then(|| gmp::Builder::new().pin_to(7).spawn_on(runtime, state).unwrap());
            [states_of_workers(runtime), join_all(pinned)].concat()
        };
        let (clean, states) = (state(), thread::scope(|scope| scope.spawn(needy).join().unwrap()));
        assert!(states.iter().all(|&state| state == clean), "{states:?}");
    });
}

#[test]
fn no_other_goroutine_sees_a_thread_that_is_locked_or_was_left_locked() {
    with_procs(2, |runtime| {
        let (clean, changed, release) = (state(), Latch::new(1), Latch::new(1));
        let theirs = (changed.clone(), release.clone());
        let holder = runtime.spawn(move || {
            std::mem::forget(gmp::lock_os_thread());
            change_state();
            gmp::spawn(move || theirs.0.signal());
            theirs.1.wait();
        });
        changed.wait();
        assert_eq!(states_of_workers(runtime), [clean; 8]);
        release.signal();
        holder.join().unwrap();
        for _ in 0..10 {
            assert_eq!(states_of_workers(runtime), [clean; 8]);
        }
    });
}

#[test]
fn a_child_process_has_the_timer_slack_that_it_would_have_without_us() {
    with_procs(1, |runtime| {
        let slack = || Command::new("cat").arg("/proc/self/timerslack_ns").output().unwrap().stdout;
        assert_eq!(runtime.run(|| (gmp::sleep(ms(1)), slack()).1), slack());
    });
}

#[test]
fn a_child_process_does_not_die_with_a_spare_thread() {
    in_own_process(|| {
        let (runtime, together) = (runtime(1), Arc::new(ThreadBarrier::new(8)));
        let before = threads();
        let parent = |(together, has_child): (Arc<ThreadBarrier>, bool)| {
            runtime.spawn(move || {
                together.wait();
                let mut command = Command::new("sleep");
                // SAFETY: the closure makes one system call.
                unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
                has_child.then(|| command.arg("100").spawn().unwrap())
            })
        };
        let children = join_all(Vec::from_iter((0..8).map(|index| (together.clone(), index % 2 == 0)).map(parent)));
        // The spare threads without children end at about the time when the others would.
        let fiber_threads = scaled(0, 8);
        eventually(|| threads() <= before + 4 + fiber_threads);
        thread::sleep(ms(200));
        for mut child in children.into_iter().flatten() {
            assert_eq!(child.try_wait().unwrap(), None);
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    });
}

#[test]
fn a_child_outlives_the_work_of_a_thread_that_is_left_locked() {
    let runtime = runtime(1);
    let parent = runtime.spawn(|| {
        std::mem::forget(gmp::lock_os_thread());
        let mut command = Command::new("sleep");
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))) };
        command.arg("0.3").spawn().unwrap()
    });
    assert!(parent.join().unwrap().wait().unwrap().success());
}

#[test]
fn the_monitor_leaves_the_last_descriptor_alone_and_still_finds_blocked_goroutines() {
    in_own_process(|| {
        let (runtime, is_over) = (runtime(1), Arc::new(AtomicBool::new(false)));
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 64 }) }, 0);
        let mut held = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        held.pop();
        let theirs = is_over.clone();
        runtime.spawn(move || {
            for _ in 0..200 {
                // Each must lose its P before the other can run.
                let both = Arc::new(ThreadBarrier::new(2));
                join_all([both.clone(), both].map(|both| gmp::spawn(move || both.wait())));
            }
            theirs.store(true, SeqCst);
        });
        while !is_over.load(SeqCst) {
            File::open("/dev/null").expect("the runtime has taken the last descriptor");
        }
    });
}
