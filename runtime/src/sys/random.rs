//! The seam for random choices, which a simulation seeds.

// fastrand's own thread-local would make a `Thread` for every fiber, to seed itself. An address differs as well.
thread_local!(static STATE: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// Where the thread-local lies that each choice uses.
#[allow(dead_code, reason = "only the native backend asks")]
pub fn address() -> usize {
    STATE.with(|state| std::ptr::from_ref(state).addr())
}

/// Decides the caller's next random choices.
pub fn seed_random(seed: u64) {
    STATE.with(|state| state.set(seed ^ std::ptr::from_ref(state).addr() as u64));
}

/// The one source of the runtime's random choices: a number below `bound`.
#[inline(always)]
pub fn random_below(bound: usize) -> usize {
    // Unlike `with`, this is inlined into other crates.
    STATE
        .try_with(|state| {
            let address = std::ptr::from_ref(state).addr() as u64;
            let mut random = fastrand::Rng::with_seed(state.get() ^ address);
            let number = random.usize(..bound);
            state.set(random.get_seed() ^ address);
            number
        })
        .unwrap_or(0)
}
