//! Waits for a time, and what races with them.

use crate::actor::Actor;
use crate::support::HOUR;
use gmp::time::{self, Ticker, Timer};
use gmp::{Context, chan, select};
use std::time::{Duration, Instant};

pub fn sleeps(actor: &mut Actor) {
    let jobs = actor.crowd(8, |actor| {
        for _ in 0..actor.random.usize(..8) {
            let (length, start) = (actor.moment() + Duration::from_micros(1), Instant::now());
            match actor.random.u8(..5) {
                0 => _ = chan::after(length).recv().unwrap(),
                1 => _ = Ticker::new(length).iter().nth(1).unwrap(),
                2 => _ = gmp::block_on(chan::after(length).recv_async()).unwrap(),
                3 => {
                    let timer = Timer::new(HOUR);
                    let fired = Clone::clone(&*timer);
                    let waiter = actor.spawn(move |_| _ = fired.recv());
                    let _whole = gmp::defer_kill();
                    actor.dally();
                    assert!(timer.reset(length));
                    if actor.outcome(waiter).is_none() {
                        continue;
                    }
                }
                _ => gmp::sleep(length),
            }
            assert!(start.elapsed() >= length, "a wait was short");
            actor.dally();
        }
    });
    actor.all_finish(jobs);
}

/// A callback runs if and only if it was not stopped.
pub fn callbacks(actor: &mut Actor) {
    for _ in 0..actor.random.usize(..12) {
        let (token, (alive, ended)) = (actor.token(), chan::bounded::<()>(0));
        let (entry, callback) = (token.entry(), move || (token.use_once(), drop(alive)));
        let is_stopped = if actor.one_in(2) {
            let timer = time::after_func(actor.moment(), callback);
            gmp::sleep(actor.moment());
            timer.stop()
        } else {
            let (context, _cancel) = Context::background().with_timeout(actor.moment());
            let notice = context.on_cancel(callback);
            gmp::sleep(actor.moment());
            notice.stop()
        };
        _ = ended.recv();
        assert!(!is_stopped || !entry.is_used(), "a callback has run after it was stopped");
        assert!(is_stopped || entry.is_used() || actor.round.is_rough(), "a callback has never run");
    }
}

pub fn contexts(actor: &mut Actor) {
    let (root, cancel) = Context::background().with_cancel();
    let jobs = actor.crowd(8, move |actor| {
        let timeout = if actor.one_in(2) { HOUR } else { actor.moment() };
        let (child, _cancel) = root.with_timeout(timeout);
        let (leaf, _cancel) = child.with_cancel();
        match actor.random.u8(..3) {
            0 => _ = leaf.done().recv(),
            1 => _ = gmp::block_on(leaf.done().recv_async()),
            _ => select! { recv(leaf.done()) -> _ => {}, recv(chan::never::<()>()) -> _ => unreachable!() },
        }
        assert!(leaf.is_cancelled());
    });
    gmp::sleep(actor.moment());
    cancel.cancel();
    actor.all_finish(jobs);
}
