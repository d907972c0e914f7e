//! Messages, sent and received in every way.

use crate::actor::Actor;
use crate::ledger::Token;
use futures_lite::future::poll_once;
use gmp::chan::{self, Receiver, RecvTimeoutError, Select, SendTimeoutError, Sender, TrySendError};
use gmp::{block_on, select};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

struct Message {
    /// Its sender and channel, and its place among theirs.
    order: ((u64, usize), usize),
    token: Token,
}

fn any_channel<T>(actor: &mut Actor) -> (Sender<T>, Receiver<T>) {
    actor.random.choice([Some(0), Some(0), Some(1), Some(5), None]).unwrap().map_or_else(chan::unbounded, chan::bounded)
}

/// Returns whether the channel has taken the message.
fn send(actor: &mut Actor, sender: &Sender<Message>, message: Message) -> bool {
    let unsent = match actor.random.u8(..8) {
        0 => sender.try_send(message).err().map(TrySendError::into_inner),
        1 => sender.send_timeout(message, actor.moment()).err().map(SendTimeoutError::into_inner),
        2 => return block_on(sender.send_async(message)).is_ok(),
        3 => {
            let mut future = sender.send_async(message);
            if let Some(result) = block_on(poll_once(&mut future)) {
                return result.is_ok();
            }
            actor.dally();
            future.into_inner()
        }
        4 => {
            let mut message = Some(message);
            select! {
                send(sender, message.take().unwrap()) -> result => return result.is_ok(),
                recv(chan::after(actor.moment())) -> _ => message,
            }
        }
        _ => Some(message),
    };
    unsent.is_none_or(|message| sender.send(message).is_ok())
}

/// Returns whether a channel is still open.
fn receive(actor: &mut Actor, receivers: &[Receiver<Message>; 2], batch: &mut Vec<Message>) -> bool {
    let [first, second] = receivers;
    let one = &receivers[actor.random.usize(..2)];
    match actor.random.u8(..8) {
        0 => batch.extend(one.try_recv()),
        1 => batch.extend(one.recv_timeout(actor.moment())),
        2 => {
            let mut future = std::pin::pin!(one.recv_async());
            match block_on(poll_once(&mut future)) {
                Some(message) => batch.extend(message),
                None => actor.dally(),
            }
        }
        3 => batch.extend(block_on(futures_lite::future::race(first.recv_async(), second.recv_async()))),
        4 => {
            let mut select = Select::new();
            receivers.iter().for_each(|receiver| _ = select.recv(receiver));
            let operation = select.select();
            let index = operation.index();
            batch.extend(operation.recv(&receivers[index]));
        }
        5 => {
            let mut select = Select::new();
            receivers.iter().for_each(|receiver| _ = select.recv(receiver));
            // It does not see a future that waits to send on an unbuffered channel.
            batch.extend(select.ready_timeout(actor.moment()).ok().and_then(|index| receivers[index].try_recv().ok()));
        }
        _ => select! {
            recv(first) -> message => batch.extend(message),
            recv(second) -> message => batch.extend(message),
        },
    }
    receivers.iter().any(|receiver| !receiver.is_closed() || !receiver.is_empty())
}

pub fn many_to_many(actor: &mut Actor) {
    let ((first_in, first_out), (second_in, second_out)) = (any_channel(actor), any_channel(actor));
    let (senders, receivers) = ([first_in, second_in], [first_out, second_out]);
    let (taken, count) = (Arc::new(Mutex::new(Vec::new())), actor.random.usize(..150));
    let all_taken = taken.clone();
    let producers = actor.crowd(4, move |actor| {
        for place in 0..count {
            let (token, index) = (actor.token(), actor.random.usize(..2));
            let entry = token.entry();
            if !send(actor, &senders[index], Message { order: ((gmp::current().id(), index), place), token }) {
                assert!(!entry.is_used(), "a message that was refused has arrived");
                return;
            }
            taken.lock().unwrap().push(entry);
            actor.dally();
        }
    });
    let consumers = actor.crowd(4, move |actor| {
        let (mut batch, mut latest, mut is_open) = (Vec::new(), HashMap::new(), true);
        while is_open {
            is_open = receive(actor, &receivers, &mut batch);
            for Message { order: (source, place), token } in batch.drain(..) {
                token.use_once();
                assert!(latest.insert(source, place) < Some(place), "messages are out of order");
            }
            actor.dally();
        }
    });
    // One consumer that has seen the end is enough: the others must have lost nothing by their kills.
    let is_drained = consumers.into_iter().filter_map(|job| actor.outcome(job)).count() > 0;
    actor.all_finish(producers);
    let lost = all_taken.lock().unwrap().iter().filter(|entry| !entry.is_used()).count();
    assert!(!is_drained || lost == 0, "{lost} messages were sent and never arrived");
}

pub fn ping_pong(actor: &mut Actor) {
    let ((ping, pinged), (pong, ponged)) = (any_channel::<usize>(actor), any_channel(actor));
    let partner = actor.spawn(move |actor| pinged.iter().all(|ball| (actor.dally(), pong.send(ball + 1)).1.is_ok()));
    for ball in 0..actor.random.choice([10, 100, 1000]).unwrap() {
        _ = ping.send(ball);
        let answer = match ponged.recv_timeout(actor.moment()) {
            Err(RecvTimeoutError::Timeout) => ponged.recv().ok(),
            answer => answer.ok(),
        };
        let Some(answer) = answer else { return assert_eq!(actor.outcome(partner), None) };
        assert_eq!(answer, ball + 1);
    }
    ping.close();
    assert_ne!(actor.outcome(partner), Some(false));
}
