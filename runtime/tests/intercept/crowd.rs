//! Many callers in one kind of wait. Nothing here knows gmp, and the benchmarks use it too.
//!
//! Each kind prepares something to wait for, gathers its crowd, and then lets the crowd go.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Condvar, LazyLock, Mutex, Once, OnceLock, RwLock, mpsc};
use std::thread;
use std::time::Duration;

pub type Waiter = Box<dyn FnOnce() + Send>;

pub struct Crowd<'a> {
    /// An even number.
    pub size: usize,
    /// Starts the waiters, and returns once they wait.
    pub start: &'a mut dyn FnMut(Vec<Waiter>),
}

impl Crowd<'_> {
    /// Has each member call `wait` with its own index.
    pub fn gather<S: Send + Sync + 'static>(&mut self, shared: &Arc<S>, wait: fn(&S, usize)) {
        let waiter = |index| {
            let shared = shared.clone();
            Box::new(move || wait(&shared, index)) as Waiter
        };
        (self.start)((0..self.size).map(waiter).collect());
    }

    /// Gives each member a channel of its own to receive from.
    pub fn gather_receivers<S, R: Send + 'static>(&mut self, channel: fn() -> (S, R), receive: fn(R)) -> Vec<S> {
        let (senders, receivers): (Vec<S>, Vec<R>) = (0..self.size).map(|_| channel()).unzip();
        (self.start)(receivers.into_iter().map(|receiver| Box::new(move || receive(receiver)) as Waiter).collect());
        senders
    }
}

/// Raises the soft limit on open descriptors to the hard one.
pub fn allow_many_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to an `rlimit`.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = limit.rlim_max;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
}

pub fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (near, listener.accept().unwrap().0)
}

pub fn read_byte(mut source: impl Read) -> io::Result<u8> {
    let mut byte = [0];
    source.read_exact(&mut byte)?;
    Ok(byte[0])
}

/// A new epoll descriptor that watches `watched`, and reports it as 7.
pub fn epoll_of(watched: RawFd, events: i32) -> OwnedFd {
    let mut event = libc::epoll_event { events: events as u32, u64: 7 };
    // SAFETY: the pointer is to an event, and nothing else owns the new descriptor.
    unsafe {
        let epoll = libc::epoll_create1(libc::EPOLL_CLOEXEC);
        assert_eq!(libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, watched, &mut event), 0);
        OwnedFd::from_raw_fd(epoll)
    }
}

/// Has the descriptor `standard` mean `substitute` during `action`.
pub fn redirect<T>(standard: impl AsFd, substitute: impl AsFd, action: impl FnOnce() -> T) -> T {
    let point_at = |target: RawFd| {
        // SAFETY: the descriptor stays open, and only comes to mean another file.
        assert_ne!(unsafe { libc::dup2(target, standard.as_fd().as_raw_fd()) }, -1);
    };
    let original = standard.as_fd().try_clone_to_owned().unwrap();
    point_at(substitute.as_fd().as_raw_fd());
    let result = action();
    point_at(original.as_raw_fd());
    result
}

pub fn mutex(crowd: &mut Crowd) {
    let lock = Arc::new(Mutex::new(false));
    let mut is_released = lock.lock().unwrap();
    crowd.gather(&lock, |lock, _| assert!(*lock.lock().unwrap()));
    *is_released = true;
}

pub fn rw_lock(crowd: &mut Crowd) {
    let lock = Arc::new(RwLock::new(false));
    let mut is_released = lock.write().unwrap();
    crowd.gather(&lock, |lock, index| match index % 3 {
        0 => assert!(*lock.write().unwrap()),
        _ => assert!(*lock.read().unwrap()),
    });
    *is_released = true;
}

pub fn condvar(crowd: &mut Crowd) {
    let shared = Arc::new((Mutex::new(0), Condvar::new()));
    crowd.gather(&shared, |(tickets, issued), _| {
        *issued.wait_while(tickets.lock().unwrap(), |tickets| *tickets == 0).unwrap() -= 1;
    });
    for _ in 0..crowd.size {
        *shared.0.lock().unwrap() += 1;
        shared.1.notify_one();
    }
}

pub fn barrier(crowd: &mut Crowd) {
    let barrier = Arc::new(Barrier::new(crowd.size + 1));
    crowd.gather(&barrier, |barrier, _| _ = barrier.wait());
    barrier.wait();
}

pub fn once(crowd: &mut Crowd) {
    let once = Arc::new(Once::new());
    once.call_once(|| crowd.gather(&once, |once, _| once.call_once(|| panic!("it runs twice"))));
}

pub fn once_lock(crowd: &mut Crowd) {
    let cell = Arc::new(OnceLock::new());
    crowd.gather(&cell, |cell, _| assert_eq!(*cell.wait(), 7));
    cell.set(7).unwrap();
}

/// The first member computes the value, for which it waits on a channel.
pub fn lazy_lock(crowd: &mut Crowd) {
    let (sender, receiver) = mpsc::channel();
    let lazy = Arc::new(LazyLock::new(move || receiver.recv().unwrap()));
    crowd.gather(&lazy, |lazy, _| assert_eq!(**lazy, 7));
    sender.send(7).unwrap();
}

pub fn mpsc_receive(crowd: &mut Crowd) {
    for sender in crowd.gather_receivers(mpsc::channel, |receiver| assert_eq!(receiver.recv(), Ok(7))) {
        sender.send(7).unwrap();
    }
}

pub fn mpsc_send(crowd: &mut Crowd) {
    let (sender, receiver) = mpsc::sync_channel(0);
    crowd.gather(&Arc::new(sender), |sender, index| sender.send(index).unwrap());
    assert_eq!(receiver.iter().take(crowd.size).sum::<usize>(), (0..crowd.size).sum::<usize>());
}

pub fn park(crowd: &mut Crowd) {
    let shared = Arc::new((AtomicBool::new(false), Mutex::new(Vec::new())));
    crowd.gather(&shared, |(is_released, parked), _| {
        parked.lock().unwrap().push(thread::current());
        while !is_released.load(SeqCst) {
            thread::park();
        }
    });
    shared.0.store(true, SeqCst);
    for thread in shared.1.lock().unwrap().iter() {
        thread.unpark();
    }
}

pub fn sleep(crowd: &mut Crowd) {
    let is_released = Arc::new(AtomicBool::new(false));
    crowd.gather(&is_released, |is_released, _| {
        while !is_released.load(SeqCst) {
            thread::sleep(Duration::from_millis(200));
        }
    });
    is_released.store(true, SeqCst);
}

/// A member reads at each end of each connection.
fn streams<S: Send + Sync + 'static>(crowd: &mut Crowd, mut pair: impl FnMut() -> [S; 2])
where
    for<'a> &'a S: Read + Write,
{
    let ends = Arc::new(Vec::from_iter((0..crowd.size / 2).flat_map(|_| pair())));
    crowd.gather(&ends, |ends, index| assert_eq!(read_byte(&ends[index]).unwrap(), 7));
    for mut end in ends.iter() {
        end.write_all(&[7]).unwrap();
    }
}

pub fn tcp(crowd: &mut Crowd) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    streams::<TcpStream>(crowd, || {
        [TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0]
    });
}

pub fn unix(crowd: &mut Crowd) {
    streams::<UnixStream>(crowd, || UnixStream::pair().unwrap().into());
}

/// Ten members share each listener.
pub fn accept(crowd: &mut Crowd) {
    let listeners = (0..crowd.size.div_ceil(10)).map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let listeners = Arc::new(Vec::from_iter(listeners));
    crowd.gather(&listeners, |listeners, index| drop(listeners[index / 10].accept().unwrap()));
    for index in 0..crowd.size {
        TcpStream::connect(listeners[index / 10].local_addr().unwrap()).unwrap();
    }
}

pub fn udp(crowd: &mut Crowd) {
    let bind = || UdpSocket::bind("127.0.0.1:0").unwrap();
    let (sender, sockets) = (bind(), Arc::new(Vec::from_iter((0..crowd.size).map(|_| bind()))));
    crowd.gather(&sockets, |sockets, index| assert_eq!(sockets[index].recv_from(&mut [0; 8]).unwrap().0, 3));
    for socket in sockets.iter() {
        sender.send_to(b"abc", socket.local_addr().unwrap()).unwrap();
    }
}

/// Two members share each pipe.
pub fn pipe(crowd: &mut Crowd) {
    let pipes = Arc::new(Vec::from_iter((0..crowd.size / 2).map(|_| io::pipe().unwrap())));
    crowd.gather(&pipes, |pipes, index| assert_eq!(read_byte(&pipes[index / 2].0).unwrap(), 7));
    for mut writer in pipes.iter().map(|(_, writer)| writer) {
        writer.write_all(&[7, 7]).unwrap();
    }
}

/// It takes the process's standard input for a while.
pub fn stdin(crowd: &mut Crowd) {
    let (reader, mut writer) = io::pipe().unwrap();
    let finished = Arc::new(Barrier::new(crowd.size + 1));
    redirect(io::stdin(), reader, || {
        crowd.gather(&finished, |finished, _| {
            assert_eq!(read_byte(io::stdin()).unwrap(), 7);
            finished.wait();
        });
        writer.write_all(&vec![7; crowd.size]).unwrap();
        finished.wait();
    });
}

/// It takes the process's standard output for a while, and makes that a full pipe.
pub fn stdout(crowd: &mut Crowd) {
    const PAGE: usize = 4096;
    let (mut reader, mut writer) = io::pipe().unwrap();
    // SAFETY: the call takes no pointer.
    let capacity = unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, PAGE) } as usize;
    writer.write_all(&vec![b'\n'; capacity]).unwrap();
    io::stdout().flush().unwrap();
    redirect(io::stdout(), writer, || {
        crowd.gather(&Arc::new(()), |(), _| io::stdout().write_all(b"line\n").unwrap());
        let mut printed = vec![0; capacity + 5 * crowd.size];
        reader.read_exact(&mut printed).unwrap();
        assert_eq!(printed[capacity..], *"line\n".repeat(crowd.size).as_bytes());
    });
}

/// The members wait for the end of one pipe.
fn until_closed(crowd: &mut Crowd, wait: fn(&io::PipeReader, usize)) {
    let (reader, _writer) = io::pipe().unwrap();
    crowd.gather(&Arc::new(reader), wait);
}

pub fn command_output(crowd: &mut Crowd) {
    until_closed(crowd, |input, _| {
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", "read line; echo out; echo err >&2"]).stdin(input.try_clone().unwrap()).output();
        let output = output.unwrap();
        assert_eq!((&*output.stdout, &*output.stderr), (&b"out\n"[..], &b"err\n"[..]));
    });
}

pub fn child_wait(crowd: &mut Crowd) {
    until_closed(crowd, |input, _| {
        let mut shell = Command::new("sh");
        shell.args(["-c", "read line; exit 7"]).stdin(input.try_clone().unwrap()).stdout(Stdio::null());
        assert_eq!(shell.spawn().unwrap().wait().unwrap().code(), Some(7));
    });
}

pub fn poll(crowd: &mut Crowd) {
    until_closed(crowd, |input, _| {
        let mut entry = libc::pollfd { fd: input.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one entry.
        assert_eq!(unsafe { libc::poll(&mut entry, 1, -1) }, 1);
        assert_eq!(entry.revents, libc::POLLHUP);
    });
}

/// Ten members' epoll descriptors watch each pipe.
pub fn epoll_wait(crowd: &mut Crowd) {
    let (readers, _writers): (Vec<_>, Vec<_>) = (0..crowd.size.div_ceil(10)).map(|_| io::pipe().unwrap()).unzip();
    let epolls = Vec::from_iter((0..crowd.size).map(|index| epoll_of(readers[index / 10].as_raw_fd(), libc::EPOLLIN)));
    crowd.gather(&Arc::new((epolls, readers)), |(epolls, _), index| {
        let mut event = libc::epoll_event { events: 0, u64: 0 };
        // SAFETY: the pointer is to one event.
        assert_eq!(unsafe { libc::epoll_wait(epolls[index].as_raw_fd(), &mut event, 1, -1) }, 1);
        assert_eq!((event.events, event.u64), (libc::EPOLLHUP as u32, 7));
    });
}
