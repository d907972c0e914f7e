use crate::goroutines::go;
use crate::model::{Freeable, Ghost, Plain, check, spawn};
use crate::sched::NoKillGuard;
use crate::sched::goroutine::join_state::{Detached, Ended, JoinState};
use crate::sched::goroutine::task_slab::ARENA;
use crate::sched::{self, Outcome};
use crate::sys::clock::SOON;
use crate::sys::time::Time;
use crate::wait;
use std::sync::Arc;

/// A join handle.
struct Child {
    task: &'static sched::Task,
    result: Arc<Plain<bool>>,
}

impl Child {
    fn spawn() -> Self {
        let result = Arc::new(Plain::default());
        let theirs = result.clone();
        Self { task: go(move || theirs.replace(true)).task, result }
    }

    fn wait(&self, deadline: Time) -> Outcome {
        // SAFETY: this is the one handle.
        unsafe { wait::join(self.task, deadline) }
    }

    fn join(self) {
        assert_eq!(self.wait(Time::NEVER), Outcome::WOKEN);
        assert!(self.task.has_ended() && self.result.get());
        // SAFETY: this is the handle's reference.
        assert!(unsafe { self.task.join_state() }.release());
        ARENA.check_unused(self.task);
    }
}

#[test]
fn a_join_sees_the_result_and_may_free_both_tasks_at_once() {
    check(4, || {
        Child::spawn().join();
        ARENA.check_unused(crate::goroutines::me());
    });
}

#[test]
fn a_joiner_that_times_out_is_not_touched_again() {
    check(4, || {
        Child::spawn().wait(SOON);
        ARENA.check_unused(crate::goroutines::me());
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
fn a_joiner_that_is_killed_can_join_again_with_kills_put_off() {
    check(3, || {
        let joiner = go(|| {
            let child = Child::spawn();
            child.wait(Time::NEVER);
            let _no_kill = NoKillGuard::new();
            child.join();
        });
        joiner.task.kill();
        assert_eq!(joiner.finish(), Some(()));
    });
}

/// What the runtime's body, join handle and list of live goroutines do with a task.
#[derive(Default)]
struct Task {
    /// Tasks are reused, so `acquire_if_live` may look at this even after the rest is freed.
    state: JoinState,
    name: Plain<usize>,
    has_result: Plain<bool>,
    frees: Ghost<usize>,
}

impl Task {
    fn begin(&self) {
        self.name.replace(1);
        self.state.begin();
    }

    fn exit(&self, has_destructor: bool) {
        self.has_result.replace(has_destructor);
        if has_destructor && !self.state.seal() {
            self.drop_result();
        }
        // SAFETY: the model keeps the task's memory.
        if let Ended::Alone { is_last: true } = unsafe { JoinState::end::<()>(&self.state, |_| unreachable!()) } {
            self.free();
        }
    }

    fn detach(&self) {
        match self.state.detach() {
            Detached::Wholly { is_last: false } => {}
            Detached::Wholly { is_last: true } => self.free(),
            Detached::WithResult => {
                self.drop_result();
                self.release();
            }
        }
    }

    fn release(&self) {
        if self.state.release() {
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
            let task = Arc::new(Task::default());
            task.begin();
            let own = task.clone();
            let goroutine = spawn(move || own.exit(has_destructor));
            task.detach();
            goroutine.join().unwrap();
            assert_eq!(task.frees.get(), 1);
        });
    }
}

#[test]
fn a_task_that_is_found_live_stays_until_it_is_released() {
    check(4, || {
        let task = Arc::new(Task::default());
        let (own, found) = (task.clone(), task.clone());
        let finder = spawn(move || {
            if found.state.acquire_if_live() {
                assert_eq!(found.name.get(), 1);
                found.release();
            }
        });
        task.begin();
        let goroutine = spawn(move || own.exit(true));
        task.detach();
        [finder, goroutine].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(task.frees.get(), 1);
    });
}

#[test]
fn the_last_of_several_references_frees_the_task() {
    check(4, || {
        let state = Arc::new(Freeable::new(JoinState::default()));
        state.begin_done();
        state.acquire();
        let clone_and_drop = |state: &Freeable<JoinState>| {
            state.acquire();
            (0..2).for_each(|_| _ = state.release().then(|| state.free()));
        };
        let theirs = state.clone();
        let other = spawn(move || clone_and_drop(&theirs));
        clone_and_drop(&state);
        other.join().unwrap();
        assert!(state.is_freed());
    });
}

#[test]
fn a_watcher_is_told_of_the_end_or_finds_that_it_has_come() {
    check(4, || {
        let shared = Arc::new((JoinState::default(), Plain::<bool>::default()));
        shared.0.begin();
        let theirs = shared.clone();
        let goroutine = spawn(move || {
            // SAFETY: the `Arc` keeps the state.
            let ended = unsafe { JoinState::end::<()>(&theirs.0, |_| unreachable!()) };
            matches!(ended, Ended::Watched(None)) && theirs.1.get()
        });
        shared.1.replace(true);
        assert_eq!(shared.0.watch(), goroutine.join().unwrap());
    });
}
