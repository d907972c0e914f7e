use crate::guard_set::{Guard, GuardSet, Protection};
use crate::model::{Ghost, Plain, check, spawn};
use crate::sys::sync::{Arc, AtomicU8, Ordering::Relaxed};
use std::io;

#[derive(Default)]
struct Kernel {
    /// Makes each call a step of its own.
    calls: AtomicU8,
    room: Ghost<usize>,
}

#[derive(Clone)]
struct Range {
    kernel: Arc<Kernel>,
    is_guarded: Arc<Plain<bool>>,
}

impl Protection for Range {
    fn set(&self, guarded: bool) -> io::Result<()> {
        self.kernel.calls.fetch_add(1, Relaxed);
        let room = self.kernel.room.get().checked_add_signed(if guarded { -1 } else { 1 });
        self.kernel.room.set(room.ok_or(io::ErrorKind::OutOfMemory)?);
        assert_ne!(self.is_guarded.replace(guarded), guarded);
        Ok(())
    }
}

#[derive(Clone)]
struct Fiber {
    set: Arc<GuardSet<Range>>,
    guard: Arc<Guard<Range>>,
    range: Range,
}

impl Fiber {
    fn run(&self) {
        self.set.enter(&self.guard).unwrap();
        self.range.kernel.calls.fetch_add(1, Relaxed);
        assert!(self.range.is_guarded.get());
        self.guard.leave();
    }

    fn end(&self) {
        self.set.remove(&self.guard);
        assert!(!self.range.is_guarded.get());
    }
}

fn fibers<const COUNT: usize>(limit: usize, room: usize) -> [Fiber; COUNT] {
    let (set, kernel) = (Arc::new(GuardSet::new(limit)), Arc::new(Kernel::default()));
    kernel.room.set(room);
    std::array::from_fn(|_| {
        let range = Range { kernel: kernel.clone(), is_guarded: Arc::default() };
        Fiber { set: set.clone(), guard: Guard::new(range.clone()), range }
    })
}

#[test]
fn a_running_fiber_is_guarded_and_an_ended_one_is_left_alone() {
    check(4, || {
        let [one, other] = fibers(1, 2);
        one.run();
        spawn(move || {
            other.run();
            other.run();
        });
        one.run();
        one.end();
    });
}

#[test]
fn a_refusal_by_the_kernel_evicts_a_spare_guard() {
    check(4, || {
        let [one, other, spare] = fibers(8, 2);
        spare.run();
        one.run();
        spawn(move || other.run());
        one.run();
    });
}
