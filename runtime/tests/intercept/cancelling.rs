//! Kills and `net::with_context` end waits for sockets and pipes, and leave the other waits alone.

use crate::crowd::redirect;
use crate::fixtures::*;
use gmp::net::with_context;
use gmp::{Context, Runtime};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

fn cancelled() -> Context {
    let (context, _cancel) = Context::background().with_cancel();
    context
}

type Wait = fn() -> io::Result<()>;

/// Calls that wait for ever.
const ENDLESS: [(&str, Wait); 9] = [
    ("TCP read", || read_byte(&tcp_pair().0).map(drop)),
    ("Unix read", || read_byte(&UnixStream::pair()?.0).map(drop)),
    ("Unix write", || (&UnixStream::pair()?.0).write_all(&vec![0; 4 << 20])),
    ("UDP receive", || UdpSocket::bind("127.0.0.1:0")?.recv(&mut [0]).map(drop)),
    ("accept", || TcpListener::bind("127.0.0.1:0")?.accept().map(drop)),
    ("connect", || TcpStream::connect(full_tcp_listener().1).map(drop)),
    ("connect with a timeout", || TcpStream::connect_timeout(&full_tcp_listener().1, HOUR).map(drop)),
    ("pipe read", || read_byte(&io::pipe()?.0).map(drop)),
    ("pipe write", || (&io::pipe()?.1).write_all(&vec![0; 4 << 20])),
];

/// A write that is cut off returns what it has written, so `write_all` meets the stream that has been shut down.
#[track_caller]
fn assert_cut_off(name: &str, result: io::Result<()>, errno: i32) {
    let got = result.expect_err(name).raw_os_error();
    assert!(got == Some(errno) || name == "Unix write" && got == Some(libc::EPIPE), "{name} has failed with {got:?}");
}

#[test]
fn a_wait_for_a_socket_or_pipe_fails_when_it_is_stopped() {
    with_each_stop(|runtime, stop| {
        for (name, wait) in ENDLESS {
            assert_cut_off(name, stopped(runtime, stop, wait, || ()), libc::ECANCELED);
        }
    });
}

#[test]
fn a_wait_for_a_socket_or_pipe_times_out_at_a_deadline() {
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        for (name, wait) in ENDLESS {
            let (context, _cancel) = Context::background().with_timeout(ms(10));
            assert_cut_off(name, runtime.run(|| with_context(&context, wait)), libc::ETIMEDOUT);
            assert!(Instant::now() >= context.deadline().unwrap());
        }
    });
}

/// No runtime has started when the first of them waits.
#[test]
fn a_context_also_ends_the_waits_of_a_plain_thread_and_those_inside_blocking() {
    fn under_deadline(wait: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let (context, _cancel) = Context::background().with_timeout(ms(10));
        with_context(&context, wait)
    }
    let check = child(|| {
        for (name, wait) in ENDLESS {
            assert_cut_off(name, under_deadline(wait), libc::ETIMEDOUT);
            assert_cut_off(name, gmp::run(|| under_deadline(|| gmp::blocking(wait))), libc::ETIMEDOUT);
        }
        let (near, mut far) = tcp_pair();
        let (context, _cancel) = Context::background().with_cancel();
        thread::spawn(move || (linger(), far.write_all(&[7])));
        assert_eq!(with_context(&context, || read_byte(&near)).unwrap(), 7);
    });
    if !lacks_parking() {
        check.run().assert_success();
    }
}

#[test]
fn a_stream_that_was_cut_off_never_gives_its_late_reply() {
    with_each_stop(|runtime, stop| {
        for (near, mut far) in [as_files(tcp_pair()), as_files(UnixStream::pair().unwrap())] {
            let mut near = Arc::new(near);
            let lent = near.clone();
            stopped(runtime, stop, move || read_byte(lent), || ()).unwrap_err();
            assert_eq!(far.read(&mut [0]).unwrap(), 0, "the peer learns of it");
            _ = far.write(b"late");
            near.write(b"next").unwrap_err();
            read_byte(near).unwrap_err();
        }
    });
}

#[test]
fn a_listener_and_a_datagram_socket_stay_usable() {
    with_each_stop(|runtime, stop| {
        let listener = Arc::new(TcpListener::bind("127.0.0.1:0").unwrap());
        let lent = listener.clone();
        stopped(runtime, stop, move || lent.accept(), || ()).unwrap_err();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        runtime.run(|| listener.accept()).unwrap();

        let socket = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        socket.connect(socket.local_addr().unwrap()).unwrap();
        let lent = socket.clone();
        stopped(runtime, stop, move || lent.recv(&mut [0]), || ()).unwrap_err();
        socket.send(b"x").unwrap();
        assert_eq!(runtime.run(|| socket.recv(&mut [0])).unwrap(), 1);
    });
}

#[test]
fn a_call_that_need_not_wait_succeeds_under_a_cancelled_context() {
    with_procs(2, |runtime| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        runtime.run(|| {
            with_context(&cancelled(), || {
                near.write_all(b"x").unwrap();
                assert_eq!(read_byte(&far).unwrap(), b'x');
                far.set_nonblocking(true).unwrap();
                assert_eq!(far.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::WouldBlock);
                far.write_all(b"y").unwrap();
            });
        });
    });
}

#[test]
fn a_deferred_kill_leaves_a_read_alone() {
    if lacks_parking() {
        return;
    }
    with_procs(2, |runtime| {
        let ((near, mut far), (report, reported)) = (tcp_pair(), mpsc::channel());
        let reader = parked(runtime, move || {
            let _whole = gmp::defer_kill();
            report.send([read_byte(&near).ok(), read_byte(&near).ok()]).unwrap();
        });
        reader.goroutine().kill();
        far.write_all(&[1]).unwrap();
        await_parked(reader.goroutine());
        far.write_all(&[2]).unwrap();
        assert_eq!(reported.recv(), Ok([Some(1), Some(2)]));
    });
}

#[test]
fn waits_for_locks_and_sleeps_go_on() {
    with_each_stop(|runtime, stop| {
        let lock = Arc::new(Mutex::new(0));
        let (mut held, lent) = (lock.lock().unwrap(), lock.clone());
        let release = move || {
            linger();
            *held = 7;
        };
        assert_eq!(stopped(runtime, stop, move || *lent.lock().unwrap(), release), 7);

        let (sender, receiver) = mpsc::channel();
        let sleep_later = move || {
            receiver.recv().unwrap();
            let start = Instant::now();
            thread::sleep(ms(20));
            start.elapsed()
        };
        assert!(stopped(runtime, stop, sleep_later, || sender.send(()).unwrap()) >= ms(20));
    });
}

#[test]
fn epoll_wait_and_a_poll_of_more_than_sockets_go_on() {
    with_each_stop(|runtime, stop| {
        let ((socket, _far), (pipe, mut writer)) = (tcp_pair(), io::pipe().unwrap());
        let epoll = epoll_of(pipe.as_raw_fd(), libc::EPOLLIN | libc::EPOLLET);
        let mut release = || {
            linger();
            writer.write_all(b"x").unwrap();
        };
        let wait = move || {
            let mut event = libc::epoll_event { events: 0, u64: 0 };
            // SAFETY: the pointer is to one event.
            returned(|| unsafe { libc::epoll_wait(epoll.as_raw_fd(), &mut event, 1, -1) })
        };
        assert_eq!(stopped(runtime, stop, wait, &mut release), ok(1));

        read_byte(&pipe).unwrap();
        let mut entries =
            [socket.as_raw_fd(), pipe.as_raw_fd()].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        // SAFETY: there are two entries.
        let wait = move || returned(|| unsafe { libc::poll(entries.as_mut_ptr(), 2, -1) });
        assert_eq!(stopped(runtime, stop, wait, release), ok(1));
    });
}

#[test]
fn waits_for_a_child_and_its_output_go_on() {
    /// The child closes its output and its errors in the order that `script` says, with a pause between.
    fn check(runtime: &Runtime, stop: Stop, script: &'static str) {
        let (input, writer) = io::pipe().unwrap();
        let output = move || Command::new("sh").args(["-c", script]).stdin(input).output().unwrap();
        let release = || {
            linger();
            drop(writer);
        };
        let output = stopped(runtime, stop, output, release);
        assert_eq!((output.status.code(), [output.stdout, output.stderr].concat()), (Some(7), b"text\n".to_vec()));
    }
    with_each_stop(|runtime, stop| {
        check(runtime, stop, "read line; echo text; exit 7");
        check(runtime, stop, "exec 2>&-; read line; sleep 0.02; echo text; exit 7");
        check(runtime, stop, "exec >&-; read line; sleep 0.02; echo text >&2; exit 7");

        let mut child = Command::new("sh").args(["-c", "read line; exit 7"]).stdin(Stdio::piped()).spawn().unwrap();
        let input = child.stdin.take();
        let release = || {
            linger();
            drop(input);
        };
        assert_eq!(stopped(runtime, stop, move || child.wait(), release).unwrap().code(), Some(7));
    });
}

/// std panics at any error from the pipes that it reads for these.
#[test]
fn a_command_with_one_pipe_or_a_hook_runs_under_a_cancelled_context() {
    use std::os::unix::process::CommandExt;
    with_procs(2, |runtime| {
        let mut shell = Command::new("sh");
        shell.args(["-c", "sleep 0.02; echo text"]).stderr(Stdio::null());
        let output = runtime.run(|| with_context(&cancelled(), || shell.output()));
        assert_eq!(output.unwrap().stdout, b"text\n");
        let pause = || {
            thread::sleep(ms(20));
            Ok(())
        };
        // SAFETY: the hook only sleeps.
        unsafe { shell.pre_exec(pause) };
        let output = runtime.run(|| with_context(&cancelled(), || shell.output()));
        assert_eq!(output.unwrap().stdout, b"text\n");
        shell.stdout(Stdio::null());
        assert!(runtime.run(|| with_context(&cancelled(), || shell.status())).unwrap().success());
        assert!(runtime.run(|| with_context(&cancelled(), || shell.spawn()?.wait())).unwrap().success());
    });
}

#[test]
fn standard_output_and_error_never_fail() {
    fn check<W: Write + std::os::fd::AsFd + 'static>(runtime: &Runtime, stop: Stop, stream: fn() -> W) {
        const LENGTH: usize = 1 << 20;
        for (mut reader, writer) in [as_files(io::pipe().unwrap()), as_files(UnixStream::pair().unwrap())] {
            let print = move || stream().write_all(&vec![b'\n'; LENGTH]);
            let read = || {
                linger();
                reader.read_exact(&mut vec![0; LENGTH]).unwrap();
            };
            redirect(stream(), writer, || stopped(runtime, stop, print, read)).unwrap();
        }
    }
    in_own_process(|| {
        with_each_stop(|runtime, stop| {
            check(runtime, stop, io::stdout);
            check(runtime, stop, io::stderr);
        });
    });
}

#[test]
fn stopping_a_runtime_ends_goroutines_that_wait_in_stds_sockets() {
    if lacks_parking() {
        return;
    }
    watchdog(|| {
        let (runtime, drops) = (runtime(2), Drops::default());
        for (_, wait) in ENDLESS {
            let token = drops.token();
            parked(&runtime, move || {
                let _token = token;
                wait()
            });
        }
        runtime.stop(HANG / 2).unwrap();
        assert_eq!(drops.count(), ENDLESS.len());
    });
}
