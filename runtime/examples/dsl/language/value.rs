//! Values, which any goroutine may share.
//!
//! A list, a map or a variable has a lock that is held for one read or write. Under it nothing waits, takes another
//! lock or drops a value, so no script can deadlock on these locks, and std's will do.

use super::ast::FunctionId;
use super::builtins::Builtin;
use super::variable::Variable;
use gmp::chan::{self, Receiver, Sender};
use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The most bytes in a string. A failed allocation would end the host, and doubling gets there in forty steps.
pub const MOST_BYTES: usize = 1 << 28;
/// The most elements in a list, or in a channel's buffer.
pub const MOST_ELEMENTS: usize = 1 << 24;

/// The message of a script error, to which the evaluator adds the position.
pub type Checked<T> = Result<T, String>;

#[derive(Clone)]
pub enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Builtin(&'static Builtin),
    Text(Arc<String>),
    List(Arc<List>),
    Map(Arc<Map>),
    Closure(Arc<Closure>),
    Channel(Arc<Channel>),
}

pub struct List(pub Mutex<Vec<Value>>);

pub struct Map(pub Mutex<BTreeMap<Key, Value>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Int(i64),
    Text(Arc<String>),
}

pub struct Closure {
    pub function: FunctionId,
    pub captures: Vec<Arc<Variable>>,
}

/// It has both ends, so that as in Go only `close` disconnects it.
pub struct Channel {
    pub sender: Sender<Value>,
    pub receiver: Receiver<Value>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn check_bytes(count: usize) -> Checked<()> {
    if count <= MOST_BYTES { Ok(()) } else { Err(format!("a string holds at most {MOST_BYTES} bytes")) }
}

pub fn check_elements(count: usize) -> Checked<()> {
    if count <= MOST_ELEMENTS { Ok(()) } else { Err(format!("a list holds at most {MOST_ELEMENTS} elements")) }
}

impl Value {
    pub fn list(elements: Vec<Value>) -> Self {
        Self::List(Arc::new(List(Mutex::new(elements))))
    }

    pub fn map(entries: BTreeMap<Key, Value>) -> Self {
        Self::Map(Arc::new(Map(Mutex::new(entries))))
    }

    pub fn closure(function: FunctionId, captures: Vec<Arc<Variable>>) -> Self {
        Self::Closure(Arc::new(Closure { function, captures }))
    }

    pub fn channel(capacity: usize) -> Self {
        let (sender, receiver) = chan::bounded(capacity);
        Self::Channel(Arc::new(Channel { sender, receiver }))
    }

    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Builtin(_) | Self::Closure(_) => "a function",
            Self::Channel(_) => "a channel",
        }
    }

    #[cold]
    pub fn is_not(&self, wanted: &str) -> String {
        format!("expected {wanted}, found {}", self.kind())
    }

    pub fn as_int(&self) -> Checked<i64> {
        if let Self::Int(number) = self { Ok(*number) } else { Err(self.is_not("an integer")) }
    }

    pub fn as_text(&self) -> Checked<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.is_not("a string")) }
    }

    pub fn as_list(&self) -> Checked<&List> {
        if let Self::List(list) = self { Ok(list) } else { Err(self.is_not("a list")) }
    }

    pub fn as_map(&self) -> Checked<&Map> {
        if let Self::Map(map) = self { Ok(map) } else { Err(self.is_not("a map")) }
    }

    pub fn as_channel(&self) -> Checked<&Arc<Channel>> {
        if let Self::Channel(channel) = self { Ok(channel) } else { Err(self.is_not("a channel")) }
    }

    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn as_duration(&self) -> Checked<Duration> {
        let seconds = self.as_float().ok_or_else(|| self.is_not("a number of seconds"))?;
        Duration::try_from_secs_f64(seconds).map_err(|_| format!("cannot wait for {seconds:?} seconds"))
    }

    pub fn as_key(&self) -> Checked<Key> {
        match self {
            Self::Int(number) => Ok(Key::Int(*number)),
            Self::Text(text) => Ok(Key::Text(text.clone())),
            _ => Err(self.is_not("an integer or a string as a key")),
        }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Arc::new(text))
    }
}

impl From<Key> for Value {
    fn from(key: Key) -> Self {
        match key {
            Key::Int(number) => Self::Int(number),
            Key::Text(text) => Self::Text(text),
        }
    }
}

/// A value that holds others. Dropping them in the usual way would recurse once for each link of a linked list.
trait Container: Sized {
    fn empty_into(&mut self, pile: &mut Vec<Value>);

    fn empty_if_last(this: Arc<Self>, pile: &mut Vec<Value>) {
        if let Some(mut container) = Arc::into_inner(this) {
            container.empty_into(pile);
        }
    }

    fn dismantle(&mut self) {
        let mut pile = Vec::new();
        self.empty_into(&mut pile);
        while let Some(value) = pile.pop() {
            match value {
                Value::List(list) => Container::empty_if_last(list, &mut pile),
                Value::Map(map) => Container::empty_if_last(map, &mut pile),
                Value::Closure(closure) => Container::empty_if_last(closure, &mut pile),
                Value::Channel(channel) => Container::empty_if_last(channel, &mut pile),
                _ => {}
            }
        }
    }
}

macro_rules! containers {
    ($($type:ident: |$this:ident| $contents:expr;)*) => {$(
        impl Container for $type {
            fn empty_into(&mut self, pile: &mut Vec<Value>) {
                let $this = self;
                pile.extend($contents);
            }
        }

        impl Drop for $type {
            fn drop(&mut self) {
                self.dismantle();
            }
        }
    )*};
}

containers! {
    List: |list| mem::take(&mut *lock(&list.0));
    Map: |map| mem::take(&mut *lock(&map.0)).into_values();
    Closure: |closure| closure.captures.drain(..).filter_map(Arc::into_inner).flat_map(Variable::into_values);
    Channel: |channel| channel.receiver.try_iter();
}
