//! The evaluator: plain recursion over the tree, on the goroutine's own stack.
//!
//! What is marked `inline(never)` is kept out of the frames that a script's recursion repeats.

use super::ast::*;
use super::builtins::{Body, Builtin};
use super::host::Script;
use super::operators::{self, Operator};
use super::source::{Error, Position};
use super::value::{Checked, Closure, Value, lock};
use super::variable::Variable;
use super::whereabouts::Note;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::mem;
use std::sync::Arc;

/// Ends runaway recursion well before it has touched all the stack that it may have.
const MOST_CALLS: usize = 1 << 20;

/// Why a goroutine is leaving all its calls.
pub enum Stop {
    Failed(Box<Error>),
    Killed,
}

pub type Run<T> = Result<T, Stop>;

#[cold]
pub fn failure(at: Position, message: impl Into<String>) -> Stop {
    Stop::Failed(Box::new(Error::new(at, message)))
}

/// Gives an error its position.
pub trait At<T> {
    fn at(self, at: Position) -> Run<T>;
}

impl<T> At<T> for Checked<T> {
    fn at(self, at: Position) -> Run<T> {
        self.map_err(|message| failure(at, message))
    }
}

/// How a statement ends.
pub enum Flow {
    Next,
    Break,
    Continue,
    Return(Value),
}

/// One goroutine's state.
pub struct Interpreter<'a> {
    pub script: &'a Arc<Script>,
    pub note: &'a Note,
    program: &'a Program,
    /// The locals of all calls in progress.
    slots: Vec<Slot>,
    calls: usize,
    deferred: Vec<ReadyCall>,
}

/// A local needs no lock and no count until a closure captures it.
enum Slot {
    Own(Value),
    Shared(Arc<Variable>),
}

/// One call in progress.
pub struct Frame<'a> {
    base: usize,
    captures: &'a [Arc<Variable>],
}

/// A call whose arguments have been evaluated, for `go` or `defer`.
pub struct ReadyCall {
    pub at: Position,
    pub callee: Value,
    pub arguments: Vec<Value>,
}

/// Goes one level down the tree, on a further stack segment if need be.
#[inline(always)]
fn descend<T>(at: Position, level: impl FnOnce() -> Run<T>) -> Run<T> {
    gmp::stack::try_grow(level).unwrap_or_else(|exhausted| Err(too_deep(at, exhausted)))
}

#[cold]
fn too_deep(at: Position, limit: impl Display) -> Stop {
    failure(at, format!("the recursion is too deep: {limit}"))
}

impl<'a> Interpreter<'a> {
    pub fn new(script: &'a Arc<Script>, note: &'a Note) -> Self {
        Self { script, note, program: &script.program, slots: Vec::new(), calls: 0, deferred: Vec::new() }
    }
}

/// Statements.
impl Interpreter<'_> {
    pub fn block(&mut self, frame: &Frame, block: &Block) -> Run<Flow> {
        descend(block.at, || {
            for statement in &block.statements {
                match self.statement(frame, statement)? {
                    Flow::Next => {}
                    jump => return Ok(jump),
                }
            }
            Ok(Flow::Next)
        })
    }

    fn statement(&mut self, frame: &Frame, statement: &Statement) -> Run<Flow> {
        match statement {
            Statement::Evaluate(expression) => drop(self.evaluate(frame, *expression)?),
            Statement::Let(place, value) => self.run_let(frame, *place, *value)?,
            Statement::LetFunction(slot, function) => self.run_let_function(frame, *slot, *function),
            Statement::Assign(assignment) => self.assign(frame, assignment)?,
            Statement::Go(call) => self.go(frame, call)?,
            Statement::Defer(call) => self.defer(frame, call)?,
            Statement::Send(send) => self.send(frame, send)?,
            Statement::If(branches, otherwise) => return self.run_if(frame, branches, otherwise.as_ref()),
            Statement::While(condition, body) => return self.run_while(frame, *condition, body),
            Statement::For(walk) => return self.run_for(frame, walk),
            Statement::Select(select) => return self.select(frame, select),
            Statement::Break => return Ok(Flow::Break),
            Statement::Continue => return Ok(Flow::Continue),
            Statement::Return(None) => return Ok(Flow::Return(Value::Nil)),
            Statement::Return(Some(value)) => return self.evaluate(frame, *value).map(Flow::Return),
        }
        Ok(Flow::Next)
    }

    fn run_if(&mut self, frame: &Frame, branches: &[(ExpressionId, Block)], otherwise: Option<&Block>) -> Run<Flow> {
        for (condition, body) in branches {
            if self.evaluate(frame, *condition)?.is_true() {
                return self.block(frame, body);
            }
        }
        otherwise.map_or(Ok(Flow::Next), |body| self.block(frame, body))
    }

    #[inline(never)]
    fn run_while(&mut self, frame: &Frame, condition: ExpressionId, body: &Block) -> Run<Flow> {
        self.repeat(frame, body, |this| Ok(this.evaluate(frame, condition)?.is_true()))
    }

    #[inline(never)]
    fn run_for(&mut self, frame: &Frame, walk: &For) -> Run<Flow> {
        let subject = self.evaluate(frame, walk.subject)?;
        if let Some(end) = walk.range_end {
            let mut range = subject.as_int().at(walk.at)?..self.evaluate(frame, end)?.as_int().at(walk.at)?;
            return self.for_each(frame, walk, |_| Ok(range.next().map(Value::Int)));
        }
        // A copy, since the body or another goroutine may change the original.
        let elements = match &subject {
            Value::Channel(channel) => return self.for_each(frame, walk, |this| this.receive(walk.at, channel)),
            Value::List(list) => lock(&list.0).clone(),
            Value::Map(map) => lock(&map.0).keys().cloned().map(Value::from).collect(),
            other => return Err(failure(walk.at, other.is_not("a range, a list, a map or a channel"))),
        };
        let mut elements = elements.into_iter();
        self.for_each(frame, walk, |_| Ok(elements.next()))
    }

    fn for_each(&mut self, frame: &Frame, walk: &For, mut next: impl FnMut(&Self) -> Run<Option<Value>>) -> Run<Flow> {
        self.repeat(frame, &walk.body, |this| {
            let Some(element) = next(this)? else { return Ok(false) };
            this.declare(frame, walk.slot, element);
            Ok(true)
        })
    }

    fn repeat(&mut self, frame: &Frame, body: &Block, mut goes_on: impl FnMut(&mut Self) -> Run<bool>) -> Run<Flow> {
        while goes_on(self)? {
            match self.block(frame, body)? {
                Flow::Next | Flow::Continue => self.checkpoint()?,
                Flow::Break => break,
                returned @ Flow::Return(_) => return Ok(returned),
            }
        }
        Ok(Flow::Next)
    }
}

/// Variables.
impl<'a> Interpreter<'a> {
    /// Makes a new variable: closures that captured the slot's last one keep that.
    pub fn declare(&mut self, frame: &Frame, slot: usize, value: Value) {
        self.slots[frame.base + slot] = Slot::Own(value);
    }

    #[inline(never)]
    fn run_let(&mut self, frame: &Frame, place: Place, value: ExpressionId) -> Run<()> {
        let value = self.evaluate(frame, value)?;
        match place {
            Place::Local(slot) => self.declare(frame, slot, value),
            _ => self.write(frame, place, value),
        }
        Ok(())
    }

    #[inline(never)]
    fn run_let_function(&mut self, frame: &Frame, slot: usize, function: FunctionId) {
        self.slots[frame.base + slot] = Slot::Shared(Arc::default());
        let closure = self.close_over(frame, function);
        self.write(frame, Place::Local(slot), closure);
    }

    #[inline(never)]
    fn assign(&mut self, frame: &Frame, assignment: &Assignment) -> Run<()> {
        let &Assignment { at, operator, .. } = assignment;
        let mut value = self.evaluate(frame, assignment.value)?;
        match assignment.target {
            Target::Variable(place) => {
                if let Some(operator) = operator {
                    value = operator.apply(&self.read(frame, place, at)?, &value).at(at)?;
                }
                self.write(frame, place, value);
                Ok(())
            }
            Target::Element(container, index) => {
                let (container, index) = (self.evaluate(frame, container)?, self.evaluate(frame, index)?);
                if let Some(operator) = operator {
                    value = operator.apply(&operators::element(&container, &index).at(at)?, &value).at(at)?;
                }
                operators::set_element(&container, &index, value).at(at)
            }
        }
    }

    fn read(&self, frame: &Frame, place: Place, at: Position) -> Run<Value> {
        let variable = match place {
            Place::Local(slot) => match &self.slots[frame.base + slot] {
                Slot::Own(value) => return Ok(value.clone()),
                Slot::Shared(variable) => variable,
            },
            Place::Captured(index) => &*frame.captures[index],
            Place::Global(index) => &self.script.globals[index],
        };
        variable.get().map(Cow::into_owned).ok_or_else(|| self.unset(place, at))
    }

    #[cold]
    fn unset(&self, place: Place, at: Position) -> Stop {
        let Place::Global(index) = place else { unreachable!("a local is set where it is declared") };
        failure(at, format!("`{}` is used before its `let`", self.program.globals[index].name))
    }

    fn write(&mut self, frame: &Frame, place: Place, value: Value) {
        match place {
            Place::Local(slot) => match &mut self.slots[frame.base + slot] {
                Slot::Own(own) => *own = value,
                Slot::Shared(variable) => variable.set(value),
            },
            Place::Captured(index) => frame.captures[index].set(value),
            Place::Global(index) => self.script.globals[index].set(value),
        }
    }

    #[inline(never)]
    fn close_over(&mut self, frame: &Frame, function: FunctionId) -> Value {
        let captures = self.program.functions[function].captures.iter().map(|&place| match place {
            Place::Local(slot) => self.slots[frame.base + slot].share(),
            Place::Captured(index) => frame.captures[index].clone(),
            Place::Global(_) => unreachable!("globals are not captured"),
        });
        Value::closure(function, captures.collect())
    }

    /// Borrows a global or captured value. A copy would write its count, which all cores would then fight over.
    fn borrow<'b>(&mut self, frame: &Frame<'b>, id: ExpressionId) -> Run<Cow<'b, Value>>
    where
        'a: 'b,
    {
        let borrowed = match self.program.expressions[id].kind {
            Kind::Variable(Place::Global(index)) => self.script.globals[index].get(),
            Kind::Variable(Place::Captured(index)) => frame.captures[index].get(),
            _ => None,
        };
        borrowed.map_or_else(|| self.evaluate(frame, id).map(Cow::Owned), Ok)
    }
}

impl Slot {
    fn share(&mut self) -> Arc<Variable> {
        let variable = match mem::replace(self, Slot::Own(Value::Nil)) {
            Slot::Own(value) => Arc::new(Variable::new(Some(value))),
            Slot::Shared(variable) => variable,
        };
        *self = Slot::Shared(variable.clone());
        variable
    }
}

/// Expressions.
impl Interpreter<'_> {
    pub fn evaluate(&mut self, frame: &Frame, id: ExpressionId) -> Run<Value> {
        let &Expression { at, ref kind } = &self.program.expressions[id];
        match kind {
            Kind::Constant(value) => Ok(value.clone()),
            Kind::Variable(place) => self.read(frame, *place, at),
            _ => descend(at, || match kind {
                Kind::Binary(operator, left, right) => self.binary(frame, at, *operator, *left, *right),
                Kind::Call(call) => self.call(frame, call),
                _ => self.evaluate_other(frame, at, kind),
            }),
        }
    }

    fn binary(
        &mut self,
        frame: &Frame,
        at: Position,
        operator: Operator,
        left: ExpressionId,
        right: ExpressionId,
    ) -> Run<Value> {
        operator.apply(&self.evaluate(frame, left)?, &self.evaluate(frame, right)?).at(at)
    }

    #[inline(never)]
    fn evaluate_other(&mut self, frame: &Frame, at: Position, kind: &Kind) -> Run<Value> {
        match *kind {
            Kind::List(ref elements) => self.evaluate_all(frame, elements).map(Value::list),
            Kind::Map(ref entries) => self.evaluate_map(frame, entries),
            Kind::Closure(function) => Ok(self.close_over(frame, function)),
            Kind::Not(operand) => Ok(Value::Bool(!self.evaluate(frame, operand)?.is_true())),
            Kind::Negate(operand) => operators::negate(&self.evaluate(frame, operand)?).at(at),
            Kind::Receive(channel) => {
                let channel = self.borrow(frame, channel)?;
                Ok(self.receive(at, channel.as_channel().at(at)?)?.unwrap_or(Value::Nil))
            }
            Kind::And(left, right) | Kind::Or(left, right) => {
                let left = self.evaluate(frame, left)?;
                let is_decided = left.is_true() == matches!(kind, Kind::Or(..));
                if is_decided { Ok(left) } else { self.evaluate(frame, right) }
            }
            Kind::Element(container, index) => {
                operators::element(&*self.borrow(frame, container)?, &self.evaluate(frame, index)?).at(at)
            }
            Kind::Constant(_) | Kind::Variable(_) | Kind::Binary(..) | Kind::Call(_) => unreachable!("see `evaluate`"),
        }
    }

    fn evaluate_all(&mut self, frame: &Frame, expressions: &[ExpressionId]) -> Run<Vec<Value>> {
        expressions.iter().map(|&id| self.evaluate(frame, id)).collect()
    }

    #[inline(never)]
    fn evaluate_map(&mut self, frame: &Frame, entries: &[(ExpressionId, ExpressionId)]) -> Run<Value> {
        let mut map = BTreeMap::new();
        for &(key, value) in entries {
            let key = self.evaluate(frame, key)?.as_key().at(self.program.expressions[key].at)?;
            map.insert(key, self.evaluate(frame, value)?);
        }
        Ok(Value::map(map))
    }
}

/// Calls.
impl Interpreter<'_> {
    #[inline(never)]
    fn call(&mut self, frame: &Frame, call: &Call) -> Run<Value> {
        let (callee, base) = (self.borrow(frame, call.callee)?, self.slots.len());
        for &argument in &call.arguments {
            let argument = self.evaluate(frame, argument)?;
            self.slots.push(Slot::Own(argument));
        }
        self.enter(call.at, &callee, base)
    }

    pub fn prepare(&mut self, frame: &Frame, call: &Call) -> Run<ReadyCall> {
        let callee = self.evaluate(frame, call.callee)?;
        Ok(ReadyCall { at: call.at, callee, arguments: self.evaluate_all(frame, &call.arguments)? })
    }

    pub fn complete(&mut self, call: ReadyCall) -> Run<Value> {
        let base = self.slots.len();
        self.slots.extend(call.arguments.into_iter().map(Slot::Own));
        self.enter(call.at, &call.callee, base)
    }

    /// The arguments are in the slots from `base` on.
    fn enter(&mut self, at: Position, callee: &Value, base: usize) -> Run<Value> {
        match callee {
            Value::Closure(closure) => self.enter_closure(at, closure, base),
            Value::Builtin(builtin) => self.enter_builtin(at, builtin, base),
            other => Err(failure(at, other.is_not("a function"))),
        }
    }

    fn enter_closure(&mut self, at: Position, closure: &Closure, base: usize) -> Run<Value> {
        let function = &self.program.functions[closure.function];
        if self.slots.len() - base != function.parameters {
            return Err(wrong_count(at, "the function", self.slots.len() - base, function.parameters));
        }
        if self.calls == MOST_CALLS {
            return Err(too_deep(at, format_args!("{MOST_CALLS} calls are in progress")));
        }
        self.checkpoint()?;
        self.calls += 1;
        self.slots.resize_with(base + function.slots, || Slot::Own(Value::Nil));
        let deferred_before = self.deferred.len();
        let mut result = self.block(&Frame { base, captures: &closure.captures }, &function.body);
        if self.deferred.len() > deferred_before {
            self.run_deferred(deferred_before, &mut result);
        }
        self.slots.truncate(base);
        self.calls -= 1;
        Ok(if let Flow::Return(value) = result? { value } else { Value::Nil })
    }

    #[inline(never)]
    fn enter_builtin(&mut self, at: Position, builtin: &Builtin, base: usize) -> Run<Value> {
        let arguments = self.slots.drain(base..).map(|slot| match slot {
            Slot::Own(value) => value,
            Slot::Shared(_) => unreachable!("nothing has captured an argument yet"),
        });
        let (arguments, arity) = (Vec::from_iter(arguments), &builtin.arity);
        if !arity.contains(&arguments.len()) {
            let nearest = arguments.len().clamp(*arity.start(), *arity.end());
            return Err(wrong_count(at, &format!("`{}`", builtin.name), arguments.len(), nearest));
        }
        match builtin.body {
            Body::Pure(body) => body(&arguments).at(at),
            Body::Host(body) => body(self, at, &arguments),
        }
    }

    #[inline(never)]
    fn defer(&mut self, frame: &Frame, call: &Call) -> Run<()> {
        let call = self.prepare(frame, call)?;
        self.deferred.push(call);
        Ok(())
    }

    /// Runs the calls after the first `keep`, the latest first.
    #[inline(never)]
    fn run_deferred(&mut self, keep: usize, result: &mut Run<Flow>) {
        // A kill is sticky, and would end each call at its first checkpoint.
        let _whole = gmp::defer_kill();
        for call in self.deferred.split_off(keep).into_iter().rev() {
            // The call may never return, and the host must hear of the error all the same.
            if let Err(Stop::Failed(error)) = result {
                self.script.fail(error);
            }
            if let (Err(stop), true) = (self.complete(call), result.is_ok()) {
                *result = Err(stop);
            }
        }
    }
}

#[cold]
fn wrong_count(at: Position, callee: &str, given: usize, wanted: usize) -> Stop {
    failure(at, format!("{callee} takes {wanted} argument{}, not {given}", if wanted == 1 { "" } else { "s" }))
}
