//! The group `services`.

use std::ops::Range;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{Receiver, channel};
use tokio::sync::oneshot;
use tokio::task::{self, JoinHandle};
use tokio::time;
use tokio_util::sync::CancellationToken;

use super::{join_all, sockets, spawn_each};
use crate::measure::Meter;
use crate::services::{self, Post};
use crate::tasks::{check_sum, check_xorshifted};
use crate::{echo, workload::*};

pub async fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Proxy => return proxy(size).await,
        Workload::Chat => chat(size).await,
        Workload::Crawler => crawler(size).await,
        Workload::TreeWalk => check_xorshifted(walk(1..size + 1).await.unwrap(), size, CACHE_ROUNDS),
        Workload::Sessions => sessions(size).await,
        _ => return None,
    }
    meter.per_operation(size)
}

async fn proxy(size: u64) -> Option<f64> {
    crate::intercept::allow_many_descriptors();
    let [fronts, backs] = [(); 2].map(|()| sockets::connections(PROXY_CLIENTS));
    let start = |([client, inner], [outer, server]): ([TcpStream; 2], [TcpStream; 2])| {
        let ((from_client, to_client), (from_server, to_server)) = (inner.into_split(), outer.into_split());
        task::spawn(relay(from_client, to_server));
        task::spawn(relay(from_server, to_client));
        task::spawn(sockets::serve(server));
        task::spawn(sockets::call(client, size / PROXY_CLIENTS))
    };
    let meter = Meter::start(Workload::Proxy);
    join_all(fronts.into_iter().zip(backs).map(start).collect()).await;
    meter.per_operation(size)
}

async fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
    let mut buffer = echo::buffer();
    while let length @ 1.. = from.read(&mut buffer).await.unwrap() {
        to.write_all(&buffer[..length]).await.unwrap();
    }
    // The others leave these sockets open too.
    std::mem::forget((from, to));
}

async fn chat(size: u64) {
    let rooms = spawn_each(ROOMS, |_| room(size / ROOMS / ROOM_MEMBERS));
    check_sum(join_all(rooms).await.into_iter().sum(), size, ROOMS * ROOM_MEMBERS);
}

/// Gives the sum of the numbers of the posts that its members have read.
async fn room(posts: u64) -> u64 {
    let (speak, mut spoken) = channel(1);
    let admit = |member| {
        let ((tx, mut inbox), speak) = (channel::<Arc<Post>>(SUBSCRIPTION_CAPACITY), speak.clone());
        let reader = task::spawn(async move {
            let mut sum = 0;
            while let Some(post) = inbox.recv().await {
                if let Some(answer) = post.answer_from(member) {
                    speak.send(answer).await.unwrap();
                }
                sum += post.number;
            }
            sum
        });
        (tx, reader)
    };
    let (inboxes, members): (Vec<_>, Vec<_>) = (0..ROOM_MEMBERS).map(admit).unzip();
    speak.send(Post::new(0)).await.unwrap();
    for _ in 0..posts {
        let post = spoken.recv().await.unwrap();
        for inbox in &inboxes {
            inbox.send(post.clone()).await.unwrap();
        }
    }
    drop(inboxes);
    join_all(members).await.into_iter().sum()
}

async fn crawler(size: u64) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    task::spawn(async move {
        loop {
            let mut stream = listener.accept().await.unwrap().0;
            task::spawn(async move {
                let number = stream.read_u64_le().await.unwrap();
                stream.write_all(&services::page(number)).await.unwrap();
            });
        }
    });
    let ((enqueue, frontier), (deliver, mut pages)) = (async_channel::unbounded(), channel(CRAWLERS as usize));
    for (frontier, deliver) in vec![(frontier, deliver); CRAWLERS as usize] {
        task::spawn(async move {
            while let Ok(number) = frontier.recv().await {
                let (mut stream, mut page) =
                    (TcpStream::connect(address).await.unwrap(), Vec::with_capacity(2 * PAGE_BYTES));
                stream.write_u64_le(number).await.unwrap();
                stream.read_to_end(&mut page).await.unwrap();
                drop(stream);
                deliver.send(page).await.unwrap();
            }
        });
    }
    enqueue.try_send(0).unwrap();
    let mut sum = 0;
    for _ in 0..size {
        for link in services::links(&pages.recv().await.unwrap(), size) {
            sum += link;
            enqueue.try_send(link).unwrap();
        }
    }
    check_sum(sum, size, 1);
}

fn walk(nodes: Range<u64>) -> JoinHandle<u64> {
    task::spawn(async move {
        let (mut xor, children) = services::visit(nodes);
        for walker in children.map(walk).collect::<Vec<_>>() {
            xor ^= walker.await.unwrap();
        }
        xor
    })
}

/// A number, and where to send it back.
type Call = (u64, oneshot::Sender<u64>);

async fn sessions(size: u64) {
    let token = CancellationToken::new();
    let open = |_| {
        let (tx, calls) = channel(1);
        task::spawn(session(calls, token.clone()));
        tx
    };
    let sessions = &*Vec::leak((0..SESSIONS).map(open).collect());
    let callers = spawn_each(CALLERS, |caller| async move {
        let mut sum = 0;
        for (number, callee) in (0..).zip(services::callees(caller, size)) {
            let (reply, replied) = oneshot::channel();
            sessions[callee].send((number, reply)).await.unwrap();
            sum += replied.await.unwrap();
        }
        sum
    });
    check_sum(join_all(callers).await.into_iter().sum(), size, CALLERS);
}

async fn session(mut calls: Receiver<Call>, token: CancellationToken) {
    let serve = async {
        loop {
            let call = time::timeout(FAR_OFF, calls.recv()).await.expect("the session has expired");
            let (number, reply) = call.unwrap();
            reply.send(number).unwrap();
        }
    };
    token.run_until_cancelled(serve).await;
}
