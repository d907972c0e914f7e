//! Who takes the next step. All of it follows from the seed, so a run needs nothing of the runs before it.
//!
//! Choosing at random finds most races, but seldom lets one goroutine get far ahead of another. So every other seed
//! uses PCT (Burckhardt, Kothari, Musuvathi and Nagarakatte, 2010): goroutines get random ranks, the highest always
//! runs, and at a few random steps the running one drops to the bottom. PCT needs the length of the run, which the
//! seed guesses; past that the choice is random, so that a goroutine which polls cannot keep the others out for good.

use fastrand::Rng;

pub struct Strategy {
    random: Rng,
    /// The steps for which ranks still decide.
    ranked_steps: u64,
    /// The values of that at which the running goroutine drops.
    drops: Vec<u64>,
    /// By id.
    ranks: Vec<u64>,
}

impl Strategy {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed).fork();
        let length = 1 << random.u32(3..=10);
        // A run that is longer than guessed keeps its last ranks for a while.
        let ranked_steps = if seed.is_multiple_of(2) { 0 } else { 1024 + length };
        let drops = (0..random.usize(..4)).map(|_| 1024 + random.u64(..length)).collect();
        Self { random, ranked_steps, drops, ranks: Vec::new() }
    }

    /// Returns a position below `count`, and a seed for the step's own choices.
    pub fn pick(&mut self, count: usize, id_at: &dyn Fn(usize) -> u64) -> (usize, u64) {
        if self.ranked_steps == 0 {
            return (self.random.usize(..count), self.random.u64(..));
        }
        self.ranked_steps -= 1;
        let highest = (0..count).max_by_key(|&position| *self.rank(id_at(position))).expect("some goroutine is ready");
        if self.drops.contains(&self.ranked_steps) {
            *self.rank(id_at(highest)) = self.ranked_steps;
        }
        (highest, self.random.u64(..))
    }

    fn rank(&mut self, id: u64) -> &mut u64 {
        while self.ranks.len() <= id as usize {
            self.ranks.push(self.random.u64(1 << 32..));
        }
        &mut self.ranks[id as usize]
    }
}
