//! Programs that use std, and sockets, with no change for the simulation.

/// Ends a test where std is real, so that it opens no real socket and sleeps for no real hour.
macro_rules! needs_interception {
    () => {
        if !gmp::is_intercepting() {
            return eprintln!("skipped: std is not simulated");
        }
    };
}

mod c_locks;
mod corpus;
mod hosts;
mod like_real;
mod network;
mod outsiders;
mod refusals;
mod seeds;
mod store;
mod waits;

use std::net::{IpAddr, Ipv4Addr};

pub const MAIN: IpAddr = address(1);
pub const A: IpAddr = address(2);
pub const B: IpAddr = address(3);

pub const fn address(last: u8) -> IpAddr {
    IpAddr::V4(Ipv4Addr::new(127, 0, 0, last))
}
