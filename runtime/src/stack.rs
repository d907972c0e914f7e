//! Recursion deeper than a stack.
//!
//! A goroutine's stack has a fixed size. A recursive function that calls itself through [`grow`] goes on in a further
//! segment whenever little is left. Thread-locals stay the same, the goroutine may wait there, and panics, kills and
//! backtraces cross from one segment to the next. It works on plain threads too, and in one call chain with the
//! `stacker` crate.
//!
//! ```
//! fn depth(n: u64) -> u64 {
//!     if n == 0 { 0 } else { 1 + gmp::stack::grow(|| depth(n - 1)) }
//! }
//!
//! assert_eq!(gmp::run(|| depth(1_000_000)), 1_000_000);
//! ```

use crate::fiber::StackSize;
use crate::fiber::segment::{self, Segment};
use crate::sched::{DEFAULT_STACK_LIMIT, current};
use std::cell::Cell;
use std::{fmt, io};

/// Each segment is as large as all before it, within these bounds.
const SEGMENT: (usize, usize) = (512 << 10, 64 << 20);

thread_local! {
    /// The size of the segments in use. It has no destructor, so those of other thread-locals can grow the stack.
    static IN_USE: Cell<usize> = const { Cell::new(0) };
}

crate::goroutine_local! {
    /// The segment that was left last. Calls that go back and forth over an edge would otherwise map one each time.
    static SPARE: Cell<Option<Segment>> = Cell::new(None);
}

/// About how many bytes are left on the caller's present stack or segment. `None` if the platform does not tell, or
/// on a stack that another library than `stacker` has switched to.
pub fn remaining() -> Option<usize> {
    segment::remaining()
}

/// Calls `f`, on a new stack segment if the present one is nearly full. That means less than 128 KiB is left, or less
/// than a quarter if the goroutine's stack is small. `f` must not use more stack than that before it calls `grow`
/// again. When there is room, this costs one comparison.
///
/// # Panics
/// Where [`try_grow`] fails.
#[track_caller]
#[inline(always)]
pub fn grow<T>(f: impl FnOnce() -> T) -> T {
    match try_grow(f) {
        Ok(value) => value,
        Err(exhausted) => panic!("{exhausted}"),
    }
}

/// The same as [`grow`], for callers who must survive runaway recursion.
///
/// # Errors
/// If the caller's segments would exceed [its runtime's limit](crate::RuntimeBuilder::stack_limit), or one cannot be
/// mapped. `f` is then dropped.
#[inline(always)]
pub fn try_grow<T>(f: impl FnOnce() -> T) -> Result<T, Exhausted> {
    if segment::has_room() { Ok(f()) } else { on_next_segment(f) }
}

#[cold]
#[inline(never)]
fn on_next_segment<T>(f: impl FnOnce() -> T) -> Result<T, Exhausted> {
    /// Makes the segment the spare one, however `f` ends.
    struct InUse(Option<Segment>);

    impl Drop for InUse {
        fn drop(&mut self) {
            let segment = self.0.take();
            IN_USE.set(IN_USE.get() - segment.as_ref().map_or(0, |segment| segment.size.bytes()));
            SPARE.try_with(|spare| spare.set(segment));
        }
    }

    if segment::finds_room() {
        return Ok(f());
    }
    let mut in_use = InUse(Some(take_segment()?));
    Ok(in_use.0.as_mut().expect("just filled").run(f))
}

fn take_segment() -> Result<Segment, Exhausted> {
    let limit = current::with_scheduler(|own| own.map_or(DEFAULT_STACK_LIMIT, |own| own.stack_limit));
    let left = limit.saturating_sub(IN_USE.get());
    if left < SEGMENT.0 {
        return Err(Exhausted(Box::new(Why::Limit(limit))));
    }
    // `stacker` leaves each of our segments at once, so taking turns with it says nothing of what is needed.
    let filled = if segment::is_on_own_stack() { IN_USE.get() } else { 0 };
    let bytes = 1 << filled.clamp(2 * SEGMENT.0, SEGMENT.1).min(left).ilog2();
    let segment = match SPARE.try_with(Cell::take).flatten().filter(|spare| spare.size.bytes() == bytes) {
        Some(spare) => spare,
        None => {
            StackSize::at_least(bytes).and_then(Segment::new).map_err(|error| Exhausted(Box::new(Why::Os(error))))?
        }
    };
    IN_USE.set(IN_USE.get() + bytes);
    Ok(segment)
}

/// A stack could not [grow](try_grow).
#[derive(Debug)]
pub struct Exhausted(Box<Why>);

#[derive(Debug)]
enum Why {
    Limit(usize),
    Os(io::Error),
}

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.0 {
            Why::Limit(bytes) => write!(f, "the stack has grown by its limit of {bytes} bytes"),
            Why::Os(error) => write!(f, "the stack cannot grow: {error}"),
        }
    }
}

impl std::error::Error for Exhausted {}
