//! tracing with tracing-subscriber, as it is and through `gmp::tracing`.

use crate::migration::*;
use crate::support::*;
use gmp::tracing::PerThread;
use std::io;
use std::sync::{Arc, Mutex};
use tracing::{Dispatch, Level, Span, Subscriber, debug, debug_span, field, info, info_span};
use tracing_subscriber::filter::{EnvFilter, LevelFilter};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, Registry, fmt, registry};

type Wrap = fn(Box<dyn Subscriber + Send + Sync>) -> Dispatch;

const WRAPS: [Wrap; 2] = [Dispatch::new, |subscriber| PerThread::new(subscriber).into()];

/// What a layer has written.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let log = self.clone();
        let plain = fmt::layer().with_ansi(false).without_time().with_target(false).with_level(false);
        plain.with_span_events(FmtSpan::NEW | FmtSpan::CLOSE).with_writer(move || log.clone())
    }

    fn text(&self) -> String {
        String::from_utf8(self.0.lock().unwrap().clone()).unwrap()
    }
}

/// Makes nested spans, and calls `pause` inside each.
fn serve(id: usize, pause: impl Fn()) {
    let request = info_span!("request", id).entered();
    pause();
    let step = info_span!("step").entered();
    pause();
    info!(id, "served");
    assert_eq!(Span::current().id(), step.id());
    drop(step);
    assert_eq!(Span::current().id(), request.id());
}

fn assert_each_served(log: &Log, count: usize) {
    let lines = |id| {
        ["new", "step: new", &format!("step: served id={id}"), "step: close", "close"]
            .map(|end| format!("request{{id={id}}}:{}{end}", if end.starts_with("step") { "" } else { " " }))
    };
    let (mut expected, text) = (Vec::from_iter((0..count).flat_map(lines)), log.text());
    let mut found = Vec::from_iter(text.lines());
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn a_span_stays_current_while_its_goroutine_moves() {
    for wrap in WRAPS {
        run(move || {
            let log = Log::default();
            let dispatch = wrap(Box::new(registry().with(log.layer())));
            wanderers(|id| tracing::dispatcher::with_default(&dispatch, || serve(id, migrate)));
            assert_each_served(&log, WANDERERS);
        });
    }
}

/// Runs `count` goroutines. Each gets its number, and a function that waits until all have called it.
fn crowd(count: usize, body: impl Fn(usize, &dyn Fn()) + Send + Sync + 'static) {
    run(move || {
        let (body, met) = (&body, &gmp::sync::Barrier::new(count));
        gmp::scope(|scope| {
            for id in 0..count {
                scope.spawn(move || body(id, &|| _ = met.wait()));
            }
        });
    });
}

fn serve_a_crowd(log: &Log) {
    let count = scaled(10_000, 200);
    crowd(count, |id, meet| {
        serve(id, || {
            meet();
            if id % 100 == 0 {
                migrate();
            }
        })
    });
    assert_each_served(log, count);
}

#[test]
fn ten_thousand_goroutines_are_each_inside_a_span() {
    in_own_process(|| {
        // These fibers are older than the subscriber.
        crowd(scaled(5000, 10), |_, meet| meet());
        assert!(!tracing::dispatcher::has_been_set(), "the fallback to the log crate depends on this");
        let log = Log::default();
        registry().with(log.layer()).init();
        serve_a_crowd(&log);
    });
}

#[test]
fn ten_thousand_goroutines_are_each_inside_a_span_of_a_wrapped_subscriber() {
    in_own_process(|| {
        let log = Log::default();
        PerThread::new(registry().with(log.layer())).init();
        serve_a_crowd(&log);
    });
}

#[test]
fn ten_thousand_goroutines_close_spans_that_a_thread_has_made() {
    in_own_process(|| {
        let (log, count) = (Log::default(), scaled(10_000, 200));
        registry().with(log.layer()).init();
        let spans = Mutex::new(Vec::from_iter((0..count).map(|_| info_span!("connection"))));
        crowd(count, move |_, meet| {
            let span = spans.lock().unwrap().pop().unwrap();
            span.in_scope(|| drop(info_span!("request")));
            drop(span);
            meet();
        });
        assert_eq!(log.text().matches("connection: close").count(), count);
        assert_eq!(log.text().matches("connection:request: close").count(), count);
    });
}

#[test]
fn each_of_a_crowd_finds_the_registry_and_keeps_the_level() {
    in_own_process(|| {
        registry().with(LevelFilter::INFO).init();
        crowd(scaled(5000, 10), |_, meet| {
            let span = info_span!("found");
            meet();
            // This is how tracing-opentelemetry and tracing-error get at a span's data.
            let name =
                span.with_subscriber(|(id, dispatch)| Some(dispatch.downcast_ref::<Registry>()?.span(id)?.name()));
            assert_eq!((name, LevelFilter::current()), (Some(Some("found")), LevelFilter::INFO));
        });
    });
}

#[test]
fn a_scoped_subscriber_that_overflows_is_told_the_remedy() {
    if !has_fibers() {
        return;
    }
    let overflow = || {
        let dispatch = Dispatch::new(registry());
        crowd(4100, move |_, meet| {
            let make = || tracing::dispatcher::with_default(&dispatch, || drop(info_span!("one")));
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(make));
            meet();
        });
    };
    assert_contains(&child(overflow).run().assert_success().stderr, "gmp::tracing::PerThread");
}

#[test]
fn the_adapter_changes_nothing_that_filters_and_formatters_see() {
    fn transcript(wrap: Wrap, directives: &str, terse_level: LevelFilter) -> [String; 2] {
        let (verbose, terse) = (Log::default(), Log::default());
        let layers = registry().with(verbose.layer()).with(terse.layer().with_filter(terse_level));
        let _default = tracing::dispatcher::set_default(&wrap(Box::new(layers.with(EnvFilter::new(directives)))));
        let error = io::Error::other(io::Error::other("the cause"));
        let (error, local) = (&error as &dyn std::error::Error, std::rc::Rc::new([1, 2]));
        let outer = info_span!("values", a = -1, b = 2u128, c = 0.5, d = "text", e = ?local, error, f = &b"ab"[..], late = field::Empty);
        let _outer = outer.record("late", true).enter();
        for on in [false, true] {
            let _watched = info_span!("watched", on).entered();
            migrate();
            let _detail = debug_span!("detail").entered();
            info!("always");
            debug!("only if watched");
            tracing::span!(parent: None, Level::INFO, "root").in_scope(migrate);
        }
        // A parent that its child keeps open.
        drop(info_span!(parent: &info_span!("parent"), "child"));
        [verbose.text(), terse.text()]
    }
    // Which call sites are of interest is decided for the whole process.
    in_own_process(|| {
        run(|| {
            let [plain, adapted] =
                WRAPS.map(|wrap| transcript(wrap, "info,[watched{on=true}]=debug", LevelFilter::DEBUG));
            assert_contains(&adapted[0], "watched{on=true}:detail: only if watched");
            assert_contains(&adapted[0], "watched{on=false}: always");
            assert_contains(&adapted[0], "parent: close");
            assert_eq!(adapted, plain);
            let [plain, adapted] = WRAPS.map(|wrap| transcript(wrap, "debug", LevelFilter::INFO));
            assert_contains(&adapted[0], "watched{on=true}:detail: always");
            assert_contains(&adapted[1], "watched{on=true}: always");
            assert_eq!(adapted, plain);
        })
    });
}
