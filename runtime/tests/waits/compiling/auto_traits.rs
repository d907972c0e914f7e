//! Which public types are `Send` and `Sync`. Gaining either can be unsound, and losing one breaks users.

use gmp::chan::*;
use gmp::sync::*;
use gmp::*;
use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

/// An inherent constant hides the trait's, but only where its bound holds.
struct Probe<T>(PhantomData<T>);

trait Otherwise {
    const IS_SEND: bool = false;
    const IS_SYNC: bool = false;
}

impl<T> Otherwise for Probe<T> {}

impl<T: Send> Probe<T> {
    const IS_SEND: bool = true;
}

impl<T: Sync> Probe<T> {
    const IS_SYNC: bool = true;
}

macro_rules! exactly {
    (Send: $is_send:literal, Sync: $is_sync:literal; $($type:ty,)*) => {$(
        const _: () = {
            assert!(Probe::<$type>::IS_SEND == $is_send, concat!("Send has changed for ", stringify!($type)));
            assert!(Probe::<$type>::IS_SYNC == $is_sync, concat!("Sync has changed for ", stringify!($type)));
        };
    )*};
}

type OnlySend = Cell<u8>;
type OnlySync = std::sync::MutexGuard<'static, u8>;
type Neither = Rc<u8>;

exactly! {
    Send: true, Sync: true;
    Runtime, RuntimeBuilder, Handle, Builder, Goroutine, Sliced, JoinError, PanicPolicy, Deadlock, Leftovers,
    Dump, Metrics, inspect::Entry, sim::Failure, sim::Explorer, stack::Exhausted,
    net::TcpListener, net::TcpStream, net::UdpSocket, net::UnixListener, net::UnixStream, net::UnixDatagram,
    net::Pollable<u8>, Permit, OwnedPermit, SendFuture<u8>, MutexGuard<u8>, RwLockReadGuard<u8>, RwLockWriteGuard<u8>,
    // These move a value from one thread to another, and never share it.
    Sender<OnlySend>, Receiver<OnlySend>, Iter<OnlySend>, IntoIter<OnlySend>, RecvFuture<OnlySend>, Mutex<OnlySend>,
    JoinHandle<OnlySend>, JoinFuture<OnlySend>, JoinSet<OnlySend>, ScopedJoinHandle<OnlySend>,
    Scope, TryScope<OnlySend>,
    // Each goroutine makes a value of its own.
    LocalKey<Neither>,
}

exactly! {
    Send: true, Sync: false;
    MutexGuard<OnlySend>, RwLock<OnlySend>, SendFuture<OnlySend>, net::Pollable<OnlySend>, alloc::PerThread<OnlySend>,
    inspect::Trace,
}

exactly! {
    Send: false, Sync: true;
    JoinHandle<OnlySync>, JoinFuture<OnlySync>, JoinSet<OnlySync>, ScopedJoinHandle<OnlySync>, SendFuture<OnlySync>,
}

exactly! {
    Send: false, Sync: false;
    // Each is undone by the goroutine that made it.
    KillGuard, ThreadGuard,
    // It may hold a message of any type.
    SelectedOperation,
    Sender<OnlySync>, Receiver<OnlySync>, Iter<OnlySync>, IntoIter<OnlySync>, RecvFuture<OnlySync>, TryScope<OnlySync>,
    Mutex<OnlySync>, MutexGuard<OnlySync>, RwLock<OnlySync>, RwLockReadGuard<OnlySend>, RwLockWriteGuard<OnlySync>,
}
