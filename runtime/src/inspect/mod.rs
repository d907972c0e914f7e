//! Seeing inside a runtime while it runs. It all starts from a [`Handle`](crate::Handle).

mod dump;

pub use dump::{Dump, Entry, Group};
