//! The interpreter: an ordinary recursive evaluator, whose goroutines are gmp's.
//!
//! To see how it uses the runtime, read [`host`] and [`goroutines`]. The rest is much as in any interpreter.

// From text to a tree.
mod ast;
mod lexer;
mod parser;
mod scopes;
mod source;

// What a script computes with.
mod operators;
mod show;
mod value;
mod variable;

// Running it.
mod builtins;
mod eval;
mod goroutines;
mod host;
mod whereabouts;

pub use host::{Ending, Options, run};
pub use source::Source;
