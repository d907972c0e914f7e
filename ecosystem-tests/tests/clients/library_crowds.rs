//! The kinds of wait in parking_lot, crossbeam-channel and tokio. The benchmarks use them too.

use super::crowd::Crowd;
use std::sync::Arc;
use tokio::sync::oneshot;

pub fn parking_lot(crowd: &mut Crowd) {
    use parking_lot::{Condvar, Mutex, RwLock};
    let shared = Arc::new((Mutex::new(()), RwLock::new(()), Mutex::new(false), Condvar::new()));
    let (mutex, rw_lock, is_released, changed) = &*shared;
    let _held = (mutex.lock(), rw_lock.write());
    crowd.gather(&shared, |(mutex, rw_lock, is_released, changed), index| match index % 3 {
        0 => drop(mutex.lock()),
        1 => drop(rw_lock.read()),
        _ => changed.wait_while(&mut is_released.lock(), |is_released| !*is_released),
    });
    *is_released.lock() = true;
    changed.notify_all();
}

pub fn crossbeam_channel(crowd: &mut Crowd) {
    let receive = |receiver: crossbeam_channel::Receiver<u8>| {
        crossbeam_channel::select! {
            recv(receiver) -> message => assert_eq!(message, Ok(7)),
            recv(crossbeam_channel::never::<()>()) -> _ => unreachable!(),
        }
    };
    for sender in crowd.gather_receivers(|| crossbeam_channel::bounded(0), receive) {
        sender.send(7).unwrap();
    }
}

/// Each member has a runtime of its own, which waits in `epoll_wait`.
pub fn tokio(crowd: &mut Crowd) {
    let receive = |receiver: oneshot::Receiver<u8>| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(runtime.block_on(receiver), Ok(7));
    };
    for sender in crowd.gather_receivers(oneshot::channel, receive) {
        sender.send(7).unwrap();
    }
}
