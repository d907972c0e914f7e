use crate::fixtures::*;
use crate::support::*;
use gmp::{Builder, go};
use libc::c_long;
use std::mem::zeroed;

fn niceness() -> i32 {
    unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }
}

fn be_nicest() -> c_long {
    unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19).into() }
}

fn affinity() -> libc::cpu_set_t {
    unsafe {
        let mut set = zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        set
    }
}

#[test]
fn a_goroutine_that_changes_its_thread_keeps_it_and_ends_it() {
    const SIZE: usize = size_of::<libc::cpu_set_t>();
    let changes: [fn() -> c_long; 10] = [
        be_nicest,
        || unsafe { libc::nice(1).into() },
        || unsafe { libc::syscall(libc::SYS_setpriority, libc::PRIO_PROCESS, tid(), 19) },
        || unsafe { libc::sched_setaffinity(0, SIZE, &affinity()).into() },
        || unsafe { libc::pthread_setaffinity_np(libc::pthread_self(), SIZE, &affinity()).into() },
        || unsafe { libc::syscall(libc::SYS_sched_setaffinity, 0, SIZE, &affinity()) },
        #[cfg(target_env = "gnu")]
        || unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &zeroed()).into() },
        #[cfg(target_env = "musl")]
        || unsafe {
            -c_long::from(libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &zeroed()).min(1))
        },
        || unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize).into() },
        || unsafe { libc::unshare(libc::CLONE_FS).into() },
        || unsafe { libc::syscall(libc::SYS_unshare, libc::CLONE_FS) },
    ];
    has_fibers();
    with_procs(1, move |runtime| {
        let usual = niceness();
        for (index, change) in changes.into_iter().enumerate() {
            let changer = runtime.spawn(move || {
                assert_ne!(change(), -1, "change {index}: {}", std::io::Error::last_os_error());
                assert!(!moves(), "change {index}");
                tid()
            });
            await_end_of(changer.join().unwrap());
            assert_eq!(runtime.spawn(niceness).join().unwrap(), usual);
        }
    });
}

#[test]
fn a_change_that_is_made_and_put_back_under_a_guard_costs_no_thread_afterwards() {
    run(|| {
        let (guard, usual) = (gmp::lock_os_thread(), affinity());
        unsafe {
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&usual), &usual), 0);
            libc::setfsuid(libc::geteuid());
        }
        assert!(!go!(moves()).join().unwrap(), "a child is confined while the guard lasts");
        drop(guard);
        migrate();
        go!(migrate()).join().unwrap();
    });
}

#[test]
fn a_sandbox_that_is_entered_under_a_guard_outlasts_it() {
    if !has_fibers() {
        return;
    }
    run(|| {
        let guard = gmp::lock_os_thread();
        let is_confined = confine_by_landlock();
        drop(guard);
        match is_confined {
            true => assert_family(|| !can_read()),
            false => println!("skipped: this kernel has no Landlock"),
        }
    });
}

#[test]
fn a_question_a_failure_and_a_change_to_another_thread_cost_no_thread() {
    let (release, (sender, receiver)) = (Latch::new(1), gmp::chan::bounded(1));
    let latch = release.clone();
    let other = std::thread::spawn(move || {
        sender.send(tid()).unwrap();
        latch.wait();
    });
    run(move || unsafe {
        assert_eq!(libc::setpriority(libc::PRIO_PROCESS, receiver.recv().unwrap() as _, 19), 0);
        assert_eq!(libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &zeroed()), -1);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EINVAL));
        assert!(libc::prctl(libc::PR_GET_TIMERSLACK) >= 0);
        libc::nice(0);
        migrate();
    });
    release.signal();
    other.join().unwrap();
}

#[test]
fn the_children_of_a_goroutine_with_settings_of_its_own_are_ordinary() {
    run(|| {
        let usual = niceness();
        assert_eq!(be_nicest(), 0);
        assert_eq!((go!(niceness()).join().unwrap(), niceness()), (usual, 19));
    });
}

#[test]
fn pinned_goroutines_go_on_sharing_a_thread_that_one_has_changed() {
    if !has_fibers() {
        return;
    }
    with_procs(1, |runtime| {
        let pinned = || Builder::new().pin_to(0);
        let changer = move || {
            assert_eq!(be_nicest(), 0);
            assert_eq!(pinned().spawn(tid).unwrap().join().unwrap(), tid());
            tid()
        };
        await_end_of(pinned().spawn_on(runtime, changer).unwrap().join().unwrap());
    });
}

fn can_read() -> bool {
    std::fs::File::open(std::env::current_exe().unwrap()).is_ok()
}

/// Forbids reading files. Returns `false` if the kernel has no Landlock.
fn confine_by_landlock() -> bool {
    const READ_FILE: u64 = 4;
    unsafe {
        let rules = libc::syscall(libc::SYS_landlock_create_ruleset, &READ_FILE, 8usize, 0);
        rules >= 0
            && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
            && libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) == 0
    }
}

/// Asserts of the caller, its children and its grandchildren that they are inside.
fn assert_family(is_inside: fn() -> bool) {
    let parent = move || is_inside() && go!(is_inside()).join().unwrap() && !moves() && is_inside();
    assert!(join_all(Vec::from_iter((0..4).map(|_| gmp::spawn(parent)))).into_iter().all(|inside| inside));
    assert!(gmp::scope(|scope| scope.spawn(is_inside).join().unwrap()) && is_inside());
}

#[test]
fn landlock_binds_a_goroutines_descendants_and_nobody_else() {
    if !has_fibers() {
        return;
    }
    with_procs(2, |runtime| {
        runtime.run(|| match confine_by_landlock() {
            true => assert_family(|| !can_read()),
            false => println!("skipped: this kernel has no Landlock"),
        });
        assert!(join_all(Vec::from_iter((0..50).map(|_| runtime.spawn(can_read)))).into_iter().all(|can| can));
    });
}

#[test]
fn an_unshared_directory_is_inherited_by_descendants_and_their_threads_end() {
    if !has_fibers() {
        return;
    }
    let is_at_root = || std::env::current_dir().unwrap().parent().is_none();
    with_procs(2, move |runtime| {
        let child_thread = runtime.run(move || {
            assert_eq!(unsafe { libc::unshare(libc::CLONE_FS) }, 0);
            std::env::set_current_dir("/").unwrap();
            assert_family(is_at_root);
            let victim = go!(gmp::park());
            victim.goroutine().kill();
            assert!(victim.join().is_err());
            go!(tid()).join().unwrap()
        });
        await_end_of(child_thread);
        assert!(!runtime.spawn(is_at_root).join().unwrap());
    });
}
