use crate::support::*;
use gmp::inspect::Recorded;
use gmp::{Builder, Priority, Runtime, State, chan, go};
use serde_json::Value;
use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Vec<u8>>>);

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct Slice {
    pub name: String,
    track: String,
    span: (u64, u64),
}

/// A trace whose slices do not overlap on any track, and whose arrows all lead from one slice to a later one.
pub struct Parsed {
    pub slices: Vec<Slice>,
    arrows: Vec<(Slice, Slice)>,
    marks: Vec<String>,
    dropped: u64,
}

pub fn parse(file: &[u8]) -> Parsed {
    let file: Value = serde_json::from_slice(file).unwrap();
    let of =
        |phase: &'static str| file["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase);
    let (text, time) =
        (|v: &Value| v.as_str().unwrap().to_owned(), |v: &Value| (v.as_f64().unwrap() * 1e3).round() as u64);
    let tracks = of("M").filter(|event| event["name"] == "thread_name");
    let tracks: HashMap<_, _> = tracks.map(|event| (&event["tid"], text(&event["args"]["name"]))).collect();
    let mut slices = Vec::from_iter(of("X").map(|event| Slice {
        name: text(&event["name"]),
        track: tracks[&event["tid"]].clone(),
        span: (time(&event["ts"]), time(&event["ts"]) + time(&event["dur"])),
    }));
    slices.sort_by(|a, b| (&a.track, a.span).cmp(&(&b.track, b.span)));
    for pair in slices.windows(2).filter(|pair| pair[0].track == pair[1].track && pair[0].track != "outside") {
        assert!(pair[0].span.1 <= pair[1].span.0, "{pair:?}");
    }
    let around = |event: &Value| {
        let (track, at) = (&tracks[&event["tid"]], time(&event["ts"]));
        let slice = &slices[slices.partition_point(|slice| (&slice.track, slice.span.0) <= (track, at)) - 1];
        assert!(slice.track == *track && at <= slice.span.1, "{event} is in no slice");
        slice.clone()
    };
    let starts: HashMap<_, _> = of("s").map(|event| (&event["id"], event)).collect();
    assert!(starts.len() == of("f").count() && of("f").all(|end| time(&starts[&end["id"]]["ts"]) <= time(&end["ts"])));
    let arrows = of("f").map(|end| (around(starts[&end["id"]]), around(end))).collect();
    let marks = of("i").map(|event| text(&event["name"])).collect();
    Parsed { arrows, marks, dropped: file["otherData"]["dropped_events"].as_u64().unwrap(), slices }
}

impl Parsed {
    fn arrows(&self, from: &str, to: &str) -> usize {
        self.arrows.iter().filter(|(waker, woken)| waker.name == from && woken.name == to).count()
    }

    fn runs(&self, name: &str) -> Vec<&Slice> {
        let mut runs = Vec::from_iter(self.slices.iter().filter(|slice| slice.name == name));
        runs.sort_by_key(|slice| slice.span);
        runs
    }
}

fn record(runtime: &Runtime, max_events: usize, work: impl FnOnce()) -> (Parsed, Recorded) {
    let memory = Memory::default();
    let trace = runtime.start_trace_to(memory.clone(), max_events).unwrap();
    work();
    let recorded = trace.stop().unwrap();
    (parse(&memory.0.lock().unwrap()), recorded)
}

fn named<T: Send + 'static>(name: &str, body: impl FnOnce() -> T + Send + 'static) -> gmp::JoinHandle<T> {
    Builder::new().name(name).spawn(body).unwrap()
}

#[test]
fn every_wake_up_is_an_arrow_from_waker_to_woken() {
    with_each_procs(|runtime| {
        for priority in [Priority::Normal, Priority::High] {
            let (trace, _) = record(runtime, usize::MAX, || {
                runtime.run(|| {
                    let body = || (0..50).for_each(|_| gmp::park());
                    let sleeper = Builder::new().name("sleeper").priority(priority).spawn(body).unwrap();
                    for _ in 0..50 {
                        while sleeper.goroutine().state() != State::Waiting {
                            gmp::yield_now();
                        }
                        sleeper.goroutine().unpark();
                    }
                    sleeper.join().unwrap();
                })
            });
            assert_eq!((trace.arrows("main", "sleeper"), trace.dropped), (50, 0));
            assert!(trace.runs("sleeper").len() >= 51);
        }
    });
}

#[test]
fn an_end_wakes_its_joiner_and_a_plain_thread_wakes_from_outside() {
    with_procs(1, |runtime| {
        let (trace, _) = record(runtime, usize::MAX, || {
            let parent = || {
                gmp::park();
                let me = gmp::current();
                named("child", move || (eventually(|| me.state() == State::Waiting), gmp::sleep(ms(20))))
                    .join()
                    .unwrap();
            };
            let parked = runtime.run(|| named("parent", parent));
            await_state(&parked, State::Waiting);
            parked.goroutine().unpark();
            parked.join().unwrap();
        });
        assert_eq!((trace.arrows("wake", "parent"), trace.arrows("child", "parent")), (1, 1));
        assert_eq!(trace.runs("wake")[0].track, "outside");
    });
}

#[test]
fn a_goroutine_that_loses_its_p_goes_on_on_its_threads_track() {
    with_procs(1, |runtime| {
        let (trace, _) = record(runtime, usize::MAX, || {
            runtime.run(|| {
                let release = Latch::new(1);
                let theirs = release.clone();
                go!(move || theirs.signal());
                gmp::blocking(|| release.block_thread());
            })
        });
        let runs = trace.runs("main");
        assert!(runs[0].track == "P0" && runs[1].span.0 - runs[0].span.1 < 5, "{runs:?}");
        assert_contains(&runs[1].track, "without a P");
        assert!(trace.marks.iter().any(|mark| mark == "hand-off"));
    });
}

#[test]
fn steals_are_marked() {
    with_procs(2, |runtime| {
        let (trace, _) = record(runtime, usize::MAX, || {
            while runtime.metrics().steals == 0 {
                runtime.run(|| {
                    let release = Latch::new(1);
                    let theirs = release.clone();
                    go!(move || theirs.signal());
                    release.spin();
                });
            }
        });
        assert!(trace.marks.iter().any(|mark| mark == "steal"));
    });
}

#[test]
fn any_name_gives_a_valid_file() {
    watchdog(|| {
        let runtime = Runtime::builder().name("\"}\n").build().unwrap();
        let (odd, long) = ("\"\\\n\0\u{1b}\u{2028}]}🦀", format!("x{}", "é".repeat(1000)));
        let (trace, _) =
            record(&runtime, 1000, || _ = runtime.run(|| join_all([odd, "", &long].map(|name| named(name, || ())))));
        assert!([odd, "", &long[..127]].iter().all(|name| !trace.runs(name).is_empty()));
    });
}

#[test]
fn a_full_trace_says_what_it_dropped_and_the_next_starts_afresh() {
    with_procs(2, |runtime| {
        let (trace, recorded) = record(runtime, 20, || _ = runtime.run(|| join_all((0..100).map(|_| go!(())))));
        assert!(recorded.events == 20 && recorded.dropped > 80 && trace.dropped == recorded.dropped as u64);
        assert_contains(trace.marks.last().unwrap(), &format!("{} later events were dropped", recorded.dropped));
        eventually(|| runtime.metrics().idle_procs == 2);
        assert_eq!(record(runtime, 20, || ()).1.events, 0);
    });
}

#[test]
fn traces_start_and_stop_under_load() {
    with_each_procs(|runtime| {
        let (tx, rx) = chan::bounded(0);
        let workers = [(); 4].map(|()| rx.clone()).map(|rx| runtime.spawn(move || rx.iter().for_each(gmp::sleep)));
        for _ in 0..10 {
            let feed = || (0..50).for_each(|index| tx.send(ms(index % 10 / 9)).unwrap());
            assert!(!record(runtime, usize::MAX, || runtime.run(feed)).0.runs("main").is_empty());
        }
        drop(tx);
        join_all(workers);
    });
}

#[test]
fn errors_name_their_cause_and_leave_the_runtime_fit_to_trace() {
    with_procs(1, |runtime| {
        assert_contains(runtime.start_trace_to(io::sink(), 0).unwrap_err(), "max_events is 0");
        let scratch = programs::Scratch::new();
        let (kept, missing) = (scratch.write("kept.json", "kept"), scratch.write("file", "").join("trace.json"));
        assert_contains(runtime.start_trace(&missing).unwrap_err(), missing.to_str().unwrap());
        let trace = runtime.start_trace_to(io::Cursor::new([0; 16]), 10).unwrap();
        assert_eq!(runtime.start_trace(&kept).unwrap_err().kind(), ErrorKind::ResourceBusy);
        assert_eq!(std::fs::read(&kept).unwrap(), b"kept");
        assert_contains(trace.stop().unwrap_err(), "cannot write the trace");
        let trace = runtime.start_trace(&kept).unwrap();
        runtime.run(|| drop(trace));
        assert_eq!(parse(&std::fs::read(kept).unwrap()).runs("main")[0].track, "P0");
    });
}
