//! A failed run in Chrome's JSON format, which Perfetto opens. Each goroutine has a track.
//!
//! Steps take no virtual time, so the axis counts steps, at a microsecond each. The clock is an argument of each step.

use super::network::log::Record;
use super::steps::Deed;
use crate::sched::{Act, Step};
use crate::sys::time::Time;
use json_escape::escape_str;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

/// Goroutines count from 1, and a viewer takes track 1 for the process's main thread.
const RUN_TRACK: u64 = 0;

pub struct TraceFile<'a> {
    pub seed: u64,
    pub message: &'a str,
    pub start: Time,
    pub steps: &'a [Step],
    pub network: &'a [Record],
}

impl TraceFile<'_> {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let title = format!("simulation, seed {}", self.seed);
        write!(out, r#"{{"traceEvents":[{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"{title}"}}}}"#)?;
        name_track(out, RUN_TRACK, "the network, and the failure")?;
        for goroutine in BTreeSet::from_iter(self.steps.iter().map(|step| step.goroutine)) {
            name_track(out, goroutine, &format!("goroutine {goroutine}"))?;
        }
        let end = self.steps.last().map_or(0, |last| last.number + 1);
        let mut next_steps = BTreeMap::new();
        for step in self.steps.iter().rev() {
            // A wait lasts until the goroutine's next step.
            let next = next_steps.insert(step.goroutine, step.number).unwrap_or(end);
            let length = if matches!(step.act, Act::Blocks(_)) { next - step.number } else { 1 };
            self.slice(out, step.goroutine, step.number..step.number + length, step.time, &Deed(step).to_string())?;
        }
        let first = self.steps.first().map_or(0, |first| first.number);
        for record in self.network.iter().filter(|record| record.step >= first) {
            self.slice(out, RUN_TRACK, record.step..record.step, record.time, &record.happening.to_string())?;
        }
        let last_time = self.steps.last().map_or(self.start, |last| last.time);
        self.slice(out, RUN_TRACK, end..end + 1, last_time, self.message)?;
        writeln!(out, "]}}")
    }

    fn slice(
        &self,
        out: &mut impl Write,
        track: u64,
        steps: std::ops::Range<u64>,
        time: Time,
        name: &str,
    ) -> io::Result<()> {
        let (first, length, name, clock) = (steps.start, steps.end - steps.start, escape_str(name), time - self.start);
        write!(out, ",\n{{\"ph\":\"X\",\"pid\":1,")?;
        write!(out, r#""tid":{track},"ts":{first},"dur":{length},"name":"{name}","args":{{"clock":"{clock:?}"}}}}"#)
    }
}

fn name_track(out: &mut impl Write, track: u64, name: &str) -> io::Result<()> {
    write!(out, ",\n{{\"ph\":\"M\",\"pid\":1,")?;
    write!(out, r#""tid":{track},"name":"thread_name","args":{{"name":"{name}"}}}}"#)
}
