//! The real `PinnedQueue`, whose goroutines are numbers. The main thread is its M.

use crate::model::{Ghost, check, spawn};
use crate::sched::queue::pinned_queue::{Activity, Next, PinnedQueue};
use crate::sched::queue::priority::Priority;
use crate::sys::clock::{self, SOON};
use crate::sys::parker::{Parker, Spin};
use crate::sys::time::Time;
use loom::thread::JoinHandle;
use std::rc::Rc;

struct Machine {
    queue: PinnedQueue<usize>,
    parker: Parker,
    is_idle: Ghost<bool>,
    /// How many goroutines it has been given.
    runs: Ghost<usize>,
}

impl Activity for Machine {
    fn on_idle(&self) {
        assert!(!self.is_idle.replace(true), "idle twice");
    }

    fn on_busy(&self) {
        assert!(self.is_idle.replace(false), "busy without having been idle");
    }
}

impl Machine {
    fn with_pinned(goroutines: usize) -> Rc<Self> {
        let machine = Rc::new(Self {
            queue: PinnedQueue::new(),
            parker: Parker::default(),
            is_idle: Ghost::default(),
            runs: Ghost::default(),
        });
        (0..goroutines).for_each(|earlier| assert_eq!(machine.queue.pin(&*machine), earlier == 0));
        machine
    }

    fn other<T: 'static>(self: &Rc<Self>, act: fn(&Self) -> T) -> JoinHandle<T> {
        let machine = self.clone();
        spawn(move || act(&machine))
    }

    /// Never `Next::Nothing`. It has a timer until `alarm`.
    fn next(&self, alarm: Time) -> Next<usize> {
        loop {
            let deadline = if clock::now() < alarm { alarm } else { Time::NEVER };
            let next = self.queue.next(self, &self.parker, &mut Spin::default(), deadline);
            assert!(!self.is_idle.get(), "awake and still idle");
            match next {
                Next::Nothing => continue,
                Next::Run(_) => self.runs.update(|runs| runs + 1),
                _ => {}
            }
            return next;
        }
    }
}

#[test]
fn a_push_wakes_the_machine_and_makes_it_busy_before_it_returns() {
    for alarm in [Time::NEVER, SOON] {
        check(4, move || {
            let machine = Machine::with_pinned(1);
            machine.other(|machine| {
                for goroutine in 0..2 {
                    machine.queue.push(machine, goroutine, Priority::Normal);
                    assert!(!machine.is_idle.get() || machine.runs.get() > goroutine, "idle with work");
                }
            });
            assert!(matches!([(); 2].map(|()| machine.next(alarm)), [Next::Run(0), Next::Run(1)]));
            machine.other(|machine| machine.queue.unpin(machine));
            assert!(matches!(machine.next(alarm), Next::Vacant));
        });
    }
}

#[test]
fn a_locked_thread_runs_only_its_holder_and_the_others_afterwards() {
    check(4, || {
        let machine = Machine::with_pinned(1);
        machine.other(|machine| machine.queue.push(machine, 1, Priority::High));
        machine.queue.lock(&*machine);
        machine.other(|machine| machine.queue.push_lock_holder(machine, 0));
        assert!(matches!(machine.next(Time::NEVER), Next::Run(0)));
        machine.queue.unlock(&*machine);
        assert!(matches!(machine.next(Time::NEVER), Next::Run(1)));
    });
}

#[test]
fn a_stop_ends_a_sleep_once_and_loses_no_push() {
    check(4, || {
        let machine = Machine::with_pinned(1);
        machine.other(|machine| assert!(!machine.queue.stop(machine)));
        machine.other(|machine| machine.queue.push(machine, 0, Priority::Low));
        let both = [(); 2].map(|()| machine.next(Time::NEVER));
        assert!(matches!(both, [Next::Stop, Next::Run(0)] | [Next::Run(0), Next::Stop]));
    });
}

#[test]
fn of_two_who_come_to_need_the_machine_one_tells_it() {
    check(4, || {
        let machine = Machine::with_pinned(0);
        let stopper = machine.other(|machine| machine.queue.stop(machine));
        assert_ne!(machine.queue.pin(&*machine), stopper.join().unwrap());
    });
}
