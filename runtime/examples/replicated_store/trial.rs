//! One simulated run of the store: writes and reads, with faults in between.

use super::store::{self, Disk, Flush};
use gmp::sim;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

const ROUNDS: u32 = 3;

const fn replica(last: u8) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 0, 0, last)), 7000)
}

const REPLICAS: [SocketAddr; 3] = [replica(11), replica(12), replica(13)];

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// One replica is cut off from the other two during a write.
    Partition,
    /// One replica restarts after each write.
    Restart,
}

/// Panics if a read misses a write that has succeeded. The simulation's seed decides what `rand` chooses.
pub fn run(flush: Flush, faults: &[Fault]) {
    let hosts = REPLICAS.map(|own| {
        let disk = Disk::default();
        sim::host(own.ip(), move || store::serve(own, REPLICAS, disk.clone(), flush).unwrap())
    });
    let any = || rand::random_range(..REPLICAS.len());
    for round in 1..=ROUNDS {
        let (lonely, value) = (any(), round.to_string());
        let others = [1, 2].map(|offset| REPLICAS[(lonely + offset) % 3]);
        if faults.contains(&Fault::Partition) {
            others.iter().for_each(|other| sim::partition(REPLICAS[lonely].ip(), other.ip()));
        }
        store::put(others[0], "colour", &value).expect("two replicas are a majority");
        others.iter().for_each(|other| sim::heal(REPLICAS[lonely].ip(), other.ip()));
        if faults.contains(&Fault::Restart) {
            hosts[any()].restart();
        }
        assert_eq!(store::get(REPLICAS[any()], "colour").unwrap(), value, "a write has been lost");
    }
}
