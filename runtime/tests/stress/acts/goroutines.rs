//! Ways to start and end.

use crate::actor::Actor;
use crate::ledger::Room;
use crate::support::{HOUR, ms, on_drop, panic_quietly, scaled};
use gmp::sync::WaitGroup;
use gmp::{Step, chan, go};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// The largest overflows a P's ring.
pub fn burst(actor: &mut Actor) {
    let most = actor.random.choice([3, 30, scaled(600, 60)]).unwrap();
    let mut jobs = actor.crowd(most, |actor| {
        actor.dally();
        if actor.one_in(8) {
            let child = actor.spawn(Actor::dally);
            actor.outcome(child);
        }
    });
    jobs.retain(|_| !actor.one_in(4));
    actor.all_finish(jobs);
}

/// Joins that promote their children, with leaves that timers wake among them.
pub fn tree(actor: &mut Actor) {
    fn grow(actor: &mut Actor, depth: usize) {
        if depth > 0 {
            let jobs = Vec::from([(); 2].map(|()| actor.spawn(move |actor| grow(actor, depth - 1))));
            actor.all_finish(jobs);
        } else if actor.one_in(8) {
            actor.dally();
        }
    }
    grow(actor, scaled(7, 4));
}

/// Waits on further segments of stack, some of which are refused.
pub fn deep(actor: &mut Actor) {
    fn descend(actor: &mut Actor, depth: u8) {
        let frame = std::hint::black_box([depth; 8 << 10]);
        if depth > 0 && gmp::stack::try_grow(|| descend(actor, depth - 1)).is_err() {
            actor.give_up();
        }
        actor.dally();
        assert_eq!(std::hint::black_box(&frame), &[depth; 8 << 10]);
    }
    let jobs = actor.crowd(3, |actor| descend(actor, 130));
    actor.all_finish(jobs);
}

pub fn killing(actor: &mut Actor) {
    for _ in 0..actor.random.usize(..40) {
        let (starting, started) = chan::bounded::<()>(0);
        let (mut cleaner, (_silent, silence)) = (actor.fork(), chan::bounded::<()>(0));
        let job = actor.spawn::<()>(move |actor| {
            let _waits_while_unwinding = cleaner.one_in(4).then(|| on_drop(move || gmp::sleep(cleaner.moment())));
            drop(starting);
            match actor.random.u8(..6) {
                0 => gmp::sleep(HOUR),
                1 => _ = silence.recv(),
                2 => _ = gmp::block_on(silence.recv_async()),
                3 => gmp::scope(|scope| _ = scope.spawn(|| gmp::sleep(HOUR))),
                4 => gmp::park(),
                _ => {}
            }
            loop {
                actor.dally();
            }
        });
        let Some(handle) = job.handle else { continue };
        let victim = handle.goroutine().clone();
        let kill = on_drop(move || victim.kill());
        if actor.one_in(4) {
            gmp::sleep(actor.moment());
        } else {
            // Staying awake, it kills just as the victim begins its wait.
            let start = Instant::now();
            while !started.is_closed() && start.elapsed() < ms(1) / 4 {}
        }
        drop(kill);
        handle.join().err().filter(|error| !error.is_killed()).inspect(|error| actor.excuse(error));
    }
}

pub fn meddling(actor: &mut Actor) {
    for _ in 0..actor.random.usize(..20) {
        actor.round.meddle(&mut actor.random);
        actor.dally();
    }
    let token = actor.token();
    let error = go!(move || (token, panic_quietly::<()>())).join().err().expect("it panics");
    if !error.is_panic() {
        actor.excuse(&error);
    }
}

pub fn parking(actor: &mut Actor) {
    for _ in 0..actor.random.usize(..40) {
        let (is_set, me) = (Arc::new(AtomicBool::new(false)), gmp::current());
        let flag = is_set.clone();
        let wake = on_drop(move || (flag.store(true, Relaxed), me.unpark()).1);
        actor.spawn(move |actor| (actor.dally(), drop(wake)));
        while !is_set.load(Relaxed) {
            if actor.one_in(3) { _ = gmp::park_timeout(actor.moment()) } else { gmp::park() }
        }
    }
}

pub fn scopes(actor: &mut Actor) {
    let (count, finished) = (actor.random.usize(..12), AtomicUsize::new(0));
    // The borrow must outlast the children even when the scope unwinds.
    let lender = Arc::new(());
    let watcher = Arc::downgrade(&lender);
    let work = |mut child: Actor| {
        child.dally();
        assert_eq!(watcher.strong_count(), 1, "a scope has ended before its goroutine");
        finished.fetch_add(1, Relaxed);
    };
    match actor.random.u8(..4) {
        0 => gmp::scope(|scope| (0..count).map(|_| actor.fork()).for_each(|child| _ = scope.spawn(|| work(child)))),
        1 => gmp::scope(|scope| {
            let mut set = scope.join_set();
            (0..count).map(|_| actor.fork()).for_each(|child| _ = set.spawn(|| work(child)));
            set.filter_map(Result::err).for_each(|error| actor.excuse(&error));
        }),
        2 => {
            let result = gmp::try_scope(|scope| {
                scope.set_limit(actor.random.usize(1..4));
                (0..count).map(|_| actor.fork()).for_each(|child| scope.spawn(|_| (work(child), Ok(())).1));
                scope.spawn(|_| Err("on purpose"));
            });
            assert!(result.is_err() || actor.round.is_rough());
        }
        _ => {
            let (group, tokens) = (WaitGroup::new(), Vec::from_iter((0..count).map(|_| actor.token())));
            let entries = Vec::from_iter(tokens.iter().map(|token| token.entry()));
            tokens.into_iter().for_each(|token| _ = group.go(move || token.use_once()));
            group.wait();
            assert!(entries.iter().all(|entry| entry.is_dropped()));
            finished.store(entries.iter().filter(|entry| entry.is_used()).count(), Relaxed);
        }
    }
    if finished.load(Relaxed) != count {
        actor.give_up();
    }
}

/// Each item is followed by one wake, so a lost wake leaves an item unanswered.
pub fn sliced(actor: &mut Actor) {
    let (requests, inbox) = chan::unbounded::<chan::Sender<()>>();
    let (mut own, token, room) = (actor.fork(), actor.token(), Room::default());
    let closure = token.entry();
    let task = actor.builder().sliced(move || {
        let (_alone, _token) = (room.enter(), &token);
        own.round.expose(&mut own.random, gmp::current());
        own.dally();
        match inbox.try_recv() {
            Ok(answer) => _ = answer.send(()),
            Err(chan::TryRecvError::Empty) => return Step::Idle,
            Err(chan::TryRecvError::Disconnected) => return Step::Done,
        }
        // A client that was killed may have left this item, and then the wake was for the close.
        if inbox.is_empty() && !inbox.is_closed() && own.one_in(2) { Step::Idle } else { Step::Again }
    });
    let Ok(task) = task.inspect_err(|error| actor.excuse_refusal(error)) else { return };
    let (shared, closer) = (task.clone(), requests.clone());
    let clients = actor.crowd(3, move |actor| {
        for _ in 0..actor.random.usize(..60) {
            let (answer, answered) = chan::bounded(1);
            _ = requests.send(answer);
            shared.wake();
            while answered.recv_timeout(ms(5)).is_err() {
                if shared.is_finished() {
                    actor.give_up();
                }
                actor.dally();
            }
        }
    });
    actor.all_finish(clients);
    if actor.one_in(2) {
        closer.close();
        task.wake();
        task.join().unwrap_or_else(|error| actor.excuse(&error));
        assert!(closure.is_dropped());
    }
}
