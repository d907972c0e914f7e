//! The hosts of a simulated network, and what a test can do to them.

use super::library;
use super::network::log::Happening;
use super::world::{State, World};
use crate::sched::current;
use crate::sched::modes::simulation::Simulation;
use crate::sys::clock;
use crate::sys::sync::Mutex;
use crate::{task, wait};
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

/// Starts `program` as a goroutine on a new host, and lets it run until it first waits. So a server is listening by the
/// time that this returns. The goroutines that it spawns are on that host too, and the main goroutine is at 127.0.0.1.
///
/// A run does not wait for its hosts. They are stopped when all other goroutines have ended.
///
/// ```
/// use gmp::sim;
/// use std::io::{self, Write};
/// use std::net::{IpAddr, TcpListener, TcpStream};
///
/// # if !gmp::is_intercepting() { return }
/// sim::explore(100, || {
///     let address = IpAddr::from([127, 0, 0, 2]);
///     let server = sim::host(address, move || {
///         for stream in TcpListener::bind((address, 80)).unwrap().incoming() {
///             stream.unwrap().write_all(b"hello").unwrap();
///         }
///     });
///     let fetch = || io::read_to_string(TcpStream::connect((address, 80))?);
///     assert_eq!(fetch().unwrap(), "hello");
///     server.crash();
///     assert!(fetch().is_err());
///     server.restart();
///     assert_eq!(fetch().unwrap(), "hello");
/// })
/// .unwrap();
/// ```
///
/// # Panics
/// If there is a host at that address already. This and the other functions of the network panic unless the caller is a
/// goroutine of a simulation, and gmp [intercepts](crate::is_intercepting) the C library.
#[track_caller]
pub fn host(address: IpAddr, program: impl Fn() + Send + Sync + 'static) -> Host {
    assert!(change(|state| state.network.add_host(address)), "there is a host at {address} already");
    let inner = Inner { address, program: Box::new(program), run: clock::simulated_run(), group: Mutex::new(None) };
    let host = Host(Arc::new(inner));
    host.restart();
    host
}

/// A simulated machine. See [`host`]. Dropping this handle leaves the host as it is.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    address: IpAddr,
    program: Box<dyn Fn() + Send + Sync>,
    run: Option<u64>,
    /// That of its goroutines, while it is up.
    group: Mutex<Option<usize>>,
}

impl Host {
    /// The address that it was started at.
    pub fn address(&self) -> IpAddr {
        self.0.address
    }

    /// Stops the host, if it is up. Its peers get some of what it had sent, and then their connections are reset. New
    /// ones are refused.
    ///
    /// Its goroutines are [killed](crate::Goroutine::kill), and nothing that their destructors send gets out. One that is
    /// inside std, as in a read of a `std::net::TcpStream`, cannot be unwound. It stays there until the run is over, and
    /// keeps any locks that it holds.
    #[track_caller]
    pub fn crash(&self) {
        self.check_run();
        let Some(group) = self.0.group.lock().take() else { return };
        change(|state| {
            state.network.log.note(Happening::Crash(self.0.address));
            state.network.crash(group);
        });
        with_own(|simulation| simulation.stop_groups(|other| other == group));
        // The killed go first.
        wait::announce("has crashed a host");
    }

    /// Crashes the host if it is up, and starts its program again. What the program has captured is kept, as a disk is.
    #[track_caller]
    pub fn restart(&self) {
        while self.0.group.lock().is_some() {
            self.crash();
        }
        self.check_run();
        let (group, goroutine) = with_own(Simulation::open_group);
        change(|state| {
            state.hosts.push(self.0.address);
            state.network.log.note(Happening::Start { host: self.0.address, goroutine });
        });
        *self.0.group.lock() = Some(group);
        let inner = self.0.clone();
        let builder = task::Builder::new().name(self.0.address.to_string());
        builder.spawn(move || (inner.program)()).expect("a host cannot start");
    }

    #[track_caller]
    fn check_run(&self) {
        assert!(self.0.run == clock::simulated_run(), "a host is used outside the run that has started it");
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Host").field(&self.0.address).finish()
    }
}

/// Cuts two hosts off from each other until [`heal`]. Datagrams between them are lost. What a stream sends is held up,
/// and arrives after the partition. As on Linux, a `connect` times out after 127 seconds, and a connection that has
/// something to send after 15 minutes.
#[track_caller]
pub fn partition(a: IpAddr, b: IpAddr) {
    wait::announce("begins a partition");
    change(|state| state.network.partition(a, b));
}

/// Ends the [`partition`] between two hosts, if there is one.
#[track_caller]
pub fn heal(a: IpAddr, b: IpAddr) {
    wait::announce("heals a partition");
    change(|state| state.network.heal(a, b));
}

/// Resets every TCP connection between two hosts, at both ends. What was on its way is lost.
#[track_caller]
pub fn reset(a: IpAddr, b: IpAddr) {
    wait::announce("resets connections");
    change(|state| state.network.reset(a, b));
}

/// Has lookups of `name` give `address`, for the rest of the run. The only other name that is known is `localhost`.
#[track_caller]
pub fn set_name(name: &str, address: IpAddr) {
    let name = name.to_ascii_lowercase();
    change(|state| state.network.names.insert(name, address));
}

/// Sets how long traffic takes one way, for the rest of the run. By default that is from 10 µs up to 0.2, 1 or 5 ms, as
/// the seed decides.
///
/// # Panics
/// If the range is empty.
#[track_caller]
pub fn set_latency(latency: RangeInclusive<Duration>) {
    assert!(!latency.is_empty(), "the range of latencies is empty");
    change(|state| state.network.conditions.latency = latency);
}

/// Sets the share of datagrams between hosts that are lost, for the rest of the run. By default that is 0, 0.02 or 0.2,
/// as the seed decides.
///
/// # Panics
/// If it is not from 0 to 1.
#[track_caller]
pub fn set_loss(share: f64) {
    assert!((0.0..=1.0).contains(&share), "a share of {share} is not from 0 to 1");
    change(|state| state.network.conditions.loss = share);
}

#[track_caller]
fn with_own<R>(access: impl FnOnce(&Simulation) -> R) -> R {
    let result = current::with_scheduler(|own| own?.simulation().map(access));
    result.expect("only a goroutine of a simulation has a simulated network")
}

#[track_caller]
fn change<R>(change: impl FnOnce(&mut State) -> R) -> R {
    if !library::is_simulated() {
        // The caller must not go on, or its `std::net` would take the addresses of hosts to the real network.
        let error = with_own(|simulation| simulation.refuse("a network while gmp does not intercept the C library"));
        panic!("{error}");
    }
    with_own(|simulation| World::of(simulation).change(simulation, change))
}
