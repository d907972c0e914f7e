//! A program for each kind of bug that is common in Go. Each takes `fixed`, which makes it its own corrected twin.

mod channels;
mod locks;
mod mixed;
mod races;

use crate::fixtures::watched;
use crate::support::scaled;
use gmp::sim::{Explorer, FailureKind};

const RUNS: u64 = 1000;

/// Under `--nocapture` it prints how many runs the bug has taken to find, from each of four first seeds.
pub fn check(program: fn(bool), kind: FailureKind) {
    let explore = move |first, runs, fixed| {
        watched(move || Explorer::new().first_seed(first).explore_owned(runs, move || program(fixed)))
    };
    for first in [0, 1001, 77_777_777, u64::MAX - 2] {
        let failure = explore(first, RUNS, false).expect_err("the bug was not found");
        assert_eq!(failure.kind(), kind, "{failure}");
        println!("found in run {}", failure.seed().wrapping_sub(first) + 1);
        let again = explore(failure.seed(), 1, false).expect_err("the replay has passed");
        assert_eq!(again.to_string(), failure.to_string());
    }
    explore(0, scaled(RUNS as usize, 40) as u64, true).unwrap();
}

macro_rules! corpus {
    ($($module:ident::$program:ident: $kind:ident,)*) => {$(
        #[test]
        fn $program() {
            $crate::support::panics::plan_panics_in(concat!("/corpus/", stringify!($module), ".rs"));
            check($module::$program, gmp::sim::FailureKind::$kind);
        }
    )*
    };
}

#[cfg(intercept)]
pub(crate) use corpus;

corpus! {
    locks::double_lock: Deadlock,
    locks::lock_order: Deadlock,
    locks::lock_cycle_of_five: Deadlock,
    locks::lock_order_after_a_long_start: Deadlock,
    locks::read_lock_twice_around_a_writer: Deadlock,
    locks::read_lock_upgraded: Deadlock,
    locks::permit_lost_on_an_early_return: Deadlock,
    locks::permits_taken_one_by_one: Deadlock,
    locks::lost_signal: Deadlock,
    locks::signal_where_broadcast_is_needed: Deadlock,
    locks::one_condvar_for_two_conditions: Deadlock,
    locks::once_within_a_lock: Deadlock,
    channels::sender_abandoned_after_a_timeout: Leak,
    channels::losers_abandoned_after_the_first_reply: Leak,
    channels::missing_close: Leak,
    channels::wake_up_dropped_by_try_send: Deadlock,
    channels::actors_send_to_each_other: Deadlock,
    channels::request_to_a_server_that_has_stopped: Deadlock,
    channels::workers_feed_their_own_queue: Deadlock,
    channels::receive_from_a_channel_not_yet_set: Leak,
    channels::stopped_timer_drained: Deadlock,
    mixed::send_under_a_lock: Deadlock,
    mixed::unsubscribe_during_a_broadcast: Deadlock,
    mixed::wait_group_done_skipped: Deadlock,
    mixed::wait_group_awaited_in_the_loop: Deadlock,
    mixed::wait_group_awaited_under_a_lock: Deadlock,
    mixed::forgotten_cancel: Leak,
    mixed::send_that_ignores_the_context: Deadlock,
    mixed::barrier_left_early: Deadlock,
    mixed::worker_retires_as_work_arrives: Deadlock,
    mixed::flag_cleared_after_the_work: Deadlock,
    races::lost_update: Panic,
    races::check_then_act: Panic,
    races::send_after_close: Panic,
    races::wait_group_add_after_wait: Panic,
    races::if_where_while_is_needed: Panic,
    races::select_takes_quit_before_the_data: Panic,
    races::stale_value_cached: Panic,
    races::slot_reused_between_two_looks: Panic,
    races::slowest_worker_never_starts: Panic,
}
