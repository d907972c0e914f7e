//! The group `fairness`.

use std::hint::{black_box, spin_loop};
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use gmp::chan::{bounded, unbounded};
use gmp::sync::{Mutex, WaitGroup};
use gmp::{Builder, Priority, Runtime, go};

use super::{join, spawn_each};
use crate::measure::{self, Lateness};
use crate::tasks::{ThreadCountdown, check_sum, check_xorshifted, xor_of, xorshift};
use crate::workload::*;

/// Long enough for a goroutine that has started to reach its wait.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// Asks each busy goroutine to count itself in [`ANSWERS`], which shows that it still gets turns.
static ROLL_IS_CALLED: AtomicBool = AtomicBool::new(false);
static ANSWERS: AtomicU64 = AtomicU64::new(0);

pub fn run(runtime: &'static Runtime, workload: Workload, procs: u64, size: u64) -> Option<f64> {
    let pair_beside = |busy, between_spells| runtime.run(|| pair(size, busy * procs, between_spells));
    let timed = |work: fn(u64)| runtime.run(|| measure::only(workload, size, || work(size)));
    match workload {
        Workload::Pair1 => pair_beside(1, gmp::checkpoint as fn()),
        Workload::Pair4 => pair_beside(BUSY_FOR_EACH_P, gmp::checkpoint),
        Workload::Pair1Unchecked => pair_beside(1, || ()),
        Workload::Pair4Unchecked => pair_beside(BUSY_FOR_EACH_P, || ()),
        Workload::LateJobs => runtime.run(|| late_jobs(size * procs)),
        Workload::Spinners => timed(|size| spinners(size, spin_loop)),
        Workload::SpinnersYield => timed(|size| spinners(size, thread::yield_now)),
        Workload::LockedSend => timed(locked_send),
        Workload::LockedSendThreads => {
            let senders = runtime.spawn(move || locked_send(size));
            let peak = measure::peak_threads(|| senders.is_finished());
            if senders.is_finished() {
                join(senders);
            }
            peak
        }
        Workload::SpawnBlockers => runtime.run(|| spawn_blockers(size)),
        Workload::HighLock => high_lock(runtime, BUSY_FOR_EACH_P * procs),
        _ => None,
    }
}

/// Returns once `count` goroutines have begun to compute for ever.
fn start_busy(count: u64, between_spells: fn()) {
    let unstarted = &*Box::leak(Box::new(WaitGroup::new()));
    unstarted.add(count);
    let compute = move || {
        black_box(xorshift(black_box(1), BUSY_ROUNDS));
        between_spells();
    };
    for _ in 0..count {
        go!(move || {
            unstarted.done();
            while !ROLL_IS_CALLED.load(Relaxed) {
                compute();
            }
            ANSWERS.fetch_add(1, Relaxed);
            loop {
                compute();
            }
        });
    }
    unstarted.wait();
}

/// Gives the round trips a second. When the time is up, the pair goes on until every busy goroutine has had another
/// turn, so a scheduler that starves those gets no figure.
fn pair(millis: u64, busy: u64, between_spells: fn()) -> Option<f64> {
    start_busy(busy, between_spells);
    let ((ping, pinged), (pong, ponged)) = (bounded(0), bounded(0));
    go!(move || pinged.iter().for_each(|n: u64| pong.send(n + 1).unwrap()));
    // A plain thread keeps the time, since reading the clock would be much of a round trip.
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(millis));
        ROLL_IS_CALLED.store(true, Relaxed);
    });
    let (start, mut trips) = (Instant::now(), 0);
    while ANSWERS.load(Relaxed) < busy {
        ping.send(trips).unwrap();
        trips += 1;
        assert_eq!(ponged.recv(), Ok(trips));
    }
    Some(trips as f64 / start.elapsed().as_secs_f64())
}

fn late_jobs(jobs: u64) -> Option<f64> {
    let queue = go!(move || xor_of(spawn_each(jobs, |index| xorshift(index + 1, JOB_ROUNDS))));
    let mut lateness = Lateness::default();
    while !queue.is_finished() {
        let start = Instant::now();
        gmp::sleep(NAP);
        lateness.record(start);
    }
    check_xorshifted(join(queue), jobs, JOB_ROUNDS);
    lateness.figure()
}

fn spinners(size: u64, pause: fn()) {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    spawn_each(size, move |_| {
        STARTED.fetch_add(1, Relaxed);
        while STARTED.load(Relaxed) < size {
            pause();
        }
    });
}

fn locked_send(senders: u64) {
    static NEXT: std::sync::Mutex<u64> = std::sync::Mutex::new(0);
    let messages_from =
        |index: u64| if index.is_multiple_of(LONG_SENDER_PERIOD) { MANY_MESSAGES } else { FEW_MESSAGES };
    let (tx, rx) = unbounded();
    for index in 0..senders {
        let tx = tx.clone();
        go!(move || {
            for _ in 0..messages_from(index) {
                let mut next = NEXT.lock().unwrap();
                tx.send(*next).unwrap();
                *next += 1;
            }
        });
    }
    drop(tx);
    check_sum(rx.iter().sum(), (0..senders).map(messages_from).sum(), 1);
}

/// Times the loop alone. The goroutines block their threads in a read, which ends when the loop is through.
fn spawn_blockers(size: u64) -> Option<f64> {
    let (opener, gate) = UnixStream::pair().unwrap();
    let (gate, running) = &*Box::leak(Box::new((gate, WaitGroup::new())));
    running.add(size);
    let figure = measure::only(Workload::SpawnBlockers, size, || {
        for _ in 0..size {
            go!(move || {
                let mut gate: &UnixStream = gate;
                // In a goroutine the read would park.
                assert_eq!(gmp::on_os_thread(|| gate.read_to_end(&mut Vec::new())).unwrap(), 0);
                running.done();
            });
        }
    });
    drop(opener);
    running.wait();
    figure
}

/// Gives the milliseconds from an unlock until the `High` waiter has the lock.
fn high_lock(runtime: &Runtime, busy: u64) -> Option<f64> {
    static LOCK: Mutex<()> = Mutex::new(());
    let held = LOCK.lock();
    let [_low, high] = [Priority::Low, Priority::High].map(|priority| {
        let unstarted = ThreadCountdown::new(1);
        let waiter = Builder::new().priority(priority).spawn_on(runtime, || {
            unstarted.done();
            let _held = LOCK.lock();
            Instant::now()
        });
        unstarted.wait();
        thread::sleep(SETTLING_TIME);
        waiter.unwrap()
    });
    runtime.run(|| start_busy(busy, gmp::checkpoint));
    let unlocked = Instant::now();
    drop(held);
    Some(measure::millis(join(high).checked_duration_since(unlocked).expect("two held the lock")))
}
