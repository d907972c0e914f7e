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

#[test]
fn a_sliced_task_is_woken_for_each_message_with_no_goroutine_in_between() {
    use futures_lite::{AsyncReadExt, AsyncWriteExt};
    use gmp::{Sliced, Step};
    use std::task::{Context, Waker};
    with_each_procs(|runtime| {
        let ((client, mut server), (sender, wakers)) = (tcp_pair(), gmp::chan::bounded::<Waker>(1));
        server.set_nodelay(true).unwrap();
        let mut echo = Box::pin(async move {
            let mut buffer = [0; 64];
            while let length @ 1.. = server.read(&mut buffer).await.unwrap() {
                server.write_all(&buffer[..length]).await.unwrap();
            }
        });
        let mut own = None;
        let slice = move || {
            let own = own.get_or_insert_with(|| wakers.recv().unwrap());
            if echo.as_mut().poll(&mut Context::from_waker(own)).is_ready() { Step::Done } else { Step::Idle }
        };
        let task: Sliced = gmp::Builder::new().sliced_on(runtime, slice).unwrap();
        sender.send(task.clone().into()).unwrap();
        task.wake();
        // Some fill the buffer exactly, and some take several reads.
        for length in 1..=200 {
            assert_echoes(&client, &noise(length));
        }
        assert!(runtime.metrics().spawned < 20, "{:?}", runtime.metrics());
        drop(client);
        task.join().unwrap();
    });
}

#[test]
fn the_waker_of_a_sliced_task_keeps_it_alive_as_a_handle_does() {
    watchdog(|| {
        let (sender, slices) = gmp::chan::unbounded();
        let waker = std::task::Waker::from(gmp::Sliced::new(move || {
            sender.send(()).unwrap();
            gmp::Step::Idle
        }));
        let copy = waker.clone();
        waker.wake();
        slices.recv().unwrap();
        copy.wake_by_ref();
        slices.recv().unwrap();
        drop(copy);
        assert!(slices.recv().is_err());
    });
}
