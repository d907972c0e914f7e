//! Each misuse panics with a message that names it.

use crate::support::*;
use gmp::chan::{self, Select};
use gmp::sync::{Semaphore, WaitGroup};
use gmp::time::Ticker;
use std::time::Duration;

fn with_selected(misuse: fn(chan::SelectedOperation, &chan::Sender<u8>, &chan::Receiver<u8>), sends: bool) {
    let (tx, rx) = chan::bounded(2);
    tx.send(1).unwrap();
    let mut select = Select::new();
    _ = if sends { select.send(&tx) } else { select.recv(&rx) };
    misuse(select.select(), &tx, &rx);
}

#[test]
fn each_misuse_is_named() {
    let misuses: [(fn(), &str); _] = [
        (|| drop(chan::bounded::<u64>(usize::MAX)), "capacity of 18446744073709551615 is impossible"),
        (|| drop(chan::bounded::<u8>(1 << 60)), "is impossible"),
        (|| drop(Ticker::new(Duration::ZERO)), "tick period of zero"),
        (|| Ticker::new(HOUR).reset(Duration::ZERO), "tick period of zero"),
        (|| WaitGroup::new().done(), "negative WaitGroup counter"),
        (|| WaitGroup::new().add(-2), "negative WaitGroup counter"),
        (|| WaitGroup::new().add(u64::MAX), "WaitGroup's counter overflows"),
        (|| _ = Semaphore::new(usize::MAX), "more than Semaphore::MAX_PERMITS"),
        (|| drop(Semaphore::new(1).acquire_many(usize::MAX)), "more than Semaphore::MAX_PERMITS"),
        (|| Semaphore::new(1).add_permits(Semaphore::MAX_PERMITS), "more than Semaphore::MAX_PERMITS"),
        (|| _ = gmp::try_scope::<_, ()>(|scope| scope.set_limit(0)), "limit of zero"),
        (|| drop(Select::new().select()), "no operations have been added"),
        (|| _ = Select::new().ready(), "no operations have been added"),
        (|| Select::new().remove(0), "index out of bounds"),
        (
            || {
                let (never, mut select) = (chan::never::<u8>(), Select::new());
                let index = select.recv(&never);
                (0..2).for_each(|_| select.remove(index));
            },
            "no operation with this index",
        ),
        (|| with_selected(|chosen, _, _| drop(chosen), true), "without completing the operation"),
        (|| with_selected(|chosen, _, _| drop(chosen), false), "without completing the operation"),
        (|| with_selected(|chosen, _, rx| _ = chosen.recv(rx), true), "receiver that wasn't selected"),
        (|| with_selected(|chosen, tx, _| _ = chosen.send(tx, 1), false), "sender that wasn't selected"),
        (|| with_selected(|chosen, _, _| _ = chosen.recv(&chan::never::<String>()), false), "wasn't selected"),
        (|| with_selected(|chosen, _, _| _ = chosen.send(&chan::unbounded().0, ""), true), "wasn't selected"),
    ];
    watchdog(move || misuses.into_iter().for_each(|(misuse, message)| assert_contains(panic_message(misuse), message)));
}

#[test]
fn a_refused_change_leaves_the_count_as_it_was() {
    let (group, semaphore) = (WaitGroup::new(), Semaphore::new(1));
    group.add(1);
    panic_message(|| group.add(-2));
    panic_message(|| group.add(isize::MAX));
    panic_message(|| semaphore.add_permits(usize::MAX));
    assert!(!group.wait_timeout(Duration::ZERO));
    group.done();
    assert!(group.wait_timeout(Duration::ZERO) && semaphore.available_permits() == 1);
}

/// Only the macro is meant to call these, but they are safe.
#[test]
fn arms_that_have_been_used_and_mixed_with_others_leave_nothing_in_a_queue() {
    use gmp::__private::{Arm, select};
    watchdog(|| {
        let (tx, rx) = chan::unbounded();
        for _ in 0..50 {
            let [first, second, third] = &mut [None; 3];
            let mut arms = [Arm::recv(&rx, first, true), Arm::recv(&rx, second, true)];
            select(&mut arms, Some(Duration::ZERO), false).none();
            arms[1] = Arm::recv(&rx, third, true);
            select(&mut arms, Some(ms(1)), true).none();
            tx.send(1).unwrap();
            assert_eq!(rx.try_recv(), Ok(1));
        }
    });
}
