//! A goroutine does not suffer from the one that has had its fiber before.

use crate::support::process::resident_bytes;
use crate::support::*;
use gmp::{State, go};
use std::hint::black_box;

const DEPTH: usize = 256 << 10;

/// Starts `count` goroutines that wait, each on a stack that another has just dirtied.
fn start_on_dirty_stacks<T: Send + 'static>(
    count: usize,
    body: impl Fn() -> T + Clone + Send + 'static,
) -> Vec<gmp::JoinHandle<T>> {
    let start = |_| {
        go!(|| descend(DEPTH)).join().unwrap();
        let stayer = gmp::spawn(body.clone());
        await_state(&stayer, State::Waiting);
        stayer
    };
    (0..count).map(start).collect()
}

#[test]
fn a_goroutine_that_stays_does_not_keep_the_stack_pages_of_an_earlier_one() {
    in_own_process(|| {
        const COUNT: usize = 200;
        if !has_fibers() {
            return;
        }
        let (runtime, release, before) = (runtime(1), Latch::new(1), resident_bytes());
        let may_end = release.clone();
        let keep_a_local = move || {
            let local = black_box([7u8; 6000]);
            may_end.wait();
            *black_box(&local) == [7; 6000]
        };
        let stayers = runtime.run(|| start_on_dirty_stacks(COUNT, keep_a_local));
        eventually(|| resident_bytes() < before + COUNT * DEPTH / 5);
        release.signal();
        assert_eq!(join_all(stayers), [true; COUNT]);
    });
}

/// The frames that have resumed such a coroutine lie below the place where the goroutine waits.
#[test]
fn a_coroutine_whose_stack_is_a_local_array_can_wait_while_stacks_are_trimmed() {
    #[inline(never)]
    fn wait_on(stack: &mut [u128], release: &Latch) -> bool {
        let local = black_box([7u8; 20_000]);
        // SAFETY: the array is aligned, and has ample room for a wait, which does not unwind.
        unsafe { psm::on_stack(stack.as_mut_ptr().cast(), size_of_val(stack), || release.wait()) };
        *black_box(&local) == [7; 20_000]
    }
    in_own_process(|| {
        const COUNT: usize = 100;
        if !has_fibers() {
            return;
        }
        let (runtime, release, before) = (runtime(1), Latch::new(1), resident_bytes());
        let (for_nested, for_plain) = (release.clone(), release.clone());
        let nested = runtime.run(|| start_on_dirty_stacks(3, move || wait_on(&mut [0; 4096], &for_nested)));
        // Stacks are looked at in order, so these tell when the first have had their turn.
        let plain = runtime.run(|| start_on_dirty_stacks(COUNT, move || for_plain.wait()));
        eventually(|| resident_bytes() < before + COUNT * DEPTH / 4);
        release.signal();
        assert_eq!(join_all(nested), [true; 3]);
        join_all(plain);
    });
}

#[cfg(fibers)]
#[test]
fn a_rounding_mode_that_c_has_left_set_does_not_reach_the_next_goroutine() {
    unsafe extern "C" {
        fn fesetround(mode: libc::c_int) -> libc::c_int;
        safe fn fegetround() -> libc::c_int;
    }
    const TO_NEAREST: libc::c_int = 0;
    const UPWARD: libc::c_int = if cfg!(target_arch = "x86_64") { 0x800 } else { 0x40_0000 };
    with_procs(1, |runtime| {
        let look_and_set = || {
            let found = (fegetround(), black_box(1.0) + black_box(f64::MIN_POSITIVE));
            // SAFETY: this goroutine does no more arithmetic.
            assert_eq!(unsafe { fesetround(UPWARD) }, 0);
            found
        };
        let found = runtime.run(|| join_all((0..20).map(|_| gmp::spawn(look_and_set))));
        assert_eq!(found, [(TO_NEAREST, 1.0); 20]);
    });
}
