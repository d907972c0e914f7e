//! Where in the user's code a call was made, when the call cannot tell, as one to the C library cannot.

use crate::inspect::stacks::{Stack, Stacks};
use std::path::Path;

const DEPTH: usize = 128;

/// The caller's return addresses. This takes no lock of std's.
pub fn calls_of_caller() -> Vec<usize> {
    let mut calls = Vec::new();
    // SAFETY: the unwinders that gmp's platforms use keep no state between calls, so any threads may walk at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            calls.push(frame.ip().addr());
            calls.len() < DEPTH
        });
    }
    calls
}

pub fn place_of_calls(calls: &[usize]) -> Option<String> {
    place_in(&Stacks::new().of_addresses(calls))
}

/// The innermost call that is in the user's own code and not in a dependency, as words that can end a sentence.
pub fn place_in(stack: &Stack) -> Option<String> {
    let is_dependency = |file: &Path| file.iter().any(|folder| folder == ".cargo");
    // Every thread starts in the C library, whose frames would pass for the user's.
    let is_in_c = |file: &Path| file.extension().is_none_or(|extension| extension != "rs");
    let mut frames =
        stack.frames.iter().filter(|frame| frame.is_users() && !frame.file.as_deref().is_some_and(is_in_c));
    let own = frames.clone().find(|frame| !frame.file.as_deref().is_some_and(is_dependency));
    let frame = own.or_else(|| frames.next())?;
    let Some((file, line)) = frame.file.as_deref().zip(frame.line) else {
        return frame.function.as_ref().map(|function| format!("in {function}"));
    };
    let here = std::env::current_dir().unwrap_or_default();
    Some(format!("at {}:{line}", file.strip_prefix(here).unwrap_or(file).display()))
}
