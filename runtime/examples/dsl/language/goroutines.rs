//! `go`, send, receive and `select`: each is a call of gmp's, made from the middle of the evaluator's recursion.

use super::ast::{Call, Case, Fallback, Select, Send};
use super::eval::{At, Flow, Frame, Interpreter, ReadyCall, Run, Stop, failure};
use super::host::Script;
use super::source::{Error, Position};
use super::value::{Channel, Value};
use gmp::chan;
use std::io;
use std::io::ErrorKind;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

const CLOSED: &str = "cannot send on a closed channel";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The script ends when this one does.
    Main,
    Other,
}

/// Starts a goroutine of the script.
pub fn start(script: Arc<Script>, call: ReadyCall, role: Role) -> io::Result<()> {
    let body = move || {
        let at = call.at;
        let note = script.whereabouts.arrive((role == Role::Other).then_some(at));
        let result = panic::catch_unwind(AssertUnwindSafe(|| Interpreter::new(&script, &note).complete(call)));
        script.whereabouts.leave();
        match result {
            Ok(Ok(_)) if role == Role::Main => script.finish(),
            Ok(Ok(_) | Err(Stop::Killed)) => {}
            Ok(Err(Stop::Failed(error))) => script.fail(&error),
            Err(_) => script.fail(&Error::new(at, "the interpreter panicked in this goroutine")),
        }
    };
    gmp::Builder::new().spawn(body).map(drop)
}

/// Calls the runtime, and turns the unwinding of a kill into an `Err` on the spot. So `defer`s are ordinary code, and
/// a million calls are left by returning, which is far quicker than unwinding them.
#[inline(always)]
fn killable<T>(call: impl FnOnce() -> T) -> Run<T> {
    panic::catch_unwind(AssertUnwindSafe(call))
        .map_err(|payload| if gmp::current().is_killed() { Stop::Killed } else { panic::resume_unwind(payload) })
}

impl Interpreter<'_> {
    /// Every call and every step of a loop comes here, so no script can keep its P or ignore a kill.
    #[inline(always)]
    pub fn checkpoint(&self) -> Run<()> {
        if self.script.options.checkpoints { killable(gmp::checkpoint) } else { Ok(()) }
    }

    /// Everything that may wait comes here, so that a deadlock can be told in the script's terms.
    pub fn wait<T>(&self, at: Position, call: impl FnOnce() -> T) -> Run<T> {
        self.note.waits_at(at);
        killable(call)
    }

    #[inline(never)]
    pub fn go(&mut self, frame: &Frame, call: &Call) -> Run<()> {
        let ready = self.prepare(frame, call)?;
        start(self.script.clone(), ready, Role::Other).map_err(|error| match error.kind() {
            // The runtime's own figure counts the host's goroutine too.
            ErrorKind::QuotaExceeded => failure(call.at, "cannot start a goroutine: the script has as many as it may"),
            _ => failure(call.at, format!("cannot start a goroutine: {error}")),
        })
    }

    #[inline(never)]
    pub fn send(&mut self, frame: &Frame, send: &Send) -> Run<()> {
        let (channel, value) = (self.evaluate(frame, send.channel)?, self.evaluate(frame, send.value)?);
        let sender = &channel.as_channel().at(send.at)?.sender;
        self.wait(send.at, || sender.send(value))?.map_err(|_| failure(send.at, CLOSED))
    }

    /// `None` once the channel is closed and empty.
    #[inline(never)]
    pub fn receive(&self, at: Position, channel: &Channel) -> Run<Option<Value>> {
        self.wait(at, || channel.receiver.recv().ok())
    }

    #[inline(never)]
    pub fn select(&mut self, frame: &Frame, select: &Select) -> Run<Flow> {
        // As in Go, every operand is evaluated first. No script runs between choosing a case and completing it.
        let offers = select.cases.iter().map(|(case, _)| self.offer(frame, case)).collect::<Run<Vec<_>>>()?;
        let patience = match select.fallback {
            None => None,
            Some((Fallback::Default, _)) => Some(Duration::ZERO),
            Some((Fallback::Timeout(at, seconds), _)) => Some(self.evaluate(frame, seconds)?.as_duration().at(at)?),
        };
        let Some((index, received)) = self.wait(select.at, || choose(&offers, patience))? else {
            return select.fallback.as_ref().map_or(Ok(Flow::Next), |(_, body)| self.block(frame, body));
        };
        let (case, body) = &select.cases[index];
        match case {
            Case::Send(send) if received.is_none() => return Err(failure(send.at, CLOSED)),
            Case::Receive { slot: Some(slot), .. } => self.declare(frame, *slot, received.unwrap_or(Value::Nil)),
            _ => {}
        }
        self.block(frame, body)
    }

    fn offer(&mut self, frame: &Frame, case: &Case) -> Run<Offer> {
        let (at, channel, value) = match *case {
            Case::Send(Send { at, channel, value }) => (at, channel, Some(value)),
            Case::Receive { at, channel, .. } => (at, channel, None),
        };
        let channel = self.evaluate(frame, channel)?.as_channel().at(at)?.clone();
        Ok(Offer { channel, to_send: value.map(|value| self.evaluate(frame, value)).transpose()? })
    }
}

/// A case of a `select`, with its operands evaluated.
struct Offer {
    channel: Arc<Channel>,
    to_send: Option<Value>,
}

/// Completes one offer, unless patience runs out. Gives its index, and its value unless the channel is closed.
#[inline(never)]
fn choose(offers: &[Offer], patience: Option<Duration>) -> Option<(usize, Option<Value>)> {
    let never = chan::never::<()>();
    let mut select = chan::Select::new();
    for Offer { channel, to_send } in offers {
        match to_send {
            Some(_) => select.send(&channel.sender),
            None => select.recv(&channel.receiver),
        };
    }
    // An empty `Select` panics, where an empty `select` is to wait for ever.
    if offers.is_empty() {
        select.recv(&never);
    }
    let operation = match patience {
        Some(patience) => select.select_timeout(patience).ok()?,
        None => select.select(),
    };
    let index = operation.index();
    let Offer { channel, to_send } = &offers[index];
    let value = match to_send {
        Some(value) => operation.send(&channel.sender, value.clone()).ok().map(|()| Value::Nil),
        None => operation.recv(&channel.receiver).ok(),
    };
    Some((index, value))
}
