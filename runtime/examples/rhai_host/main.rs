//! Gives goroutines and channels to Rhai, an interpreter that knows nothing of them.
//!
//!     cargo run --release --example rhai_host -- runtime/examples/rhai_host/squares.rhai

#![forbid(unsafe_code)]

use gmp::chan::{self, Receiver, Sender};
use rhai::{AST, Dynamic, Engine, EvalAltResult, FnPtr};
use std::error::Error;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::Duration;

type Fallible<T> = Result<T, Box<EvalAltResult>>;

/// With Rhai's `sync` feature, one engine serves all goroutines.
static SCRIPT: OnceLock<(Engine, AST)> = OnceLock::new();

#[derive(Clone)]
struct Channel(Sender<Dynamic>, Receiver<Dynamic>);

fn main() -> ExitCode {
    let Ok([_, path]) = <[_; 2]>::try_from(Vec::from_iter(std::env::args_os())) else {
        eprintln!("usage: rhai_host SCRIPT");
        return ExitCode::from(2);
    };
    match run(path.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error}", path.display());
            ExitCode::FAILURE
        }
    }
}

fn run(path: &std::path::Path) -> Result<(), Box<dyn Error>> {
    // The script ends at the first of these: the end of its top level, or an error in any goroutine.
    let (end, ended) = chan::unbounded();
    let engine = engine(end.clone());
    let ast = engine.compile(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
    let (engine, ast) = SCRIPT.get_or_init(|| (engine, ast));

    // Rhai limits its recursion to what suits a main thread's stack. Dropping the runtime kills what still runs.
    let runtime = gmp::Runtime::builder().stack_size(8 << 20).sealed(true).build()?;
    runtime.spawn(move || end.send(engine.run_ast(ast)));
    Ok(runtime.try_run(|| ended.recv())???)
}

fn engine(end: Sender<Fallible<()>>) -> Engine {
    let mut engine = Engine::new();
    engine.on_progress(|_| {
        gmp::checkpoint();
        None
    });
    // Rhai reserves the words `go` and `spawn`.
    engine.register_fn("start", move |function: FnPtr| start(function, end.clone()));
    engine.register_type_with_name::<Channel>("Channel").register_fn("chan", channel);
    engine.register_fn("send", |channel: Channel, value: Dynamic| -> Fallible<()> {
        channel.0.send(value.flatten()).map_err(|_| "cannot send on a closed channel".into())
    });
    engine.register_fn("recv", |channel: Channel| channel.1.recv().unwrap_or(Dynamic::UNIT));
    engine.register_fn("close", |channel: Channel| _ = channel.0.close());
    engine.register_fn("sleep", sleep).register_fn("sleep", |seconds: i64| sleep(seconds as f64));
    engine
}

fn start(mut function: FnPtr, end: Sender<Fallible<()>>) -> Fallible<()> {
    // Rhai locks a captured variable throughout a method call, even one that waits. So each goroutine gets copies.
    for captured in function.iter_curry_mut() {
        *captured = captured.flatten_clone();
    }
    let body = move || {
        let (engine, ast) = SCRIPT.wait();
        if let Err(error) = function.call::<Dynamic>(engine, ast, ()) {
            _ = end.send(Err(error));
        }
    };
    gmp::Builder::new().spawn(body).map(drop).map_err(|error| error.to_string().into())
}

fn channel(capacity: i64) -> Fallible<Channel> {
    let capacity = u16::try_from(capacity).map_err(|_| "a channel's capacity is from 0 to 65535")?;
    let (sender, receiver) = chan::bounded(capacity.into());
    Ok(Channel(sender, receiver))
}

/// Rhai's own would keep a thread, and could not be killed.
fn sleep(seconds: f64) -> Fallible<()> {
    gmp::sleep(Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())?);
    Ok(())
}
