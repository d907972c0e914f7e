//! The group `services`.

use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

use gmp::chan::{Receiver, Sender, bounded, unbounded};
use gmp::net::TcpStream;
use gmp::{Context, go, select};

use super::{join, spawn_each};
use crate::measure::{self, Meter};
use crate::services::{self, Post};
use crate::tasks::{check_sum, check_xorshifted};
use crate::{echo, workload::*};

pub fn run(workload: Workload, size: u64) -> Option<f64> {
    let meter = Meter::start(workload);
    match workload {
        Workload::Proxy => return proxy(size),
        Workload::Chat => chat(size),
        Workload::Crawler => crawler(size),
        Workload::TreeWalk => check_xorshifted(walk(1..size + 1), size, CACHE_ROUNDS),
        Workload::Sessions => sessions(size),
        _ => return None,
    }
    meter.per_operation(size)
}

fn proxy(size: u64) -> Option<f64> {
    crate::intercept::allow_many_descriptors();
    let [fronts, backs] = [(); 2].map(|()| echo::connections!(gmp::net, PROXY_CLIENTS));
    let start = |([client, inner], [outer, server]): ([TcpStream; 2], [TcpStream; 2])| {
        let (inner, outer) = &*Box::leak(Box::new((inner, outer)));
        go!(move || relay(inner, outer));
        go!(move || relay(outer, inner));
        go!(move || echo::serve(server));
        go!(move || echo::call(client, size / PROXY_CLIENTS))
    };
    measure::only(Workload::Proxy, size, || {
        let clients: Vec<_> = fronts.into_iter().zip(backs).map(start).collect();
        clients.into_iter().for_each(join);
    })
}

fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = echo::buffer();
    while let length @ 1.. = from.read(&mut buffer).unwrap() {
        to.write_all(&buffer[..length]).unwrap();
    }
}

fn chat(size: u64) {
    let sums = spawn_each(ROOMS, move |_| room(size / ROOMS / ROOM_MEMBERS));
    check_sum(sums.into_iter().sum(), size, ROOMS * ROOM_MEMBERS);
}

/// Gives the sum of the numbers of the posts that its members have read.
fn room(posts: u64) -> u64 {
    let (speak, spoken) = bounded(1);
    let admit = |member| {
        let ((tx, inbox), speak) = (bounded::<Arc<Post>>(SUBSCRIPTION_CAPACITY), speak.clone());
        let read = move |post: Arc<Post>| {
            if let Some(answer) = post.answer_from(member) {
                speak.send(answer).unwrap();
            }
            post.number
        };
        (tx, go!(move || inbox.iter().map(read).sum::<u64>()))
    };
    let (inboxes, members): (Vec<_>, Vec<_>) = (0..ROOM_MEMBERS).map(admit).unzip();
    speak.send(Post::new(0)).unwrap();
    for post in spoken.iter().take(posts as usize) {
        inboxes.iter().for_each(|inbox| inbox.send(post.clone()).unwrap());
    }
    drop(inboxes);
    members.into_iter().map(join).sum()
}

/// Both the crawler and its server use the sockets of std, as a library that knows nothing of gmp would.
fn crawler(size: u64) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    go!(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            go!(move || {
                let mut number = [0; 8];
                stream.read_exact(&mut number).unwrap();
                stream.write_all(&services::page(u64::from_le_bytes(number))).unwrap();
            });
        }
    });
    let fetch = move |number: u64| {
        let (mut stream, mut page) =
            (std::net::TcpStream::connect(address).unwrap(), Vec::with_capacity(2 * PAGE_BYTES));
        stream.write_all(&number.to_le_bytes()).unwrap();
        stream.read_to_end(&mut page).unwrap();
        page
    };
    let ((enqueue, frontier), (deliver, pages)) = (unbounded(), bounded(CRAWLERS as usize));
    for (frontier, deliver) in vec![(frontier, deliver); CRAWLERS as usize] {
        go!(move || frontier.iter().for_each(|number| deliver.send(fetch(number)).unwrap()));
    }
    enqueue.send(0).unwrap();
    let mut sum = 0;
    for page in pages.iter().take(size as usize) {
        for link in services::links(&page, size) {
            sum += link;
            enqueue.send(link).unwrap();
        }
    }
    check_sum(sum, size, 1);
}

fn walk(nodes: Range<u64>) -> u64 {
    let (value, children) = services::visit(nodes);
    let walkers: Vec<_> = children.map(|child| go!(move || walk(child))).collect();
    walkers.into_iter().fold(value, |xor, walker| xor ^ join(walker))
}

/// A number, and where to send it back.
type Call = (u64, Sender<u64>);

fn sessions(size: u64) {
    // The sessions are left behind, as they are in the peers.
    let (context, _) = &*Box::leak(Box::new(Context::background().with_cancel()));
    let open = |_| {
        let ((tx, calls), context) = (bounded(1), context.clone());
        go!(move || session(&calls, &context));
        tx
    };
    let sessions = &*Vec::leak((0..SESSIONS).map(open).collect());
    let sums = spawn_each(CALLERS, move |caller| {
        let call = |(number, callee): (u64, usize)| {
            let (reply, replied) = bounded(1);
            sessions[callee].send((number, reply)).unwrap();
            replied.recv().unwrap()
        };
        (0..).zip(services::callees(caller, size)).map(call).sum::<u64>()
    });
    check_sum(sums.into_iter().sum(), size, CALLERS);
}

fn session(calls: &Receiver<Call>, context: &Context) {
    loop {
        select! {
            recv(calls) -> call => {
                let (number, reply) = call.unwrap();
                reply.send(number).unwrap();
            }
            recv(context.done()) -> _ => return,
            default(FAR_OFF) => panic!("the session has expired"),
        }
    }
}
