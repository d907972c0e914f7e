//! Goroutines for callbacks, which start when something happens.

use super::body::body;
use super::join::JoinHandle;
use super::runtime::Handle;
use super::spawn::unless_over_cap;
use crate::sched::{Deferred, Scheduler, SpawnOptions, StartGuard};
use std::panic::Location;

/// In the caller's runtime, or from a plain thread in the default one.
#[track_caller]
pub fn spawn_later(f: impl FnOnce() + Send + 'static) -> Deferred {
    #[track_caller]
    fn launch<F: FnOnce() + Send>(
        own: &Scheduler,
        site: &'static Location,
        closure: impl FnOnce(StartGuard) -> F,
    ) -> Deferred {
        // SAFETY: the body is for an `F`, nothing is borrowed, and the guard comes first in the closure below.
        unsafe {
            let (deferred, handle) = own.spawn_deferred(SpawnOptions::new(site, body::<F, ()>, None), closure);
            let launched = handle.map(|own| JoinHandle::<()>::new(own)).map_err(|own| JoinHandle::new(own));
            drop(unless_over_cap(launched));
            deferred
        }
    }
    launch(&Handle::current().0, Location::caller(), |guard| {
        let both = (guard, f);
        move || {
            let both = both;
            drop(both.0);
            both.1()
        }
    })
}
