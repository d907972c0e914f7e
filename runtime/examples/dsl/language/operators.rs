//! Arithmetic, comparison and indexing.

use super::value::{Checked, Value, check_bytes, check_elements, lock};
use std::cmp::Ordering;
use std::sync::Arc;
use std::{mem, ptr};

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

use Operator::*;

const OVERFLOW: &str = "integer overflow";

impl Operator {
    pub fn apply(self, left: &Value, right: &Value) -> Checked<Value> {
        match (left, right) {
            (&Value::Int(left), &Value::Int(right)) => self.on_integers(left, right),
            _ => self.on_others(left, right),
        }
    }

    fn on_integers(self, left: i64, right: i64) -> Checked<Value> {
        let result = match self {
            Add => left.checked_add(right),
            Subtract => left.checked_sub(right),
            Multiply => left.checked_mul(right),
            Divide | Remainder if right == 0 => return Err("division by zero".into()),
            Divide => left.checked_div(right),
            Remainder => Some(left.wrapping_rem(right)),
            _ => return Ok(self.judge(Some(left.cmp(&right)))),
        };
        result.map(Value::Int).ok_or_else(|| OVERFLOW.into())
    }

    fn on_floats(self, left: f64, right: f64) -> Checked<Value> {
        Ok(Value::Float(match self {
            Add => left + right,
            Subtract => left - right,
            Multiply => left * right,
            Divide | Remainder if right == 0.0 => return Err("division by zero".into()),
            Divide => left / right,
            Remainder => left % right,
            _ => return Ok(self.judge(left.partial_cmp(&right))),
        }))
    }

    #[inline(never)]
    fn on_others(self, left: &Value, right: &Value) -> Checked<Value> {
        if let Some((left, right)) = left.as_float().zip(right.as_float()) {
            return self.on_floats(left, right);
        }
        match (self, left, right) {
            (Equal | NotEqual, ..) => Ok(self.judge(is_same(left, right).then_some(Ordering::Equal))),
            (Less | LessOrEqual | Greater | GreaterOrEqual, Value::Text(left), Value::Text(right)) => {
                Ok(self.judge(Some(left.cmp(right))))
            }
            (Add, Value::Text(left), Value::Text(right)) => {
                check_bytes(left.len() + right.len())?;
                Ok([left.as_str(), right].concat().into())
            }
            (Add, Value::List(left), Value::List(right)) => {
                // One lock at a time: the two may be the same list.
                let mut joined = lock(&left.0).clone();
                joined.extend_from_slice(&lock(&right.0));
                check_elements(joined.len())?;
                Ok(Value::list(joined))
            }
            _ => Err(format!("cannot {} {} and {}", self.verb(), left.kind(), right.kind())),
        }
    }

    /// Whether a comparison holds between values in this order, or in none.
    fn judge(self, order: Option<Ordering>) -> Value {
        Value::Bool(match self {
            Less => order.is_some_and(Ordering::is_lt),
            LessOrEqual => order.is_some_and(Ordering::is_le),
            Greater => order.is_some_and(Ordering::is_gt),
            GreaterOrEqual => order.is_some_and(Ordering::is_ge),
            NotEqual => order != Some(Ordering::Equal),
            _ => order == Some(Ordering::Equal),
        })
    }

    fn verb(self) -> &'static str {
        match self {
            Add => "add",
            Subtract => "subtract",
            Multiply => "multiply",
            Divide | Remainder => "divide",
            _ => "compare",
        }
    }
}

/// What can change is equal only to itself, so a comparison never descends into a cycle.
fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Nil, Value::Nil) => true,
        (Value::Bool(left), Value::Bool(right)) => left == right,
        (Value::Text(left), Value::Text(right)) => left == right,
        (Value::Builtin(left), Value::Builtin(right)) => ptr::eq(*left, *right),
        (Value::List(left), Value::List(right)) => Arc::ptr_eq(left, right),
        (Value::Map(left), Value::Map(right)) => Arc::ptr_eq(left, right),
        (Value::Closure(left), Value::Closure(right)) => Arc::ptr_eq(left, right),
        (Value::Channel(left), Value::Channel(right)) => Arc::ptr_eq(left, right),
        _ => false,
    }
}

pub fn negate(value: &Value) -> Checked<Value> {
    match value {
        Value::Int(number) => number.checked_neg().map(Value::Int).ok_or_else(|| OVERFLOW.into()),
        Value::Float(number) => Ok(Value::Float(-number)),
        _ => Err(value.is_not("a number")),
    }
}

pub fn element(container: &Value, index: &Value) -> Checked<Value> {
    match container {
        Value::List(list) => Ok(element_of(&mut lock(&list.0), index)?.clone()),
        Value::Map(map) => Ok(lock(&map.0).get(&index.as_key()?).cloned().unwrap_or(Value::Nil)),
        _ => Err(container.is_not("a list or a map")),
    }
}

pub fn set_element(container: &Value, index: &Value, value: Value) -> Checked<()> {
    let _dropped_after_unlocking = match container {
        Value::List(list) => Some(mem::replace(element_of(&mut lock(&list.0), index)?, value)),
        Value::Map(map) => lock(&map.0).insert(index.as_key()?, value),
        _ => return Err(container.is_not("a list or a map")),
    };
    Ok(())
}

fn element_of<'a>(elements: &'a mut [Value], index: &Value) -> Checked<&'a mut Value> {
    let (index, length) = (index.as_int()?, elements.len());
    let found = usize::try_from(index).ok().and_then(|index| elements.get_mut(index));
    found.ok_or_else(|| format!("index {index} is outside a list of length {length}"))
}
