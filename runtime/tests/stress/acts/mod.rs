//! Small programs that check themselves.
//!
//! Any of their goroutines may be killed or never start, and the rest must still end. So each waits only for what
//! comes either way: a join, a lock, a time, or a channel or socket whose other end gets dropped.

mod channels;
mod goroutines;
mod locks;
mod sockets;
mod standard;
mod threads;
mod timers;

use crate::actor::Actor;

const OWN: &[fn(&mut Actor)] = &[
    channels::many_to_many,
    channels::many_to_many,
    channels::ping_pong,
    goroutines::burst,
    goroutines::deep,
    goroutines::killing,
    goroutines::meddling,
    goroutines::parking,
    goroutines::scopes,
    goroutines::sliced,
    goroutines::tree,
    locks::condvar,
    locks::mutex,
    locks::rw_lock_and_semaphore,
    sockets::datagrams,
    sockets::echo,
    threads::blocking,
    threads::locked,
    timers::callbacks,
    timers::contexts,
    timers::sleeps,
];

/// Unless std's waits park, each goroutine in these needs a thread of its own.
const STANDARD: &[fn(&mut Actor)] = &[standard::bytes, standard::channel, standard::condvar, standard::locks];

pub fn any(actor: &mut Actor) {
    let standard = if standard::parks() || !actor.round.plan.has_few_threads() { STANDARD } else { &[] };
    let index = actor.random.usize(..OWN.len() + standard.len());
    OWN.iter().chain(standard).nth(index).unwrap()(actor);
}

/// What a plain thread does, at any stage of the runtime's life.
pub fn from_outside(actor: &mut Actor) {
    for _ in 0..actor.random.usize(..4) {
        let act = actor.random.choice([channels::ping_pong, goroutines::burst, locks::mutex, sockets::echo]).unwrap();
        act(actor);
        if actor.one_in(2) && actor.round.plan.allows_second_caller() {
            // It is turned away once the runtime is closing.
            let result = actor.round.runtime.clone().try_run(|| actor.attempt(any));
            result.err().filter(|error| !error.is_killed()).inspect(|error| actor.excuse(error));
        }
    }
}
