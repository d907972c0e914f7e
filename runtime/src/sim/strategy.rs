//! Who takes the next step. All of it follows from the seed, so a run needs nothing of the runs before it.
//!
//! Choosing at random finds most races, but seldom lets one goroutine get far ahead of another. So three seeds in four
//! give each ready goroutine a rank, in one of the ways of [`Style`], and the highest runs. Only contests count, which
//! are the steps for which more than one is ready.
//!
//! It seldom matters when a goroutine starts, goes on after a spawn, or releases a lock, and each such step makes the
//! orders that do matter rarer. So most seeds take those steps at once, without a contest.
//!
//! All that is unfair on purpose: a goroutine that polls could keep the others out for good. So it holds only
//! in spells, each with new ranks, which start further and further apart. Between those the choice is random.

use crate::sched::Candidate;
use fastrand::Rng;

/// In contests. One starts at once, and one at each power of two from twice this.
const SPELL: u64 = 1024;

#[derive(Clone, Copy)]
enum Style {
    Random,
    /// PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010): a goroutine keeps its rank, but at a few random
    /// contests the winner drops to the bottom. That needs the length of the run, which the seed guesses.
    ByGoroutine,
    /// It has a new rank for each step. So it is held up for `n` steps of another once in `n` times, not in 2ⁿ.
    ByStep,
    /// The rank is that of its place in the source. So goroutines gather at one line, however long the way there.
    ByPlace,
}

pub struct Strategy {
    random: Rng,
    style: Style,
    contests: u64,
    spell: Spell,
}

#[derive(Default)]
struct Spell {
    end: u64,
    /// How many more minor steps are taken without a contest.
    shortcuts: u64,
    /// The contests whose winners drop.
    drops: Vec<u64>,
    /// By id.
    ranks: Vec<u64>,
    /// These make a rank of a place, and say whether it differs between goroutines.
    salt: u64,
    is_place_shared: bool,
}

impl Strategy {
    pub fn new(seed: u64) -> Self {
        let style = [Style::Random, Style::ByGoroutine, Style::ByStep, Style::ByPlace][(seed % 4) as usize];
        Self { random: Rng::with_seed(seed).fork(), style, contests: 0, spell: Spell::default() }
    }

    /// Returns a position in `ready`, and a seed for the step's own choices.
    pub fn pick(&mut self, ready: &[Candidate]) -> (usize, u64) {
        (if ready.len() > 1 { self.contest(ready) } else { 0 }, self.random.u64(..))
    }

    fn contest(&mut self, ready: &[Candidate]) -> usize {
        if self.contests >= self.spell.end
            && (self.contests == 0 || self.contests > SPELL && self.contests.is_power_of_two())
        {
            self.begin_spell();
        }
        if self.contests < self.spell.end
            && self.spell.shortcuts > 0
            && let Some(minor) = ready.iter().rposition(Candidate::is_minor)
        {
            self.spell.shortcuts -= 1;
            return minor;
        }
        self.contests += 1;
        if matches!(self.style, Style::Random) || self.contests > self.spell.end {
            return self.random.usize(..ready.len());
        }
        let winner = (0..ready.len()).max_by_key(|&position| self.rank(&ready[position])).expect("some are ready");
        *self.own_rank(&ready[winner]) = match self.style {
            Style::ByGoroutine if self.spell.drops.contains(&self.contests) => self.spell.end - self.contests,
            Style::ByGoroutine => return winner,
            _ => self.random.u64(SPELL..),
        };
        winner
    }

    fn begin_spell(&mut self) {
        let Self { random, contests, .. } = self;
        // Most tests are short.
        let length = 8 << random.u32(..8).min(random.u32(..8));
        let drops = (0..random.usize(..4)).map(|_| *contests + random.u64(1..=length)).collect();
        let (salt, is_place_shared) = (random.u64(..), random.bool());
        let shortcuts = if random.u32(..4) == 0 { 0 } else { SPELL };
        self.spell = Spell { end: *contests + SPELL, shortcuts, drops, ranks: Vec::new(), salt, is_place_shared };
    }

    fn rank(&mut self, candidate: &Candidate) -> (u64, u64) {
        let mix = |seed: u64, more: u64| Rng::with_seed(seed.wrapping_add(more)).u64(..);
        let of_place = match self.style {
            Style::ByPlace if self.spell.is_place_shared => mix(self.spell.salt, candidate.place),
            Style::ByPlace => mix(mix(self.spell.salt, candidate.id()), candidate.place),
            _ => 0,
        };
        (of_place, *self.own_rank(candidate))
    }

    /// Those of goroutines that have dropped are below `SPELL`.
    fn own_rank(&mut self, candidate: &Candidate) -> &mut u64 {
        let id = candidate.id() as usize;
        while self.spell.ranks.len() <= id {
            self.spell.ranks.push(self.random.u64(SPELL..));
        }
        &mut self.spell.ranks[id]
    }
}
