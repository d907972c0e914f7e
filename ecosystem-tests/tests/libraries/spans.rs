//! tracing with tracing-subscriber, as it is and through `gmp::tracing`.

use crate::migration::*;
use crate::support::*;
use gmp::go;
use gmp::tracing::PerThread;
use std::io;
use std::sync::{Arc, Mutex};
use tracing::{Dispatch, Level, Span, Subscriber, debug, debug_span, field, info, info_span};
use tracing_subscriber::filter::{EnvFilter, LevelFilter};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, fmt, registry};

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

#[test]
fn ten_thousand_goroutines_are_each_inside_a_span() {
    in_own_process(|| {
        let log = Log::default();
        PerThread::new(registry().with(log.layer())).init();
        let count = scaled(10_000, 200);
        run(move || {
            let all_inside = Arc::new(gmp::sync::Barrier::new(count));
            join_all((0..count).map(|id| {
                let all_inside = all_inside.clone();
                go!(serve(id, move || _ = (all_inside.wait(), (id % 100 == 0).then(migrate))))
            }));
        });
        assert_each_served(&log, count);
    });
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
