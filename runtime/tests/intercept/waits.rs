//! Each kind of wait parks, beside plain threads that wait for the same thing.

use crate::crowd;
use crate::parking::{check_crowd, lacks_parking};
use crate::support::in_own_process;
use crate::support::process::{program, run};
use crate::support::programs::example;

macro_rules! crowds {
    ($($test:ident: $kind:ident, $size:literal;)*) => {$(
        #[test]
        fn $test() {
            check_crowd(crowd::$kind, $size);
        }
    )*};
}

crowds! {
    a_mutex_parks: mutex, 100;
    a_read_write_lock_parks: rw_lock, 100;
    a_condition_variable_parks: condvar, 100;
    a_barrier_parks: barrier, 100;
    a_once_parks: once, 100;
    a_once_lock_parks: once_lock, 100;
    a_lazy_lock_parks: lazy_lock, 100;
    receiving_from_a_channel_parks: mpsc_receive, 100;
    sending_to_a_channel_parks: mpsc_send, 100;
    thread_park_parks: park, 100;
    a_sleep_parks: sleep, 100;
    a_tcp_stream_parks: tcp, 100;
    a_listener_parks: accept, 100;
    a_udp_socket_parks: udp, 100;
    a_unix_stream_parks: unix, 100;
    a_pipe_parks: pipe, 100;
    a_commands_output_parks: command_output, 40;
    waiting_for_a_child_parks: child_wait, 40;
    poll_parks: poll, 100;
    epoll_wait_parks: epoll_wait, 100;
}

#[test]
fn standard_input_parks() {
    in_own_process(|| check_crowd(crowd::stdin, 100));
}

#[test]
fn standard_output_parks() {
    in_own_process(|| check_crowd(crowd::stdout, 100));
}

#[test]
fn the_example_makes_its_calls_on_few_threads() {
    let mut example = program(example("blocking_calls"));
    let ended = run(example.arg("300").env("GOMAXPROCS", "2"));
    let report = ended.assert_success().stdout.strip_prefix("300 calls in ").unwrap();
    let threads: usize = report.split_whitespace().nth_back(1).unwrap().parse().unwrap();
    // The calls all begin at once, so a busy machine makes the monitor add more threads than it does for a crowd.
    assert!(lacks_parking() || threads < 100, "{report}");
}
