//! One real poller, which the model itself polls. Every goroutine finds it as the default runtime's.

use super::{Poller, Scheduler};
use std::io;
use std::sync::Arc;

thread_local! {
    static POLLER: std::cell::RefCell<Option<Arc<Poller>>> = const { std::cell::RefCell::new(None) };
}

pub fn open_poller() -> Arc<Poller> {
    let poller = Arc::new(Poller::new().unwrap());
    POLLER.set(Some(poller.clone()));
    poller
}

pub fn try_with_scheduler<R>(access: impl FnOnce(&Scheduler) -> io::Result<R>) -> io::Result<R> {
    access(&Scheduler)
}

impl Scheduler {
    pub fn poller(&self) -> io::Result<&Arc<Poller>> {
        // SAFETY: only the next run of a model replaces it.
        Ok(POLLER.with(|poller| unsafe { &*poller.as_ptr() }).as_ref().expect("the model has opened one"))
    }

    pub fn runs_caller(&self) -> bool {
        false
    }

    pub fn notify_watch(&self) {}
}

pub fn awaiting_descriptor<R>(wait: impl FnOnce() -> R) -> R {
    wait()
}

pub fn refuse_in_simulation(_: &str) -> io::Result<()> {
    Ok(())
}
