//! Too little address space, too few descriptors, too few threads.

use crate::faults::{names_shortage, refuse};
use crate::support::process::limit_address_space;
use crate::support::*;
use gmp::net::unix::UnixStream;
use gmp::{Builder, Runtime, Sliced, State, Step, chan, go};
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::{env, iter};

fn meet_on_threads(runtime: &Runtime, count: usize) {
    let together = Arc::new(ThreadBarrier::new(count));
    join_all((0..count).map(|_| together.clone()).map(|together| runtime.spawn(move || together.wait())));
}

#[test]
fn with_any_room_in_the_address_space_a_program_works_or_says_what_it_lacks() {
    fn program() -> Result<(), Box<dyn std::error::Error>> {
        let runtime = Runtime::builder().procs(2).build()?;
        let all = Vec::from_iter((0..40).map(|_| runtime.spawn(|| (gmp::sleep(ms(5)), block_for(ms(1))))));
        all.into_iter().try_for_each(|handle| handle.join().map(drop))?;
        Ok(runtime.try_run(|| ())?)
    }
    let child = child(|| {
        limit_address_space(Some(env::var("KIB").unwrap().parse::<usize>().unwrap() << 10));
        program().map_or_else(|error| eprintln!("{error}"), |()| println!("it works"));
    });
    let rooms = (0..20_000).step_by(700).chain([40_000, 80_000, 160_000, 4_000_000]);
    for kib in rooms {
        let ended = child.run_with(&[("KIB", kib.to_string())]);
        let is_named = names_shortage(&ended.stderr) || ended.stderr.contains("memory");
        assert!(ended.stdout.contains("it works") || is_named && kib < 4_000_000, "with {kib} KiB: {ended:?}");
    }
}

#[test]
fn without_memory_for_more_goroutines_the_process_ends_and_says_so() {
    let ended = child(|| {
        let (runtime, mut tasks) = (runtime(1), Vec::with_capacity(10_000_000));
        limit_address_space(Some(8 << 20));
        tasks.extend(iter::repeat_with(|| Builder::new().sliced_on(&runtime, || Step::Done)).take(10_000_000));
    });
    assert_contains(&ended.run().assert_signal(libc::SIGABRT).stderr, "no memory for goroutines");
}

#[test]
fn a_passing_shortage_at_the_first_start_does_not_choose_the_backend() {
    let child = child(|| {
        refuse(30, env::var("SEED").unwrap().parse().unwrap());
        let runtime = iter::repeat_with(Runtime::new)
            .find_map(|built| built.inspect_err(|error| assert!(names_shortage(&error.to_string()), "{error}")).ok());
        println!("{:?}", runtime.unwrap().backend());
    });
    let backend = format!("{:?}", runtime(1).backend());
    for seed in 0..10 {
        assert_contains(&child.run_with(&[("SEED", (1000 * seed).to_string())]).assert_success().stdout, &backend);
    }
}

/// The kernel puts no guard marker in locked memory.
#[test]
fn stacks_that_are_made_after_mlockall_work_and_are_guarded() {
    let ended = child(|| {
        runtime(1).run(|| {
            // SAFETY: the call takes no pointer.
            assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
            let small = || Builder::new().stack_size(64 << 10);
            join_all(Vec::from_iter((0..8).map(|_| small().spawn(|| gmp::sleep(ms(5))).unwrap())));
            println!("they work");
            _ = small().name("deep").spawn(|| descend(usize::MAX)).unwrap().join();
        })
    });
    let ended = ended.run();
    ended.assert_signal(libc::SIGABRT);
    assert!(ended.stdout.contains("they work") && ended.stderr.contains("\"deep\""), "{ended:?}");
}

/// Takes every descriptor that the process may have.
fn hoard_descriptors() -> Vec<File> {
    // SAFETY: the pointer is to an `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 64, rlim_max: 64 }) }, 0);
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_runtime_needs_no_descriptor_to_start_to_notice_blocking_or_to_end() {
    let child = child(|| {
        let _hoard = hoard_descriptors();
        let runtime = runtime(1);
        meet_on_threads(&runtime, 4);
        runtime.run(|| gmp::sleep(ms(1)));
        println!("{:?}", runtime.backend());
        runtime.shutdown(HANG).unwrap();
    });
    assert_contains(&child.run().assert_success().stdout, &format!("{:?}", runtime(1).backend()));
}

#[test]
fn a_wait_fails_while_the_poller_can_get_no_descriptors_and_works_afterwards() {
    in_own_process(|| {
        let (runtime, (mut near, mut far)) = (runtime(1), UnixStream::pair().unwrap());
        let mut hoard = hoard_descriptors();
        near.set_read_timeout(Some(ms(1))).unwrap();
        let mut read = || runtime.run(|| near.read(&mut [0]));
        let mut failures = 0;
        while let Some(error) = read().err().filter(|error| error.kind() != io::ErrorKind::WouldBlock) {
            assert_contains(error, &io::Error::from_raw_os_error(libc::EMFILE).to_string());
            failures += 1;
            hoard.pop().unwrap();
        }
        assert!((1..=3).contains(&failures), "a failed attempt keeps no descriptor");
        far.write_all(&[7]).unwrap();
        assert_eq!(read().unwrap(), 1);
    });
}

/// A runtime with one worker thread and some stacks in reserve, in a process that can get no more of either.
fn with_nothing_more(procs: usize, test: impl FnOnce(Runtime)) {
    in_own_process(|| {
        if has_fibers() {
            let runtime = runtime(1);
            runtime.run(|| join_all((0..8).map(|_| go!(gmp::sleep(ms(5))))));
            refuse(100, 0);
            runtime.set_procs(procs).unwrap();
            test(runtime);
        }
    });
}

#[test]
fn without_threads_new_ps_wait_and_pinning_says_why_it_fails() {
    with_nothing_more(64, |runtime| {
        assert_eq!(join_all((0..100).map(|number| runtime.spawn(move || number))).iter().sum::<i32>(), 4950);
        let pin = || Builder::new().pin_to(63).spawn_on(&runtime, || 42);
        assert_contains(pin().unwrap_err(), "cannot start a thread");
        refuse(0, 0);
        assert_eq!(pin().unwrap().join().unwrap(), 42);
        runtime.shutdown(HANG).unwrap();
    });
}

#[test]
fn without_threads_others_wait_for_a_locked_goroutine_to_unlock_or_for_a_thread() {
    with_nothing_more(1, |runtime| {
        let lock = || {
            let locked = runtime.spawn(|| drop((gmp::lock_os_thread(), gmp::park())));
            await_state(&locked, State::Waiting);
            locked
        };
        let (locked, other) = (lock(), runtime.spawn(|| ()));
        locked.goroutine().unpark();
        join_all([locked, other]);

        let (_locked, mut other) = (lock(), runtime.spawn(|| gmp::sleep(ms(1))));
        other.wait_timeout(ms(20));
        refuse(0, 0);
        other.join().unwrap();
    });
}

#[test]
fn without_threads_a_shutdown_ends_every_goroutine() {
    with_nothing_more(4, |runtime| {
        let drops = Drops::default();
        for token in [drops.token(), drops.token()] {
            await_state(&runtime.spawn(move || (token, gmp::park())), State::Waiting);
        }
        drop(runtime);
        eventually(|| drops.count() == 2);
    });
}

#[test]
fn without_stacks_a_sliced_task_fails_alone_and_a_future_s_timer_still_fires() {
    in_own_process(|| {
        let runtime = Runtime::builder().procs(1).stack_size(3 << 20).build().unwrap();
        runtime.run(|| {
            refuse(100, 0);
            let (hold, held) = chan::bounded::<()>(0);
            // They take the stacks that are in reserve.
            for held in vec![held; 50] {
                go!(held.recv());
            }
            gmp::sleep(ms(5));
            let task = Sliced::new(|| Step::Done);
            task.wake();
            assert_contains(task.join().unwrap_err(), "could not start");
            gmp::block_on(chan::after(ms(1)).recv_async()).unwrap();
            drop(hold);
        });
    });
}
