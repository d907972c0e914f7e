//! A parsed script. Names have become slots, and nothing here is written while the script runs.

use super::operators::Operator;
use super::source::Position;
use super::value::Value;

pub struct Program {
    /// Expressions refer to each other by index, so that dropping a chain of any length takes no recursion.
    pub expressions: Vec<Expression>,
    pub functions: Vec<Function>,
    pub globals: Vec<Global>,
    /// The function that is the script's top level.
    pub main: FunctionId,
}

pub type ExpressionId = usize;
pub type FunctionId = usize;

pub struct Global {
    pub name: String,
    /// Built-in and top-level functions are there from the start.
    pub initial: Option<Value>,
}

pub struct Function {
    /// They take the first slots.
    pub parameters: usize,
    pub slots: usize,
    /// Where the enclosing function has each variable that this one captures.
    pub captures: Vec<Place>,
    pub body: Block,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Local(usize),
    Captured(usize),
    Global(usize),
}

pub struct Block {
    pub at: Position,
    pub statements: Vec<Statement>,
}

pub enum Statement {
    Evaluate(ExpressionId),
    Let(Place, ExpressionId),
    /// A function that may capture its own name.
    LetFunction(usize, FunctionId),
    Assign(Assignment),
    If(Vec<(ExpressionId, Block)>, Option<Block>),
    While(ExpressionId, Block),
    For(For),
    Break,
    Continue,
    Return(Option<ExpressionId>),
    Go(Call),
    Defer(Call),
    Send(Send),
    Select(Select),
}

pub struct Assignment {
    pub at: Position,
    pub target: Target,
    /// The `+` of `+=`.
    pub operator: Option<Operator>,
    pub value: ExpressionId,
}

pub enum Target {
    Variable(Place),
    Element(ExpressionId, ExpressionId),
}

pub struct For {
    pub at: Position,
    pub slot: usize,
    /// What to walk, or the start of a range.
    pub subject: ExpressionId,
    pub range_end: Option<ExpressionId>,
    pub body: Block,
}

pub struct Send {
    pub at: Position,
    pub channel: ExpressionId,
    pub value: ExpressionId,
}

pub struct Select {
    pub at: Position,
    pub cases: Vec<(Case, Block)>,
    pub fallback: Option<(Fallback, Block)>,
}

pub enum Case {
    Send(Send),
    Receive { at: Position, channel: ExpressionId, slot: Option<usize> },
}

pub enum Fallback {
    Default,
    Timeout(Position, ExpressionId),
}

#[derive(Clone)]
pub struct Call {
    pub at: Position,
    pub callee: ExpressionId,
    pub arguments: Vec<ExpressionId>,
}

pub struct Expression {
    pub at: Position,
    pub kind: Kind,
}

pub enum Kind {
    Constant(Value),
    Variable(Place),
    List(Vec<ExpressionId>),
    Map(Vec<(ExpressionId, ExpressionId)>),
    Closure(FunctionId),
    Not(ExpressionId),
    Negate(ExpressionId),
    Receive(ExpressionId),
    And(ExpressionId, ExpressionId),
    Or(ExpressionId, ExpressionId),
    Binary(Operator, ExpressionId, ExpressionId),
    Element(ExpressionId, ExpressionId),
    Call(Call),
}
