//! The group `pinning`.

use std::hint::black_box;
use std::io::ErrorKind;

use gmp::Builder;
use gmp::chan::bounded;

use super::join;
use crate::measure::Meter;
use crate::workload::Workload;

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let (free, pinned) = (Builder::new, || Builder::new().pin_to(0));
    let meter = Meter::start(workload);
    match workload {
        Workload::PinnedBoth => pingpong(size, pinned(), pinned(), || ())?,
        Workload::PinnedOne => pingpong(size, pinned(), free(), || ())?,
        Workload::LockedPingpong => pingpong(size, free(), free(), gmp::lock_os_thread)?,
        Workload::LockOsThread => (0..size).for_each(|_| drop(black_box(gmp::lock_os_thread()))),
        Workload::OnOsThread => (0..size).for_each(|n| assert_eq!(gmp::on_os_thread(|| black_box(n)), n)),
        _ => return None,
    }
    meter.per_operation(size)
}

/// The relay holds a `guard` throughout. `None` where the backend cannot pin.
fn pingpong<Guard: 'static>(size: u64, relay: Builder, caller: Builder, guard: fn() -> Guard) -> Option<()> {
    let ((ping, pinged), (pong, ponged)) = (bounded(0), bounded(0));
    let relay = relay.spawn(move || {
        let _guard = guard();
        pinged.iter().for_each(|n: u64| pong.send(n + 1).unwrap());
    });
    if relay.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported) {
        return None;
    }
    let caller = caller.spawn(move || {
        for n in 0..size {
            ping.send(n).unwrap();
            assert_eq!(ponged.recv(), Ok(n + 1));
        }
    });
    [relay, caller].into_iter().for_each(|task| join(task.unwrap()));
    Some(())
}
