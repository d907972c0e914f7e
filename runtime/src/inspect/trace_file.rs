//! A trace in Chrome's JSON format, which Perfetto opens. The runtime is a process there, and each track a thread.

use super::recorder::{Event, Kind, Track};
use crate::sched::Scheduler;
use crate::sys::time::Time;
use json_escape::escape_str;
use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

/// Times are decimal microseconds, which a reader may get wrong by a nanosecond. So a slice ends this much early, lest
/// it overlap the next, and an arrow touches it this far from its start.
const MARGIN: Duration = Duration::from_nanos(2);

pub fn write(
    out: &mut impl Write,
    scheduler: &Scheduler,
    start: Time,
    mut events: Vec<Event>,
    dropped: usize,
) -> io::Result<()> {
    events.sort_unstable_by_key(|event| event.at);
    let processors = (0..scheduler.procs()).map(Track::Processor);
    let tracks = Vec::from_iter(BTreeSet::from_iter(events.iter().map(|event| event.track).chain(processors)));
    let mut runs = Vec::from_iter(events.iter().filter_map(|event| match &event.kind {
        Kind::Run { who, .. } => Some((who.id, event.at, event.track)),
        _ => None,
    }));
    runs.sort_unstable();

    let name = escape_str(&scheduler.name);
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"dropped_events":{dropped}}},"traceEvents":["#)?;
    write!(out, r#"{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"{name}"}}}}"#)?;
    let mut put = |phase: char, track: Track, at: Time, name: &str, rest: fmt::Arguments| {
        // Thread 1 would be taken for the process's main one.
        let thread = 2 + tracks.partition_point(|&other| other < track);
        let (time, name) = (microseconds(at - start), escape_str(name));
        write!(out, ",\n{{\"ph\":\"{phase}\",")?;
        write!(out, r#""pid":1,"tid":{thread},"ts":{time},"name":"{name}",{rest}}}"#)
    };
    for (order, &track) in tracks.iter().enumerate() {
        put('M', track, start, "thread_name", format_args!(r#""args":{{"name":"{}"}}"#, title(track)))?;
        put('M', track, start, "thread_sort_index", format_args!(r#""args":{{"sort_index":{order}}}"#))?;
    }
    for (index, &Event { at, track, ref kind }) in events.iter().enumerate() {
        match *kind {
            Kind::Run { ref who, until } => {
                let name = who.name.as_deref().map_or_else(|| format!("goroutine {}", who.id), str::to_owned);
                let site = who.site.map(ToString::to_string).unwrap_or_default();
                let args = format!(r#""goroutine":{},"spawned_at":"{}""#, who.id, escape_str(&site));
                put(
                    'X',
                    track,
                    at,
                    &name,
                    format_args!(r#""dur":{},"args":{{{args}}}"#, microseconds(until - (at + MARGIN))),
                )?;
            }
            Kind::Steal { victim } => {
                put('i', track, at, "steal", format_args!(r#""s":"t","args":{{"from":"P{victim}"}}"#))?;
            }
            Kind::HandOff { machine } => {
                put('i', track, at, "hand-off", format_args!(r#""s":"t","args":{{"thread":{machine}}}"#))?;
            }
            Kind::Wake { woken } => {
                if track == Track::Outside {
                    put('X', track, at, "wake", format_args!(r#""dur":0.004,"args":{{"goroutine":{woken}}}"#))?;
                }
                let next_run = runs.get(runs.partition_point(|run| (run.0, run.1) < (woken, at)));
                if let Some(&(_, began, target)) = next_run.filter(|run| run.0 == woken) {
                    put(
                        's',
                        track,
                        if track == Track::Outside { at + MARGIN } else { at },
                        "wake",
                        format_args!(r#""cat":"wake","id":{index}"#),
                    )?;
                    put('f', target, began + MARGIN, "wake", format_args!(r#""cat":"wake","id":{index},"bp":"e""#))?;
                }
            }
        }
    }
    if let Some(last) = events.last().filter(|_| dropped > 0) {
        let name = format!("the trace is full: {dropped} later events were dropped");
        put('i', last.track, last.at, &name, format_args!(r#""s":"p""#))?;
    }
    writeln!(out, "]}}")
}

fn title(track: Track) -> String {
    match track {
        Track::Processor(index) => format!("P{index}"),
        Track::Machine(index) => format!("thread {index}, without a P"),
        Track::Outside => "outside".into(),
    }
}

fn microseconds(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1000.0
}
