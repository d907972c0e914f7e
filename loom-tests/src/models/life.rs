use crate::model::{Freeable, Ghost, Plain, check, spawn};
use crate::sched::current::{self, Shield};
use crate::sched::life::{Detached, Ended, Life};
use crate::sched::{Outcome, Shared, go};
use crate::sys::clock::SOON;
use crate::sys::time::Time;
use crate::wait;
use std::sync::Arc;

/// A join handle.
struct Child {
    record: Shared,
    result: Arc<Plain<bool>>,
}

impl Child {
    fn spawn() -> Self {
        let result = Arc::new(Plain::default());
        let theirs = result.clone();
        Self { record: go(move || theirs.replace(true)).record, result }
    }

    fn wait(&self, deadline: Time) -> Outcome {
        // SAFETY: this is the one handle.
        unsafe { wait::join(&self.record, deadline) }
    }

    fn join(self) {
        assert_eq!(self.wait(Time::NEVER), Outcome::WOKEN);
        assert!(self.record.life.is_done() && self.result.get());
        assert!(self.record.life.release());
        self.record.free();
    }
}

#[test]
fn a_join_sees_the_result_and_may_free_both_records_at_once() {
    check(4, || {
        Child::spawn().join();
        current::me().share().free();
    });
}

#[test]
fn a_joiner_that_times_out_is_not_touched_again() {
    check(4, || {
        Child::spawn().wait(SOON);
        current::me().share().free();
    });
}

#[test]
fn a_joiner_that_times_out_can_join_again() {
    check(4, || {
        let child = Child::spawn();
        child.wait(SOON);
        child.join();
    });
}

#[test]
fn a_joiner_that_is_killed_can_join_again_behind_a_shield() {
    check(3, || {
        let joiner = go(|| {
            let child = Child::spawn();
            child.wait(Time::NEVER);
            let _shield = Shield::raise();
            child.join();
        });
        joiner.record.kill();
        assert_eq!(joiner.finish(), Some(()));
    });
}

/// What the runtime's body, join handle and list of live goroutines do with a record.
#[derive(Default)]
struct Record {
    /// Records are reused, so `acquire_if_live` may look at this even after the rest is freed.
    life: Life,
    name: Plain<usize>,
    has_result: Plain<bool>,
    frees: Ghost<usize>,
}

impl Record {
    fn begin(&self) {
        self.name.replace(1);
        self.life.begin();
    }

    fn exit(&self, has_destructor: bool) {
        self.has_result.replace(has_destructor);
        if has_destructor && !self.life.seal() {
            self.drop_result();
        }
        // SAFETY: the model keeps the record's memory.
        if let Ended::Alone { is_last: true } = unsafe { Life::end::<()>(&self.life, |_| unreachable!()) } {
            self.free();
        }
    }

    fn detach(&self) {
        match self.life.detach() {
            Detached::Wholly { is_last: false } => {}
            Detached::Wholly { is_last: true } => self.free(),
            Detached::WithResult => {
                self.drop_result();
                self.release();
            }
        }
    }

    fn release(&self) {
        if self.life.release() {
            self.free();
        }
    }

    fn drop_result(&self) {
        assert!(self.has_result.replace(false), "the result was dropped twice");
    }

    fn free(&self) {
        assert!(!self.has_result.get(), "the result was leaked");
        self.name.replace(0);
        self.frees.update(|frees| frees + 1);
    }
}

#[test]
fn a_detach_that_races_the_exit_drops_the_result_once_and_frees_once() {
    for has_destructor in [false, true] {
        check(4, move || {
            let record = Arc::new(Record::default());
            record.begin();
            let own = record.clone();
            let goroutine = spawn(move || own.exit(has_destructor));
            record.detach();
            goroutine.join().unwrap();
            assert_eq!(record.frees.get(), 1);
        });
    }
}

#[test]
fn a_record_that_is_found_live_stays_until_it_is_released() {
    check(4, || {
        let record = Arc::new(Record::default());
        let (own, found) = (record.clone(), record.clone());
        let finder = spawn(move || {
            if found.life.acquire_if_live() {
                assert_eq!(found.name.get(), 1);
                found.release();
            }
        });
        record.begin();
        let goroutine = spawn(move || own.exit(true));
        record.detach();
        [finder, goroutine].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(record.frees.get(), 1);
    });
}

#[test]
fn the_last_of_several_references_frees_the_record() {
    check(4, || {
        let life = Arc::new(Freeable::new(Life::default()));
        life.begin_done();
        life.acquire();
        let clone_and_drop = |life: &Freeable<Life>| {
            life.acquire();
            (0..2).for_each(|_| _ = life.release().then(|| life.free()));
        };
        let theirs = life.clone();
        let other = spawn(move || clone_and_drop(&theirs));
        clone_and_drop(&life);
        other.join().unwrap();
        assert!(life.is_freed());
    });
}
