//! Sockets beside busy Ps, blocked threads, timers and the search for deadlocks.

use crate::fixtures::*;
use gmp::{Reason, Runtime, chan, go};
use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

/// Has a plain thread talk to a goroutine while others are kept in `occupy`, which ends with its latch.
fn echo_goes_on_beside(procs: usize, others: usize, occupy: fn(&Latch)) {
    with_procs(procs, move |runtime| {
        let ((near, far), have_begun, may_end) = (tcp_pair(), Latch::new(others), Latch::new(1));
        let server = runtime.run(|| waiting(|| echo(far)));
        for (begun, may_end) in vec![(have_begun.clone(), may_end.clone()); others] {
            runtime.spawn(move || (begun.signal(), occupy(&may_end)));
        }
        have_begun.wait();
        (0..20).for_each(|round| assert_echoes(&near, &[round]));
        may_end.signal();
        drop(near);
        server.join().unwrap();
    });
}

#[test]
fn an_echo_goes_on_while_more_goroutines_than_ps_block_unannounced() {
    echo_goes_on_beside(2, 8, Latch::block_thread);
}

#[test]
fn an_echo_goes_on_while_every_p_spins() {
    echo_goes_on_beside(1, 1, Latch::spin);
}

#[test]
fn an_echo_goes_on_while_every_p_yields() {
    for procs in [1, 2] {
        echo_goes_on_beside(procs, 4 * procs, |end| {
            while !end.is_open() {
                gmp::yield_now();
            }
        });
    }
}

#[test]
fn an_echo_goes_on_while_two_goroutines_bounce_a_value() {
    echo_goes_on_beside(1, 1, |end| {
        let (tx, rx) = chan::bounded(0);
        go!(move || rx.iter().count());
        while !end.is_open() {
            tx.send(()).unwrap();
        }
    });
}

#[test]
fn data_that_came_in_time_is_no_timeout_however_late_the_reader_runs() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let (timeout, mut rounds_in_time) = (ms(5), 0);
            while rounds_in_time < 20 {
                let ((near, mut far), start) = (tcp_pair(), Instant::now());
                near.set_read_timeout(Some(timeout)).unwrap();
                let clone = near.try_clone().unwrap();
                let reader = go!(move || near.peek(&mut [0]));
                gmp::yield_now();
                far.write_all(&[7]).unwrap();
                await_event(&clone, libc::POLLIN);
                let is_in_time = start.elapsed() < timeout;
                while start.elapsed() < 2 * timeout {
                    std::hint::spin_loop();
                }
                let result = reader.join().unwrap();
                assert!(result.is_ok() || !is_in_time, "{result:?}");
                rounds_in_time += usize::from(is_in_time);
            }
        })
    });
}

/// A poller that waits in whole milliseconds would never manage these.
#[test]
fn timers_are_finer_than_a_millisecond_while_sockets_wait() {
    for procs in [1, 2] {
        with_procs(procs, |runtime| {
            runtime.run(|| {
                let (acceptor, (near, _far)) = (waiting(|| listen().0.accept()), tcp_pair());
                let brief = Duration::from_micros(200);
                near.set_read_timeout(Some(brief)).unwrap();
                let waits: [&dyn Fn(); 2] =
                    [&|| gmp::sleep(brief), &|| assert_fails(read_byte(&near), ErrorKind::WouldBlock)];
                for wait in waits {
                    eventually(|| {
                        let start = Instant::now();
                        (0..5).for_each(|_| wait());
                        assert!(start.elapsed() >= 5 * brief);
                        start.elapsed() < ms(4)
                    });
                }
                kill_and_join(acceptor);
            })
        });
    }
}

fn sealed() -> Runtime {
    Runtime::builder().procs(2).sealed(true).build().unwrap()
}

#[test]
fn a_wait_for_a_socket_is_no_deadlock() {
    watchdog(|| {
        let (near, mut far) = tcp_pair();
        // Far longer than it takes to report one.
        std::thread::spawn(move || (std::thread::sleep(ms(500)), far.write_all(&[7])));
        assert_eq!(sealed().try_run(|| go!(read_byte(near)).join().unwrap()).unwrap().unwrap(), 7);
    });
}

#[test]
fn a_socket_that_nobody_waits_for_any_more_hides_no_deadlock() {
    watchdog(|| {
        let ended = sealed().try_run(|| {
            let (near, mut far) = tcp_pair();
            near.set_read_timeout(Some(ms(1))).unwrap();
            assert_fails(read_byte(&near), ErrorKind::WouldBlock);
            kill_and_join(waiting(|| listen().0.accept()));
            let reader = waiting(move || (near.set_read_timeout(None), read_byte(&near), near));
            far.write_all(&[7]).unwrap();
            let _open = reader.join().unwrap();
            gmp::park();
        });
        let error = ended.unwrap_err();
        let reasons = Vec::from_iter(error.deadlock().unwrap().goroutines().iter().map(|waiting| waiting.reason));
        assert_eq!(reasons, [Reason::Park]);
    });
}
