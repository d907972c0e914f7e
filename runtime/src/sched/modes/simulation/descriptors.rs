//! The seam through which the scheduler and gmp's sockets reach the rest of a simulation.

use super::{IS_IN_USE, Simulation, with_simulation};
use crate::sched::shared::Listener;
use std::any::Any;
use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// What a simulation has besides goroutines. It is built on the scheduler, which knows only this much of it.
pub trait Surroundings: Any + Send + Sync {
    /// Whether the C library's functions make simulated descriptors.
    fn has_descriptors(&self) -> bool;
    /// Tells the listener of each change to the descriptor, and once at the start. Asking again changes nothing.
    fn watch(&self, fd: i32, listener: Weak<dyn Listener>);
    /// The caller is about to fail the run by using what a simulation cannot control. It may hold the runtime's locks.
    fn note_refusal(&self);
}

/// Simulated descriptors count from here, far beyond the real ones: the kernel would need 8 GiB for its table.
pub const FIRST_SIMULATED_FD: i32 = 1 << 30;

thread_local!(static IS_IN_OWN_CALL: Cell<bool> = const { Cell::new(false) });

impl Simulation {
    pub fn surroundings<S: Surroundings>(&self) -> &S {
        (&*self.surroundings as &dyn Any).downcast_ref().expect("there is one kind of surroundings")
    }

    fn check_descriptor(&self, fd: i32) -> io::Result<()> {
        if fd >= FIRST_SIMULATED_FD { Ok(()) } else { Err(self.refuse("a socket or pipe that was made outside it")) }
    }

    pub fn watch(&self, fd: i32, listener: &Arc<impl Listener + 'static>) -> io::Result<()> {
        self.check_descriptor(fd)?;
        self.surroundings.watch(fd, Arc::<_>::downgrade(listener) as _);
        Ok(())
    }
}

/// For a call that is about to make a descriptor. Returns `None` outside a simulation.
#[inline]
pub fn prepare_simulated_descriptor() -> Option<io::Result<()>> {
    with_simulation(|simulation| match simulation.surroundings.has_descriptors() {
        true => Ok(()),
        false => Err(simulation.refuse("a socket or pipe while gmp does not intercept the C library")),
    })
}

/// A call on one of gmp's sockets. It is one step, so the C functions that it calls add none.
pub struct OwnCall {
    was_in_one: bool,
}

impl OwnCall {
    /// Returns `None` outside a simulation.
    #[inline]
    pub fn begin(fd: i32) -> io::Result<Option<Self>> {
        if IS_IN_USE.load(Relaxed) { Self::begin_if_simulated(fd) } else { Ok(None) }
    }

    #[cold]
    fn begin_if_simulated(fd: i32) -> io::Result<Option<Self>> {
        let checked = with_simulation(|simulation| simulation.check_descriptor(fd)).transpose()?;
        Ok(checked.map(|()| Self { was_in_one: IS_IN_OWN_CALL.replace(true) }))
    }

    #[cfg_attr(not(intercept), allow(dead_code))]
    pub fn is_under_way() -> bool {
        IS_IN_OWN_CALL.get()
    }
}

impl Drop for OwnCall {
    fn drop(&mut self) {
        IS_IN_OWN_CALL.set(self.was_in_one);
    }
}
