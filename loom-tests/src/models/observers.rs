//! The real observers of descriptors, as in a `poll` of two.

use super::message::go_with;
use crate::model::check;
use crate::observers::{self, Observer, Observers};
use crate::sched::Wakeup;
use crate::sys::sync::{AtomicBool, Ordering::Relaxed};
use crate::sys::time::Time;
use std::rc::Rc;

type Descriptors = [(Observers, AtomicBool); 2];

fn poll(descriptors: &Descriptors) {
    let mut all = descriptors.each_ref().map(|(observers, _)| observers.observer());
    loop {
        all.iter_mut().for_each(Observer::mark);
        if descriptors.iter().any(|(_, is_ready)| is_ready.load(Relaxed)) {
            return;
        }
        observers::wait(&all, Time::NEVER, std::iter::empty());
    }
}

#[test]
fn an_event_on_either_descriptor_reaches_every_poller() {
    for ready in 0..2 {
        check(3, move || {
            let descriptors = Rc::new([(); 2].map(|()| (Observers::new(), AtomicBool::new(false))));
            let pollers = [(); 2].map(|()| go_with(&descriptors, poll));
            let ((observers, is_ready), mut woken) = (&descriptors[ready], Vec::new());
            is_ready.store(true, Relaxed);
            observers.notify(&mut woken);
            woken.into_iter().for_each(Wakeup::ready);
            assert_eq!(pollers.map(|poller| poller.finish()), [Some(()); 2]);
        });
    }
}
