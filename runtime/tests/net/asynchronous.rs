//! `AsyncRead` and `AsyncWrite`.

use crate::callers::is_deadlock;
use crate::fixtures::*;
use futures_lite::future::{block_on, poll_once};
use gmp::net::{Pollable, UnixStream};
use std::io;

/// More than a socket holds, so that writes have to wait too.
fn payload() -> Vec<u8> {
    Vec::from_iter((0..1_000_000u32).map(|index| (index % 251) as u8))
}

#[test]
fn futures_io_carries_a_stream_to_its_end() {
    use futures_lite::{AsyncReadExt, AsyncWriteExt, future::zip};
    in_each_mix(|mix| {
        mix.run(2, |_| {
            let ((mut sender, mut receiver), mut received) = (UnixStream::pair().unwrap(), Vec::new());
            let send = async {
                sender.write_all(&payload()).await.unwrap();
                sender.close().await.unwrap();
            };
            gmp::block_on(zip(send, receiver.read_to_end(&mut received))).1.unwrap();
            assert!(received == payload());
        });
    });
}

#[test]
fn tokio_echoes_on_a_socket_and_copies_to_a_pipe_without_its_own_reactor() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
    watchdog(|| {
        let executor = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let ((client, server), (reader, writer)) = (tcp_pair(), io::pipe().unwrap());
        let ((mut replies, mut requests), (mut from, mut to)) = (split(client), split(server));
        let (mut reader, mut writer) = (Pollable::new(reader).unwrap(), Pollable::new(writer).unwrap());
        executor.spawn(async move { copy(&mut from, &mut to).await });
        executor.spawn(async move { copy(&mut replies, &mut writer).await });
        executor.spawn(async move {
            requests.write_all(&payload()).await?;
            requests.shutdown().await
        });
        let mut received = Vec::new();
        executor.block_on(reader.read_to_end(&mut received)).unwrap();
        assert!(received == payload());
    });
}

#[test]
fn a_pending_read_wakes_its_latest_waker_and_goes_with_the_socket() {
    use futures_lite::AsyncReadExt;
    in_goroutine(|| {
        let (mut stream, peer) = UnixStream::pair().unwrap();
        for _ in 0..3 {
            assert!(block_on(poll_once(stream.read(&mut [0]))).is_none());
            assert_eq!(gmp::Handle::current().metrics().goroutines, 2);
        }
        let reader = waiting(move || (gmp::block_on(stream.read(&mut [0])).unwrap(), stream));
        io::Write::write_all(&mut &peer, b"!").unwrap();
        let (length, mut stream) = reader.join().unwrap();
        assert!(length == 1 && block_on(poll_once(stream.read(&mut [0]))).is_none());
        drop(stream);
        eventually(|| gmp::Handle::current().metrics().goroutines == 1);
    });
}

#[test]
fn a_pending_read_outlives_the_runtime_in_which_it_began() {
    use futures_lite::AsyncReadExt;
    watchdog(|| {
        let ((mut stream, mut peer), mut first, mut byte) = (UnixStream::pair().unwrap(), Some(runtime(1)), [0]);
        let mut read = stream.read(&mut byte);
        let moving = std::future::poll_fn(|context| {
            let (read, waker) = (std::pin::Pin::new(&mut read), context.waker());
            let Some(first) = first.take() else { return read.poll(context) };
            let pending = first.run(|| read.poll(&mut std::task::Context::from_waker(waker)));
            first.shutdown(ms(0)).unwrap_err();
            io::Write::write_all(&mut peer, b"!").unwrap();
            pending
        });
        assert_eq!(gmp::block_on(moving).unwrap(), 1);
    });
}

#[test]
fn a_pending_read_is_no_deadlock() {
    use futures_lite::AsyncReadExt;
    watchdog(|| {
        let (mut stream, peer) = UnixStream::pair().unwrap();
        gmp::time::after_func(ms(100), move || drop(peer));
        assert!(!is_deadlock(|| assert_eq!(gmp::block_on(stream.read(&mut [0])).unwrap(), 0)));
    });
}
