//! Gives each name a place while the script is parsed, so that running it looks nothing up.

use super::ast::{Block, Function, Global, Place};
use super::builtins;
use super::source::{Error, Position};
use super::value::Value;
use std::collections::HashMap;

#[derive(Default)]
pub struct Scopes<'a> {
    /// The functions that are being parsed, the innermost last.
    functions: Vec<FunctionScope<'a>>,
    globals: Vec<Mention<'a>>,
    global_indices: HashMap<&'a str, usize>,
}

#[derive(Default)]
struct FunctionScope<'a> {
    /// The name in each slot that is in use.
    locals: Vec<&'a str>,
    most_slots: usize,
    captures: Vec<Place>,
}

/// A name that is not local. It may be declared further down.
struct Mention<'a> {
    name: &'a str,
    first_at: Position,
    first_assigned_at: Option<Position>,
    is_declared: bool,
    initial: Option<Value>,
}

impl<'a> Scopes<'a> {
    pub fn enter_function(&mut self) {
        self.functions.push(FunctionScope::default());
    }

    pub fn leave_function(&mut self, parameters: usize, body: Block) -> Function {
        let scope = self.functions.pop().expect("a function was entered");
        Function { parameters, slots: scope.most_slots, captures: scope.captures, body }
    }

    /// A mark for [`forget_since`](Self::forget_since).
    pub fn mark(&mut self) -> usize {
        self.innermost().locals.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        self.innermost().locals.truncate(mark);
    }

    pub fn declare_local(&mut self, name: &'a str) -> usize {
        let scope = self.innermost();
        scope.locals.push(name);
        scope.most_slots = scope.most_slots.max(scope.locals.len());
        scope.locals.len() - 1
    }

    pub fn declare_global(&mut self, name: &'a str, at: Position, initial: Option<Value>) -> Result<Place, Error> {
        let index = self.mention(name, at);
        let global = &mut self.globals[index];
        if global.is_declared {
            return Err(Error::new(at, format!("`{name}` is already declared")));
        }
        (global.is_declared, global.initial) = (true, initial);
        Ok(Place::Global(index))
    }

    pub fn resolve(&mut self, name: &'a str, at: Position) -> Place {
        find(&mut self.functions, name).unwrap_or_else(|| Place::Global(self.mention(name, at)))
    }

    pub fn note_assignment(&mut self, place: Place, at: Position) {
        if let Place::Global(index) = place {
            self.globals[index].first_assigned_at.get_or_insert(at);
        }
    }

    /// What the script has not declared by its end must be built in.
    pub fn into_globals(self) -> Result<Vec<Global>, Error> {
        let settle = |Mention { name, first_at, first_assigned_at, is_declared, initial }| {
            let initial = match (builtins::find(name), first_assigned_at) {
                _ if is_declared => initial,
                (Some(builtin), None) => Some(Value::Builtin(builtin)),
                (Some(_), Some(at)) => return Err(Error::new(at, format!("`{name}` is built in; use `let`"))),
                (None, _) => return Err(Error::new(first_at, format!("`{name}` is not declared"))),
            };
            Ok(Global { name: name.into(), initial })
        };
        self.globals.into_iter().map(settle).collect()
    }

    fn mention(&mut self, name: &'a str, first_at: Position) -> usize {
        *self.global_indices.entry(name).or_insert_with(|| {
            self.globals.push(Mention { name, first_at, first_assigned_at: None, is_declared: false, initial: None });
            self.globals.len() - 1
        })
    }

    fn innermost(&mut self) -> &mut FunctionScope<'a> {
        self.functions.last_mut().expect("a function was entered")
    }
}

/// A local of an outer function is captured by each function on the way in.
fn find(functions: &mut [FunctionScope], name: &str) -> Option<Place> {
    let (scope, outer) = functions.split_last_mut()?;
    if let Some(slot) = scope.locals.iter().rposition(|&local| local == name) {
        return Some(Place::Local(slot));
    }
    let place = find(outer, name)?;
    let index = scope.captures.iter().position(|&known| known == place).unwrap_or_else(|| {
        scope.captures.push(place);
        scope.captures.len() - 1
    });
    Some(Place::Captured(index))
}
