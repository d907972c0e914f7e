//! Why a context was cancelled.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

/// Why a [`Context`](super::Context) was cancelled. Its descendants get the same cause.
#[derive(Clone, Debug)]
pub enum Cause {
    /// By [`Cancel::cancel`](super::Cancel::cancel), or by dropping that.
    Cancelled,
    /// Its deadline came.
    DeadlineExceeded,
    /// By [`Cancel::cancel_with`](super::Cancel::cancel_with).
    Error(Arc<dyn Error + Send + Sync>),
}

/// Two errors are equal if they come from one cancellation.
impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Error(this), Self::Error(other)) => Arc::ptr_eq(this, other),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Eq for Cause {}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cancelled => f.pad("context cancelled"),
            Self::DeadlineExceeded => f.pad("context deadline exceeded"),
            Self::Error(error) => error.fmt(f),
        }
    }
}

impl Error for Cause {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Error(error) = self { error.source() } else { None }
    }
}

/// The error wraps the cause. Its kind is [`TimedOut`](io::ErrorKind::TimedOut) for a deadline, and
/// [`Other`](io::ErrorKind::Other) otherwise.
///
/// ```
/// fn work(context: &gmp::Context) -> std::io::Result<()> {
///     context.check()?;
///     Ok(())
/// }
///
/// let (context, _cancel) = gmp::Context::background().with_timeout(std::time::Duration::ZERO);
/// assert_eq!(work(&context).unwrap_err().kind(), std::io::ErrorKind::TimedOut);
/// ```
impl From<Cause> for io::Error {
    fn from(cause: Cause) -> Self {
        // Not `Interrupted`, which `read_exact` and its kin would retry for ever.
        let kind = if cause == Cause::DeadlineExceeded { io::ErrorKind::TimedOut } else { io::ErrorKind::Other };
        Self::new(kind, cause)
    }
}
