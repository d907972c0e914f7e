//! `gmp::sim`, as its users see it. It holds under every setting of `GMP_BACKEND`.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the main suite uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;

mod fixtures;

mod clock;
mod corpus;
mod endings;
mod handles;
mod neighbours;
mod racing;
mod refusals;
mod reports;
mod seams;
mod seeds;

#[cfg(intercept)]
mod unchanged;
