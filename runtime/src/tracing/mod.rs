//! Spans in any number of goroutines. This is the default feature `tracing`.
//!
//! `tracing` works in goroutines as it is. But `tracing-subscriber` stores spans in a table that has a part for each
//! thread that has made or closed one, and it panics past 4,096 parts. To it each started goroutine is a thread.
//!
//! A program that sets a global subscriber before it starts its goroutines need do nothing: beyond the first 3,072,
//! they reach it through a [`PerThread`] of gmp's. Any other subscriber has to be wrapped by hand.

mod automatic;
mod fields;

pub(crate) use automatic::begin_goroutine;

use crate::fiber::Fiber;
use crate::sched::current;
use crate::task::on_os_thread;
use fields::Fields;
use std::any::TypeId;
use std::cell::Cell;
use std::sync::OnceLock;
use tracing_core::dispatcher::{self, Dispatch, WeakDispatch};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};

/// Wraps a subscriber, so that it makes and closes spans [as the worker thread](on_os_thread). The current span is
/// still each goroutine's own, and events are still handled in their goroutine.
///
/// Its [`Dispatch`] is made as any subscriber's is, so with `tracing_subscriber::prelude` the whole change is:
///
/// ```text
/// gmp::tracing::PerThread::new(tracing_subscriber::fmt().finish()).init();
/// ```
///
/// Or with any other:
///
/// ```
/// # let subscriber = tracing_core::subscriber::NoSubscriber::default();
/// let subscriber = gmp::tracing::PerThread::new(subscriber);
/// tracing_core::dispatcher::set_global_default(subscriber.into()).unwrap();
/// ```
///
/// A layer's `on_new_span` and `on_close` run as the worker. So the first finds the span's parent given explicitly,
/// and gets copies of its values: those recorded by `Debug` as text, and errors without their types. Neither may
/// take a lock that the goroutine holds, such as stdout's. Filters are asked about a span a second time there, for
/// the sake of those that belong to a single layer, and then see no current span. So a span that is enabled only
/// inside another, as by `EnvFilter`'s `[name]=debug`, may be shown to a layer whose own filter would hide it.
#[derive(Debug)]
pub struct PerThread<S> {
    inner: S,
    own: OnceLock<WeakDispatch>,
}

/// Every [`PerThread`] can be downcast to this.
struct IsAdapted;

thread_local! {
    /// Filters of single layers leave their verdicts in a thread-local, for the span or event that follows, which
    /// clears them. This says that the caller's last verdicts were for a span, and so are not cleared.
    static HAS_SPANS_VERDICTS: Cell<bool> = const { Cell::new(false) };
}

impl<S> PerThread<S> {
    /// Wraps `subscriber`, which should have all its layers by now.
    pub fn new(subscriber: S) -> Self {
        Self { inner: subscriber, own: OnceLock::new() }
    }
}

fn is_on_fiber() -> bool {
    current::goroutine().is_some() && !Fiber::is_a_thread()
}

impl<S: Subscriber + Send + Sync> PerThread<S> {
    /// A span that is closed has the thread's default subscriber let go of its parent.
    fn close_as_default(&self, id: Id) -> bool {
        let is_default = |default: &Dispatch| default.downcast_ref().is_some_and(|it| std::ptr::eq::<Self>(it, self));
        let own = self.own.get().filter(|_| !dispatcher::get_default(is_default)).and_then(WeakDispatch::upgrade);
        let _default = own.as_ref().map(dispatcher::set_default);
        self.inner.try_close(id)
    }
}

impl<S: Subscriber + Send + Sync> Subscriber for PerThread<S> {
    fn new_span(&self, span: &Attributes) -> Id {
        if !is_on_fiber() {
            HAS_SPANS_VERDICTS.set(false);
            return self.inner.new_span(span);
        }
        let (metadata, was_filtered) = (span.metadata(), HAS_SPANS_VERDICTS.get());
        let parent = if span.is_contextual() { self.current_span().id().cloned() } else { span.parent().cloned() };
        let fields = Fields::copy(span);
        on_os_thread(move || {
            if was_filtered {
                self.inner.enabled(metadata);
            }
            fields.with_values(metadata, |values| match parent {
                Some(parent) => self.inner.new_span(&Attributes::child_of(parent, metadata, values)),
                None => self.inner.new_span(&Attributes::new_root(metadata, values)),
            })
        })
    }

    fn try_close(&self, id: Id) -> bool {
        if is_on_fiber() { on_os_thread(|| self.close_as_default(id)) } else { self.inner.try_close(id) }
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        let is_enabled = self.inner.enabled(metadata);
        HAS_SPANS_VERDICTS.set(is_enabled && metadata.is_span());
        is_enabled
    }

    fn event_enabled(&self, event: &Event) -> bool {
        // An event that every filter always wants comes with no verdicts of its own.
        (!HAS_SPANS_VERDICTS.take() || self.inner.enabled(event.metadata())) && self.inner.event_enabled(event)
    }

    fn on_register_dispatch(&self, dispatch: &Dispatch) {
        self.own.get_or_init(|| dispatch.downgrade());
        self.inner.on_register_dispatch(dispatch);
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.inner.register_callsite(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.inner.max_level_hint()
    }

    fn record(&self, span: &Id, values: &Record) {
        self.inner.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.inner.record_follows_from(span, follows);
    }

    fn event(&self, event: &Event) {
        self.inner.event(event);
    }

    fn enter(&self, span: &Id) {
        self.inner.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.inner.exit(span);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.inner.clone_span(id)
    }

    fn current_span(&self) -> Current {
        self.inner.current_span()
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        if id == TypeId::of::<Self>() {
            return Some((&raw const *self).cast());
        }
        if id == TypeId::of::<IsAdapted>() {
            return Some(std::ptr::from_ref(&IsAdapted).cast());
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { self.inner.downcast_raw(id) }
    }
}
