//! The C library as a simulation's goroutines see it: the answers behind `intercept::simulated`.
//!
//! Each answer returns `None` for a call that is none of a simulation's business, which then goes to the real function.
//! None of them unwinds. One that is `unsafe` needs its arguments to be valid for the C function of its name.

mod addresses;
mod clock;
mod futex;
mod options;
mod outsiders;
mod random;
mod sockets;
mod threads;
mod transfers;
mod waiting;

use super::world::{State, World};
use crate::intercept::errno::{self, Result};
use crate::intercept::gate;
use crate::intercept::simulated::{TABLE, Table};
use crate::sched::goroutine::{UNKNOWN_SITE, WaitInfo};
use crate::sched::modes::simulation::{OwnCall, Simulation, with_simulation};
use crate::sched::{Reason, current, switch_point};
use crate::sys::sync::Mutex;
use crate::sys::{interception, parking};
use crate::wait;
use libc::c_int;

static ANSWERS: Table = Table {
    refuse,
    futex_wait: futex::wait,
    futex_wake: futex::wake,
    syscall,
    sleep: clock::sleep,
    sched_yield: clock::sched_yield,
    clock_gettime: clock::clock_gettime,
    getrandom: random::getrandom,
    pthread_create: threads::pthread_create,
    getaddrinfo: addresses::getaddrinfo,
    socket: sockets::socket,
    socketpair: sockets::socketpair,
    pipe2: sockets::pipe2,
    bind: sockets::bind,
    listen: sockets::listen,
    accept4: sockets::accept4,
    connect: sockets::connect,
    shutdown: sockets::shutdown,
    close: sockets::close,
    readv: transfers::readv,
    writev: transfers::writev,
    recvfrom: transfers::recvfrom,
    sendto: transfers::sendto,
    recvmsg: transfers::recvmsg,
    sendmsg: transfers::sendmsg,
    splice: transfers::splice,
    poll: waiting::poll,
    fcntl: options::fcntl,
    ioctl: options::ioctl,
    getsockname: addresses::getsockname,
    getpeername: addresses::getpeername,
    getsockopt: options::getsockopt,
    setsockopt: options::setsockopt,
};

pub fn install() {
    if interception::start().unwrap_or(false) {
        TABLE.get_or_init(|| &ANSWERS);
    }
}

pub fn is_simulated() -> bool {
    TABLE.get().is_some()
}

/// What the answers keep for one simulation.
#[derive(Default)]
pub struct Library {
    clocks: Mutex<clock::Clocks>,
    draws: Mutex<random::Draws>,
    futexes: Mutex<futex::Futexes>,
    outsiders: outsiders::Outsiders,
    threads: threads::Threads,
}

impl Library {
    /// For the director, at the start of a run.
    pub fn reset(&self, simulation: &Simulation, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        *self.draws.lock() = random::Draws::new(random.u64(..));
        *self.futexes.lock() = futex::Futexes::new(random.u64(..));
        self.reset_clocks(simulation, &mut random);
        self.outsiders.reset();
    }
}

/// The simulation that the caller is in.
#[derive(Clone, Copy)]
struct Run<'a> {
    simulation: &'a Simulation,
    world: &'a World,
}

/// Returns `None` outside a simulation, and for a call that the runtime or a signal handler makes.
fn with_run<R>(access: impl FnOnce(Run) -> Option<R>) -> Option<R> {
    with_simulation(|simulation| gate::may_enter_runtime().then(|| access(Run::of(simulation)))?)?
}

impl<'a> Run<'a> {
    fn of(simulation: &'a Simulation) -> Self {
        Self { simulation, world: World::of(simulation) }
    }

    fn library(self) -> &'a Library {
        &self.world.library
    }

    fn change<R>(self, change: impl FnOnce(&mut State) -> R) -> R {
        self.world.change(self.simulation, change)
    }

    /// Fails the run, and returns the error for the call.
    fn refuse(self, what: &str) -> c_int {
        self.simulation.refuse(what);
        libc::EOPNOTSUPP
    }

    /// Lets any goroutine go first, unless the caller holds a lock of C's, which would block that one's thread.
    fn pause(self, what: &'static str) {
        if parking::may_park() && !OwnCall::is_under_way() && !gate::holds_c_lock() {
            switch_point(what, Some(UNKNOWN_SITE));
        }
    }

    /// If the caller's host has crashed, this keeps the caller until the run is over, and then fails. It lets one go on
    /// that is unwinding or is about to, since that releases what it holds.
    fn check_host(self) -> Result<()> {
        if !self.simulation.is_caller_stopped() {
            return Ok(());
        } else if OwnCall::is_under_way() {
            return Err(libc::EAGAIN);
        } else if parking::may_park() && !std::thread::panicking() {
            self.simulation.freeze();
        }
        Err(libc::ECONNABORTED)
    }
}

/// Notes a wait for reports. No later pause must take it for the start of a call into gmp.
fn note_wait(reason: Reason) {
    wait::note_foreign(reason);
    current::with_wait_info(WaitInfo::take_new);
}

fn refuse(what: &'static str) -> bool {
    let is_refused = with_run(|run| Some(run.refuse(what))).is_some();
    if is_refused {
        errno::set(libc::EOPNOTSUPP);
    }
    is_refused
}

unsafe fn syscall(number: libc::c_long, first: usize, second: usize) -> Option<libc::c_long> {
    match number {
        libc::SYS_getrandom => {
            // SAFETY: these are the buffer and its length.
            unsafe { random::getrandom(std::ptr::with_exposed_provenance_mut(first), second) }.map(|length| length as _)
        }
        libc::SYS_socket | libc::SYS_socketpair => refuse("a socket that is made by `syscall`").then_some(-1),
        libc::SYS_io_uring_setup => refuse("io_uring").then_some(-1),
        _ => None,
    }
}
