//! std's locks, channels, sleeps, sockets and pipes, which park when they are intercepted and block otherwise.

use crate::actor::{Actor, Job};
use crate::ledger::{Room, Token};
use crate::support::{has_fibers, on_drop};
use gmp::{Context, net};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, LockResult, Mutex, PoisonError, RwLock};
use std::thread;
use std::time::Instant;

pub fn parks() -> bool {
    has_fibers() && gmp::is_intercepting()
}

/// Goroutines that are pinned together can wait for each other only if those waits park.
#[track_caller]
fn spawn(actor: &mut Actor, act: impl FnOnce(&mut Actor) + Send + 'static) -> Job<()> {
    if parks() { actor.spawn(act) } else { actor.spawn_unpinned(act) }
}

#[track_caller]
fn crowd(actor: &mut Actor, act: impl FnOnce(&mut Actor) + Clone + Send + 'static) -> Vec<Job<()>> {
    let mut jobs = Vec::new();
    for _ in 0..actor.random.usize(1..=5) {
        jobs.push(spawn(actor, act.clone()));
    }
    jobs
}

/// A kill that unwinds through a guard poisons its lock.
fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

fn pause(actor: &mut Actor) {
    match actor.random.u8(..32) {
        0 => {
            let (length, start) = (actor.moment(), Instant::now());
            thread::sleep(length);
            assert!(start.elapsed() >= length, "a sleep has ended early");
        }
        1 => thread::park_timeout(actor.moment()),
        2 => thread::yield_now(),
        _ => actor.dally(),
    }
}

pub fn locks(actor: &mut Actor) {
    let shared = Arc::new((Mutex::new(0), Room::default(), RwLock::new(Room::default())));
    let (own, turns) = (shared.clone(), actor.random.usize(..40));
    let jobs = crowd(actor, move |actor| {
        let (mutex, room, rw_lock) = &*own;
        for _ in 0..turns {
            if actor.one_in(4) {
                let room = unpoisoned(rw_lock.write());
                let _alone = room.enter();
                pause(actor);
            }
            let _reading = unpoisoned(rw_lock.read());
            let mut count = unpoisoned(mutex.lock());
            let _alone = room.enter();
            pause(actor);
            *count += 1;
        }
    });
    let expected = jobs.len() * turns;
    if actor.all_finish(jobs) {
        assert_eq!(*shared.0.try_lock().expect("nobody holds it"), expected);
    }
}

pub fn condvar(actor: &mut Actor) {
    #[derive(Default)]
    struct Stock {
        items: usize,
        is_closed: bool,
    }
    let shared = Arc::new((Mutex::new(Stock::default()), Condvar::new()));
    let (own, closing) = (shared.clone(), shared.clone());
    let close = on_drop(move || {
        unpoisoned(closing.0.lock()).is_closed = true;
        closing.1.notify_all();
    });
    let takers = crowd(actor, move |actor| {
        let (mut stock, changed) = (unpoisoned(own.0.lock()), &own.1);
        while !stock.is_closed {
            stock.items = 0;
            stock = match actor.one_in(3) {
                true => unpoisoned(changed.wait_timeout(stock, actor.moment())).0,
                false => unpoisoned(changed.wait(stock)),
            };
        }
        stock.items = 0;
    });
    for _ in 0..actor.random.usize(..60) {
        unpoisoned(shared.0.lock()).items += 1;
        shared.1.notify_one();
        pause(actor);
    }
    drop(close);
    if actor.all_finish(takers) {
        assert_eq!(unpoisoned(shared.0.lock()).items, 0);
    }
}

pub fn channel(actor: &mut Actor) {
    let (sender, receiver) = mpsc::sync_channel::<Token>(actor.random.choice([0, 1, 16]).unwrap());
    let (each, mut received) = (actor.random.usize(..40), 0);
    let senders = crowd(actor, move |actor| {
        for _ in 0..each {
            _ = sender.send(actor.token());
            pause(actor);
        }
    });
    loop {
        let next =
            if actor.one_in(3) { receiver.recv_timeout(actor.moment()) } else { receiver.recv().map_err(Into::into) };
        match next {
            Ok(token) => token.use_once(),
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => break,
        }
        received += 1;
        pause(actor);
    }
    let expected = senders.len() * each;
    if actor.all_finish(senders) {
        assert_eq!(received, expected);
    }
}

pub fn bytes(actor: &mut Actor) {
    match actor.random.u8(..4) {
        0 => {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let Ok(client) = TcpStream::connect(listener.local_addr().unwrap()) else { actor.give_up() };
            client.set_nodelay(true).unwrap();
            transfer(actor, client, move || Ok(listener.accept()?.0));
        }
        1 => {
            let (reader, writer) = UnixStream::pair().unwrap();
            transfer(actor, reader, || Ok(writer));
        }
        _ => {
            let (reader, writer) = io::pipe().unwrap();
            transfer(actor, reader, || Ok(writer));
        }
    }
}

/// Whatever cuts the stream short, what has come must be the start of what was sent.
fn transfer<W: Write>(actor: &mut Actor, mut reader: impl Read, open: impl FnOnce() -> io::Result<W> + Send + 'static) {
    let longest = actor.random.choice([2, 1000, 100_000]).unwrap();
    let mut sent = vec![0; actor.random.usize(..8 * longest)];
    actor.random.fill(&mut sent);
    let (sent, mut received) = (Arc::new(sent), Vec::new());
    let own = sent.clone();
    let writer = spawn(actor, move |actor| {
        let Ok(mut writer) = open() else { actor.give_up() };
        for piece in own.chunks(longest) {
            if writer.write_all(piece).is_err() {
                return;
            }
            pause(actor);
        }
    });
    let is_hurried = actor.one_in(4);
    let ending = if is_hurried {
        let (context, _cancel) = Context::background().with_timeout(actor.moment());
        net::with_context(&context, || reader.read_to_end(&mut received))
    } else {
        reader.read_to_end(&mut received)
    };
    drop(reader);
    actor.outcome(writer);
    assert!(sent.starts_with(&received), "other bytes have come than were sent");
    let is_late = is_hurried && ending.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
    let is_whole = ending.is_ok() && received.len() == sent.len();
    assert!(is_whole || is_late || actor.round.is_rough(), "{ending:?} after {} of {}", received.len(), sent.len());
}
