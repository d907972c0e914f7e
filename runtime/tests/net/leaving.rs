//! Waits that are ended from outside: by a kill, a context, a shutdown or the end of the program.

use crate::fixtures::*;
use gmp::net::{TcpStream, UnixStream, with_context};
use gmp::{Cause, Context, State, go};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};

#[track_caller]
fn assert_cancelled<T: std::fmt::Debug>(result: io::Result<T>, kind: ErrorKind, cause: Cause) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.get_ref().and_then(|inner| inner.downcast_ref())), (kind, Some(&cause)), "{error}");
}

#[test]
fn a_kill_ends_every_wait() {
    run_on_each_procs(|| {
        for wait in ENDLESS_WAITS {
            kill_and_join(waiting(wait));
        }
    });
}

#[test]
fn a_cancelled_context_ends_every_wait() {
    in_goroutine(|| {
        for wait in ENDLESS_WAITS {
            let (context, cancel) = Context::background().with_cancel();
            let waiter = waiting(move || with_context(&context, wait));
            cancel.cancel();
            assert_cancelled(waiter.join().unwrap(), ErrorKind::Other, Cause::Cancelled);
        }
    });
}

#[test]
fn a_context_s_deadline_ends_a_wait_wherever_the_caller_runs() {
    in_each_mix(|mix| {
        let (near, _far) = tcp_pair();
        let (_listener, address) = full_unix_backlog();
        let (context, _cancel) = Context::background().with_timeout(ms(30));
        let wait = |party| match party % 2 {
            0 => BufReader::new(&near).read_line(&mut String::new()).map(drop),
            _ => UnixStream::connect_addr(&address).map(drop),
        };
        for result in mix.run(6, |party| with_context(&context, || wait(party / 3))) {
            assert_cancelled(result, ErrorKind::TimedOut, Cause::DeadlineExceeded);
        }
    });
}

#[test]
fn a_cancelled_context_starts_nothing_and_spoils_nothing() {
    in_goroutine(|| {
        let ((near, mut far), (listener, address)) = (tcp_pair(), listen());
        let (cancelled, _) = Context::background().with_cancel();
        far.write_all(&[7]).unwrap();
        with_context(&cancelled, || {
            assert_cancelled(TcpStream::connect(address), ErrorKind::Other, Cause::Cancelled);
            assert_cancelled(TcpStream::connect_timeout(&address, HOUR), ErrorKind::Other, Cause::Cancelled);
            let nested = with_context(&Context::background(), || read_byte(&near));
            assert_cancelled(nested, ErrorKind::Other, Cause::Cancelled);
        });
        assert_eq!(read_byte(&near).unwrap(), 7);
        listener.set_nonblocking(true).unwrap();
        assert_fails(listener.accept(), ErrorKind::WouldBlock);
    });
}

#[test]
fn a_reader_that_is_killed_as_data_comes_leaves_it_to_the_next() {
    run_on_each_procs(|| {
        let (near, mut far) = tcp_pair();
        let near = std::sync::Arc::new(near);
        for round in 0..200 {
            let [first, second] = [near.clone(), near.clone()].map(|near| waiting(move || near.peek(&mut [0])));
            far.write_all(&[round]).unwrap();
            (0..round % 4).for_each(|_| gmp::yield_now());
            first.goroutine().kill();
            assert_eq!(second.join().unwrap().unwrap(), 1);
            _ = first.join();
            assert_eq!(read_byte(&*near).unwrap(), round);
        }
    });
}

#[test]
fn a_shutdown_ends_every_wait() {
    watchdog(|| {
        let runtime = runtime(2);
        let waiters = runtime.run(|| ENDLESS_WAITS.map(waiting));
        drop(runtime);
        assert!(waiters.into_iter().all(|waiter| waiter.join().unwrap_err().is_killed()));
    });
}

#[test]
fn the_program_exits_while_goroutines_accept_block_and_sleep() {
    in_own_process(|| {
        gmp::run(|| {
            let has_begun = Latch::new(1);
            let begin = has_begun.clone();
            go!(move || gmp::blocking(|| (begin.signal(), std::thread::sleep(HOUR))));
            has_begun.wait();
            await_state(&go!(|| listen().0.accept()), State::Waiting);
            await_state(&go!(gmp::sleep(HOUR)), State::Waiting);
        })
    });
}

#[test]
fn a_socket_outlives_the_runtimes_that_it_has_waited_in() {
    watchdog(|| {
        let (mut near, mut far) = runtime(1).run(tcp_pair);
        for round in 0..20 {
            let home = runtime(PROCS[usize::from(round) % 3]);
            let reader = home.run(|| waiting(move || (io::Read::read(&mut near, &mut [0; 8]).unwrap(), near)));
            far.write_all(&[round]).unwrap();
            let length;
            (length, near) = reader.join().unwrap();
            assert_eq!(length, 1);
        }
        // The event for this goes to no poller.
        far.write_all(&[7]).unwrap();
        assert_eq!(runtime(1).run(|| read_byte(&near)).unwrap(), 7);
        far.write_all(&[8]).unwrap();
        assert_eq!(read_byte(&near).unwrap(), 8);
    });
}

#[test]
fn a_kill_unwinds_at_a_call_that_need_not_wait() {
    let loops: [fn() -> io::Result<()>; 3] = [
        || flood(gmp::net::Pollable::new(std::fs::File::create("/dev/null")?)?),
        || {
            let (near, mut far) = tcp_pair();
            far.write_all(&[7])?;
            loop {
                near.peek(&mut [0])?;
            }
        },
        || {
            let (sender, nobody) = (gmp::net::UnixDatagram::unbound()?, unix_address());
            loop {
                assert_fails(sender.send_to_addr(b"", &nobody), ErrorKind::ConnectionRefused);
            }
        },
    ];
    in_goroutine(move || {
        for endless in loops {
            let busy = gmp::spawn(endless);
            eventually(|| busy.goroutine().state() != State::Idle);
            gmp::sleep(ms(2));
            kill_and_join(busy);
        }
    });
}

/// A value whose destructor makes a call, and the way to that call's result.
fn calling_on_drop(
    call: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> (OnDrop, gmp::chan::Receiver<io::Result<()>>) {
    let (tx, rx) = gmp::chan::unbounded();
    (on_drop(move || tx.send(call()).unwrap()), rx)
}

#[test]
fn every_wait_fails_in_a_destructor_that_a_kill_runs() {
    gmp::goroutine_local!(static LOCAL: std::cell::Cell<Option<OnDrop>> = Default::default());
    let places: [fn(OnDrop); 2] = [
        |_on_the_stack| gmp::park(),
        |value| {
            LOCAL.set(Some(value));
            gmp::park();
        },
    ];
    in_goroutine(move || {
        for wait in ENDLESS_WAITS {
            for place in places {
                let (value, result) = calling_on_drop(wait);
                kill_and_join(waiting(move || place(value)));
                assert_contains(result.recv().unwrap().unwrap_err(), "has been killed");
            }
        }
    });
}

#[test]
fn a_kill_ends_the_wait_of_a_destructor_that_a_panic_runs() {
    in_goroutine(|| {
        for wait in ENDLESS_WAITS {
            let (value, result) = calling_on_drop(wait);
            let stuck = waiting(move || {
                let _value = value;
                panic_quietly::<()>()
            });
            stuck.goroutine().kill();
            assert!(stuck.join().unwrap_err().is_panic());
            assert_contains(result.recv().unwrap().unwrap_err(), "has been killed");
        }
    });
}

#[test]
fn a_destructor_that_a_kill_runs_may_make_ready_calls_and_may_wait_under_a_guard() {
    in_goroutine(|| {
        let (mut near, mut far) = tcp_pair();
        let (value, result) = calling_on_drop(move || {
            near.write_all(&[1])?;
            let _guard = gmp::defer_kill();
            read_byte(&near).map(drop)
        });
        let killed = waiting(move || {
            let _value = value;
            gmp::park();
        });
        killed.goroutine().kill();
        assert_eq!(read_byte(&far).unwrap(), 1);
        eventually(|| killed.goroutine().state() == State::Waiting || killed.is_finished());
        far.write_all(&[2]).unwrap();
        result.recv().unwrap().unwrap();
    });
}

#[test]
fn neither_a_guard_nor_a_context_of_one_goroutine_reaches_the_next_on_its_fiber() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let (cancelled, _) = Context::background().with_cancel();
            let first = gmp::spawn(move || {
                std::mem::forget(gmp::defer_kill());
                with_context(&cancelled, panic_quietly::<()>)
            });
            first.join().unwrap_err();
            let (value, result) = calling_on_drop(|| read_byte(&tcp_pair().0).map(drop));
            kill_and_join(waiting(move || {
                let _value = value;
                read_byte(&tcp_pair().0)
            }));
            assert_contains(result.recv().unwrap().unwrap_err(), "has been killed");
        })
    });
}
