//! Bugs in programs that use timers, std and a network. Each takes `fixed`, which makes it its own corrected twin.

mod leaders;
mod notifications;
mod retries;
mod streams;
mod timers;

fn check(program: fn(bool), kind: gmp::sim::FailureKind) {
    needs_interception!();
    crate::corpus::check(program, kind);
}

crate::corpus::corpus! {
    timers::callback_runs_after_its_stop: Panic,
    timers::expiry_removes_a_renewed_entry: Panic,
    timers::probe_abandoned_at_its_timeout: Leak,
    timers::lease_expires_between_check_and_use: Panic,
    timers::late_reply_answers_the_next_request: Panic,
    notifications::notified_before_the_wait: Deadlock,
    notifications::flag_set_outside_the_mutex: Deadlock,
    notifications::the_wrong_waiter_is_woken: Deadlock,
    notifications::unparked_before_the_flag_is_set: Deadlock,
    notifications::locks_taken_in_the_order_of_a_hash_set: Deadlock,
    streams::length_read_in_one_call: Panic,
    streams::rest_of_a_short_write_dropped: Panic,
    streams::buffer_dropped_between_lines: Panic,
    streams::text_decoded_piece_by_piece: Panic,
    retries::retry_after_a_reset_pays_twice: Panic,
    retries::seen_requests_forgotten_in_a_restart: Panic,
    retries::retry_after_a_lost_receipt_pays_twice: Panic,
    retries::older_update_arrives_last: Panic,
    leaders::primary_leads_on_behind_a_partition: Panic,
    leaders::vote_forgotten_in_a_restart: Panic,
}
