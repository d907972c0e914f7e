//! Tasks that work in slices, and hold no stack between them. `sched/goroutine/slicing.rs` has the protocol.

use crate::sched::{
    Outcome, Placement, Priority, Reason, RunResult, SpawnError, SpawnOptions, Task, TaskRef, Turn, catch_and_report,
};
use crate::sync::Mutex;
use crate::sys::{self, time::Time};
use crate::task::{self, Goroutine, Handle, JoinError, JoinHandle, abort, body};
use crate::wait;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Weak};
use std::task::{RawWaker, RawWakerVTable, Waker};

/// What a [`Sliced`] task asks for after a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run another slice, after the goroutines that are queued have had a turn.
    Again,
    /// Run another slice after the next [`wake`](Sliced::wake). A `wake` during this slice counts.
    Idle,
    /// End the task, and drop its closure.
    Done,
}

/// A task that does its work in *slices*. Each slice is one call of a closure, which does a bounded piece of work and
/// returns a [`Step`]. Between slices the task has no stack: it takes 128 bytes, plus an allocation if the closure is
/// larger than 48 bytes. Clones refer to the same task.
///
/// During a slice it is a goroutine like any other, and may wait or block. Two of its slices never run at once. Its
/// [goroutine-locals](crate::goroutine_local) last for one slice. A panic or a kill ends the task. An idle task also
/// ends when its last handle is dropped, or when its runtime shuts down.
///
/// ```
/// use gmp::{Sliced, Step, chan::{self, TryRecvError}};
///
/// let (commands, inbox) = chan::unbounded::<u32>();
/// let (reply, total) = chan::bounded(1);
/// let mut sum = 0;
/// let client = Sliced::new(move || {
///     for _ in 0..8 {
///         match inbox.try_recv() {
///             Ok(number) => sum += number,
///             Err(TryRecvError::Empty) => return Step::Idle,
///             Err(TryRecvError::Disconnected) => {
///                 reply.send(sum).unwrap();
///                 return Step::Done;
///             }
///         }
///     }
///     Step::Again
/// });
/// (1..=100).for_each(|number| commands.send(number).unwrap());
/// drop(commands);
/// client.wake();
/// client.join().unwrap();
/// assert_eq!(total.recv(), Ok(5050));
/// ```
pub struct Sliced(
    /// Each clone is a copy of the one handle, which the last drops. The task counts them.
    ManuallyDrop<JoinHandle<()>>,
);

const _: () = assert!(size_of::<Task>() <= 128);

impl Sliced {
    /// An idle task in the caller's runtime, or from a plain thread in the default one.
    ///
    /// # Panics
    /// As [`spawn`](crate::spawn) does.
    #[track_caller]
    pub fn new(slice: impl FnMut() -> Step + Send + 'static) -> Self {
        Self::with_priority(Priority::Normal, slice)
    }

    /// The same as [`new`](Self::new), with a priority. [`Builder::sliced`](crate::Builder::sliced) has more settings.
    #[track_caller]
    pub fn with_priority<F: FnMut() -> Step + Send + 'static>(priority: Priority, slice: F) -> Self {
        let options = SpawnOptions {
            priority,
            placement: Placement::Resting,
            ..SpawnOptions::new(Location::caller(), run::<F>, None)
        };
        // SAFETY: the body is for an `F`, leaves a `Result<(), JoinError>`, and borrows nothing.
        Self::own(task::unless_over_cap(task::with_current_scheduler(|own| unsafe {
            task::launch(own, options, slice)
        })))
    }

    fn own(handle: JoinHandle<()>) -> Self {
        handle.goroutine().0.handles.store(1, Relaxed);
        Self(ManuallyDrop::new(handle))
    }

    fn task(&self) -> &Task {
        &self.goroutine().0
    }

    /// Asks for a slice. Unless the task ends first, a slice begins after this call, and sees everything that the
    /// caller did before it. Several calls may lead to a single slice. This never waits.
    #[inline]
    #[track_caller]
    pub fn wake(&self) {
        wait::announce("wakes a sliced task");
        self.task().wake_sliced();
    }

    /// Waits until the task has ended and its closure is dropped. Any number of callers may join it, any number of
    /// times.
    ///
    /// # Errors
    /// As for [`JoinHandle::join`]. If the task panicked, the first caller gets the panic's payload, and the others get
    /// its message as the payload.
    #[track_caller]
    pub fn join(&self) -> Result<(), JoinError> {
        wait::unwind_if_killed();
        if !self.is_finished() {
            let turn = Turns::of(std::ptr::from_ref(self.task()).addr());
            let _mine = turn.lock.lock();
            wait::enter(Reason::Join);
            // SAFETY: the turn makes the handle the caller's alone.
            if unsafe { wait::join(self.task(), Time::NEVER) } == Outcome::KILLED {
                wait::unwind();
            }
        }
        self.0.result().as_ref().copied().map_err(JoinError::share)
    }

    /// Whether [`join`](Self::join) would return at once.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// The task as a goroutine, to identify or kill.
    pub fn goroutine(&self) -> &Goroutine {
        self.0.goroutine()
    }
}

impl task::Builder {
    /// Makes an idle [`Sliced`] task in the caller's runtime, or from a plain thread in the default one.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn). A sliced task cannot be pinned.
    #[track_caller]
    pub fn sliced(self, slice: impl FnMut() -> Step + Send + 'static) -> std::io::Result<Sliced> {
        let own = task::try_with_scheduler(|own| Ok(Handle(own.share())))?;
        self.sliced_on(&own, slice)
    }

    /// The same in the given runtime.
    #[track_caller]
    pub fn sliced_on<F: FnMut() -> Step + Send + 'static>(self, runtime: &Handle, slice: F) -> std::io::Result<Sliced> {
        if self.is_pinned() {
            return Err(sys::invalid("a sliced task cannot be pinned".into()));
        }
        // SAFETY: as in `with_priority`.
        unsafe { self.launch(&runtime.0, Location::caller(), run::<F>, Placement::Resting, slice) }.map(Sliced::own)
    }
}

impl Clone for Sliced {
    fn clone(&self) -> Self {
        if self.task().handles.fetch_add(1, Relaxed) > u32::MAX / 2 {
            sys::fatal(format_args!("a sliced task has over two billion handles"));
        }
        // SAFETY: the copies use the handle only by shared reference, and one of them drops it.
        Self(unsafe { std::ptr::read(&self.0) })
    }
}

impl Drop for Sliced {
    fn drop(&mut self) {
        if self.task().handles.fetch_sub(1, AcqRel) == 1 {
            self.task().abandon_sliced();
            // SAFETY: this is the last copy.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

/// A waker that asks for a slice, so that a sliced task can poll a future. It counts as a handle.
///
/// Our sockets wake such a task straight from the poller. Any other waker takes a goroutine to call it.
///
/// ```
/// use gmp::{Sliced, Step};
/// use std::task::Waker;
///
/// let task = Sliced::new(|| Step::Done);
/// Waker::from(task.clone()).wake();
/// task.join().unwrap();
/// ```
impl From<Sliced> for Waker {
    fn from(sliced: Sliced) -> Self {
        // SAFETY: the functions in `WAKER` treat the pointer as the handle that it stands for, which is `Send + Sync`.
        unsafe { Self::from_raw(sliced.into_raw_waker()) }
    }
}

/// A waker's data is its task, and it owns one handle.
// SAFETY: each function gets the data of a live waker, and only those that consume the waker drop the handle.
static WAKER: RawWakerVTable = unsafe {
    RawWakerVTable::new(
        |task| Sliced::clone(&Sliced::from_raw(task)).into_raw_waker(),
        |task| ManuallyDrop::into_inner(Sliced::from_raw(task)).wake(),
        |task| Sliced::from_raw(task).wake(),
        |task| drop(ManuallyDrop::into_inner(Sliced::from_raw(task))),
    )
};

impl Sliced {
    fn into_raw_waker(self) -> RawWaker {
        RawWaker::new(std::ptr::from_ref(ManuallyDrop::new(self).task()).cast(), &WAKER)
    }

    /// # Safety
    /// `task` is from `into_raw_waker`, and the handle that was given up there has not been dropped since.
    unsafe fn from_raw(task: *const ()) -> ManuallyDrop<Self> {
        // SAFETY: this is one more copy of the one `JoinHandle`, as in `clone`.
        let handle = unsafe { JoinHandle::new(TaskRef::from_raw(NonNull::new_unchecked(task.cast_mut().cast()))) };
        ManuallyDrop::new(Self(ManuallyDrop::new(handle)))
    }
}

/// The sliced task that `waker` wakes, if it was made from one. Waking that runs no user code.
pub fn task_behind(waker: &Waker) -> Option<&Task> {
    // SAFETY: such a waker's data is a task, which its handle keeps alive.
    std::ptr::eq(waker.vtable(), &WAKER).then(|| unsafe { &*waker.data().cast() })
}

impl fmt::Debug for Sliced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Sliced").field(self.goroutine()).finish()
    }
}

/// # Safety
/// The task's payload holds an `F`, which is the caller's to use.
unsafe fn run<F: FnMut() -> Step>(task: &Task, refusal: Option<SpawnError>) -> RunResult {
    // SAFETY: the caller's promise. A slice runs on the task itself, and its unwinding is delivered below.
    let slice = AssertUnwindSafe(|| unsafe {
        let slice = task.payload.get_mut::<F>();
        if abort::is_policy() { abort::unless_joinable(task, slice) } else { slice() }
    });
    let result = match refusal {
        Some(refusal) => Err(JoinError::refused(task, refusal)),
        None => match task.begin_turn() {
            Turn::Rest => return RunResult::Rest,
            Turn::End => Ok(()),
            Turn::Slice => match catch_unwind(slice) {
                Ok(Step::Again) => return RunResult::Requeue,
                Ok(Step::Idle) => return RunResult::Rest,
                Ok(Step::Done) => Ok(()),
                Err(payload) => Err(JoinError::unwound(task, payload)),
            },
        },
    };
    // SAFETY: the caller's promise, and the task ends here.
    unsafe {
        catch_and_report(|| drop(task.payload.take::<F>()));
        body::deliver(task, result)
    }
}

/// A task has room for one joiner, so those of one task take turns. It is apart so that idle tasks do not pay.
struct Turns {
    task: usize,
    lock: Mutex<()>,
}

static TURNS: sys::sync::Mutex<BTreeMap<usize, Weak<Turns>>> = sys::sync::Mutex::new(BTreeMap::new());

impl Turns {
    fn of(task: usize) -> Arc<Self> {
        let mut all = TURNS.lock();
        all.get(&task).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Self { task, lock: Mutex::new(()) });
            all.insert(task, Arc::downgrade(&turns));
            turns
        })
    }
}

impl Drop for Turns {
    fn drop(&mut self) {
        let mut all = TURNS.lock();
        if all.get(&self.task).is_some_and(|listed| listed.strong_count() == 0) {
            all.remove(&self.task);
        }
    }
}
