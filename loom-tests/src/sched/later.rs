//! A goroutine that starts later, as a thread that sleeps until then. The real one has its own models.

use crate::sys::clock::DISTANT;
use crate::sys::spin_lock::SpinLock;
use crate::sys::time::Time;
use std::sync::Arc;

type Call = Box<dyn FnOnce() + Send>;

pub struct Dormant(Arc<SpinLock<Option<Call>>>);

pub fn spawn_later(call: impl FnOnce() + Send + 'static) -> Dormant {
    Dormant(Arc::new(SpinLock::new(Some(Box::new(call)))))
}

impl Dormant {
    pub fn start_at(&self, when: Time) -> bool {
        let call = self.0.clone();
        if when < DISTANT {
            loom::thread::spawn(move || {
                crate::sys::clock::park_until(when);
                let call = call.lock().take();
                call.into_iter().for_each(|call| call());
            });
        }
        true
    }

    pub fn cancel(&self) -> bool {
        let call = self.0.lock().take();
        call.is_some()
    }
}
