//! How reports name a goroutine.

use super::Task;
use std::borrow::Cow;
use std::fmt;
use std::panic::Location;

#[derive(Clone, Default)]
pub struct Identity<'a> {
    is_thread: bool,
    id: u64,
    name: Option<Cow<'a, str>>,
    site: Option<&'static Location<'static>>,
}

impl Task {
    pub fn identity(&self) -> Identity<'_> {
        Identity { is_thread: self.is_thread(), id: self.id(), name: self.name().map(Cow::from), site: self.site() }
    }
}

impl Identity<'_> {
    pub fn into_owned(self) -> Identity<'static> {
        Identity { name: self.name.map(|name| name.into_owned().into()), ..self }
    }
}

/// A name is the user's text, and is quoted so that it cannot pass for a line of a report.
impl fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", if self.is_thread { "plain thread" } else { "goroutine" }, self.id)?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " {name:?}"))?;
        self.site.map_or(Ok(()), |site| write!(f, " (spawned at {site})"))
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.identity().fmt(f)
    }
}
