//! The runtime's own mistakes are panics, and not undefined behaviour.

use crate::sched::current;
use crate::sched::shared::Worker;
use crate::sys::parking::may_park;
use crate::sys::sync::Mutex;
use crate::wait::Wait;
use std::panic::{AssertUnwindSafe, catch_unwind};

fn message_of(mistake: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(mistake)).expect_err("the mistake went unnoticed");
    payload.downcast::<String>().map_or_else(|other| (*other.downcast::<&str>().unwrap()).into(), |text| *text)
}

#[test]
fn a_guard_inside_a_guard_panics() {
    let scheduler = super::scheduler_without_monitor(Default::default());
    let processor = scheduler.idle.acquire(&*scheduler).unwrap();
    let nest = |worker: Worker| {
        let _outer = worker.adopt(processor);
        message_of(|| drop(worker.enter()))
    };
    // SAFETY: the scheduler has no threads.
    let message = unsafe { scheduler.work_as(scheduler.machine(0), nest) };
    assert!(message.contains("processor guard inside another"), "{message}");
}

#[test]
fn a_wait_inside_a_wait_panics() {
    let me = current::me();
    let outer = Wait::begin(&me);
    let message = message_of(|| _ = Wait::begin(&me).withdraw());
    outer.withdraw();
    assert!(message.contains("wait inside another"), "{message}");
}

#[test]
#[cfg(debug_assertions)]
fn a_wait_that_is_abandoned_panics_and_is_ended() {
    let me = current::me();
    assert!(message_of(|| drop(Wait::begin(&me))).contains("abandoned a wait"));
    assert!(!me.wait_state.is_waiting());
}

#[test]
fn only_a_goroutine_in_user_code_may_park() {
    assert!(!may_park());
    crate::run(|| {
        let (me, lock) = (current::me(), Mutex::new(()));
        assert!(may_park());
        assert!(!current::as_plain_thread(may_park) && !crate::on_os_thread(may_park));
        assert!(current::enter().is_none_or(|_guard| !may_park()));
        assert!(lock.try_lock().is_some_and(|_guard| !may_park()));
        let wait = Wait::begin(&me);
        let while_waiting = may_park();
        wait.withdraw();
        assert!(!while_waiting && may_park());
    });
}
