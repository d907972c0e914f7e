//! The operating system and the processor, and the seams at which the loom models replace them.
//!
//! A protocol reaches atomics, locks, threads, fences and the clock only through this room. The models compile the
//! protocol's own source file against a `sys` that is built on loom.

pub mod barrier;
pub mod biased_lock;
#[cfg(gmp_chaos)]
mod chaos;
pub mod clock;
pub mod fork;
pub mod late_local;
pub mod os_thread;
pub mod poller;
pub mod slabs;
pub mod spin_lock;
pub mod sync;
pub mod time;

// fastrand's own thread-local would make a `Thread` for every fiber, to seed itself. An address differs as well.
thread_local!(static STATE: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// Decides the caller's next random choices.
pub fn seed_random(seed: u64) {
    STATE.with(|state| state.set(seed ^ std::ptr::from_ref(state).addr() as u64));
}

/// The one source of the runtime's random choices: a number below `bound`.
#[inline(always)]
pub fn random_below(bound: usize) -> usize {
    // Unlike `with`, this is inlined into other crates.
    STATE
        .try_with(|state| {
            let address = std::ptr::from_ref(state).addr() as u64;
            let mut random = fastrand::Rng::with_seed(state.get() ^ address);
            let number = random.usize(..bound);
            state.set(random.get_seed() ^ address);
            number
        })
        .unwrap_or(0)
}

/// The error for a setting that is out of range or malformed.
pub fn invalid(message: String) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, message)
}

/// Says that `error` came from starting a thread.
pub fn no_thread(error: std::io::Error) -> std::io::Error {
    std::io::Error::new(error.kind(), format!("cannot start a thread: {error}"))
}

/// Ends the process for a fault that cannot be returned or unwound.
#[cold]
pub fn fatal(message: std::fmt::Arguments) -> ! {
    report(format_args!("fatal: {message}"));
    std::process::abort()
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when stderr is closed. Like std's panic message,
/// it does not take stderr's lock, whose holder may be waiting for the caller.
#[cold]
pub fn report(message: std::fmt::Arguments) {
    use std::io::Write;
    #[cfg(unix)]
    // SAFETY: std takes the descriptor to be open for the life of the process, and this never closes it.
    let mut stderr = std::mem::ManuallyDrop::new(unsafe { <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2) });
    #[cfg(not(unix))]
    let mut stderr = std::io::stderr();
    _ = stderr.write_all(format!("gmp: {message}\n").as_bytes());
}
