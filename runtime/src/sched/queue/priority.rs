//! The levels of priority, and which of them gets a turn.

/// Which goroutines run first when more want to than there are Ps. See [`Builder::priority`](crate::Builder::priority).
///
/// Nothing starves: while higher levels have work, `Normal` still gets one turn in 16 on each P, and `Low` one in 64.
/// A turn lasts until the goroutine waits, yields or has had its time slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// After the others.
    Low,
    /// The default.
    #[default]
    Normal,
    /// Before the others. While one waits, their time slices are short.
    High,
}

/// How many turns in a row each level has been passed over.
#[derive(Default)]
pub struct Aging([u32; 3]);

impl Aging {
    /// Asks the levels in the order that is due, until one has something.
    pub fn choose<T>(&mut self, mut take: impl FnMut(Priority) -> Option<T>) -> Option<T> {
        use Priority::*;
        let due = [(Low, 63), (Normal, 15)].map(|(level, most)| (self.0[level as usize] >= most).then_some(level));
        due.into_iter().flatten().chain([High, Normal, Low]).find_map(|level| {
            self.0[level as usize] = 0;
            take(level).inspect(|_| self.0[..level as usize].iter_mut().for_each(|passed| *passed += 1))
        })
    }
}
