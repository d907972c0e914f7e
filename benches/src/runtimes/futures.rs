//! The workloads of the group `futures` that use a channel. They run in a tokio task, whoever's channel it is.

use tokio::sync::mpsc;

use crate::measure::Meter;
use crate::tasks::check_sum;
use crate::workload::*;

pub trait Channel: 'static {
    type Sender: Send + Sync;
    type Receiver: Send;

    fn bounded(capacity: usize) -> (Self::Sender, Self::Receiver);
    fn send(tx: &Self::Sender, n: u64) -> impl Future<Output = ()> + Send;
    fn recv(rx: &mut Self::Receiver) -> impl Future<Output = u64> + Send;

    fn send_in_goroutine(tx: &Self::Sender, n: u64) {
        gmp::block_on(Self::send(tx, n));
    }

    fn recv_in_goroutine(rx: &mut Self::Receiver) -> u64 {
        gmp::block_on(Self::recv(rx))
    }
}

macro_rules! channel {
    ($name:ident, $($module:ident)::+, $bounded:ident, $send:ident, $recv:ident $(, $more:item)*) => {
        pub struct $name;

        impl Channel for $name {
            type Sender = $($module)::+::Sender<u64>;
            type Receiver = $($module)::+::Receiver<u64>;

            fn bounded(capacity: usize) -> (Self::Sender, Self::Receiver) {
                $($module)::+::$bounded(capacity)
            }

            async fn send(tx: &Self::Sender, n: u64) {
                tx.$send(n).await.unwrap();
            }

            async fn recv(rx: &mut Self::Receiver) -> u64 {
                rx.$recv().await.unwrap()
            }

            $($more)*
        }
    };
}

channel!(Tokio, mpsc, channel, send, recv);
channel!(AsyncChannel, async_channel, bounded, send, recv);
channel! {
    Gmp, gmp::chan, bounded, send_async, recv_async,
    fn send_in_goroutine(tx: &Self::Sender, n: u64) {
        tx.send(n).unwrap();
    },
    fn recv_in_goroutine(rx: &mut Self::Receiver) -> u64 {
        rx.recv().unwrap()
    }
}

pub fn run<C: Channel>(workload: Workload, procs: usize, size: u64) -> Option<f64> {
    let is_bridged = matches!(workload, Workload::BridgeSend | Workload::BridgePingpong);
    let goroutines = is_bridged.then(|| super::gmp::lasting(procs));
    super::tokio::inside(super::tokio::lasting(procs), async move {
        let meter = Meter::start(workload);
        match workload {
            Workload::FutureSend | Workload::BridgeSend => stream::<C>(goroutines, size).await,
            Workload::FuturePingpong | Workload::BridgePingpong => pingpong::<C>(goroutines, size).await,
            _ => return None,
        }
        meter.per_operation(size)
    })
}

/// The receiver is one of `goroutines`, or else another task.
async fn stream<C: Channel>(goroutines: Option<&gmp::Runtime>, size: u64) {
    let ((tx, mut rx), (answer, mut sum)) = (C::bounded(STREAM_CAPACITY), C::bounded(1));
    if let Some(goroutines) = goroutines {
        goroutines.spawn(move || C::send_in_goroutine(&answer, (0..size).map(|_| C::recv_in_goroutine(&mut rx)).sum()));
    } else {
        tokio::spawn(async move {
            let mut sum = 0;
            for _ in 0..size {
                sum += C::recv(&mut rx).await;
            }
            C::send(&answer, sum).await;
        });
    }
    for n in 0..size {
        C::send(&tx, n).await;
    }
    check_sum(C::recv(&mut sum).await, size, 1);
}

/// The partner is one of `goroutines`, or else another task.
async fn pingpong<C: Channel>(goroutines: Option<&gmp::Runtime>, size: u64) {
    let ((ping, mut pinged), (pong, mut ponged)) = (C::bounded(1), C::bounded(1));
    if let Some(goroutines) = goroutines {
        goroutines
            .spawn(move || (0..size).for_each(|_| C::send_in_goroutine(&pong, C::recv_in_goroutine(&mut pinged) + 1)));
    } else {
        tokio::spawn(async move {
            for _ in 0..size {
                C::send(&pong, C::recv(&mut pinged).await + 1).await;
            }
        });
    }
    for n in 0..size {
        C::send(&ping, n).await;
        assert_eq!(C::recv(&mut ponged).await, n + 1);
    }
}
