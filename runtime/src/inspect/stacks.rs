//! Call stacks of parked goroutines, as their authors would recognise them.

use crate::sched::{LastWait, Task};
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::without_provenance_mut;
use std::sync::Arc;

/// The most return addresses that are taken from one stack.
const DEPTH: usize = 256;

/// A call on a goroutine's stack. See [`Entry::stack`](super::Entry::stack).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The return address. Calls that were inlined into one function share it.
    pub address: usize,
    /// The function, unless the program has been stripped.
    pub function: Option<String>,
    /// Its source file, if the program has debug information.
    pub file: Option<PathBuf>,
    /// The line of the call there.
    pub line: Option<u32>,
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.function {
            Some(function) => f.write_str(function)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        let place = self.file.as_ref().zip(self.line);
        place.map_or(Ok(()), |(file, line)| write!(f, " at {}:{line}", file.display()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Author {
    Runtime,
    /// The standard library and the context switch, which work for whoever calls them.
    Library,
    User,
}

impl Frame {
    /// Whether it is neither gmp's nor the standard library's.
    pub(crate) fn is_users(&self) -> bool {
        self.author() == Author::User
    }

    /// With line tables alone an inlined function's name has no path, and without them there is no file.
    fn author(&self) -> Author {
        let function = self.function.as_deref().unwrap_or("").trim_start_matches(['<', '&']);
        let krate = function.split("::").next().unwrap_or(function);
        let file = self.file.as_deref().unwrap_or(Path::new(""));
        let own_sources = Path::new(file!()).ancestors().nth(2).filter(|sources| sources.ends_with("src"));
        let is_in = |sources: &Path| file.ancestors().any(|above| above.ends_with(sources));
        if krate == "gmp" || own_sources.is_some_and(is_in) {
            Author::Runtime
        } else if ["std", "core", "alloc", "__rust_try"].contains(&krate)
            || function.starts_with("context::context::")
            || file.starts_with("/rustc")
            // Where the standard library's sources are installed, the compiler names those instead.
            || is_in(Path::new("rustlib/src/rust/library"))
            || file.iter().any(|folder| folder.as_encoded_bytes().starts_with(b"context-3."))
        {
            Author::Library
        } else {
            Author::User
        }
    }
}

pub struct Stack {
    pub frames: Vec<Frame>,
    /// It is deeper than what was taken.
    pub is_cut: bool,
}

/// Equal stacks come out as one `Arc`, and each address is looked up once.
pub struct Stacks {
    addresses: Vec<usize>,
    known: HashMap<Vec<usize>, Arc<Stack>>,
    symbols: HashMap<usize, Vec<Frame>>,
}

impl Stacks {
    pub fn new() -> Self {
        Self { addresses: Vec::with_capacity(DEPTH), known: HashMap::new(), symbols: HashMap::new() }
    }

    /// The stack and the wait that it is in, if the goroutine is parked.
    pub fn take(&mut self, goroutine: &Task) -> Option<(Arc<Stack>, Option<LastWait>)> {
        self.addresses.clear();
        let wait = goroutine.walk(&mut self.addresses)?;
        if !self.known.contains_key(&self.addresses) {
            let stack = Arc::new(self.resolve());
            self.known.insert(self.addresses.clone(), stack);
        }
        Some((self.known[&self.addresses].clone(), wait))
    }

    /// For return addresses that were taken in another way, innermost first.
    pub fn of_addresses(&mut self, addresses: &[usize]) -> Stack {
        self.addresses.clear();
        self.addresses.extend(addresses);
        self.resolve()
    }

    fn resolve(&mut self) -> Stack {
        let mut all = Vec::new();
        for &address in &self.addresses {
            all.extend_from_slice(self.symbols.entry(address).or_insert_with(|| calls_at(address)));
        }
        let is_cut = self.addresses.len() == self.addresses.capacity();
        // Below the runtime's first frame is only the stub that started the fiber.
        if !is_cut && let Some(first) = all.iter().rposition(|frame| frame.author() == Author::Runtime) {
            all.truncate(first);
        }
        let mut caller = Author::Runtime;
        let is_shown = |frame: &Frame| {
            caller = Some(frame.author()).filter(|&author| author != Author::Library).unwrap_or(caller);
            caller == Author::User
        };
        let mut frames = Vec::from_iter(all.into_iter().rev().filter(is_shown));
        frames.reverse();
        Stack { frames, is_cut }
    }
}

/// Innermost first.
fn calls_at(address: usize) -> Vec<Frame> {
    let mut calls = Vec::new();
    backtrace::resolve(without_provenance_mut(address), |symbol| {
        let (function, file) = (symbol.name().map(|name| format!("{name:#}")), symbol.filename().map(Path::to_owned));
        calls.push(Frame { address, function, file, line: symbol.lineno() });
    });
    if calls.is_empty() {
        calls.push(Frame { address, function: None, file: None, line: None });
    }
    calls
}
