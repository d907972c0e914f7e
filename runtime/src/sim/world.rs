//! All that a run has besides its goroutines: the network, the hosts on it, and the descriptors of its sockets.

use super::library::{self, Library};
use super::network::{Id, MAIN_HOST, Network};
use super::places;
use crate::sched::Listener;
use crate::sched::modes::simulation::{FIRST_SIMULATED_FD, Simulation, Surroundings, with_simulation};
use crate::sys::poller::Event;
use crate::sys::sync::Mutex;
use crate::sys::time::Time;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Weak;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub struct World {
    state: Mutex<State>,
    /// The network's, for a look at each step without the lock.
    next_event: AtomicU64,
    pub library: Library,
    /// The calls that were under way when the run first used what a simulation cannot control.
    refused_calls: Mutex<Option<Vec<usize>>>,
}

pub struct State {
    pub network: Network,
    /// By group of goroutines. Each start of a host has its own group.
    pub hosts: Vec<IpAddr>,
    descriptors: BTreeMap<i32, Id>,
    /// By socket.
    uses: Vec<Uses>,
}

#[derive(Default)]
struct Uses {
    descriptors: usize,
    listeners: Vec<Weak<dyn Listener>>,
}

impl World {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State::new(0)),
            next_event: AtomicU64::new(Time::NEVER.0),
            library: Default::default(),
            refused_calls: Mutex::default(),
        }
    }

    pub fn of(simulation: &Simulation) -> &Self {
        simulation.surroundings()
    }

    pub fn reset(&self, simulation: &Simulation, seed: u64) {
        // The strategy has the same seed, and must not make the same choices.
        let mut random = fastrand::Rng::with_seed(!seed);
        let state = State::new(random.u64(..));
        self.change(simulation, |old| *old = state);
        self.library.reset(simulation, random.u64(..));
    }

    pub fn look<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(&self.state.lock())
    }

    /// Afterwards wakes those who wait for a socket that has changed.
    pub fn change<R>(&self, simulation: &Simulation, change: impl FnOnce(&mut State) -> R) -> R {
        let step = simulation.step_number();
        let (mut state, mut news) = (self.state.lock(), Vec::new());
        state.network.set_clock(simulation.now(), step);
        let result = change(&mut state);
        while let Some(id) = state.network.take_changed() {
            let event = state.event_of(id);
            news.extend(state.uses(id).listeners.iter().filter_map(Weak::upgrade).map(|listener| (listener, event)));
        }
        self.next_event.store(state.network.next_event().0, Relaxed);
        // A listener may look at its socket.
        drop(state);
        let mut woken = Vec::new();
        for (listener, event) in news {
            listener.notify(event, &mut woken);
        }
        for wakeup in woken {
            wakeup.ready();
        }
        result
    }

    pub fn next_event(&self) -> Time {
        Time(self.next_event.load(Relaxed))
    }

    pub fn note_place(&self, calls: Vec<usize>) {
        self.refused_calls.lock().get_or_insert(calls);
    }

    pub fn refused_calls(&self) -> Vec<usize> {
        self.refused_calls.lock().clone().unwrap_or_default()
    }

    pub fn has_hosts(&self) -> bool {
        self.look(|state| state.hosts.len() > 1)
    }
}

impl Surroundings for World {
    fn has_descriptors(&self) -> bool {
        library::is_simulated()
    }

    fn note_refusal(&self) {
        self.note_place(places::calls_of_caller());
    }

    fn watch(&self, fd: i32, listener: Weak<dyn Listener>) {
        with_simulation(|simulation| {
            self.change(simulation, |state| {
                if let Some(id) = state.socket_of(fd).filter(|&id| state.add_listener(id, listener)) {
                    state.network.mark_changed(id);
                }
            })
        });
    }
}

impl State {
    fn new(seed: u64) -> Self {
        Self { network: Network::new(seed), hosts: vec![MAIN_HOST], descriptors: BTreeMap::new(), uses: Vec::new() }
    }

    /// Returns `None` for a descriptor of another run.
    pub fn socket_of(&self, fd: i32) -> Option<Id> {
        self.descriptors.get(&fd).copied()
    }

    fn uses(&mut self, id: Id) -> &mut Uses {
        if self.uses.len() <= id {
            self.uses.resize_with(id + 1, Uses::default);
        }
        &mut self.uses[id]
    }

    pub fn add_descriptor(&mut self, id: Id) -> i32 {
        let fd = NUMBERS.lock().take();
        self.descriptors.insert(fd, id);
        self.uses(id).descriptors += 1;
        fd
    }

    /// Closes the socket with its last descriptor. The caller frees the number.
    pub fn remove_descriptor(&mut self, fd: i32) {
        let Some(id) = self.descriptors.remove(&fd) else { return };
        self.uses(id).descriptors -= 1;
        if self.uses(id).descriptors == 0 {
            self.network.close(id);
        }
    }

    /// Returns `false` if the socket has this listener already.
    pub fn add_listener(&mut self, id: Id, listener: Weak<dyn Listener>) -> bool {
        let listeners = &mut self.uses(id).listeners;
        listeners.retain(|known| known.strong_count() > 0);
        let is_new = !listeners.iter().any(|known| known.ptr_eq(&listener));
        if is_new {
            listeners.push(listener);
        }
        is_new
    }

    fn event_of(&self, id: Id) -> Event {
        let (is_readable, is_writable) = (self.network.socket(id).is_readable(), self.network.is_writable(id));
        // A short read proves nothing here.
        Event { is_readable, is_writable, is_irregular: true }
    }
}

/// The numbers of simulated descriptors. A descriptor may outlive its run, in a static, and keeps its number until it is
/// closed. The lowest free number is given out, so that a replay has the same ones.
pub static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { next: FIRST_SIMULATED_FD, free: BTreeSet::new() });

pub struct Numbers {
    next: i32,
    free: BTreeSet<i32>,
}

impl Numbers {
    fn take(&mut self) -> i32 {
        self.free.pop_first().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }

    /// Returns `false` if the number was not in use.
    pub fn free(&mut self, fd: i32) -> bool {
        fd < self.next && self.free.insert(fd)
    }
}
