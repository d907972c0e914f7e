//! The real `dormant`, in a scheduler that has one heap of timers and starts a thread for a goroutine that is woken.

#[path = "../../../runtime/src/sched/dormant.rs"]
pub mod dormant;

use crate::model::spawn;
use crate::sched::waiter::{Outcome, Waiter};
use crate::sched::{payload, timers, waiter};
use crate::sys::time::Time;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

mod processor {
    pub use super::Alarm;
}

mod record {
    pub use super::{Record, Refusal, Shared, Wakeup};
}

mod records {
    /// It is never freed.
    pub fn take_for_caller() -> std::ptr::NonNull<super::Record> {
        let (waiter, payload) = (Default::default(), super::payload::Payload::empty());
        Box::leak(Box::new(super::Record { waiter, payload })).into()
    }
}

mod current {
    pub struct Machine(&'static super::Scheduler);

    impl Machine {
        pub fn last_processor(&self) -> &super::Processor {
            &self.0.processors[0]
        }
    }

    /// Every caller is a plain thread.
    pub fn machine_of(_: &super::Scheduler) -> Option<&'static Machine> {
        None
    }
}

thread_local! {
    static STARTED: RefCell<Vec<loom::thread::JoinHandle<()>>> = const { RefCell::new(Vec::new()) };
}

/// The type of every closure here.
pub type Closure = Box<dyn FnOnce(&Record) + Send>;
pub type Shared = &'static Record;
pub struct Birth;
pub struct Alarm(pub NonNull<Record>);

pub enum Refusal {
    Killed,
}

pub struct Record {
    pub waiter: Waiter,
    pub payload: payload::Payload,
}

impl Record {
    pub fn claim(&self, outcome: Outcome) -> Option<Wakeup> {
        // SAFETY: a record is never freed.
        self.waiter.claim(outcome).then(|| Wakeup(unsafe { NonNull::from(self).as_ref() }))
    }
}

pub struct Wakeup(Shared);

impl Wakeup {
    pub fn send(self) {
        // SAFETY: the wait has one winner, who takes the closure.
        let thread = spawn(move || unsafe { self.0.payload.take::<Closure>()(self.0) });
        STARTED.with_borrow_mut(|started| started.push(thread));
    }

    fn into_runnable(self) -> Shared {
        self.0
    }
}

pub struct Processor {
    index: usize,
    timers: timers::Timers<Alarm>,
}

/// Both `Idle` and `Phase`, which have nothing to do here.
struct Inert;

impl Inert {
    fn notify_timer<W>(&self, _: &W) {}

    fn is_killing(&self) -> bool {
        false
    }
}

pub struct Scheduler {
    processors: [Processor; 1],
    idle: Inert,
    phase: Inert,
    this: Weak<Self>,
}

impl Scheduler {
    pub fn new() -> Arc<Self> {
        let processors = [Processor { index: 0, timers: timers::Timers::new() }];
        Arc::new_cyclic(|this| Self { processors, idle: Inert, phase: Inert, this: this.clone() })
    }

    pub fn expire_timer(&self, now: Time) {
        // SAFETY: a record is never freed.
        let time_out = |alarm: &Alarm| unsafe { alarm.0.as_ref() }.claim(Outcome::TIMED_OUT);
        self.processors[0].timers.expire(now, time_out).flatten().into_iter().for_each(Wakeup::send);
    }

    /// Waits for the goroutines that have started, and returns whether a timer is left.
    pub fn finish(&self) -> bool {
        STARTED.take().into_iter().for_each(|thread| thread.join().unwrap());
        self.processors[0].timers.earliest() != Time::NEVER
    }

    fn share(&self) -> Arc<Self> {
        self.this.upgrade().unwrap()
    }

    fn processor(&self, index: usize) -> &Processor {
        &self.processors[index]
    }

    fn procs(&self) -> usize {
        self.processors.len()
    }

    unsafe fn admit(&self, record: NonNull<Record>, _: Birth, _: bool, place: fn(Shared)) -> Result<Shared, Shared> {
        // SAFETY: a record is never freed.
        let record = unsafe { record.as_ref() };
        place(record);
        Ok(record)
    }

    unsafe fn refuse(&self, unstarted: Shared, _: Refusal) {
        // SAFETY: the wait has one winner, who takes the closure.
        drop(unsafe { unstarted.payload.take::<Closure>() });
    }
}
