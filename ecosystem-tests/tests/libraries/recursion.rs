//! stacker, alone and in one call chain with `gmp::stack`.

use crate::migration::*;
use crate::support::*;
use std::hint::black_box;

const DEPTH: usize = 20_000;

/// Which levels grow through stacker. The others do through gmp.
const MIXES: [fn(usize) -> bool; 5] = [
    |_| true,
    |depth| depth % 2 == 0,
    |depth| depth / 3000 % 2 == 0,
    |depth| depth < DEPTH / 2,
    |depth| depth > DEPTH / 2,
];

/// Each level takes at least 1 KiB, so every run of 3,000 needs several segments.
fn descend(depth: usize, is_stackers: fn(usize) -> bool, pause: fn()) -> usize {
    let frame = black_box([1u8; 1024]);
    if depth.is_multiple_of(2500) {
        pause();
    }
    let next = || descend(depth + 1, is_stackers, pause);
    let below = match depth {
        DEPTH => return 0,
        _ if is_stackers(depth) => stacker::maybe_grow(64 << 10, 512 << 10, next),
        _ => gmp::stack::grow(next),
    };
    below + usize::from(black_box(&frame)[depth % 1024])
}

#[test]
fn stacker_and_grow_take_turns_in_goroutines_that_move() {
    run(|| assert_eq!(wanderers(|index| descend(0, MIXES[index % MIXES.len()], migrate)), [DEPTH; WANDERERS]));
}

#[test]
fn stacker_and_grow_take_turns_on_a_thread_and_on_a_worker() {
    let check = || MIXES.into_iter().for_each(|mix| assert_eq!(descend(0, mix, || ()), DEPTH));
    watchdog(check);
    run(move || gmp::on_os_thread(check));
}

/// Where the OS puts a segment is its own affair: a hole above the caller's stack is filled first.
#[test]
fn a_segment_may_be_mapped_above_the_stack_that_it_continues() {
    in_own_process(|| {
        let hole = black_box(Vec::<u8>::with_capacity(1 << 30));
        let runtime = runtime(1);
        runtime.run(|| ());
        drop(hole);
        for mix in MIXES {
            assert_eq!(runtime.run(|| descend(0, mix, || ())), DEPTH);
            assert_eq!(runtime.run(|| gmp::on_os_thread(|| descend(0, mix, || ()))), DEPTH);
        }
    });
}

#[test]
fn both_tell_what_is_left_on_a_goroutines_stack_and_on_stackers_segments() {
    let agree = |most: usize| {
        migrate();
        let (ours, stackers) = (gmp::stack::remaining().unwrap(), stacker::remaining_stack().unwrap());
        assert!(ours.abs_diff(stackers) < 8 << 10 && (most / 2..most).contains(&ours), "{ours} {stackers}");
    };
    run(move || {
        wanderers(|_| {
            if has_fibers() {
                agree((1 << 20) + (64 << 10));
            }
            stacker::grow(4 << 20, || agree(4 << 20));
        });
    });
}
