//! A pipeline that stops early: one stage counts, several test, and the last cancels them all once it has enough.
//! It looks for numbers whose Collatz sequence is longer than a given number of steps.
//!
//!     cargo run --release --example pipeline -- [STEPS]

use gmp::chan::{self, Receiver, Sender};
use gmp::{Cause, Context, select};
use std::process::ExitCode;
use std::time::Duration;

const WANTED: usize = 5;
const TESTERS: usize = 4;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Sends, unless the context is cancelled first.
fn send<T>(context: &Context, to: &Sender<T>, value: T) -> Result<(), Cause> {
    select! {
        send(to, value) -> _ => {}
        recv(context.done()) -> _ => {}
    }
    context.check()
}

fn count(context: &Context, numbers: Sender<u64>) -> Result<(), Cause> {
    (1..).try_for_each(|number| send(context, &numbers, number))
}

fn test(context: &Context, least: usize, numbers: &Receiver<u64>, found: Sender<(u64, usize)>) -> Result<(), Cause> {
    for number in numbers {
        let next = |&n: &u128| (n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
        let steps = std::iter::successors(Some(number.into()), next).count() - 1;
        if steps > least {
            send(context, &found, (number, steps))?;
        }
    }
    Ok(())
}

/// Every goroutine has ended when this returns, whichever way it does.
fn search(least: usize) -> Result<(), Cause> {
    let (context, cancel) = Context::background().with_timeout(TIME_LIMIT);
    let ((numbers, to_test), (found, results)) = (chan::bounded(64), chan::bounded(0));
    gmp::scope(|scope| {
        let (context, to_test) = (&context, &to_test);
        scope.spawn(move || count(context, numbers));
        for found in vec![found; TESTERS] {
            scope.spawn(move || test(context, least, to_test, found));
        }
        // The results end early only if the stages have, for the timeout.
        let printed =
            results.iter().take(WANTED).map(|(number, steps)| println!("{number} takes {steps} steps")).count();
        let outcome = if printed == WANTED { Ok(()) } else { context.check() };
        cancel.cancel();
        outcome
    })
}

fn main() -> ExitCode {
    let Ok(least) = std::env::args().nth(1).map_or(Ok(250), |steps| steps.parse()) else {
        eprintln!("usage: pipeline [STEPS]");
        return ExitCode::from(2);
    };
    gmp::run(|| search(least)).map_or_else(
        |cause| {
            eprintln!("pipeline: gave up: {cause}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
