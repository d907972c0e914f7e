//! Settings from the environment. An empty variable counts as unset.

use super::invalid;
use std::ffi::OsString;
use std::io;

pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// `parse` is given the value without the space around it. If it refuses, the error says what is `expected`.
pub fn parse<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> io::Result<Option<T>> {
    let parse = |value: OsString| {
        let parsed = value.to_str().and_then(|text| parse(text.trim()));
        parsed.ok_or_else(|| invalid(format!("{name} is {value:?}; it must be {expected}")))
    };
    variable(name).map(parse).transpose()
}
