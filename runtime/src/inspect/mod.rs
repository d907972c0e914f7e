//! Seeing inside a runtime while it runs: [dumps](crate::Handle::dump), [metrics](crate::Handle::metrics) and
//! [traces](crate::Handle::start_trace).

mod dump;
mod metrics;
mod stacks;
mod trace;
mod trace_file;
pub(crate) mod watch;

pub use dump::{Dump, Entry, Group};
pub use metrics::{Metrics, States};
pub use stacks::Frame;
pub use trace::{Recorded, Trace};
