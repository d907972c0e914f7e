//! What a scheduler is built from.

use crate::fiber::StackSize;
use std::any::Any;
use std::sync::Arc;

pub const DEFAULT_STACK_LIMIT: usize = 1 << 30;

pub struct Settings {
    pub name: String,
    pub procs: usize,
    pub max_threads: usize,
    pub max_goroutines: Option<usize>,
    pub stack_size: StackSize,
    pub stack_limit: usize,
    pub hooks: Hooks,
}

/// It is given the M's index.
pub type Hook = Arc<dyn Fn(usize) + Send + Sync>;

#[derive(Clone, Default)]
pub struct Hooks {
    pub start: Option<Hook>,
    pub stop: Option<Hook>,
    /// What to do about a panic that nobody joins. Only the module that knows of panics looks inside.
    pub panic: Option<Arc<dyn Any + Send + Sync>>,
}

impl std::fmt::Debug for Hooks {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad("..")
    }
}
