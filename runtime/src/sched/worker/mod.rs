//! What an M does: it starts goroutines, switches between them, ends them, and searches for more.

mod blocking;
mod exit;
pub mod joiner;
mod park;
mod pinning;
pub mod run_loop;
mod search;
mod spawn;
mod switch;
pub mod threads;
#[cfg_attr(not(intercept), allow(dead_code, reason = "only the hooks make ties"))]
pub mod ties;

pub use blocking::blocking;
#[cfg(intercept)]
pub use blocking::blocking_in_place;
pub use exit::ON_WATCHED_END;
pub use joiner::JoinWaker;
pub use park::*;
pub use pinning::{lock_thread, unlock_thread};
pub use spawn::{Place, Placement, SpawnOptions};
