//! Copies of a span's values. The values themselves need not be `Send`, so only their own goroutine may look at them.

use std::error::Error;
use std::fmt;
use tracing_core::Metadata;
use tracing_core::field::{self, Field, Value, ValueSet, Visit};
use tracing_core::span::Attributes;

/// A place for each of the span's fields.
pub struct Fields(Vec<Option<Box<dyn Value + Send>>>);

impl Fields {
    pub fn copy(span: &Attributes) -> Self {
        let mut fields = Self(span.fields().iter().map(|_| None).collect());
        span.record(&mut fields);
        fields
    }

    pub fn with_values<R>(&self, metadata: &Metadata, access: impl FnOnce(&ValueSet) -> R) -> R {
        let values: Vec<_> = self.0.iter().map(|value| value.as_deref().map(|value| value as &dyn Value)).collect();
        // The call that `tracing`'s macros expand to.
        access(&metadata.fields().value_set_all(&values))
    }

    fn keep(&mut self, field: &Field, value: impl Value + Send + 'static) {
        self.0[field.index()] = Some(Box::new(value));
    }
}

macro_rules! keep_as_they_are {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.keep(field, value);
        }
    )*};
}

impl Visit for Fields {
    keep_as_they_are!(record_f64: f64, record_i64: i64, record_u64: u64, record_i128: i128, record_u128: u128, record_bool: bool);

    fn record_str(&mut self, field: &Field, value: &str) {
        self.keep(field, value.to_owned());
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        self.keep(field, Box::<[u8]>::from(value));
    }

    fn record_error(&mut self, field: &Field, value: &(dyn Error + 'static)) {
        self.keep(field, ErrorText::of(value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.keep(field, field::display(format!("{value:?}")));
    }
}

struct ErrorText {
    display: String,
    debug: String,
    source: Option<Box<dyn Error + Send>>,
}

impl ErrorText {
    fn of(error: &dyn Error) -> Box<dyn Error + Send> {
        Box::new(Self { display: error.to_string(), debug: format!("{error:?}"), source: error.source().map(Self::of) })
    }
}

impl fmt::Display for ErrorText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.display)
    }
}

impl fmt::Debug for ErrorText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.debug)
    }
}

impl Error for ErrorText {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
