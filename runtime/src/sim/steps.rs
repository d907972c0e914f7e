//! The last steps of a run as text, with repeats folded.

use crate::sched::goroutine::UNKNOWN_SITE;
use crate::sched::{Act, Step};
use crate::sys::time::Time;
use std::fmt;
use std::panic::Location;
use std::path::Path;

/// How many steps are shown, counting those of a repeat once.
const SHOWN: usize = 40;
/// The most steps in one round of a repeat.
const LONGEST_ROUND: usize = 16;

pub struct LastSteps<'a> {
    pub steps: &'a [Step],
    /// When the run began.
    pub start: Time,
}

/// Steps that happened `rounds` times in a row. These are the last round's.
struct Passage<'a> {
    steps: &'a [Step],
    rounds: usize,
}

/// The repeat at the end of `steps` that covers most of them, or else the last step alone.
fn last_passage(steps: &[Step]) -> Passage<'_> {
    let is_alike = |a: &Step, b: &Step| (a.goroutine, a.act, a.site) == (b.goroutine, b.act, b.site);
    let mut best = Passage { steps: &steps[steps.len() - 1..], rounds: 1 };
    for length in 1..=LONGEST_ROUND.min(steps.len()) {
        let round = &steps[steps.len() - length..];
        let is_repeat = |earlier: &&[Step]| earlier.iter().zip(round).all(|(a, b)| is_alike(a, b));
        let rounds = steps.rchunks_exact(length).take_while(is_repeat).count();
        // Folding two rounds would save little.
        if rounds > 2 && rounds * length > best.rounds * best.steps.len() {
            best = Passage { steps: round, rounds };
        }
    }
    best
}

/// Each of its lines begins with a line break.
impl fmt::Display for LastSteps<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut earlier, mut passages, mut shown) = (self.steps, Vec::new(), 0);
        while shown < SHOWN && !earlier.is_empty() {
            let passage = last_passage(earlier);
            earlier = &earlier[..earlier.len() - passage.rounds * passage.steps.len()];
            shown += passage.steps.len();
            passages.push(passage);
        }
        let mut time = self.start;
        for passage in passages.iter().rev() {
            let indent = if passage.rounds > 1 { "    " } else { "  " };
            if passage.rounds > 1 {
                write!(f, "\n  {} times in a row, of which this is the last:", passage.rounds)?;
            }
            for step in passage.steps {
                if std::mem::replace(&mut time, step.time) != time {
                    write!(f, "\n{indent}at {:?}:", time - self.start)?;
                }
                write!(f, "\n{indent}goroutine {} {}", step.goroutine, Deed(step))?;
            }
        }
        Ok(())
    }
}

/// What a goroutine does in a step, and where.
pub struct Deed<'a>(pub &'a Step);

impl fmt::Display for Deed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Step { act, site, .. } = *self.0;
        match act {
            Act::Starts if site.is_some_and(|site| !is_ours(site)) => f.write_str("starts, spawned"),
            Act::Starts => f.write_str("starts"),
            Act::Tries(reason) => write!(f, "may wait {reason}"),
            Act::Blocks(reason) => write!(f, "waits {reason}"),
            Act::Does(what) => f.write_str(what),
        }?;
        write!(f, "{}", Place(site))
    }
}

/// The end of a sentence, which says where something happened if that is known.
pub struct Place(pub Option<&'static Location<'static>>);

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            Some(site) if site == UNKNOWN_SITE => Ok(()),
            Some(site) if is_ours(site) => f.write_str(", inside gmp"),
            Some(site) => write!(f, " at {site}"),
            None => Ok(()),
        }
    }
}

/// Scopes and wait groups use locks and channels themselves, at lines that would tell a user nothing.
fn is_ours(site: &Location) -> bool {
    Path::new(file!()).ancestors().nth(2).is_some_and(|source| Path::new(site.file()).starts_with(source))
}
