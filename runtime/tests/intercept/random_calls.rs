//! Seeded calls on descriptors in seeded states: a goroutine must get what a plain thread gets.
//!
//! A seed decides a kind of connection and a few steps on it. A step prepares the connection, makes one call at its
//! near end, and says what ends the wait if there is one. The kernel is the only model. `GMP_TEST_SEEDS` sets how many
//! seeds are tried.

use crate::fixtures::*;
use fastrand::Rng;
use libc::{c_int, c_short};
use socket2::{Domain, SockRef, Socket, Type};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, UdpSocket};
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

const SHORT: Duration = ms(2);
/// More than a TCP connection's buffers hold here.
const MOST: usize = 1 << 20;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; MOST];
    Rng::with_seed(0).fill(&mut noise);
    noise
});

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Tcp,
    UnixStream,
    UnixPackets,
    UnixDatagrams,
    Udp,
    PipeReader,
    PipeWriter,
    FifoReader,
    FifoWriter,
    Terminal,
}

use Kind::*;

impl Kind {
    const ALL: [Kind; 10] =
        [Tcp, UnixStream, UnixPackets, UnixDatagrams, Udp, PipeReader, PipeWriter, FifoReader, FifoWriter, Terminal];

    fn is_socket(self) -> bool {
        matches!(self, Tcp | UnixStream | UnixPackets | UnixDatagrams | Udp)
    }

    fn reads(self) -> bool {
        !matches!(self, PipeWriter | FifoWriter)
    }

    fn writes(self) -> bool {
        !matches!(self, PipeReader | FifoReader)
    }

    /// Whether the near end learns, in one way only, that the far end has been closed.
    fn sees_a_close(self) -> bool {
        !matches!(self, UnixDatagrams | Udp | Terminal)
    }

    /// Whether a full buffer stays full. The others' bytes move on by themselves.
    fn can_be_filled(self) -> bool {
        self.writes() && !matches!(self, Tcp | Udp | Terminal)
    }

    /// The near end and the far end.
    fn connect(self) -> (File, File) {
        let unix = |flavour| {
            let (near, far) = Socket::pair(Domain::UNIX, flavour, None).unwrap();
            near.set_send_buffer_size(16 << 10).unwrap();
            as_files((near, far))
        };
        let reversed = |(reader, writer)| (writer, reader);
        match self {
            Tcp => {
                let (near, far) = tcp_pair();
                SockRef::from(&near).set_send_buffer_size(128 << 10).unwrap();
                SockRef::from(&far).set_recv_buffer_size(128 << 10).unwrap();
                near.set_nodelay(true).unwrap();
                far.set_nodelay(true).unwrap();
                as_files((near, far))
            }
            UnixStream => unix(Type::STREAM),
            UnixPackets => unix(Type::SEQPACKET),
            UnixDatagrams => unix(Type::DGRAM),
            Udp => {
                let [near, far] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
                near.connect(far.local_addr().unwrap()).unwrap();
                far.connect(near.local_addr().unwrap()).unwrap();
                as_files((near, far))
            }
            PipeReader => as_files(io::pipe().unwrap()),
            PipeWriter => reversed(as_files(io::pipe().unwrap())),
            FifoReader => fifo(),
            FifoWriter => reversed(fifo()),
            Terminal => terminal(),
        }
    }
}

/// Which of the C functions for reading or writing is called.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Plain,
    Vectored,
    Flagged,
    Addressed,
    Message,
}

#[derive(Clone, Copy, Debug)]
enum Poller {
    Poll,
    Ppoll,
    Select,
    Epoll,
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Read { form: Form, length: usize, flags: c_int },
    Write { form: Form, length: usize, flags: c_int },
    Poll { poller: Poller, events: c_short },
}

/// What ends a wait.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    /// The far end sends, or takes what has been sent.
    Service,
    FarClose,
    FarShutdown,
    NearShutdown,
    Timeout,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    is_nonblocking: bool,
    /// That of the socket, or of the poll.
    timeout: Option<Duration>,
    /// Bytes that the far end has sent before the call.
    queued: usize,
    is_full: bool,
    call: Call,
    ending: Ending,
    /// Whether the ending comes before the call.
    ends_early: bool,
}

impl Step {
    fn random(kind: Kind, random: &mut Rng) -> Self {
        let call = Self::random_call(kind, random);
        let (is_poll, is_write) = (matches!(call, Call::Poll { .. }), matches!(call, Call::Write { .. }));
        let mut endings = vec![Ending::Service; 3];
        endings.extend(kind.sees_a_close().then_some(Ending::FarClose));
        endings.extend((kind.is_socket() && kind.sees_a_close() && !is_write).then_some(Ending::FarShutdown));
        endings.extend(kind.is_socket().then_some(Ending::NearShutdown));
        endings.extend((kind.is_socket() || is_poll).then_some(Ending::Timeout));
        let mut ending = random.choice(endings).unwrap();
        if let Call::Poll { events, .. } = call
            && !(kind.reads() && events & libc::POLLIN != 0 || kind.writes() && events & libc::POLLOUT != 0)
        {
            ending = Ending::Timeout;
        }
        // A poll would see a full connection at any stage of its closing.
        let may_be_full = is_write || is_poll && matches!(ending, Ending::Service | Ending::Timeout);
        Self {
            is_nonblocking: random.u8(..6) == 0,
            timeout: if ending == Ending::Timeout { Some(SHORT) } else { (random.u8(..4) == 0).then_some(HOUR) },
            queued: if kind.reads() && !is_write && random.u8(..3) == 0 { random.usize(1..200) } else { 0 },
            is_full: may_be_full && kind.can_be_filled() && random.bool(),
            call,
            ending,
            ends_early: !matches!(ending, Ending::Service | Ending::Timeout) && random.u8(..3) == 0,
        }
    }

    fn random_call(kind: Kind, random: &mut Rng) -> Call {
        let forms = [Form::Plain, Form::Vectored, Form::Flagged, Form::Addressed, Form::Message];
        let form = forms[random.usize(..if kind.is_socket() || random.clone().u8(..20) == 0 { 5 } else { 2 })];
        let mut some_of = |flags: &[c_int]| {
            let is_flagged = !matches!(form, Form::Plain | Form::Vectored);
            flags.iter().filter(|_| is_flagged && random.u8(..4) == 0).fold(0, |all, flag| all | flag)
        };
        let read_flags = some_of(&[libc::MSG_DONTWAIT, libc::MSG_PEEK, libc::MSG_WAITALL, libc::MSG_WAITALL]);
        let write_flags = some_of(&[libc::MSG_DONTWAIT, libc::MSG_NOSIGNAL]);
        let large = if kind == Tcp { MOST } else { 150_000 };
        match random.u8(..5) {
            0 | 1 => Call::Read { form, length: random.choice([0, 1, 50, 300, 300]).unwrap(), flags: read_flags },
            2 | 3 => {
                Call::Write { form, length: random.choice([0, 1, 3000, large, large]).unwrap(), flags: write_flags }
            }
            _ => {
                let (input, output) = (libc::POLLIN, libc::POLLOUT);
                let poller = random.choice([Poller::Poll, Poller::Ppoll, Poller::Select, Poller::Epoll]).unwrap();
                let events = random.choice([input, input | libc::POLLRDHUP, output, input | output]).unwrap();
                Call::Poll { poller, events }
            }
        }
    }
}

/// All that a step lets its caller see.
#[derive(Debug, PartialEq)]
struct Outcome {
    returned: Returned,
    /// Bytes that were read, events that were reported, and the like.
    details: String,
    needed_its_ending: bool,
    left_to_read: usize,
}

struct Connection {
    kind: Kind,
    near: File,
    far: Option<File>,
    /// What the far end has read in this step.
    delivered: Vec<u8>,
}

/// Reads what a non-blocking descriptor has.
fn drain(mut source: &File, into: &mut Vec<u8>) {
    let mut buffer = [0; 1 << 16];
    let mut was_empty = false;
    // A datagram may be empty, but not two in a row.
    while let Ok(count) = source.read(&mut buffer) {
        into.extend_from_slice(&buffer[..count]);
        if mem::replace(&mut was_empty, count == 0) && count == 0 {
            return;
        }
    }
}

fn readable_bytes(descriptor: &File) -> usize {
    let mut count: c_int = 0;
    // SAFETY: the request writes one `int`.
    assert_eq!(unsafe { libc::ioctl(descriptor.as_raw_fd(), libc::FIONREAD, &mut count) }, 0);
    count as usize
}

impl Connection {
    fn new(kind: Kind) -> Self {
        let (near, far) = kind.connect();
        set_status_flags(&near, libc::O_NONBLOCK);
        set_status_flags(&far, libc::O_NONBLOCK);
        Self { kind, near, far: Some(far), delivered: Vec::new() }
    }

    /// Returns how many bytes it took to fill the near end's buffer.
    fn prepare(&mut self, step: &Step) -> usize {
        let mut filler = 0;
        while step.is_full
            && let Ok(count) = self.near.write(&[0; 4096])
        {
            filler += count;
        }
        if step.queued > 0 {
            self.far.as_ref().unwrap().write_all(&NOISE[..step.queued]).unwrap();
            eventually(|| readable_bytes(&self.near) == step.queued);
        }
        if self.kind.is_socket() {
            SockRef::from(&self.near).set_read_timeout(step.timeout).unwrap();
            SockRef::from(&self.near).set_write_timeout(step.timeout).unwrap();
        }
        set_status_flags(&self.near, if step.is_nonblocking { libc::O_NONBLOCK } else { 0 });
        filler
    }

    fn end(&mut self, step: &Step, has_ended: &AtomicBool) {
        match step.ending {
            Ending::Service => self.serve(step, has_ended),
            Ending::FarClose => self.far = None,
            Ending::FarShutdown => SockRef::from(self.far.as_ref().unwrap()).shutdown(Shutdown::Write).unwrap(),
            Ending::NearShutdown => SockRef::from(&self.near).shutdown(Shutdown::Both).unwrap(),
            Ending::Timeout => unreachable!("it comes by itself"),
        }
    }

    fn serve(&mut self, step: &Step, has_ended: &AtomicBool) {
        let mut far = self.far.as_ref().unwrap();
        match step.call {
            Call::Read { length, flags, .. } if self.kind != Terminal => {
                let mut missing = &NOISE[step.queued..length.max(step.queued + 1)];
                let gathers = flags & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL;
                if gathers && matches!(self.kind, Tcp | UnixStream) && missing.len() > 1 {
                    far.write_all(missing.split_off(..1).unwrap()).unwrap();
                    eventually(|| readable_bytes(&self.near) == 0);
                }
                far.write_all(missing).unwrap();
            }
            Call::Read { .. } => far.write_all(b"x").unwrap(),
            Call::Poll { events, .. } if events & libc::POLLIN != 0 && self.kind.reads() => {
                far.write_all(b"x").unwrap()
            }
            Call::Write { .. } | Call::Poll { .. } => {
                while !has_ended.load(SeqCst) {
                    drain(far, &mut self.delivered);
                    thread::sleep(Duration::from_micros(20));
                }
            }
        }
    }

    /// Whether a call waits is for the plain thread's run to find. A goroutine is given the ending only if that
    /// needed it, so a wait of the runtime's own is not taken for the call's.
    fn take(&mut self, step: &Step, reference: Option<&Outcome>) -> Outcome {
        let filler = self.prepare(step);
        if step.ends_early {
            self.end(step, &AtomicBool::new(true));
        }
        let (near, flags, start) = (self.near.as_raw_fd(), status_flags(&self.near), Instant::now());
        let may_need_ending = !step.ends_early && step.ending != Ending::Timeout;
        let mut needed_its_ending = false;
        let (mut returned, details) = if may_need_ending && reference.is_none_or(|known| known.needed_its_ending) {
            let rescue = |has_ended: &AtomicBool| {
                needed_its_ending = true;
                self.end(step, has_ended);
            };
            with_rescue(|| make(near, step), rescue)
        } else {
            make(near, step)
        };
        if step.ending == Ending::Timeout && matches!(step.call, Call::Poll { .. }) && returned == ok(0) {
            assert!(start.elapsed() >= SHORT, "the poll has timed out early");
        }
        assert_eq!(status_flags(&self.near), flags, "the descriptor's mode has changed");
        set_status_flags(&self.near, libc::O_NONBLOCK);

        let mut written = 0;
        if let Call::Write { length, .. } = step.call {
            written = returned.value.max(0) as usize;
            // How much a buffer takes is not the same each time.
            if (1..length).contains(&written) {
                returned.value = 1;
            }
        }
        if let Some(far) = &self.far {
            eventually(|| {
                drain(far, &mut self.delivered);
                self.delivered.len() >= filler + written
            });
            assert!(mem::take(&mut self.delivered)[filler..] == NOISE[..written], "other bytes came than were written");
        }
        let mut left = Vec::new();
        drain(&self.near, &mut left);
        Outcome { returned, details, needed_its_ending, left_to_read: left.len() }
    }
}

fn make(near: RawFd, step: &Step) -> (Returned, String) {
    match step.call {
        Call::Read { form, length, flags } => read(near, form, length, flags),
        Call::Write { form, length, flags } => (write(near, form, length, flags), String::new()),
        Call::Poll { poller, events } => poll(near, poller, events, step.timeout),
    }
}

/// Three uneven pieces and an empty one.
fn pieces(start: *mut u8, length: usize) -> [libc::iovec; 4] {
    [0..length / 7, length / 7..length / 7, length / 7..length / 2, length / 2..length]
        .map(|range| libc::iovec { iov_base: start.wrapping_add(range.start).cast(), iov_len: range.len() })
}

fn message(pieces: &mut [libc::iovec]) -> libc::msghdr {
    // SAFETY: zeros are a header with no name and no control data.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (pieces.as_mut_ptr(), pieces.len() as _);
    message
}

fn read(near: RawFd, form: Form, length: usize, flags: c_int) -> (Returned, String) {
    let (mut buffer, mut address, mut address_length) = (vec![0u8; length], [0u64; 16], 128);
    let (start, address) = (buffer.as_mut_ptr(), address.as_mut_ptr().cast());
    let mut pieces = pieces(start, length);
    let mut header = message(&mut pieces);
    // SAFETY: each buffer is as long as the call is told.
    let returned = returned(|| unsafe {
        match form {
            Form::Plain => libc::read(near, start.cast(), length),
            Form::Vectored => libc::readv(near, header.msg_iov, 4),
            Form::Flagged => libc::recv(near, start.cast(), length, flags),
            Form::Addressed => libc::recvfrom(near, start.cast(), length, flags, address, &mut address_length),
            Form::Message => libc::recvmsg(near, &mut header, flags),
        }
    });
    assert_eq!(pieces.iter().map(|piece| piece.iov_len).sum::<usize>(), length, "the caller's list has changed");
    let sent = buffer.iter().zip(NOISE.iter()).take_while(|(read, sent)| read == sent).count();
    let (first, flags) = (buffer.first(), header.msg_flags);
    (returned, format!("{sent} bytes as sent, first {first:?}, flags {flags:#x}, address of {address_length}"))
}

fn write(near: RawFd, form: Form, length: usize, flags: c_int) -> Returned {
    let start = NOISE[..length].as_ptr();
    let mut pieces = pieces(start.cast_mut(), length);
    let header = message(&mut pieces);
    // SAFETY: each buffer is as long as the call is told, and is only read.
    let returned = returned(|| unsafe {
        match form {
            Form::Plain => libc::write(near, start.cast(), length),
            Form::Vectored => libc::writev(near, header.msg_iov, 4),
            Form::Flagged => libc::send(near, start.cast(), length, flags),
            Form::Addressed => libc::sendto(near, start.cast(), length, flags, null(), 0),
            Form::Message => libc::sendmsg(near, &header, flags),
        }
    });
    assert_eq!(pieces.iter().map(|piece| piece.iov_len).sum::<usize>(), length, "the caller's list has changed");
    returned
}

/// An idle pipe is polled too, and so is an entry that is to be ignored.
fn poll(near: RawFd, poller: Poller, events: c_short, timeout: Option<Duration>) -> (Returned, String) {
    let (idle, _writer) = io::pipe().unwrap();
    let millis = timeout.map_or(-1, |timeout| timeout.as_millis() as c_int);
    let mut entries = [(idle.as_raw_fd(), libc::POLLIN), (-1, libc::POLLIN), (near, events)]
        .map(|(fd, events)| libc::pollfd { fd, events, revents: -1 });
    let returned = match poller {
        // SAFETY: there are three entries.
        Poller::Poll => returned(|| unsafe { libc::poll(entries.as_mut_ptr(), 3, millis) }),
        Poller::Ppoll => {
            let time = timeout.map(timespec);
            let time = time.as_ref().map_or(null(), std::ptr::from_ref);
            // SAFETY: there are three entries, and the time outlives the call.
            returned(|| unsafe { libc::ppoll(entries.as_mut_ptr(), 3, time, null()) })
        }
        Poller::Select => return select(near, idle.as_raw_fd(), events, timeout),
        Poller::Epoll => {
            let (epoll, mut event) = (epoll_of(near, events.into()), libc::epoll_event { events: 0, u64: 0 });
            // SAFETY: the pointer is to one event.
            let returned = returned(|| unsafe { libc::epoll_wait(epoll.as_raw_fd(), &mut event, 1, millis) });
            return (returned, format!("{:x?}", (event.events, event.u64)));
        }
    };
    (returned, format!("{:x?}", entries.map(|entry| (entry.events, entry.revents))))
}

fn select(near: RawFd, idle: RawFd, events: c_short, timeout: Option<Duration>) -> (Returned, String) {
    assert!(near.max(idle) < libc::FD_SETSIZE as RawFd);
    let mut time = timeout.map(timeval);
    // SAFETY: zeros are an empty set, both descriptors fit in one, and the time outlives the call.
    unsafe {
        let [mut reads, mut writes] = mem::zeroed::<[libc::fd_set; 2]>();
        libc::FD_SET(idle, &mut reads);
        if events & libc::POLLIN != 0 {
            libc::FD_SET(near, &mut reads);
        }
        if events & libc::POLLOUT != 0 {
            libc::FD_SET(near, &mut writes);
        }
        let limit = time.as_mut().map_or(null_mut(), std::ptr::from_mut);
        let returned = returned(|| libc::select(near.max(idle) + 1, &mut reads, &mut writes, null_mut(), limit));
        let ready = [libc::FD_ISSET(idle, &reads), libc::FD_ISSET(near, &reads), libc::FD_ISSET(near, &writes)];
        let is_used_up = time.is_some_and(|left| left.tv_sec == 0 && left.tv_usec == 0);
        let is_written_back = cfg!(target_env = "gnu") || timeout.is_some_and(|time| time.is_zero());
        assert!(returned != ok(0) || is_used_up == is_written_back, "the time that is left is not as libc leaves it");
        (returned, format!("{ready:?}"))
    }
}

fn script(seed: u64) -> (Kind, Vec<Step>) {
    let mut random = Rng::with_seed(seed);
    let (kind, mut steps) = (random.choice(Kind::ALL).unwrap(), Vec::<Step>::new());
    while steps.len() < 4 && steps.last().is_none_or(|last| matches!(last.ending, Ending::Service | Ending::Timeout)) {
        steps.push(Step::random(kind, &mut random));
    }
    (kind, steps)
}

/// In a process of its own, because the children of other tests would keep closed descriptors open for a moment.
#[test]
fn a_goroutine_gets_the_results_that_a_thread_gets() {
    in_own_process(|| {
        let seeds = env::var("GMP_TEST_SEEDS").map_or(700, |count| count.parse().unwrap());
        let (runtime, mut waits, mut differences) = (runtime(2), 0, Vec::new());
        for seed in 0..seeds {
            let (kind, steps) = script(seed);
            let mut connection = Connection::new(kind);
            let expected = Vec::from_iter(steps.iter().map(|step| connection.take(step, None)));
            waits += expected.iter().filter(|outcome| outcome.needed_its_ending).count() as u64;
            let story = format!("seed {seed}: {kind:?} {steps:#?}");
            let mut replay = runtime.spawn(move || {
                let mut connection = Connection::new(kind);
                steps.iter().zip(&expected).find_map(|(step, expected)| {
                    let got = connection.take(step, Some(expected));
                    (got != *expected).then(|| format!("seed {seed}: {kind:?} {step:?}\n {expected:?}\n {got:?}"))
                })
            });
            assert!(replay.wait_timeout(HANG / 8), "a goroutine hangs in {story}\n{}", differences.join("\n"));
            differences.extend(replay.join().expect(&story));
        }
        assert!(differences.is_empty(), "the thread's outcome, then the goroutine's:\n{}", differences.join("\n"));
        assert!(waits > seeds / 5, "only {waits} calls have waited");
    });
}
