//! Particular calls whose results are known. Each test holds on a plain thread, and so must in a goroutine.

use crate::fixtures::*;
use libc::{EAGAIN, EBADF, EFAULT, EINVAL, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, c_int};
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Seek, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::sync::{Condvar, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{mem, thread};

const SHORT: Duration = ms(20);

fn on_both(test: fn()) {
    with_procs(2, move |runtime| {
        test();
        println!("it holds on a thread");
        runtime.run(test);
    });
}

#[track_caller]
fn lasting<T>(least: Duration, call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = call();
    assert!(start.elapsed() >= least, "it has ended after {:?}", start.elapsed());
    result
}

/// The kernel counts a socket's timeout in ticks, and may end it up to one tick early.
fn timing_out<T>(call: impl FnOnce() -> T) -> T {
    lasting(SHORT / 2, call)
}

#[track_caller]
fn errno<T>(result: io::Result<T>) -> c_int {
    result.err().expect("it should fail").raw_os_error().unwrap()
}

fn soon(clock: libc::clockid_t) -> libc::timespec {
    let mut now = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a `timespec`.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut now) }, 0);
    timespec(Duration::new(now.tv_sec as u64, now.tv_nsec as u32) + SHORT)
}

fn bound_tcp_socket() -> (Socket, SockAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[test]
fn timed_waits_of_std_last_their_time_and_say_so() {
    on_both(|| {
        let (lock, never, (_sender, receiver)) = (Mutex::new(()), Condvar::new(), mpsc::channel::<()>());
        lasting(SHORT, || thread::sleep(SHORT));
        lasting(SHORT, || assert!(never.wait_timeout(lock.lock().unwrap(), SHORT).unwrap().1.timed_out()));
        lasting(SHORT, || assert_eq!(receiver.recv_timeout(SHORT), Err(mpsc::RecvTimeoutError::Timeout)));
        let caller = thread::current();
        rescued(|| thread::park_timeout(Duration::MAX), || caller.unpark());
    });
}

#[test]
fn sleeps_follow_their_clocks_and_refuse_bad_times() {
    on_both(|| {
        let bad = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000_000 };
        let negative = libc::timespec { tv_sec: -1, tv_nsec: 0 };
        // SAFETY: each pointer is null or to a `timespec`.
        unsafe {
            let sleep = |clock, flags, time: &_| returned(|| libc::clock_nanosleep(clock, flags, time, null_mut()));
            for clock in [libc::CLOCK_MONOTONIC, libc::CLOCK_REALTIME, libc::CLOCK_BOOTTIME] {
                assert_eq!(lasting(SHORT, || sleep(clock, 0, &timespec(SHORT))), ok(0));
                assert_eq!(lasting(SHORT, || sleep(clock, libc::TIMER_ABSTIME, &soon(clock))), ok(0));
                assert_eq!(sleep(clock, libc::TIMER_ABSTIME, &timespec(Duration::ZERO)), ok(0));
                assert_eq!(sleep(clock, 0, &bad), ok(EINVAL.into()));
            }
            assert_eq!(sleep(12345, 0, &timespec(HOUR)), ok(EINVAL.into()));
            assert_eq!(sleep(libc::CLOCK_THREAD_CPUTIME_ID, 0, &timespec(HOUR)), ok(EINVAL.into()));
            assert_eq!(lasting(SHORT, || returned(|| libc::usleep(SHORT.as_micros() as u32))), ok(0));
            assert_eq!(returned(|| libc::sleep(0)), ok(0));
            assert_eq!(returned(|| libc::nanosleep(&bad, null_mut())), failed(EINVAL));
            assert_eq!(returned(|| libc::nanosleep(&negative, null_mut())), failed(EINVAL));
            assert_eq!(returned(|| libc::nanosleep(null(), null_mut())), failed(EFAULT));
            assert_eq!(returned(|| libc::sched_yield()), ok(0));
        }
    });
}

#[test]
fn a_futex_wait_checks_its_value_its_time_and_its_arguments() {
    on_both(|| {
        let word = AtomicU32::new(1);
        let timed_out = failed(libc::ETIMEDOUT);
        assert_eq!(futex(&word, FUTEX_WAIT, 0, None, 0), failed(EAGAIN));
        assert_eq!(futex(&word, FUTEX_WAIT, 0, Some(timespec(Duration::ZERO)), 0), failed(EAGAIN));
        assert_eq!(futex(&word, FUTEX_WAIT, 1, Some(timespec(Duration::ZERO)), 0), timed_out);
        assert_eq!(lasting(SHORT, || futex(&word, FUTEX_WAIT, 1, Some(timespec(SHORT)), 0)), timed_out);
        for (flag, clock) in [(0, libc::CLOCK_MONOTONIC), (libc::FUTEX_CLOCK_REALTIME, libc::CLOCK_REALTIME)] {
            assert_eq!(lasting(SHORT, || futex(&word, FUTEX_WAIT_BITSET | flag, 1, Some(soon(clock)), !0)), timed_out);
        }
        assert_eq!(futex(&word, FUTEX_WAIT_BITSET, 1, None, 0), failed(EINVAL));
        assert_eq!(futex(&word, FUTEX_WAKE_BITSET, 1, None, 0), failed(EINVAL));
        assert_eq!(futex(&word, FUTEX_WAIT, 1, Some(libc::timespec { tv_sec: 0, tv_nsec: -1 }), 0), failed(EINVAL));
        assert_eq!(futex(&word, FUTEX_WAKE, 1, None, 0), ok(0));
        assert_eq!(futex(&word, 99, 1, None, 0), failed(libc::ENOSYS));
        let wait_at = |address: *const u8| {
            let operation = FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
            // SAFETY: the kernel checks the address.
            returned(|| unsafe { libc::syscall(libc::SYS_futex, address, operation, 1, 0usize) })
        };
        assert_eq!(wait_at(word.as_ptr().cast::<u8>().wrapping_add(1)), failed(EINVAL));
        assert_eq!(wait_at(null()), failed(EFAULT));
    });
}

#[test]
fn a_futex_wake_counts_the_waiters_whose_bits_it_names() {
    on_both(|| {
        let (word, other) = (AtomicU32::new(0), AtomicU32::new(0));
        let wake = || {
            assert_eq!(futex(&other, FUTEX_WAKE, 9, None, 0), ok(0));
            assert_eq!(futex(&word, FUTEX_WAKE_BITSET, 9, None, 0b100), ok(0));
            assert_eq!(futex(&word, FUTEX_WAKE_BITSET, 9, None, 0b110), ok(1));
        };
        assert_eq!(rescued(|| futex(&word, FUTEX_WAIT_BITSET, 0, None, 0b011), wake), ok(0));
    });
}

#[test]
fn a_futex_waiter_can_be_requeued_and_then_woken() {
    on_both(|| {
        let (word, other) = (AtomicU32::new(0), AtomicU32::new(0));
        let requeue = || {
            let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
            // SAFETY: both words outlive the call.
            let moved =
                unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 0, 1usize, other.as_ptr(), 0) };
            assert!(moved >= 0);
            futex(&other, FUTEX_WAKE, 1, None, 0);
        };
        assert_eq!(rescued(|| futex(&word, FUTEX_WAIT, 0, Some(timespec(HANG / 8)), 0), requeue), ok(0));
    });
}

#[test]
fn other_system_calls_get_all_six_arguments() {
    on_both(|| {
        let scratch = programs::Scratch::new();
        let file = File::open(scratch.write("pages", [[1; 1 << 16], [2; 1 << 16]].concat())).unwrap();
        let (access, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
        // SAFETY: the mapping is new, and is read within its length.
        unsafe {
            let start = libc::syscall(libc::SYS_mmap, 0usize, 1usize, access, flags, file.as_raw_fd(), 1usize << 16);
            assert_eq!(*std::ptr::with_exposed_provenance::<u8>(start as usize), 2);
            assert_eq!(returned(|| libc::syscall(libc::SYS_munmap, start, 1usize)), ok(0));
            assert_eq!(returned(|| libc::syscall(libc::SYS_close, -1)), failed(EBADF));
        }
    });
}

#[test]
fn bad_descriptors_and_pointers_are_errors() {
    on_both(|| {
        let ((near, mut far), (pipe, _writer)) = (UnixStream::pair().unwrap(), io::pipe().unwrap());
        far.write_all(b"x").unwrap();
        let (near, pipe, mut bytes) = (near.as_raw_fd(), pipe.as_raw_fd(), [0u8; 8]);
        let (buffer, unconnected) = (bytes.as_mut_ptr().cast(), bound_tcp_socket().0);
        // SAFETY: each pointer is to enough bytes, or is null, which the kernel checks.
        unsafe {
            for closed in [-1, c_int::MAX] {
                assert_eq!(returned(|| libc::read(closed, buffer, 1)), failed(EBADF));
                assert_eq!(returned(|| libc::write(closed, buffer, 1)), failed(EBADF));
                assert_eq!(returned(|| libc::recv(closed, buffer, 1, 0)), failed(EBADF));
                assert_eq!(returned(|| libc::accept(closed, null_mut(), null_mut())), failed(EBADF));
                assert_eq!(returned(|| libc::connect(closed, buffer.cast(), 8)), failed(EBADF));
            }
            assert_eq!(returned(|| libc::read(near, null_mut(), 1)), failed(EFAULT));
            assert_eq!(returned(|| libc::write(near, null(), 1)), failed(EFAULT));
            assert_eq!(returned(|| libc::readv(near, null(), 1)), failed(EFAULT));
            assert_eq!(returned(|| libc::writev(near, null(), 1)), failed(EFAULT));
            assert_eq!(returned(|| libc::writev(near, null(), -1)), failed(EINVAL));
            assert_eq!(returned(|| libc::readv(pipe, null(), 0)), ok(0));
            assert_eq!(returned(|| libc::recvmsg(near, null_mut(), 0)), failed(EFAULT));
            assert_eq!(returned(|| libc::sendmsg(near, null(), 0)), failed(EFAULT));
            assert_eq!(returned(|| libc::connect(unconnected.as_raw_fd(), null(), 16)), failed(EFAULT));
            assert_eq!(returned(|| libc::read(unconnected.as_raw_fd(), buffer, 1)), failed(libc::ENOTCONN));
            assert_eq!(returned(|| libc::accept(unconnected.as_raw_fd(), null_mut(), null_mut())), failed(EINVAL));
            assert_eq!(returned(|| libc::accept(pipe, null_mut(), null_mut())), failed(libc::ENOTSOCK));
        }
    });
}

#[test]
fn calls_that_the_kernel_never_lets_wait_fail_at_once() {
    on_both(|| {
        let ((stream, _far), datagrams) = (tcp_pair(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (listener, mut buffer) = (TcpListener::bind("127.0.0.1:0").unwrap(), [mem::MaybeUninit::uninit(); 8]);
        assert_eq!(errno(SockRef::from(&stream).recv_out_of_band(&mut buffer)), EINVAL);
        assert_eq!(errno(SockRef::from(&datagrams).recv_with_flags(&mut buffer, libc::MSG_ERRQUEUE)), EAGAIN);
        assert_eq!(errno(SockRef::from(&datagrams).accept()), libc::EOPNOTSUPP);
        assert_eq!(errno(SockRef::from(&listener).accept4(-1)), EINVAL);
        assert_eq!(errno(SockRef::from(&listener).recv(&mut buffer)), libc::ENOTCONN);
    });
}

#[test]
fn polls_check_their_arguments_and_can_serve_as_sleeps() {
    on_both(|| {
        let (pipe, _writer) = io::pipe().unwrap();
        let (epoll, mut event) = (epoll_of(pipe.as_raw_fd(), libc::EPOLLIN), libc::epoll_event { events: 0, u64: 0 });
        let mut closed = libc::pollfd { fd: c_int::MAX, events: libc::POLLIN, revents: 0 };
        let (bad, millis) = (libc::timespec { tv_sec: 0, tv_nsec: -1 }, SHORT.as_millis() as c_int);
        // SAFETY: each pointer is to a value of its type, or is null, which the kernel checks.
        unsafe {
            let select =
                |count, time: &mut _| returned(|| libc::select(count, null_mut(), null_mut(), null_mut(), time));
            assert_eq!(lasting(SHORT, || returned(|| libc::poll(null_mut(), 0, millis))), ok(0));
            assert_eq!(lasting(SHORT, || select(0, &mut timeval(SHORT))), ok(0));
            assert_eq!(select(-1, &mut timeval(HOUR)), failed(EINVAL));
            assert_eq!(select(0, &mut libc::timeval { tv_sec: -1, tv_usec: 0 }), failed(EINVAL));
            assert_eq!(returned(|| libc::poll(null_mut(), 1, -1)), failed(EFAULT));
            assert_eq!(returned(|| libc::poll(&mut closed, 1, -1)), ok(1));
            assert_eq!(closed.revents, libc::POLLNVAL);
            assert_eq!(returned(|| libc::ppoll(&mut closed, 1, &bad, null())), failed(EINVAL));
            assert_eq!(returned(|| libc::epoll_wait(epoll.as_raw_fd(), &mut event, 0, -1)), failed(EINVAL));
            assert_eq!(returned(|| libc::epoll_wait(pipe.as_raw_fd(), &mut event, 1, -1)), failed(EINVAL));
            assert_eq!(returned(|| libc::epoll_wait(-1, &mut event, 1, -1)), failed(EBADF));
            assert_eq!(returned(|| libc::epoll_wait(epoll.as_raw_fd(), &mut event, 1, 0)), ok(0));
        }
    });
}

#[test]
fn a_poll_reports_repeated_entries_urgent_data_and_unasked_hang_ups() {
    on_both(|| {
        let (near, far) = tcp_pair();
        let poll = |events: [i16; 2]| {
            let mut entries = events.map(|events| libc::pollfd { fd: near.as_raw_fd(), events, revents: 0 });
            // SAFETY: there are two entries.
            let count = unsafe { libc::poll(entries.as_mut_ptr(), 2, -1) };
            (count, entries.map(|entry| entry.revents))
        };
        let send_urgent = || _ = SockRef::from(&far).send_out_of_band(b"!").unwrap();
        assert_eq!(rescued(|| poll([0, libc::POLLPRI]), send_urgent), (1, [0, libc::POLLPRI]));
        let send = || (&far).write_all(b"x").unwrap();
        assert_eq!(rescued(|| poll([libc::POLLIN; 2]), send), (2, [libc::POLLIN; 2]));
        assert_eq!(rescued(|| poll([0; 2]), || near.shutdown(Shutdown::Both).unwrap()), (2, [libc::POLLHUP; 2]));
    });
}

#[test]
fn a_connect_is_made_refused_or_left_in_progress() {
    on_both(|| {
        let (listener, address) = bound_tcp_socket();
        assert_eq!(errno(TcpStream::connect(address.as_socket().unwrap())), libc::ECONNREFUSED);
        assert_eq!(errno(TcpStream::connect_timeout(&address.as_socket().unwrap(), HOUR)), libc::ECONNREFUSED);
        listener.listen(8).unwrap();
        let (blocking, nonblocking) = (bound_tcp_socket().0, bound_tcp_socket().0);
        blocking.connect(&address).unwrap();
        assert!(!blocking.nonblocking().unwrap());
        assert_eq!(errno(blocking.connect(&address)), libc::EISCONN);
        nonblocking.set_nonblocking(true).unwrap();
        assert_eq!(errno(nonblocking.connect(&address)), libc::EINPROGRESS);
        assert!(nonblocking.nonblocking().unwrap());
    });
}

#[test]
fn a_connect_to_a_full_tcp_backlog_times_out() {
    on_both(|| {
        let (_listener, address) = full_tcp_listener();
        let late = lasting(SHORT, || TcpStream::connect_timeout(&address, SHORT));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        let socket = bound_tcp_socket().0;
        socket.set_write_timeout(Some(SHORT)).unwrap();
        assert_eq!(errno(timing_out(|| socket.connect(&address.into()))), libc::EINPROGRESS);
        assert_eq!(errno(timing_out(|| socket.connect(&address.into()))), libc::EALREADY);
        assert!(!socket.nonblocking().unwrap());
    });
}

#[test]
fn a_connect_to_a_full_unix_backlog_waits_for_room() {
    on_both(|| {
        let unix = || Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
        let address = SockAddr::unix(format!("\0gmp-backlog-{}-{}", std::process::id(), os_thread())).unwrap();
        let (listener, first, second) = (unix(), unix(), unix());
        listener.bind(&address).unwrap();
        listener.listen(0).unwrap();
        first.connect(&address).unwrap();
        second.set_write_timeout(Some(SHORT)).unwrap();
        assert_eq!(errno(timing_out(|| second.connect(&address))), EAGAIN);
        second.set_write_timeout(None).unwrap();
        rescued(|| second.connect(&address), || drop(listener.accept().unwrap())).unwrap();
        assert!(second.peer_addr().is_ok() && !second.nonblocking().unwrap());
    });
}

#[test]
fn an_accept_keeps_its_mode_its_timeout_and_its_flags() {
    on_both(|| {
        let (listener, address) = bound_tcp_socket();
        listener.listen(8).unwrap();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(errno(listener.accept()), EAGAIN);
        listener.set_nonblocking(false).unwrap();
        listener.set_read_timeout(Some(SHORT)).unwrap();
        assert_eq!(errno(timing_out(|| listener.accept())), EAGAIN);
        listener.set_read_timeout(None).unwrap();
        for flags in [0, libc::SOCK_NONBLOCK] {
            let (client, origin) = bound_tcp_socket();
            let connect = || {
                assert!(!listener.nonblocking().unwrap(), "others can see that the mode has changed");
                client.connect(&address).unwrap();
            };
            let (accepted, peer) = rescued(|| listener.accept4(flags | libc::SOCK_CLOEXEC), connect).unwrap();
            assert_eq!((peer, accepted.nonblocking().unwrap()), (origin, flags != 0));
        }
        assert_eq!(errno(rescued(|| listener.accept(), || listener.shutdown(Shutdown::Both).unwrap())), EINVAL);
    });
}

#[test]
fn a_reset_and_a_refused_datagram_end_a_read_with_their_errors() {
    on_both(|| {
        let (near, far) = tcp_pair();
        SockRef::from(&far).set_linger(Some(Duration::ZERO)).unwrap();
        assert_eq!(errno(rescued(|| read_byte(&near), || drop(far))), libc::ECONNRESET);

        // A socket that is connected to itself keeps its port, and refuses everyone else.
        let [socket, deaf] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        deaf.connect(deaf.local_addr().unwrap()).unwrap();
        socket.connect(deaf.local_addr().unwrap()).unwrap();
        assert_eq!(errno(rescued(|| socket.recv(&mut [0]), || _ = socket.send(b"x").unwrap())), libc::ECONNREFUSED);
    });
}

#[test]
fn a_read_waits_for_its_low_water_mark() {
    on_both(|| {
        let ((mut near, mut far), mark) = (tcp_pair(), 4 as c_int);
        // SAFETY: the option is an `int`.
        let set = unsafe {
            libc::setsockopt(near.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, (&raw const mark).cast(), 4)
        };
        assert_eq!(set, 0);
        assert_eq!(rescued(|| near.read(&mut [0; 8]), || far.write_all(b"abcde").unwrap()).unwrap(), 5);
    });
}

#[test]
fn a_descriptor_that_is_sent_with_a_large_message_arrives_once() {
    const LENGTH: usize = 1 << 20;
    #[repr(C)]
    struct Rights(libc::cmsghdr, c_int);
    fn exchange(bytes: &mut [u8], rights: &mut Rights, call: impl FnOnce(&mut libc::msghdr) -> isize) -> (usize, bool) {
        let mut piece = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: zeros are an empty header.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&mut piece, 1);
        (header.msg_control, header.msg_controllen) = (std::ptr::from_mut(rights).cast(), size_of::<Rights>() as _);
        (call(&mut header).try_into().unwrap(), header.msg_controllen > 0)
    }
    on_both(|| {
        let (near, far) = UnixStream::pair().unwrap();
        let rights = |descriptor| {
            // SAFETY: any bytes are a header. musl's has padding, which a program need not clear.
            let mut header: libc::cmsghdr = unsafe { mem::transmute([u8::MAX; size_of::<libc::cmsghdr>()]) };
            header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<c_int>()) as _;
            (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            Rights(header, descriptor)
        };
        let (mut received, mut descriptors) = (0, Vec::new());
        let receive = || {
            while received < LENGTH {
                let mut rights = rights(-1);
                // SAFETY: the header's pointers are to buffers of the lengths that it gives.
                let call = |header: &mut _| unsafe { libc::recvmsg(far.as_raw_fd(), header, libc::MSG_CMSG_CLOEXEC) };
                let (count, has_rights) = exchange(&mut [0; 1 << 16], &mut rights, call);
                received += count;
                descriptors.extend(has_rights.then(|| adopt(rights.1)));
            }
        };
        // SAFETY: as above.
        let send = |header: &mut libc::msghdr| unsafe { libc::sendmsg(near.as_raw_fd(), header, 0) };
        let mut bytes = vec![0; LENGTH];
        assert_eq!(rescued(|| exchange(&mut bytes, &mut rights(0), send), receive).0, LENGTH);
        assert_eq!(descriptors.len(), 1);
    });
}

#[test]
fn small_writes_to_a_pipe_are_never_mixed() {
    run_on_each_procs(|| {
        let (mut reader, writer) = io::pipe().unwrap();
        gmp::scope(|scope| {
            for letter in 0..8 {
                let (mut writer, half) = (&writer, [letter; 1500]);
                scope.spawn(move || {
                    for _ in 0..20 {
                        assert_eq!(writer.write_vectored(&[IoSlice::new(&half); 2]).unwrap(), 3000);
                    }
                });
            }
            for _ in 0..8 * 20 {
                let mut record = [0; 3000];
                reader.read_exact(&mut record).unwrap();
                assert_eq!(record, [record[0]; 3000]);
            }
        });
    });
}

#[test]
fn an_eventfd_waits_at_both_of_its_limits() {
    on_both(|| {
        // SAFETY: the call takes no pointer.
        let counter = &adopt(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC) });
        let add = |count: u64| { counter }.write(&count.to_ne_bytes());
        let take = || {
            let mut count = [0; 8];
            { counter }.read(&mut count).map(|_| u64::from_ne_bytes(count))
        };
        assert_eq!(rescued(take, || _ = add(5).unwrap()).unwrap(), 5);
        assert_eq!(errno({ counter }.read(&mut [0; 4])), EINVAL);
        add(u64::MAX - 2).unwrap();
        assert_eq!(rescued(|| add(2), || _ = take().unwrap()).unwrap(), 8);
        assert_eq!(take().unwrap(), 2);
        set_status_flags(counter, libc::O_NONBLOCK);
        assert_eq!(errno(take()), EAGAIN);
    });
}

#[test]
fn a_terminal_keeps_its_own_rules_for_when_a_read_ends() {
    on_both(|| {
        let (master, mut slave) = terminal();
        // SAFETY: zeros are valid settings, and both pointers are to them.
        unsafe {
            let mut settings: libc::termios = mem::zeroed();
            assert_eq!(libc::tcgetattr(slave.as_raw_fd(), &mut settings), 0);
            (settings.c_cc[libc::VMIN], settings.c_cc[libc::VTIME]) = (0, 1);
            assert_eq!(libc::tcsetattr(slave.as_raw_fd(), libc::TCSANOW, &settings), 0);
        }
        assert_eq!(lasting(ms(90), || slave.read(&mut [0])).unwrap(), 0);
        assert_eq!(errno(rescued(|| read_byte(&master), || drop(slave))), libc::EIO);
    });
}

#[test]
fn a_file_is_read_whole_even_when_only_part_of_it_is_cached() {
    on_both(|| {
        let (scratch, content) = (programs::Scratch::new(), vec![7; 4 << 20]);
        let mut file = File::options().read(true).write(true).open(scratch.write("file", "")).unwrap();
        assert_eq!(file.write(&content).unwrap(), content.len());
        file.sync_data().unwrap();
        // SAFETY: the call takes no pointer.
        assert_eq!(unsafe { libc::posix_fadvise(file.as_raw_fd(), 2 << 20, 0, libc::POSIX_FADV_DONTNEED) }, 0);
        file.rewind().unwrap();
        let mut buffer = vec![0; content.len() + 1];
        assert_eq!(file.read(&mut buffer).unwrap(), content.len());
        assert!(buffer.starts_with(&content));
        assert_eq!(file.read(&mut buffer).unwrap(), 0);
        assert_eq!(errno(File::open(scratch.path()).unwrap().read(&mut buffer)), libc::EISDIR);
        assert_eq!(errno(File::create("/dev/full").unwrap().write(b"x")), libc::ENOSPC);
        assert_eq!(File::open("/dev/zero").unwrap().read(&mut buffer[..4096]).unwrap(), 4096);
    });
}

/// In a process of its own, since it also waits for any child.
#[test]
fn waitpid_keeps_its_options() {
    fn wait(id: i32, options: c_int) -> (Returned, c_int) {
        let mut status = 0;
        // SAFETY: the pointer is to an `int`.
        (returned(|| unsafe { libc::waitpid(id, &mut status, options) }), status)
    }
    fn signal(id: i32, signal: c_int) {
        // SAFETY: the call takes no pointer, and the process is the test's own child.
        assert_eq!(unsafe { libc::kill(id, signal) }, 0);
    }
    fn start() -> (Child, i32) {
        let child = Command::new("sh").args(["-c", "read line; exit 7"]).stdin(Stdio::piped()).spawn().unwrap();
        let id = child.id() as i32;
        (child, id)
    }
    in_own_process(|| {
        on_both(|| {
            let (child, id) = start();
            assert_eq!(wait(id, libc::WNOHANG), (ok(0), 0));
            assert_eq!(wait(id, 0x100), (failed(EINVAL), 0));
            let (result, status) = rescued(|| wait(id, libc::WUNTRACED), || signal(id, libc::SIGSTOP));
            assert!(result == ok(id.into()) && libc::WIFSTOPPED(status));
            let (result, status) = rescued(|| wait(id, libc::WCONTINUED), || signal(id, libc::SIGCONT));
            assert!(result == ok(id.into()) && libc::WIFCONTINUED(status));
            assert_eq!(rescued(|| wait(id, 0), || drop(child)), (ok(id.into()), 7 << 8));
            assert_eq!(wait(id, 0), (failed(libc::ECHILD), 0));
            assert_eq!(wait(std::process::id() as i32, 0), (failed(libc::ECHILD), 0));

            let (_child, id) = start();
            assert_eq!(rescued(|| wait(-1, 0), || signal(id, libc::SIGKILL)), (ok(id.into()), libc::SIGKILL));
        });
    });
}

/// Such a file tells of a change once, to whoever asks first. The mount table and the pressure files are others.
#[test]
fn a_poll_of_a_file_of_the_kernels_gets_its_one_notice() {
    let rename_own_host = || {
        // SAFETY: the name is as long as is said. It is set only in a namespace that ends with this thread.
        unsafe { libc::unshare(libc::CLONE_NEWUTS) == 0 && libc::sethostname(c"test".as_ptr(), 4) == 0 }
    };
    if !std::thread::spawn(rename_own_host).join().unwrap() {
        return say_skipped("this process cannot have a host name of its own");
    }
    with_procs(2, move |runtime| {
        let file = std::fs::File::open("/proc/sys/kernel/hostname").unwrap();
        let mut entry = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLPRI, revents: 0 };
        // SAFETY: the pointer is to one entry.
        let poll = || unsafe { libc::poll(&mut entry, 1, -1) };
        assert_eq!(runtime.run(|| with_rescue(poll, |_| assert!(rename_own_host()))), 1);
    });
}
