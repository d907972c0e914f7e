//! Short timers that fire at a bad moment.

use gmp::chan::{after, bounded};
use gmp::sync::Mutex;
use gmp::{go, scope, select, time};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const SHORT: Duration = Duration::from_micros(100);

fn work() {
    for _ in 0..3 {
        gmp::checkpoint();
    }
}

pub fn callback_runs_after_its_stop(fixed: bool) {
    let log = Arc::new(Mutex::new(Some(Vec::new())));
    let shared = log.clone();
    let flusher = time::after_func(SHORT, move || match shared.lock().as_mut() {
        Some(lines) => lines.push("flushed"),
        None => assert!(fixed, "the log is closed"),
    });
    work();
    flusher.stop();
    log.lock().take();
}

pub fn expiry_removes_a_renewed_entry(fixed: bool) {
    let session = Arc::new(Mutex::new(Some(1)));
    let shared = session.clone();
    let expiry = time::after_func(SHORT, move || shared.lock().take_if(|generation| !fixed || *generation == 1));
    work();
    let mut entry = session.lock();
    expiry.stop();
    *entry = Some(2);
    drop(entry);
    gmp::sleep(100 * SHORT);
    assert_eq!(*session.lock(), Some(2));
}

pub fn probe_abandoned_at_its_timeout(fixed: bool) {
    let (tx, rx) = bounded(usize::from(fixed));
    let both_ends = (tx, rx.clone());
    go!(move || {
        let (tx, _rx) = both_ends;
        work();
        tx.send("healthy")
    });
    select! {
        recv(rx) -> _ => {}
        recv(after(SHORT)) -> _ => {}
    }
}

pub fn lease_expires_between_check_and_use(fixed: bool) {
    let (end, owner) = (Instant::now() + SHORT, std::sync::Mutex::new("nobody"));
    scope(|s| {
        s.spawn(|| {
            if Instant::now() < end {
                work();
                let mut owner = owner.lock().unwrap();
                if !fixed || Instant::now() < end {
                    *owner = "old";
                }
            }
        });
        thread::sleep(SHORT);
        *owner.lock().unwrap() = "new";
    });
    assert_eq!(*owner.lock().unwrap(), "new");
}

pub fn late_reply_answers_the_next_request(fixed: bool) {
    let ((requests, inbox), (outbox, replies)) = (mpsc::channel(), mpsc::channel());
    go!(move || {
        for number in inbox {
            work();
            _ = outbox.send(number);
        }
    });
    for number in 0..2 {
        requests.send(number).unwrap();
        let mut answers = std::iter::from_fn(|| replies.recv_timeout(SHORT).ok());
        assert!(answers.find(|&answer| !fixed || answer == number).is_none_or(|answer| answer == number));
    }
}
