//! Goroutines for callbacks, which start when something happens.

use super::body::body;
use super::join::JoinHandle;
use super::runtime::Handle;
use super::spawn::unless_over_cap;
use crate::sched::{Deferred, Scheduler, SpawnOptions, StartGuard, current};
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

/// A goroutine that only drops `notifier`, whose destructor wakes a future. That also happens if a shutdown kills the
/// goroutine before it starts, and the future can then turn to another runtime.
#[track_caller]
pub fn spawn_notifier(notifier: impl Send + 'static) -> Deferred {
    let spawn = || spawn_later(|| drop(notifier));
    // A runtime that is killing its goroutines would wake the future at once, over and over.
    let is_killing = current::with_scheduler(|own| own.is_some_and(|own| own.phase.is_killing()));
    if is_killing { current::as_plain_thread(spawn) } else { spawn() }
}
