//! Stack sizes come in powers of two, so that few kinds of stack are pooled.

use std::{fmt, io};

/// Holds the power.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StackSize(u8);

impl Default for StackSize {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl StackSize {
    const LEAST: Self = Self(14);
    /// What smaller sizes are raised to. A panic that prints a backtrace would overflow them.
    const ROOM_TO_PANIC: Self = Self(16);
    const MOST: Self = Self(if usize::BITS > 32 { 36 } else { 30 });
    pub const DEFAULT: Self = Self(20);
    /// For the main goroutine: what a main thread usually has.
    pub const MAIN: Self = Self(23);

    pub fn at_least(bytes: usize) -> io::Result<Self> {
        let problem = if bytes < Self::LEAST.bytes() {
            format!("too small: the least is {}", Self::LEAST)
        } else if bytes > Self::MOST.bytes() {
            format!("too large to map: the most is {}", Self::MOST)
        } else {
            return Ok(Self(bytes.next_power_of_two().ilog2() as u8).max(Self::ROOM_TO_PANIC));
        };
        Err(crate::sys::invalid(format!("a stack size of {bytes} bytes is {problem}")))
    }

    pub fn try_mapping(self) -> io::Result<()> {
        let mapping = memmap2::MmapOptions::new().len(self.bytes()).no_reserve_swap().map_anon();
        mapping.map(drop).map_err(|error| self.blame(error))
    }

    pub(super) fn blame(self, error: io::Error) -> io::Error {
        crate::sys::blame(error, format_args!("cannot map a stack of {self}"))
    }

    pub fn bytes(self) -> usize {
        1 << self.0
    }
}

impl fmt::Display for StackSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unit = ["bytes", "KiB", "MiB", "GiB"][usize::from(self.0 / 10)];
        write!(f, "{} {unit} ({} bytes)", 1 << (self.0 % 10), self.bytes())
    }
}
