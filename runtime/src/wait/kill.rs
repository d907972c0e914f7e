//! How a kill reaches the goroutine's own code: as an unwinding that no panic hook sees.

use crate::sched::{NoKillGuard, current};
use crate::sys::clock;
use crate::sys::time::Time;
use std::time::Duration;

/// The payload of that unwinding.
pub struct Killed;

/// A goroutine that has caught this many is taken to be doing so for ever, and is slowed so as not to burn a core.
const STUBBORN: u32 = 1000;

#[inline(always)]
fn is_killed() -> bool {
    current::goroutine().is_some_and(|me| me.wait_state.is_killed())
}

/// Whether the caller has been killed, and may unwind now.
#[inline(always)]
pub fn is_kill_due() -> bool {
    is_killed() && current::is_killable()
}

#[inline(always)]
pub fn unwind_if_killed() {
    #[cold]
    #[inline(never)]
    fn unwind_unless_put_off() {
        if current::is_killable() {
            unwind();
        }
    }
    if is_killed() {
        unwind_unless_put_off();
    }
}

/// Called after a wait for other goroutines. A shutdown may have killed those before it got to the caller, who
/// must not take their work for done.
pub fn catch_up_with_shutdown() {
    if current::with_scheduler(|own| own.is_some_and(|own| own.phase.is_killing())) {
        current::me().kill();
        unwind_if_killed();
    }
}

/// Unwinds for a kill. The caller has left every queue that it was in.
#[cold]
pub fn unwind() -> ! {
    let no_kill = NoKillGuard::new();
    if cfg!(panic = "abort") {
        // Its frames may be lent out, so without unwinding it can only stay where it is.
        super::sleep_until(Time::NEVER);
    }
    slow_if_stubborn();
    drop(no_kill);
    crate::sys::os_thread::resume_unwind(Box::new(Killed))
}

/// Counts one more time that the caller is told of its kill.
pub fn slow_if_stubborn() {
    if current::count_unwind() >= STUBBORN {
        super::Wait::begin_unkillable(&current::me()).block(clock::now() + Duration::from_millis(10));
    }
}
