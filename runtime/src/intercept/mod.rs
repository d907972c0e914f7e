//! gmp's own definitions of the C library's blocking functions, which park a goroutine where the originals would block
//! its thread. `docs/blocking.md` says what users are promised.
//!
//! It is sound to park inside one because each goroutine has its own thread-locals, `errno` among them. A *hook* parks
//! only if `gate` allows it, and otherwise makes the call that it has replaced. Nothing unwinds out of a hook.

pub mod errno;
pub mod gate;
pub mod simulated;
mod symbols;

mod buffers;
mod call;
pub mod cut;
mod descriptor;
mod observers;

mod announced;
mod children;
mod futex;
mod polling;
mod sleep;
mod sockets;
mod streams;
mod thread;
