//! Threads that a simulation's goroutines start. They are real, and run beside the simulation. But they are never given
//! a socket or a real lookup of a name, or a program could reach a real network through one.

use super::outsiders::PATIENCE_AT_DEADLOCK;
use super::{Library, Run, with_run};
use crate::sched::{Scheduler, current};
use crate::sim::places;
use crate::sys::clock;
use crate::sys::sync::Mutex;
use libc::{c_int, c_void, pthread_attr_t, pthread_t};
use std::cell::{Cell, OnceCell};
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Threads(Mutex<Vec<Weak<Origin>>>);

/// Where a thread comes from. The threads that it starts share this.
struct Origin {
    scheduler: Weak<Scheduler>,
    run: Option<u64>,
    /// That of the goroutine which has started it.
    group: usize,
    calls: Vec<usize>,
}

thread_local! {
    static ORIGIN: OnceCell<Arc<Origin>> = const { OnceCell::new() };
    /// The same without a destructor, so that any thread may ask at any time.
    static IS_FROM_SIMULATION: Cell<bool> = const { Cell::new(false) };
    static IS_STARTING_THREAD: Cell<bool> = const { Cell::new(false) };
}

impl Threads {
    pub fn is_any_of_this_run(&self) -> bool {
        self.0.lock().iter().filter_map(Weak::upgrade).any(|origin| origin.run == clock::simulated_run())
    }
}

impl Library {
    /// The calls that have started a thread which is still there. One that has just given its result gets time to end.
    pub fn outside_thread(&self) -> Option<Vec<usize>> {
        self.outsiders.block_until(PATIENCE_AT_DEADLOCK, || !self.threads.is_any_of_this_run());
        self.threads.0.lock().iter().find_map(Weak::upgrade).map(|origin| origin.calls.clone())
    }
}

fn own_origin() -> Option<Arc<Origin>> {
    IS_FROM_SIMULATION.get().then(|| ORIGIN.try_with(|origin| origin.get().cloned()).ok())??
}

/// For a thread that a run has started, while that run lasts. `access` also gets the starter's group, and may only look.
pub(super) fn with_run_of_origin<R>(access: impl FnOnce(Run, usize) -> R) -> Option<R> {
    let origin = own_origin()?;
    let scheduler = origin.scheduler.upgrade()?;
    let simulation = scheduler.simulation()?;
    let is_current = simulation.on_its_clock(clock::simulated_run) == origin.run;
    is_current.then(|| access(Run::of(simulation), origin.group))
}

/// For a caller that is in no run, and wants a network. Returns `true` if it comes from one, and must not have it.
pub fn refuse_if_from_simulation() -> bool {
    if let Some(origin) = own_origin()
        && let Some(scheduler) = origin.scheduler.upgrade()
        && let Some(simulation) = scheduler.simulation()
    {
        // A library's thread has none of the user's code on its own stack.
        Run::of(simulation).world.note_place([places::calls_of_caller(), origin.calls.clone()].concat());
        simulation.refuse("the use of a network by an outside thread, which a goroutine has started");
    }
    // The second is a destructor of a goroutine's thread-local.
    IS_FROM_SIMULATION.get() || clock::follows_any()
}

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

struct Start {
    routine: Routine,
    argument: *mut c_void,
    origin: Arc<Origin>,
}

/// # Safety
/// The argument is a boxed `Start`.
unsafe extern "C-unwind" fn begin_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: the caller's promise.
    let Start { routine, argument, origin } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    IS_FROM_SIMULATION.set(true);
    _ = ORIGIN.with(move |own| own.set(origin));
    // SAFETY: these were given to `pthread_create`.
    unsafe { routine(argument) }
}

pub unsafe fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: *const c_void,
    argument: *mut c_void,
) -> Option<c_int> {
    if IS_STARTING_THREAD.get() {
        return None;
    }
    let new_origin = || {
        with_run(|run| {
            // On the thread backend, the director starts a thread for each goroutine.
            let scheduler = current::with_scheduler(|own| own.map(|own| Arc::downgrade(&own.share())))?;
            let ((_, group), calls) = (run.simulation.running(), places::calls_of_caller());
            let origin = Arc::new(Origin { scheduler, run: clock::simulated_run(), group, calls });
            let mut threads = run.library().threads.0.lock();
            threads.retain(|origin| origin.strong_count() > 0);
            threads.push(Arc::downgrade(&origin));
            Some(origin)
        })
    };
    let origin = own_origin().or_else(new_origin)?;
    // SAFETY: the caller's promise covers the routine. The two types of routine differ only in whether they may unwind,
    // and the box goes to the thread if there is one.
    unsafe {
        let routine = std::mem::transmute::<*const c_void, Routine>(routine);
        let start = Box::into_raw(Box::new(Start { routine, argument, origin }));
        let begin = std::mem::transmute::<Routine, extern "C" fn(*mut c_void) -> *mut c_void>(begin_thread);
        IS_STARTING_THREAD.set(true);
        let error = libc::pthread_create(thread, attributes, begin, start.cast());
        IS_STARTING_THREAD.set(false);
        if error != 0 {
            drop(Box::from_raw(start));
        }
        Some(error)
    }
}
