//! `gmp::stack`.

use crate::support::process::{self, child, in_own_process};
use crate::support::*;
use gmp::{Runtime, State, go, stack};
use std::cell::Cell;
use std::hint::black_box;

/// Calls `bottom` from `depth` frames down, and counts them on the way back.
fn descend(depth: u64, bottom: &mut dyn FnMut()) -> u64 {
    if depth == 0 {
        bottom();
        return 0;
    }
    black_box(stack::grow(|| descend(depth - 1, bottom))) + 1
}

fn run_away(depth: &mut u64) -> Result<(), stack::Exhausted> {
    *depth += 1;
    let frame = black_box([0u8; 1000]);
    let result = stack::try_grow(|| run_away(depth))?;
    black_box(frame);
    result
}

#[test]
fn recursion_goes_a_million_deep_on_goroutines_and_threads() {
    with_procs(2, |runtime| {
        assert_eq!(runtime.spawn(|| descend(1_000_000, &mut gmp::yield_now)).join().unwrap(), 1_000_000);
        let small = gmp::Builder::new().stack_size(64 << 10).spawn_on(runtime, || descend(100_000, &mut || ()));
        assert_eq!(small.unwrap().join().unwrap(), 100_000);
        assert_eq!(descend(1_000_000, &mut || ()), 1_000_000);
    });
}

#[test]
fn remaining_falls_with_depth_and_never_below_the_margin() {
    with_procs(1, |runtime| {
        let measure = || {
            let top = stack::remaining().unwrap();
            assert!(((1 << 20) - (32 << 10)..5 << 20).contains(&top), "{top}");
            let mut lower = 0;
            descend(100, &mut || lower = stack::remaining().unwrap());
            assert!(lower < top);
            for depth in (0..40_000).step_by(397) {
                descend(depth, &mut || assert!(stack::remaining().unwrap() > 120 << 10));
            }
        };
        runtime.spawn(measure).join().unwrap();
    });
}

#[test]
fn thread_locals_stay_and_waits_work_on_a_segment() {
    thread_local!(static MINE: Cell<u64> = const { Cell::new(0) });
    run_on_each_procs(|| {
        let dive = |id| {
            MINE.set(id);
            descend(50_000, &mut || {
                gmp::sleep(ms(1));
                MINE.set(MINE.get() + 100);
            });
            MINE.get()
        };
        assert_eq!(join_all((0..8).map(|id| go!(dive(id)))), Vec::from_iter(100..108));
    });
}

#[test]
fn a_panic_and_a_kill_unwind_across_segments() {
    with_procs(2, |runtime| {
        let drops = Drops::default();
        let (first, second) = (drops.token(), drops.token());
        let panicker = runtime.spawn(move || (first, descend(100_000, &mut panic_quietly)).1);
        let victim = runtime.spawn(move || (second, descend(100_000, &mut gmp::park)).1);
        await_state(&victim, State::Waiting);
        victim.goroutine().kill();
        assert!(panicker.join().unwrap_err().is_panic());
        assert!(victim.join().unwrap_err().is_killed());
        assert_eq!(drops.count(), 2);
    });
}

#[test]
fn a_backtrace_crosses_segments() {
    #[inline(never)]
    fn the_outermost_frame() -> String {
        #[inline(never)]
        fn fill(levels: u32) -> String {
            let frame = black_box([0u8; 50_000]);
            let trace = match levels {
                0 => std::backtrace::Backtrace::force_capture().to_string(),
                _ => stack::grow(|| fill(levels - 1)),
            };
            black_box(&frame);
            trace
        }
        black_box(fill(60))
    }
    with_procs(1, |runtime| assert_contains(runtime.spawn(the_outermost_frame).join().unwrap(), "the_outermost_frame"));
}

#[test]
fn runaway_recursion_meets_the_limit_and_the_stack_works_afterwards() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(1).stack_limit(8 << 20).build().unwrap();
        let twice = runtime.spawn(|| {
            [(); 2].map(|()| {
                let mut depth = 0;
                assert_contains(run_away(&mut depth).unwrap_err(), "limit of 8388608 bytes");
                depth
            })
        });
        let [first, second] = twice.join().unwrap();
        assert!(first == second && (2000..9500).contains(&first), "{first} and {second}");
        assert_contains(runtime.spawn(|| panic_message(|| descend(u64::MAX, &mut || ()))).join().unwrap(), "limit of");
    });
}

#[test]
fn crossing_an_edge_again_and_again_maps_one_segment() {
    fn minor_faults() -> i64 {
        // SAFETY: all zeros are a valid `rusage`, which the call fills.
        unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage.ru_minflt
        }
    }
    fn to_the_edge() -> i64 {
        let left = stack::remaining().unwrap();
        if stack::grow(stack::remaining).unwrap() <= left {
            return black_box(to_the_edge());
        }
        let before = minor_faults();
        (0..10_000).for_each(|_| assert!(stack::grow(stack::remaining).unwrap() > left));
        minor_faults() - before
    }
    in_own_process(|| assert!(runtime(1).spawn(to_the_edge).join().unwrap() < 1000));
}

#[test]
fn segments_go_back_when_the_goroutine_ends() {
    in_own_process(|| {
        let (runtime, mut deepest) = (runtime(1), 0);
        let before = process::resident_bytes();
        runtime.run(|| descend(2_000_000, &mut || deepest = process::resident_bytes()));
        assert!(deepest > before + (40 << 20));
        assert!(process::resident_bytes() < before + (16 << 20));
    });
}

#[test]
fn an_overflow_of_a_segment_names_the_goroutine() {
    fn without_growing(depth: u64) -> u64 {
        if black_box(true) { black_box(without_growing(black_box(depth) + 1)) + 1 } else { 0 }
    }
    let diver = || descend(100_000, &mut || _ = without_growing(0));
    let ended = child(|| _ = gmp::Builder::new().name("diver").spawn(diver).unwrap().join()).run();
    assert_contains(&ended.assert_signal(libc::SIGABRT).stderr, "\"diver\"");
}

#[test]
fn a_thread_local_s_destructor_can_grow_the_stack() {
    thread_local!(static TREE: Cell<Option<OnDrop>> = const { Cell::new(None) });
    in_own_process(|| {
        let drops = Drops::default();
        let build = || {
            let tree = drops.token_after(|| _ = descend(300_000, &mut || ()));
            move || {
                // First, so that it is destroyed after whatever growing has made.
                TREE.set(Some(tree));
                descend(300_000, &mut || ());
            }
        };
        std::thread::spawn(build()).join().unwrap();
        let runtime = runtime(1);
        runtime.spawn(build()).join().unwrap();
        drop(runtime);
        eventually(|| drops.count() == 2);
    });
}

#[test]
fn the_margin_is_whole_even_if_a_thread_first_grows_near_its_end() {
    fn sink(top: usize) -> usize {
        let frame = black_box([0u8; 1000]);
        let is_deep = top - frame.as_ptr().addr() > 920 << 10;
        black_box(if is_deep { stack::grow(stack::remaining).unwrap() } else { sink(top) })
    }
    in_own_process(|| {
        let diver = std::thread::Builder::new().stack_size(1 << 20).spawn(|| {
            let top = black_box(0u8);
            sink((&raw const top).addr())
        });
        assert!(diver.unwrap().join().unwrap() > 120 << 10);
    });
}
