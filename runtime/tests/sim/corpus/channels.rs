//! Blocking bugs with messages alone. A dropped end frees the other side, so as in Go the channel lives on in a
//! value that both sides share.

use crate::support::ms;
use gmp::chan::{self, Receiver, Sender, bounded, unbounded};
use gmp::sync::{Mutex, WaitGroup};
use gmp::time::Timer;
use gmp::{go, scope, select};
use std::sync::Arc;

struct Pipe<T> {
    tx: Sender<T>,
    rx: Receiver<T>,
}

fn pipe<T>(capacity: usize) -> Arc<Pipe<T>> {
    let (tx, rx) = bounded(capacity);
    Arc::new(Pipe { tx, rx })
}

pub fn sender_abandoned_after_a_timeout(fixed: bool) {
    let reply = pipe(if fixed { 1 } else { 0 });
    let own = reply.clone();
    go!(move || {
        gmp::sleep(ms(100));
        own.tx.send("answer").unwrap();
    });
    select! {
        recv(reply.rx) -> answer => assert_eq!(answer, Ok("answer")),
        recv(chan::after(ms(100))) -> _ => {}
    }
}

pub fn losers_abandoned_after_the_first_reply(fixed: bool) {
    let replies = pipe(if fixed { 3 } else { 1 });
    for replica in 0..3 {
        let replies = replies.clone();
        go!(move || replies.tx.send(replica).unwrap());
    }
    replies.rx.recv().unwrap();
}

/// The producer closes on every path but that of an abort.
pub fn missing_close(fixed: bool) {
    let (items, (abort, aborted)) = (pipe(1), bounded(1));
    let own = items.clone();
    go!(move || own.rx.iter().sum::<u32>());
    go!(move || _ = abort.send(()));
    for item in 0..4 {
        if item == 3 && aborted.try_recv().is_ok() {
            if fixed {
                break;
            }
            return;
        }
        items.tx.send(item).unwrap();
    }
    items.tx.close();
}

pub fn wake_up_dropped_by_try_send(fixed: bool) {
    let (jobs, wake) = (Mutex::new(0), pipe(if fixed { 1 } else { 0 }));
    scope(|s| {
        s.spawn(|| {
            while *jobs.lock() < 3 {
                wake.rx.recv().unwrap();
            }
        });
        for _ in 0..3 {
            *jobs.lock() += 1;
            _ = wake.tx.try_send(());
        }
    });
}

/// Each sends two messages before it reads, which works unless both start at once.
pub fn actors_send_to_each_other(fixed: bool) {
    let inboxes = [pipe(1), pipe(1)];
    let act = |own: &Pipe<u32>, peer: &Pipe<u32>| {
        let mut received = own.rx.try_recv().map_or(0, |_| 1 + own.rx.iter().take(1).count());
        let mut sent = 0;
        while sent < 2 {
            select! {
                send(peer.tx, sent) -> _ => sent += 1,
                recv(own.rx) -> _ if fixed => received += 1,
            }
        }
        own.rx.iter().take(2 - received).count()
    };
    scope(|s| {
        s.spawn(|| act(&inboxes[0], &inboxes[1]));
        s.spawn(|| act(&inboxes[1], &inboxes[0]));
    });
}

pub fn request_to_a_server_that_has_stopped(fixed: bool) {
    let (requests, quit) = (pipe(0), pipe::<()>(0));
    scope(|s| {
        s.spawn(|| {
            loop {
                select! {
                    recv(requests.rx) -> _ => {}
                    recv(quit.rx) -> _ => return,
                }
            }
        });
        s.spawn(|| {
            if !quit.rx.is_closed() {
                select! {
                    send(requests.tx, "status") -> _ => {}
                    recv(quit.rx) -> _ if fixed => {}
                }
            }
        });
        quit.tx.close();
    });
}

/// A crawler whose queue is large enough for most orders.
pub fn workers_feed_their_own_queue(fixed: bool) {
    let ((tx, rx), pages) = (if fixed { unbounded() } else { bounded(3) }, WaitGroup::new());
    let visit = |page: u32| {
        pages.add(1);
        tx.send(page).unwrap();
    };
    scope(|s| {
        for _ in 0..3 {
            s.spawn(|| {
                for page in &rx {
                    [2 * page, 2 * page + 1].into_iter().filter(|&link| link < 14).for_each(visit);
                    pages.done();
                }
            });
        }
        visit(1);
        pages.wait();
        tx.close();
    });
}

/// Go's nil channel.
pub fn receive_from_a_channel_not_yet_set(fixed: bool) {
    let (stop, stopped) = bounded::<()>(0);
    let field = Arc::new(Mutex::new(if fixed { stopped.clone() } else { chan::never() }));
    let own = field.clone();
    go!(move || {
        let stopped = own.lock().clone();
        _ = stopped.recv();
    });
    *field.lock() = stopped;
    drop(stop);
}

/// The old idiom for reusing a timer, after the select has taken its tick.
pub fn stopped_timer_drained(fixed: bool) {
    let (tx, rx) = bounded(1);
    go!(move || {
        gmp::sleep(ms(50));
        _ = tx.send(());
    });
    let timer = Timer::new(ms(50));
    select! {
        recv(rx) -> _ => {}
        recv(timer) -> _ => {}
    }
    if !timer.stop() {
        if fixed { _ = timer.try_recv() } else { _ = timer.recv() }
    }
}
