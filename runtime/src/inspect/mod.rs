//! Seeing inside a runtime while it runs: [dumps](crate::Handle::dump), [metrics](crate::Handle::metrics) and
//! [traces](crate::Handle::start_trace).

pub(crate) mod cycles;
mod dump;
mod metrics;
mod recorder;
pub(crate) mod reporters;
pub(crate) mod stacks;
mod trace;
mod trace_file;

pub(crate) use dump::list_stuck;
pub use dump::{Dump, Entry, Group};
pub use metrics::{Metrics, States};
pub use stacks::Frame;
pub use trace::{Recorded, Trace};
