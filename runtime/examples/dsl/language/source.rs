//! A script's text, and messages that point into it.

use std::path::Path;
use std::{fs, io};
use unicode_width::UnicodeWidthStr;

/// A byte offset into the text.
pub type Position = usize;

/// What is wrong with a script, and where.
#[derive(Clone)]
pub struct Error {
    pub at: Position,
    pub message: String,
}

impl Error {
    pub fn new(at: Position, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

pub struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n");
        Self { name: printable(name), text }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let name = path.to_string_lossy();
        let bytes = fs::read(path)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot read {}: {error}", printable(&name))))?;
        let text = str::from_utf8(&bytes).map_err(|error| {
            let valid = Self::new(&name, &String::from_utf8_lossy(&bytes[..error.valid_up_to()]));
            let place = valid.place(valid.text.len());
            io::Error::new(io::ErrorKind::InvalidData, format!("{place}: this is not UTF-8; save the script as UTF-8"))
        })?;
        Ok(Self::new(&name, text))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `file:line:column`, where a column is a character.
    pub fn place(&self, at: Position) -> String {
        let line = self.text[..at].matches('\n').count() + 1;
        format!("{}:{line}:{}", self.name, self.line_around(at).0.chars().count() + 1)
    }

    /// The place and the message, then the line with a caret under it.
    pub fn point(&self, at: Position, message: &str) -> String {
        /// How many characters of a long line are shown on each side.
        const REACH: usize = 100;
        let (before, after) = self.line_around(at);
        let before = match before.char_indices().nth_back(REACH) {
            Some((cut, _)) => format!("...{}", printable(&before[cut..])),
            None => printable(before),
        };
        let after = match after.char_indices().nth(REACH) {
            Some((cut, _)) => format!("{}...", printable(&after[..cut])),
            None => printable(after),
        };
        let (place, message, indent) = (self.place(at), printable(message), " ".repeat(before.width()));
        format!("{place}: {message}\n    {before}{after}\n    {indent}^\n")
    }

    fn line_around(&self, at: Position) -> (&str, &str) {
        let (before, after) = self.text.split_at(at);
        (before.rsplit('\n').next().unwrap_or_default(), after.split('\n').next().unwrap_or_default())
    }
}

/// Spells out what a terminal would obey, and gives a tab a known width.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match character {
            '\t' => shown.push_str("    "),
            _ if character.is_control() || reorders => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
