//! How many threads a crowd of goroutines in one kind of wait takes. The kinds are those of the tests.

use std::thread;
use std::time::Instant;

use gmp::Runtime;

use super::crowd::{self, Crowd, Waiter};
use super::library_crowds;
use crate::memory;
use crate::workload::Workload::{self, *};
use crate::workload::{NAP, THREAD_WATCH};

/// The most threads of the whole process, from the first spawn to the last join.
pub fn run(runtime: &Runtime, workload: Workload, size: u64) -> Option<f64> {
    let kind = kind(workload)?;
    let (size, mut peak, mut handles) = (size as usize, memory::threads()?, Vec::new());
    let mut look = || {
        peak = peak.max(memory::threads().unwrap());
        thread::sleep(NAP);
    };
    let mut start = |waiters: Vec<Waiter>| {
        handles = runtime.run(|| waiters.into_iter().map(gmp::spawn).collect());
        let (start, parks) = (Instant::now(), gmp::is_intercepting() && runtime.backend() == gmp::Backend::Fibers);
        while if parks { runtime.states().waiting < size } else { start.elapsed() < THREAD_WATCH } {
            look();
        }
        look();
    };
    kind(&mut Crowd { size, start: &mut start });
    for handle in handles {
        while !handle.is_finished() {
            look();
        }
        handle.join().unwrap();
    }
    look();
    Some(peak as f64)
}

fn kind(workload: Workload) -> Option<fn(&mut Crowd)> {
    Some(match workload {
        CrowdMutex => crowd::mutex,
        CrowdRwLock => crowd::rw_lock,
        CrowdCondvar => crowd::condvar,
        CrowdBarrier => crowd::barrier,
        CrowdOnce => crowd::once,
        CrowdOnceLock => crowd::once_lock,
        CrowdLazyLock => crowd::lazy_lock,
        CrowdReceive => crowd::mpsc_receive,
        CrowdSend => crowd::mpsc_send,
        CrowdPark => crowd::park,
        CrowdSleep => crowd::sleep,
        CrowdParkingLot => library_crowds::parking_lot,
        CrowdCrossbeam => library_crowds::crossbeam_channel,
        CrowdTcp => crowd::tcp,
        CrowdAccept => crowd::accept,
        CrowdUdp => crowd::udp,
        CrowdUnix => crowd::unix,
        CrowdPipe => crowd::pipe,
        CrowdStdin => crowd::stdin,
        CrowdStdout => crowd::stdout,
        CrowdOutput => crowd::command_output,
        CrowdChild => crowd::child_wait,
        CrowdPoll => crowd::poll,
        CrowdEpoll => crowd::epoll_wait,
        CrowdTokio => library_crowds::tokio,
        _ => return None,
    })
}
