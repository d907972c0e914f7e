//! Stacks: how many there can be, their guards, and what happens when there is no room.

use crate::support::process::{limit_address_space, mappings, resident_bytes, status};
use crate::support::*;
use gmp::{Builder, Runtime, State, go};
use std::hint::black_box;
use std::sync::mpsc;
use std::time::Instant;
use std::{env, thread};

#[inline(never)]
fn one_huge_frame() {
    black_box(&mut [0u8; 4 << 20]);
}

/// Whether a page that cannot be read lies just beyond a stack of `size`, which the caller has barely used.
fn is_guarded(size: usize) -> bool {
    let here = black_box(&raw const size).addr();
    // The range allows for the thread backend's margin.
    (here - size - (64 << 10)..here - size + (16 << 10)).step_by(4096).rev().any(|address| {
        let mut byte = 0u8;
        let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), iov_len: 1 };
        // SAFETY: it writes only `byte`, and reports an address that cannot be read.
        let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
        read < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
    })
}

fn park_at_once(count: usize) {
    let (runtime, parked, release) = (runtime(2), Latch::new(count), Latch::new(1));
    let (start, before) = (Instant::now(), resident_bytes() + status("VmPTE"));
    runtime.run(|| {
        let park = |parked: Latch, release: Latch| {
            parked.signal();
            release.wait();
            is_guarded(1 << 20)
        };
        let all = Vec::from_iter((0..count).map(|_| go!(park(parked.clone(), release.clone()))));
        parked.wait();
        let each = (resident_bytes() + status("VmPTE") - before) / count;
        println!("{count} parked in {:?}: {each} bytes each, {} mappings", start.elapsed(), mappings());
        assert_eq!(runtime.metrics().goroutines, count + 1);
        assert!(mappings() < 65_530 / 2);
        release.signal();
        assert!(!join_all(all).contains(&false));
    });
}

#[test]
fn a_hundred_thousand_goroutines_park_at_once_and_each_is_guarded() {
    in_own_process(|| park_at_once(scaled(100_000, 2000)));
}

#[test]
#[ignore = "needs 12 GB of memory"]
fn a_million_goroutines_park_at_once_and_each_is_guarded() {
    print!("{}", child(|| park_at_once(scaled(1_000_000, 2000))).run().assert_success().stdout);
}

#[test]
fn a_goroutine_can_use_the_stack_that_it_asked_for() {
    with_procs(2, |runtime| {
        for size in [16 << 10, 64 << 10, 100_000, 1 << 20, 32 << 20] {
            let deep = Builder::new().stack_size(size).spawn_on(runtime, move || descend(size - (8 << 10)));
            assert!(deep.unwrap().join().is_ok());
        }
        assert!(runtime.spawn(|| descend(1000 << 10)).join().is_ok());
        runtime.run(|| descend(8000 << 10));
        let roomy = Runtime::builder().stack_size(16 << 20).build().unwrap();
        assert!(roomy.spawn(|| descend(15 << 20)).join().is_ok());
        roomy.run(|| descend(15 << 20));
    });
}

#[test]
fn goroutines_of_mixed_sizes_never_get_each_others_stacks() {
    run_on_each_procs(|| {
        let all = [64 << 10, 1 << 20, 128 << 10, 2 << 20].into_iter().cycle().take(200).map(|size| {
            let check = move || {
                gmp::yield_now();
                descend(size - (8 << 10));
                // A thread may be given a larger stack than it asks for.
                !has_fibers() || is_guarded(size)
            };
            Builder::new().stack_size(size).spawn(check).unwrap()
        });
        assert!(!join_all(all).contains(&false));
    });
}

#[test]
fn an_overflow_aborts_with_the_goroutines_name_site_and_stack_size() {
    let line = line!() + 16;
    let child = child(|| {
        let case = env::var("CASE").unwrap();
        // The C library keeps this thread's stack, and may give it to the thread backend.
        thread::Builder::new().stack_size(1 << 20).spawn(|| ()).unwrap().join().unwrap();
        let (runtime, never) = (runtime(1), Latch::new(1));
        let overflow = move || {
            if case == "on a later worker" {
                await_state(&go!(gmp::blocking(move || never.block_thread())), State::Syscall);
            } else if case == "after many others have run" {
                // More than there are guards, where those move.
                let parked = Vec::from_iter((0..scaled(10_000, 100)).map(|_| go!(gmp::park())));
                parked.iter().for_each(|parked| await_state(parked, State::Waiting));
            }
            if case == "by one frame" { one_huge_frame() } else { descend(usize::MAX) }
        };
        _ = Builder::new().name("digger").stack_size(256 << 10).spawn_on(&runtime, overflow).unwrap().join();
    });
    for case in ["by recursion", "by one frame", "on a later worker", "after many others have run"] {
        let ended = child.run_with(&[("CASE", case)]);
        let site = format!("\"digger\" (spawned at {}:{line}:", file!());
        for part in [&site, "has overflowed its stack of 256 KiB", "gmp::Builder::stack_size"] {
            assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, part);
        }
    }
}

#[test]
fn a_plain_threads_overflow_keeps_rusts_message() {
    let child = child(|| {
        let overflow = || thread::Builder::new().name("plain".into()).spawn(|| descend(usize::MAX)).unwrap().join();
        gmp::run(|| ());
        _ = if env::var("PARENT").unwrap() == "goroutine" { gmp::run(overflow) } else { overflow() };
    });
    for parent in ["thread", "goroutine"] {
        let ended = child.run_with(&[("PARENT", parent)]);
        assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "thread 'plain'");
        assert_contains(&ended.stderr, "has overflowed its stack\n");
        assert!(!ended.stderr.contains("gmp"), "{ended:?}");
    }
}

#[test]
fn another_fault_in_a_goroutine_is_not_called_an_overflow() {
    let ended = child(|| {
        // SAFETY: the write is meant to fault, in a process that exists for that.
        gmp::run(|| unsafe { black_box(std::ptr::dangling_mut::<u64>()).write_volatile(1) });
    })
    .run();
    assert_eq!(ended.assert_signal(libc::SIGSEGV).stderr, "");
}

#[test]
fn a_local_that_is_lent_to_a_thread_outlives_its_runtime() {
    watchdog(|| {
        let (doomed, lent, look) = (runtime(2), Latch::new(1), Latch::new(1));
        let (sender, verdict) = mpsc::channel();
        let (has_lent, may_look) = (lent.clone(), look.clone());
        std::mem::forget(doomed.spawn(move || {
            let local = black_box([0xAB_u8; 100_000]);
            thread::scope(|scope| {
                scope.spawn(|| {
                    may_look.wait();
                    sender.send(black_box(&local).iter().all(|&byte| byte == 0xAB)).unwrap();
                });
                has_lent.signal();
                loop {
                    gmp::park();
                }
            })
        }));
        lent.wait();
        drop(doomed);
        // These would take over the stack, had it been freed.
        let other = runtime(2);
        join_all((0..50).map(|_| other.spawn(|| (descend(200_000), gmp::sleep(ms(1))))));
        look.signal();
        assert!(verdict.recv().unwrap());
    });
}

#[test]
fn without_memory_for_a_stack_a_goroutine_fails_and_the_runtime_goes_on() {
    let ended = child(|| {
        let runtime = Runtime::builder().procs(1).stack_size(256 << 20).build().unwrap();
        let (drops, release) = (Drops::default(), Latch::new(1));
        runtime.run(|| ());
        limit_address_space(Some(1200 << 20));
        let all = Vec::from_iter((0..20).map(|_| {
            let (token, release) = (drops.token(), release.clone());
            runtime.spawn(move || (release.wait(), drop(token)))
        }));
        eventually(|| all.iter().all(|one| [State::Waiting, State::Dead].contains(&one.goroutine().state())));
        release.signal();
        let errors = Vec::from_iter(all.into_iter().filter_map(|one| one.join().err()));
        assert!((10..20).contains(&errors.len()), "{errors:?}");
        for error in errors {
            assert!(!error.is_panic() && !error.is_killed());
            assert_contains(error, "a stack of 256 MiB");
        }
        assert_eq!(drops.count(), 20);

        assert_contains(Builder::new().stack_size(2 << 30).spawn_on(&runtime, || ()).unwrap_err(), "2 GiB");
        assert_contains(Runtime::builder().stack_size(2 << 30).build().unwrap_err(), "cannot map a stack of 2 GiB");
        limit_address_space(None);
        assert_eq!(join_all((0..20).map(|_| runtime.spawn(|| gmp::sleep(ms(1))))).len(), 20);
        runtime.shutdown(HANG).unwrap();
    })
    .run();
    // A detached goroutine has no other way to tell.
    assert_contains(&ended.assert_success().stderr, "could not start: cannot ");
}

#[test]
fn goroutines_start_while_there_is_address_space_for_their_stacks() {
    let child = child(|| {
        let (runtime, release) = (runtime(1), Latch::new(1));
        runtime.run(|| ());
        limit_address_space(Some(400 << 20));
        let all = Vec::from_iter((0..300).map(|_| {
            let release = release.clone();
            runtime.spawn(move || release.wait())
        }));
        eventually(|| all.iter().all(|one| [State::Waiting, State::Dead].contains(&one.goroutine().state())));
        release.signal();
        join_all(all);
    });
    if has_fibers() {
        // Each further arena would take 64 MiB.
        child.run_with(&[("MALLOC_ARENA_MAX", "1")]).assert_success();
    }
}

#[test]
fn a_backtrace_shows_the_goroutines_own_frames() {
    #[inline(never)]
    fn landmark() -> String {
        gmp::sleep(ms(1));
        black_box(std::backtrace::Backtrace::force_capture()).to_string()
    }
    with_procs(2, |runtime| assert_contains(runtime.spawn(landmark).join().unwrap(), "landmark"));
}

#[test]
fn a_panic_is_reported_even_on_the_smallest_stack() {
    let child = child(|| {
        let small = Builder::new().stack_size(16 << 10).spawn(|| panic!("on purpose"));
        assert!(small.unwrap().join().unwrap_err().is_panic());
    });
    for backtrace in ["0", "1"] {
        assert_contains(&child.run_with(&[("RUST_BACKTRACE", backtrace)]).assert_success().stderr, "on purpose");
    }
}
