//! Puts [`PerThread`] in front of the global subscriber, in only those fibers that would overflow its table.
//!
//! The first [`MOST_DIRECT`] fibers that begin a goroutine while there is such a subscriber are left alone. In each
//! further one the *forwarder* is the thread's default subscriber for the rest of its life. A span that was made
//! elsewhere goes past the forwarder, so such a fiber also gives up the number under which the table would know it.

use super::PerThread;
use crate::fiber::{self, Fiber};
use crate::sched::current;
use crate::sched::goroutine::TaskFlags;
use std::any::TypeId;
use std::cell::OnceCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use tracing_core::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};

/// The rest of the table's 4,096 parts are left to threads.
const MOST_DIRECT: usize = 3072;

static DIRECT: AtomicUsize = AtomicUsize::new(0);

/// How a fiber's spans reach the global subscriber.
enum Route {
    /// It counts in [`DIRECT`].
    Direct,
    Forwarded {
        _default: DefaultGuard,
    },
    /// The program has wrapped its subscriber itself.
    Adapted,
}

impl Drop for Route {
    fn drop(&mut self) {
        if let Self::Direct = self {
            DIRECT.fetch_sub(1, Relaxed);
        }
    }
}

thread_local!(static ROUTE: OnceCell<Route> = const { OnceCell::new() });

/// To be called by each goroutine before its user code.
#[inline(always)]
pub(crate) fn begin_goroutine() {
    // A default of ours would make this true, and `tracing` would then stop passing its events to the `log` crate.
    if dispatcher::has_been_set() {
        ensure_route();
    }
}

#[inline(never)]
fn ensure_route() {
    _ = ROUTE.try_with(|route| {
        if route.get().is_none()
            && !Fiber::is_a_thread()
            && let Some(global) = global()
        {
            // This may call subscribers, and the goroutine has yet to take its closure.
            let me = current::me();
            me.flags.set(TaskFlags::PAYLOAD_IN_USE);
            route.get_or_init(|| choose_route(global));
            me.flags.clear(TaskFlags::PAYLOAD_IN_USE);
        }
    });
}

fn global() -> Option<&'static Dispatch> {
    static GLOBAL: OnceLock<Dispatch> = OnceLock::new();
    GLOBAL.get().or_else(|| {
        // An earlier goroutine may have left a default of its own on this fiber. Only `Debug` tells the two apart.
        let is_global = |it: &Dispatch| !it.is::<NoSubscriber>() && format!("{it:?}").starts_with("Dispatch::Global");
        let found = dispatcher::get_default(|default| is_global(default).then(|| default.clone()))?;
        Some(GLOBAL.get_or_init(|| found))
    })
}

#[cold]
fn choose_route(global: &'static Dispatch) -> Route {
    static FORWARDER: OnceLock<Dispatch> = OnceLock::new();
    if global.is::<super::IsAdapted>() {
        return Route::Adapted;
    }
    if DIRECT.fetch_update(Relaxed, Relaxed, |count| (count < MOST_DIRECT).then_some(count + 1)).is_ok() {
        return Route::Direct;
    }
    give_up_number();
    let forwarder = FORWARDER.get_or_init(|| Dispatch::new(PerThread::new(Global(global))));
    Route::Forwarded { _default: dispatcher::set_default(forwarder) }
}

/// The table is `sharded-slab`'s, which keeps a thread's number in a thread-local. Once that has been destroyed, as in
/// a thread that is ending, the thread can remove entries without a number.
fn give_up_number() {
    static EMPTY: LazyLock<sharded_slab::Slab<()>> = LazyLock::new(sharded_slab::Slab::new);
    let slab = &*EMPTY;
    // An allocator may set up a thread-local at its first call, and that one must live on.
    drop(std::hint::black_box(Box::new(0)));
    // SAFETY: the caller is a fiber. The call does not unwind while numbers are left, and keeps no borrow.
    unsafe { fiber::destroy_thread_locals_first_used_in(|| _ = slab.remove(0)) };
}

/// The global subscriber, which knows nothing of the forwarder's own `Dispatch`.
struct Global(&'static Dispatch);

impl Subscriber for Global {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.0.register_callsite(metadata)
    }

    /// The highest hint of all subscribers counts, and the global one gives its own.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        self.0.enabled(metadata)
    }

    fn new_span(&self, span: &Attributes) -> Id {
        self.0.new_span(span)
    }

    fn record(&self, span: &Id, values: &Record) {
        self.0.record(span, values);
    }

    fn record_follows_from(&self, span: &Id, follows: &Id) {
        self.0.record_follows_from(span, follows);
    }

    fn event(&self, event: &Event) {
        self.0.event(event);
    }

    fn enter(&self, span: &Id) {
        self.0.enter(span);
    }

    fn exit(&self, span: &Id) {
        self.0.exit(span);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.0.clone_span(id)
    }

    fn try_close(&self, id: Id) -> bool {
        self.0.try_close(id)
    }

    fn current_span(&self) -> Current {
        self.0.current_span()
    }

    /// `tracing-opentelemetry` and `tracing-error` find their layers in this way.
    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        // SAFETY: the caller's promises are passed on.
        unsafe { subscriber_in(self.0)?.downcast_raw(id) }
    }
}

/// `Dispatch` can downcast only to a type that is known at compile time, and does not lend its subscriber. So this reads
/// the global one's reference, if `Dispatch::none`, whose subscriber's address is known, shows the expected layout.
fn subscriber_in(global: &'static Dispatch) -> Option<&'static (dyn Subscriber + Send + Sync)> {
    #[repr(C)]
    struct Parts {
        variant: u8,
        subscriber: *const (dyn Subscriber + Send + Sync),
    }

    if (size_of::<Dispatch>(), align_of::<Dispatch>()) != (size_of::<Parts>(), align_of::<Parts>()) {
        return None;
    }
    let none = Dispatch::none();
    let known = std::ptr::from_ref(none.downcast_ref::<NoSubscriber>()?);
    let [sample, wanted] = [&none, global].map(|dispatch| std::ptr::from_ref(dispatch).cast::<Parts>());
    // SAFETY: both have the size of `Parts`, and hold an enum of two wide pointers, whose tag takes the remaining word.
    // The pointer is followed only if it lies where the sample's does, in the same variant, which is a `&'static`.
    unsafe {
        let address = (&raw const (*sample).subscriber).cast::<*const NoSubscriber>().read();
        (address == known && (*sample).variant == (*wanted).variant).then(|| &*(*wanted).subscriber)
    }
}
