//! `setuid` and its kin must make their system call on every thread. musl's `__synccall` does that by signalling the
//! thread of each block in its ring and waiting for the answer, which never comes from a thread that has been stopped
//! already. So gmp defines that function in musl's place, and leaves fibers out.
//!
//! As in musl, no thread makes the call until all have been stopped, and none goes on until all have made it. The ring's
//! lock keeps threads from starting or ending meanwhile, and keeps out a second caller.

use super::layout::{Pthread, Role};
use super::thread_list;
use libc::{c_int, c_void};
use rustix::thread::futex;
use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

const SIGSYNCCALL: c_int = 34;

type Function = unsafe extern "C" fn(*mut c_void);

/// One call. The caller counts `turn` up, and a stopped thread answers each step that concerns it.
struct Call {
    /// The thread that is to stop next, or zero.
    wanted: AtomicU32,
    /// The thread that stopped as number `n`, from 1, makes the call when this is `n`. All go on at `RELEASE`.
    turn: AtomicU32,
    answers: AtomicU32,
    /// Written while no thread is stopped.
    work: UnsafeCell<Option<(Function, *mut c_void)>>,
}

const RELEASE: u32 = u32::MAX;

// SAFETY: the atomics order the accesses to `work`, and the calls of it.
unsafe impl Sync for Call {}

static CALL: Call = Call {
    wanted: AtomicU32::new(0),
    turn: AtomicU32::new(0),
    answers: AtomicU32::new(0),
    work: UnsafeCell::new(None),
};

fn wait_until(word: &AtomicU32, holds: impl Fn(u32) -> bool) -> u32 {
    loop {
        match word.load(SeqCst) {
            value if holds(value) => return value,
            value => _ = futex::wait(word, futex::Flags::PRIVATE, value, None),
        }
    }
}

impl Call {
    /// Returns how many answers there have been.
    fn answer(&self) -> u32 {
        let count = self.answers.fetch_add(1, SeqCst) + 1;
        _ = futex::wake(&self.answers, futex::Flags::PRIVATE, 1);
        count
    }

    /// Takes a step, and waits for that many answers to it. Returns `false` if `step` does.
    fn ask(&self, answers: u32, step: impl FnOnce() -> bool) -> bool {
        let expected = self.answers.load(SeqCst) + answers;
        step() && wait_until(&self.answers, |count| count == expected) == expected
    }

    fn set_turn(&self, turn: u32, answers: u32) {
        self.ask(answers, || {
            self.turn.store(turn, SeqCst);
            _ = futex::wake(&self.turn, futex::Flags::PRIVATE, i32::MAX as u32);
            true
        });
    }
}

fn tid() -> c_int {
    crate::sys::os_thread::OsThread::current().0
}

/// It runs on whichever block its thread has, and so touches none, not even for errno.
extern "C" fn stop(_: c_int) {
    if CALL.wanted.compare_exchange(tid() as u32, 0, SeqCst, SeqCst).is_err() {
        return;
    }
    let number = CALL.answer();
    if wait_until(&CALL.turn, |turn| turn == number || turn == RELEASE) == number {
        // SAFETY: it is this thread's turn, and musl's functions for this may be called in a handler.
        unsafe { (*CALL.work.get()).inspect(|(function, context)| function(*context)) };
        CALL.answer();
        wait_until(&CALL.turn, |turn| turn == RELEASE);
    }
    CALL.answer();
}

/// Calls `function` on each thread, one at a time, or on none if a thread cannot be signalled.
unsafe extern "C" fn on_all_threads(function: Function, context: *mut c_void) {
    unsafe extern "C" {
        fn __block_app_sigs(old: *mut libc::sigset_t);
        fn __restore_sigs(old: *const libc::sigset_t);
    }
    let own = Pthread::own();
    // SAFETY: the role is written only by its own thread, and the set is filled before it is read.
    unsafe {
        // An unknown musl has no fibers, and there this field could be anything but `ASKING`.
        if (*own).role == Role::ASKING {
            (*own).role = Role::THREAD;
            return;
        }
        // The child of a `vfork` has its parent's block, and no other thread.
        if libc::gettid() != tid() {
            return function(context);
        }
        // Not `SIGSYNCCALL`, since another caller may hold the lock and wait for this thread.
        let mut mask = std::mem::zeroed();
        __block_app_sigs(&mut mask);
        thread_list::locked(|| lead(function, context));
        __restore_sigs(&mask);
    }
}

/// # Safety
/// The caller holds the ring's lock, and the function may be called with the context on any thread.
unsafe fn lead(function: Function, context: *mut c_void) {
    let own = Pthread::own();
    // SAFETY: the caller's promises. No thread is stopped yet.
    unsafe {
        // This function serves even where the layout has not been checked. It must not miss a thread.
        if (*own).tid != tid() || (*(*own).next).previous != own {
            crate::sys::fatal(format_args!("this C library is not a known musl, so its threads cannot be found"));
        }
        *CALL.work.get() = Some((function, context));
        CALL.turn.store(0, SeqCst);
        CALL.answers.store(0, SeqCst);
        set_handler(stop as *const () as usize);
        let ring = std::iter::successors(Some((*own).next), |&block| Some((*block).next));
        let threads = ring.take_while(|&block| block != own).filter(|&block| (*block).role != Role::FIBER);
        // A fiber's own thread is in the ring too.
        let mut others = threads.map(|block| (*block).tid).filter(|&other| other != (*own).tid);
        let are_all_stopped = others.all(|other| CALL.ask(1, || signal(other)));
        let stopped = CALL.answers.load(SeqCst);
        if are_all_stopped {
            (1..=stopped).for_each(|turn| CALL.set_turn(turn, 1));
            function(context);
        }
        CALL.wanted.store(0, SeqCst);
        CALL.set_turn(RELEASE, stopped);
        set_handler(libc::SIG_IGN);
    }
}

fn signal(thread: c_int) -> bool {
    CALL.wanted.store(thread as u32, SeqCst);
    // SAFETY: the call takes no pointer.
    while unsafe { libc::syscall(libc::SYS_tkill, thread, SIGSYNCCALL) } != 0 {
        // The queue of signals may be full for a moment.
        if std::io::Error::last_os_error().raw_os_error() != Some(libc::EAGAIN) {
            return false;
        }
    }
    true
}

/// # Safety
/// `handler` is a signal handler.
unsafe fn set_handler(handler: libc::sighandler_t) {
    unsafe extern "C" {
        /// The public function refuses this signal.
        fn __libc_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    }
    // SAFETY: any bytes are a valid `sigaction`. The mask is full, with the signals that `sigfillset` leaves out.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (&raw mut action.sa_mask).write_bytes(0xff, 1);
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_RESTART | libc::SA_ONSTACK);
        __libc_sigaction(SIGSYNCCALL, &action, null_mut());
    }
}

crate::sys::library::define_weakly!(__synccall = on_all_threads);

/// Makes the linker take the object file that holds the symbol.
#[used]
static LINKED: u8 = 0;

/// Whether musl calls gmp's definition. If it does, this makes no system call, and otherwise one that changes nothing.
///
/// # Safety
/// The caller is a thread, and the layout has been confirmed.
pub unsafe fn is_reached_by_setuid() -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let role = &raw mut (*Pthread::own()).role;
        role.write_volatile(Role::ASKING);
        libc::setresuid(!0, !0, !0);
        let is_reached = role.read_volatile() == Role::THREAD;
        role.write_volatile(Role::THREAD);
        is_reached
    }
}
