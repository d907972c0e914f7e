//! The panic hook, which names the goroutine and notes where it has panicked.
//!
//! To std, all goroutines are threads without a name. And the test harness captures only what a test's own threads
//! print, so a failed test shows of a goroutine's panic only what its [`JoinError`](super::JoinError) says.

use crate::sched::current;
use crate::sys;
use std::any::Any;
use std::cell::Cell;
use std::panic;
use std::sync::Once;

pub fn install() {
    static HOOK: Once = Once::new();
    // A thread that is unwinding may not touch the hook.
    if !std::thread::panicking() {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                // A goroutine of a crashed host is only being cleared away.
                if crate::sched::is_stopped_in_simulation() {
                    return;
                }
                if let Some(report) = current::with_scheduler(|own| own?.simulation()?.take_failure_report()) {
                    sys::report(format_args!(
                        "{report}\nthe panic below came after that, as the goroutines were killed"
                    ));
                }
                if let Some(me) = current::goroutine() {
                    sys::report(format_args!("panic in {}:", *me));
                }
                note(info.payload(), info.location().map(ToString::to_string));
                earlier(info);
                if message_of(info.payload()).is_some_and(is_from_full_span_table) {
                    sys::report(format_args!(
                        "to tracing-subscriber each started goroutine is a thread, and it allows 4,096. Keep gmp's \
                         feature `tracing` on, and set the global subscriber before the goroutines start, or wrap the \
                         subscriber in gmp::tracing::PerThread::new. Neither helps on the thread backend"
                    ));
                }
            }));
        });
    }
}

/// The two panics of `sharded-slab`, in which `tracing-subscriber` keeps its spans.
fn is_from_full_span_table(message: &str) -> bool {
    ["Thread count overflowed the configured max", "creating a new thread ID ("]
        .iter()
        .any(|it| message.starts_with(it))
}

/// The caller's latest panic. It may have been caught, and `resume_unwind` calls no hook, so the place counts only for
/// the same goroutine and the same message.
struct Note {
    goroutine: Option<u64>,
    message: Option<String>,
    place: Option<String>,
}

thread_local!(static LATEST: Cell<Option<Note>> = const { Cell::new(None) });

fn caller() -> Option<u64> {
    current::goroutine().map(|me| me.id())
}

fn note(payload: &dyn Any, place: Option<String>) {
    let note = Note { goroutine: caller(), message: message_of(payload).map(String::from), place };
    _ = LATEST.try_with(|latest| latest.set(Some(note)));
}

fn message_of(payload: &dyn Any) -> Option<&str> {
    payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied())
}

/// A panic on its way from one goroutine or thread to another.
pub struct Caught {
    pub payload: Box<dyn Any + Send>,
    /// The file, line and column, if the hook has seen the panic.
    pub place: Option<String>,
}

impl Caught {
    /// For the one who has caught it.
    #[cold]
    pub fn new(payload: Box<dyn Any + Send>) -> Self {
        let is_this = |note: &Note| note.goroutine == caller() && note.message.as_deref() == message_of(&*payload);
        let place = LATEST.try_with(Cell::take).ok().flatten().filter(is_this).and_then(|note| note.place);
        Self { payload, place }
    }

    pub fn message(&self) -> Option<&str> {
        message_of(&*self.payload)
    }

    /// For a panic in `on_os_thread`. There the hook has seen no goroutine, and has printed as the worker thread, whose
    /// output may be captured for a test that has passed.
    #[cold]
    pub fn resume_from_os_thread(self) -> ! {
        if let (Some(me), Some(place)) = (current::goroutine(), &self.place) {
            let message = self.message().unwrap_or("Box<dyn Any>");
            sys::report(format_args!("{}, at {place}, panicked in on_os_thread: {message}", *me));
        }
        self.resume()
    }

    /// Goes on unwinding in the caller.
    pub fn resume(self) -> ! {
        note(&*self.payload, self.place);
        panic::resume_unwind(self.payload)
    }
}
