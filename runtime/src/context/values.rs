//! A context's values: a list that shares its tail with the parent's.

use std::any::Any;
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Values(Option<Arc<Entry>>);

struct Entry {
    value: Box<dyn Any + Send + Sync>,
    rest: Values,
}

impl Values {
    pub const NONE: Self = Self(None);

    pub fn with(&self, value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(Entry { value: Box::new(value), rest: self.clone() })))
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        let mut entries = std::iter::successors(self.0.as_deref(), |entry| entry.rest.0.as_deref());
        entries.find_map(|entry| entry.value.downcast_ref())
    }
}

/// In a loop, since the list may be longer than a stack is deep.
impl Drop for Values {
    fn drop(&mut self) {
        while let Some(mut entry) = self.0.take().and_then(Arc::into_inner) {
            self.0 = entry.rest.0.take();
        }
    }
}
