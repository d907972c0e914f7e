//! The functions that the host gives to scripts.

use super::eval::{At, Interpreter, Run};
use super::show::show;
use super::source::Position;
use super::value::{Checked, MOST_BYTES, MOST_ELEMENTS, Value, check_bytes, check_elements, lock};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;
use std::path::Path;

pub struct Builtin {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub body: Body,
}

/// It is called with a number of arguments that is within the arity.
pub enum Body {
    Pure(fn(&[Value]) -> Checked<Value>),
    /// It may wait, or look outside the script.
    Host(fn(&Interpreter, Position, &[Value]) -> Run<Value>),
}

use Body::{Host, Pure};

const fn builtin(name: &'static str, arity: RangeInclusive<usize>, body: Body) -> Builtin {
    Builtin { name, arity, body }
}

static BUILTINS: &[Builtin] = &[
    builtin("str", 1..=1, Pure(|values| show(values).map(Value::from))),
    builtin("int", 1..=1, Pure(int)),
    builtin("float", 1..=1, Pure(float)),
    builtin("len", 1..=1, Pure(len)),
    builtin("push", 2..=2, Pure(push)),
    builtin("pop", 1..=1, Pure(pop)),
    builtin("remove", 2..=2, Pure(remove)),
    builtin("words", 1..=1, Pure(words)),
    builtin("error", 1..=usize::MAX, Pure(|values| Err(show(values)?))),
    builtin("chan", 0..=1, Pure(chan)),
    builtin("close", 1..=1, Pure(close)),
    builtin("sleep", 1..=1, Host(sleep)),
    builtin("print", 0..=usize::MAX, Host(print)),
    builtin("args", 0..=0, Host(args)),
    builtin("read_file", 1..=1, Host(read_file)),
    builtin("list_files", 1..=1, Host(list_files)),
];

pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}

fn int(arguments: &[Value]) -> Checked<Value> {
    let number = match &arguments[0] {
        Value::Int(number) => Some(*number),
        Value::Float(number) => (i64::MIN as f64..i64::MAX as f64).contains(number).then_some(*number as i64),
        Value::Text(text) => text.trim().parse().ok(),
        other => return Err(other.is_not("a number or a string")),
    };
    number.map(Value::Int).ok_or_else(|| cannot_convert(arguments, "an integer"))
}

fn float(arguments: &[Value]) -> Checked<Value> {
    let number = match &arguments[0] {
        Value::Text(text) => text.trim().parse().ok(),
        other => Some(other.as_float().ok_or_else(|| other.is_not("a number or a string"))?),
    };
    number.map(Value::Float).ok_or_else(|| cannot_convert(arguments, "a float"))
}

fn cannot_convert(value: &[Value], wanted: &str) -> String {
    format!("cannot make {wanted} of `{:.40}`", show(value).unwrap_or_default())
}

fn len(arguments: &[Value]) -> Checked<Value> {
    let length = match &arguments[0] {
        Value::Text(text) => text.chars().count(),
        Value::List(list) => lock(&list.0).len(),
        Value::Map(map) => lock(&map.0).len(),
        Value::Channel(channel) => channel.receiver.len(),
        other => return Err(other.is_not("a string, a list, a map or a channel")),
    };
    Ok(Value::Int(length as i64))
}

fn push(arguments: &[Value]) -> Checked<Value> {
    let mut elements = lock(&arguments[0].as_list()?.0);
    check_elements(elements.len() + 1)?;
    elements.push(arguments[1].clone());
    Ok(Value::Nil)
}

fn pop(arguments: &[Value]) -> Checked<Value> {
    lock(&arguments[0].as_list()?.0).pop().ok_or_else(|| "the list is empty".into())
}

fn remove(arguments: &[Value]) -> Checked<Value> {
    Ok(lock(&arguments[0].as_map()?.0).remove(&arguments[1].as_key()?).unwrap_or(Value::Nil))
}

fn words(arguments: &[Value]) -> Checked<Value> {
    let words = arguments[0].as_text()?.split_whitespace();
    check_elements(words.clone().count())?;
    Ok(Value::list(words.map(|word| word.to_owned().into()).collect()))
}

fn chan(arguments: &[Value]) -> Checked<Value> {
    let capacity = arguments.first().map_or(Ok(0), Value::as_int)?;
    match usize::try_from(capacity) {
        Ok(capacity @ ..=MOST_ELEMENTS) => Ok(Value::channel(capacity)),
        _ => Err(format!("a channel's capacity is from 0 to {MOST_ELEMENTS}, not {capacity}")),
    }
}

fn close(arguments: &[Value]) -> Checked<Value> {
    let was_open = arguments[0].as_channel()?.sender.close();
    if was_open { Ok(Value::Nil) } else { Err("the channel is already closed".into()) }
}

fn sleep(interpreter: &Interpreter, at: Position, arguments: &[Value]) -> Run<Value> {
    let duration = arguments[0].as_duration().at(at)?;
    interpreter.wait(at, || gmp::sleep(duration))?;
    Ok(Value::Nil)
}

fn print(interpreter: &Interpreter, at: Position, arguments: &[Value]) -> Run<Value> {
    let line = show(arguments).at(at)? + "\n";
    let written = interpreter.wait(at, || {
        // Behind a full pipe the others wait here without a thread, and can be stopped.
        let _turn = interpreter.script.output.lock();
        gmp::blocking(|| io::stdout().write_all(line.as_bytes()))
    })?;
    written.map(|()| Value::Nil).map_err(|error| format!("cannot print: {error}")).at(at)
}

fn args(interpreter: &Interpreter, _: Position, _: &[Value]) -> Run<Value> {
    Ok(Value::list(interpreter.script.options.arguments.iter().cloned().map(Value::from).collect()))
}

fn read_file(interpreter: &Interpreter, at: Position, arguments: &[Value]) -> Run<Value> {
    let bytes = on_disk(interpreter, at, &arguments[0], |path| {
        let mut bytes = Vec::new();
        File::open(path)?.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    })?;
    check_bytes(bytes.len()).at(at)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned().into())
}

/// The files under a folder in order of name, or a file itself.
fn list_files(interpreter: &Interpreter, at: Position, arguments: &[Value]) -> Run<Value> {
    let files = on_disk(interpreter, at, &arguments[0], |root| {
        let (mut files, mut pending) = (Vec::new(), vec![(root.to_owned(), fs::metadata(root)?.file_type())]);
        while let Some((path, kind)) = pending.pop() {
            // A link could lead in a circle and a pipe might never end, so those count only as the root.
            if kind.is_dir() {
                for entry in fs::read_dir(path)? {
                    pending.push(entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)))?);
                }
            } else if kind.is_file() || path == root {
                files.push(path);
            }
        }
        files.sort();
        Ok(files)
    })?;
    Ok(Value::list(files.iter().map(|path| path.to_string_lossy().into_owned().into()).collect()))
}

/// Makes calls that block in the kernel, while the script's other goroutines go on.
fn on_disk<T>(interpreter: &Interpreter, at: Position, path: &Value, action: fn(&Path) -> io::Result<T>) -> Run<T> {
    let path = path.as_text().at(at)?;
    let result = interpreter.wait(at, || {
        let _permit = interpreter.script.disk.acquire();
        gmp::blocking(|| action(Path::new(path)))
    })?;
    result.map_err(|error| format!("cannot read {path}: {error}")).at(at)
}
