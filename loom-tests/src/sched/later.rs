//! A goroutine that starts later, as a thread that sleeps until then. The real one has its own models.

use crate::sys::clock::DISTANT;
use crate::sys::spin_lock::SpinLock;
use crate::sys::time::Time;
use std::sync::Arc;

type Call = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Dormant(Arc<SpinLock<Option<Call>>>);

pub fn spawn_later(call: impl FnOnce() + Send + 'static) -> Dormant {
    Dormant(Arc::new(SpinLock::new(Some(Box::new(call)))))
}

impl Dormant {
    pub fn start_at(&self, when: Time) -> bool {
        let this = self.clone();
        if when < DISTANT {
            loom::thread::spawn(move || {
                crate::sys::clock::park_until(when);
                this.start();
            });
        }
        true
    }

    /// Runs it on the caller's thread, which is as early as it could run.
    pub fn start(&self) {
        let call = self.0.lock().take();
        call.into_iter().for_each(|call| call());
    }

    pub fn cancel(&self) -> bool {
        let call = self.0.lock().take();
        call.is_some()
    }
}
