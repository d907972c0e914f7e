//! `syscall`, through which std's and parking_lot's locks, condition variables and channels wait on a futex.

use super::symbols::symbols;
use libc::c_long;

symbols! {
    hidden fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
        next::syscall(number, a, b, c, d, e, f)
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static SELF_TEST: extern "C" fn() = {
    extern "C" fn run() {
        crate::sys::interception::note_linked();
    }
    run
};
