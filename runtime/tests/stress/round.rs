//! One runtime's life: its settings, what is done to it from outside, and its end.

use crate::actor::Actor;
use crate::ledger::Ledger;
use crate::support::{HANG, has_fibers, ms, scaled};
use crate::{acts, faults};
use fastrand::Rng;
use gmp::{Goroutine, Handle, Runtime};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, panic, process, thread};

const NAME: &str = "stressed";
const MANY_THREADS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    /// The acts are joined first.
    Finish,
    Drain,
    Shutdown(Duration),
    Stop,
    Drop,
}

#[derive(Debug)]
pub struct Plan {
    procs: usize,
    max_threads: usize,
    uses_caller: bool,
    /// A deadlock may then be reported, and none must be.
    is_sealed: bool,
    /// Long enough for stacks to be swept and spare threads to retire.
    lingers: bool,
    acts: usize,
    pub refused_percent: u64,
    has_signals: bool,
    kills: bool,
    pub resizes: bool,
    /// Whether goroutines are pinned to threads, or lock them.
    pub binds: bool,
    ending: Ending,
}

impl Plan {
    /// What is bound to a caller's thread can run only while that thread is in `run`.
    pub fn allows_second_caller(&self) -> bool {
        !(self.uses_caller && self.binds)
    }

    pub fn has_few_threads(&self) -> bool {
        self.max_threads < MANY_THREADS
    }

    fn new(random: &mut Rng) -> Self {
        let limit = Duration::from_micros(random.u64(..3000));
        let endings =
            [Ending::Finish, Ending::Finish, Ending::Drain, Ending::Shutdown(limit), Ending::Stop, Ending::Drop];
        Self {
            procs: random.choice([1, 2, 2, 3, 4, 8, 64]).unwrap(),
            max_threads: if random.u8(..8) == 0 { random.usize(1..6) } else { MANY_THREADS },
            uses_caller: random.u8(..3) == 0 && has_fibers(),
            is_sealed: random.bool(),
            lingers: random.u8(..200) == 0,
            acts: random.choice([1, 1, 2, 3, 6, scaled(24, 8)]).unwrap(),
            refused_percent: random.choice([0, 0, 0, 0, 3, 30]).unwrap(),
            has_signals: random.u8(..3) == 0,
            kills: random.u8(..4) == 0,
            resizes: random.u8(..3) == 0,
            binds: random.bool(),
            ending: random.choice(endings).unwrap(),
        }
    }
}

pub struct Round {
    pub plan: Plan,
    pub runtime: Handle,
    pub ledger: Ledger,
    pub operations: AtomicU64,
    /// Goroutines that have started lately.
    victims: [Mutex<Option<Goroutine>>; 16],
    is_cut_short: AtomicBool,
    is_over: AtomicBool,
}

impl Round {
    /// Whether anything may have stopped a goroutine. If not, every act must run to its end.
    pub fn is_rough(&self) -> bool {
        self.plan.kills || self.plan.refused_percent > 0 || self.is_cut_short.load(Relaxed)
    }

    pub fn expose(&self, random: &mut Rng, victim: Goroutine) {
        if self.plan.kills {
            *self.victims[random.usize(..16)].lock().unwrap() = Some(victim);
        }
    }

    /// For goroutines and plain threads alike.
    pub fn meddle(&self, random: &mut Rng) {
        match random.u8(..4) {
            0 if self.plan.resizes => self.runtime.set_procs(random.usize(1..=self.plan.procs + 2)).unwrap(),
            1 => {
                let victim = self.victims[random.usize(..16)].lock().unwrap().take();
                victim.inspect(Goroutine::kill);
            }
            2 if random.u8(..4) == 0 => _ = self.runtime.dump().to_string(),
            _ => _ = self.runtime.metrics(),
        }
    }
}

/// A failed check must not pass for one of the panics that goroutines are allowed.
pub fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        // A scope passes on that one of its goroutines has got no stack.
        if !panic.payload_as_str().is_some_and(faults::is_refusal) {
            report(panic);
            process::exit(1);
        }
    }));
}

/// Returns how many operations it has checked.
pub fn play(seed: u64) -> u64 {
    let mut random = Rng::with_seed(seed);
    let plan = Plan::new(&mut random);
    faults::refuse(plan.refused_percent, seed);
    let runtime = build(&plan);
    faults::refuse(0, seed);
    let round = Arc::new(Round {
        plan,
        runtime: runtime.handle(),
        ledger: Ledger::default(),
        operations: 0.into(),
        victims: Default::default(),
        is_cut_short: false.into(),
        is_over: false.into(),
    });
    let (alive, ended) = mpsc::channel::<()>();
    thread::scope(|threads| {
        let (round, mut meddling) = (&round, random.fork());
        threads.spawn(move || watch(round, &ended));
        threads.spawn(|| faults::storm_while(|| round.plan.has_signals && !round.is_over.load(Relaxed)));
        threads.spawn(move || {
            while !round.is_over.load(Relaxed) {
                round.meddle(&mut meddling);
                thread::sleep(Duration::from_micros(meddling.u64(..1000)));
            }
        });
        let mut outsider = Actor::new(round.clone(), random.fork());
        let outsider = threads.spawn(move || outsider.attempt(acts::from_outside));
        faults::refuse(round.plan.refused_percent, seed);
        perform(runtime, Actor::new(round.clone(), random), || outsider.join().unwrap());
        round.is_over.store(true, Relaxed);
        faults::refuse(0, seed);
        while !round.ledger.undropped().is_empty() || has_threads() {
            thread::sleep(Duration::from_micros(200));
        }
        assert_eq!(round.runtime.metrics().goroutines, 0);
        drop(alive);
    });
    round.operations.load(Relaxed) + round.ledger.len() as u64
}

fn build(plan: &Plan) -> Runtime {
    let builder = Runtime::builder().name(NAME).procs(plan.procs).max_threads(plan.max_threads);
    loop {
        match builder.clone().use_caller(plan.uses_caller).sealed(plan.is_sealed).build() {
            Ok(runtime) => return runtime,
            Err(error) => assert!(plan.refused_percent > 0 && faults::names_shortage(&error.to_string()), "{error}"),
        }
    }
}

fn perform(runtime: Runtime, mut actor: Actor, await_outsider: impl FnOnce()) {
    let round = actor.round.clone();
    let (plan, mut jobs) = (&round.plan, Vec::new());
    // The caller leaves and comes back while goroutines are at work.
    let mut visit = |actor: &mut Actor, count| {
        let main = runtime.try_run(|| {
            jobs.extend((0..count).map(|_| actor.spawn(acts::any)));
            actor.attempt(acts::any);
        });
        main.unwrap_or_else(|error| actor.excuse(&error));
    };
    for _ in 0..actor.random.usize(1..4) {
        visit(&mut actor, plan.acts);
    }
    let start = Instant::now();
    while plan.lingers && start.elapsed() < ms(2300) {
        thread::sleep(ms(actor.random.u64(..12)));
        visit(&mut actor, 0);
    }
    match plan.ending {
        Ending::Finish => {
            let main = runtime.try_run(|| jobs.drain(..).for_each(|job| _ = actor.outcome(job)));
            main.unwrap_or_else(|error| actor.excuse(&error));
        }
        Ending::Drain => {}
        _ => round.is_cut_short.store(true, Relaxed),
    }
    match plan.ending {
        Ending::Finish | Ending::Drain => runtime.drain(),
        Ending::Shutdown(limit) => _ = runtime.shutdown(limit),
        Ending::Stop => runtime.stop(HANG).map(|()| drop(runtime)).unwrap(),
        Ending::Drop => drop(runtime),
    }
    // A shutdown gives up on the slow, and those that are pinned to this thread need it.
    round.runtime.stop(HANG).unwrap();
    jobs.into_iter().for_each(|job| _ = actor.outcome(job));
    await_outsider();
}

fn has_threads() -> bool {
    let name = |id| fs::read_to_string(format!("/proc/self/task/{id}/comm"));
    faults::thread_ids().flat_map(name).any(|name| name.starts_with(NAME))
}

fn watch(round: &Round, ended: &mpsc::Receiver<()>) {
    if ended.recv_timeout(HANG / 3) == Err(RecvTimeoutError::Timeout) {
        eprintln!("the round hangs: {:?}\n{:?}", round.plan, round.runtime.metrics());
        eprintln!("values that are alive: {:?}", BTreeSet::from_iter(round.ledger.undropped()));
        eprintln!("{}", round.runtime.dump());
        process::exit(1);
    }
}
