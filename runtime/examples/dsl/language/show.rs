//! Values as text, for `print` and `str`.

use super::value::{Checked, Value, check_bytes, lock};
use std::sync::Arc;

/// Deeper containers are elided, as is one inside itself.
const MOST_DEPTH: usize = 16;

/// The values with spaces between them. Strings are quoted only inside a container.
pub fn show(values: &[Value]) -> Checked<String> {
    let mut printer = Printer::default();
    for (index, value) in values.iter().enumerate() {
        printer.write(if index == 0 { "" } else { " " })?;
        printer.value(value)?;
    }
    Ok(printer.text)
}

#[derive(Default)]
struct Printer {
    text: String,
    /// The addresses of the containers that are being printed.
    open: Vec<usize>,
}

/// An element, with its key if it is in a map.
type Entry = (Option<Value>, Value);

impl Printer {
    fn value(&mut self, value: &Value) -> Checked<()> {
        match value {
            Value::Nil => self.write("nil"),
            Value::Bool(truth) => self.write(&truth.to_string()),
            Value::Int(number) => self.write(&number.to_string()),
            Value::Float(number) => self.write(&format!("{number:?}")),
            Value::Text(text) if self.open.is_empty() => self.write(text),
            Value::Text(text) => self.write(&format!("{text:?}")),
            Value::Builtin(_) | Value::Closure(_) => self.write("<function>"),
            Value::Channel(_) => self.write("<channel>"),
            Value::List(list) => self.container(["[", "]"], Arc::as_ptr(list).addr(), || {
                lock(&list.0).iter().map(|element| (None, element.clone())).collect()
            }),
            Value::Map(map) => self.container(["{", "}"], Arc::as_ptr(map).addr(), || {
                lock(&map.0).iter().map(|(key, element)| (Some(key.clone().into()), element.clone())).collect()
            }),
        }
    }

    /// It prints from a copy, so that it holds no lock while it takes an element's.
    fn container(&mut self, brackets: [&str; 2], address: usize, copy: impl FnOnce() -> Vec<Entry>) -> Checked<()> {
        if self.open.len() == MOST_DEPTH || self.open.contains(&address) {
            return self.write(&brackets.join("..."));
        }
        self.open.push(address);
        self.write(brackets[0])?;
        for (index, (key, element)) in copy().iter().enumerate() {
            self.write(if index == 0 { "" } else { ", " })?;
            if let Some(key) = key {
                self.value(key)?;
                self.write(": ")?;
            }
            self.value(element)?;
        }
        self.open.pop();
        self.write(brackets[1])
    }

    fn write(&mut self, text: &str) -> Checked<()> {
        check_bytes(self.text.len() + text.len())?;
        self.text.push_str(text);
        Ok(())
    }
}
