//! A handle's ways to look inside its runtime.

use super::goroutine::Goroutine;
use super::runtime::Handle;
use crate::inspect::{Dump, Entry};

impl Handle {
    /// What each goroutine is doing. Nothing is stopped for it: they are looked at one after another.
    ///
    /// ```
    /// let runtime = gmp::Runtime::new()?;
    /// let parked = runtime.spawn(gmp::park);
    /// while parked.goroutine().state() != gmp::State::Waiting {
    ///     gmp::yield_now();
    /// }
    /// let dump = runtime.dump();
    /// println!("{dump}");
    /// assert_eq!(dump.goroutines()[0].reason(), Some(gmp::Reason::Park));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn dump(&self) -> Dump {
        Dump::of(&self.0)
    }
}

impl Entry {
    /// A handle to the goroutine, as it is now.
    pub fn goroutine(&self) -> Goroutine {
        Goroutine(self.seen.record.clone())
    }
}
