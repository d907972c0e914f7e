//! Saying what has gone wrong: as an error, on stderr, or as the last words of the process.

/// The error for a setting that is out of range or malformed.
pub fn invalid(message: String) -> std::io::Error {
    std::io::Error::new(std::io::ErrorKind::InvalidInput, message)
}

/// Says that `error` came from starting a thread.
pub fn no_thread(error: std::io::Error) -> std::io::Error {
    blame(error, "cannot start a thread")
}

/// The same kind of error, with `what` in front of its message.
pub fn blame(error: std::io::Error, what: impl std::fmt::Display) -> std::io::Error {
    std::io::Error::new(error.kind(), format!("{what}: {error}"))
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
    _ = super::parking::forbid(|| stderr.write_all(format!("gmp: {message}\n").as_bytes()));
}
