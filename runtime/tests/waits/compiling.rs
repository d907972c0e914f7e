//! What must compile without a word, and what must not compile.

mod auto_traits;
mod bounds;

use crate::support::process::Ended;
use crate::support::programs::Scratch;

/// Checks a function for each body, with the ends `tx` and `rx` at hand.
fn check<'a>(edition: &str, bodies: impl IntoIterator<Item = &'a str>) -> Ended {
    let function = |(number, body)| {
        format!("pub fn _f{number}(tx: &Sender<u8>, rx: &Receiver<u8>) {{ let _ = (tx, rx); {body} }}\n")
    };
    let functions: String = bodies.into_iter().enumerate().map(function).collect();
    let source = format!("#![forbid(unsafe_code)] use gmp::chan::*; fn main() {{}}\n{functions}");
    Scratch::new().check_rust(edition, &source)
}

/// Each body is on a line of its own, which must get its error. One stage of the compiler must find them all.
fn assert_refused(cases: &[(&str, &str)]) {
    let errors = check("2024", cases.iter().map(|case| case.0)).stderr;
    for (number, (body, message)) in cases.iter().enumerate() {
        // A report is a headline, and the lines that it quotes, each after its number.
        let quotes_it = |report: &str| report.lines().any(|line| line.trim().starts_with(&format!("{} |", number + 2)));
        assert!(errors.split("\n\n").any(|report| quotes_it(report) && report.contains(message)), "{body}\n{errors}");
    }
}

#[test]
fn expansions_need_no_unsafe_and_cause_no_warnings() {
    let bodies = [
        "select! { recv(rx) -> _ => {} }",
        "select! { send(tx, 1) -> _ => {} }",
        "select! { default => {} }",
        "select! { default(std::time::Duration::MAX) => return, }",
        "loop { select_biased! { recv(rx) -> _ => break, send(tx, 1) -> _ if true => continue, default => return } }",
        "let _: u8 = select! { recv(rx) -> got => got.unwrap(), default => panic!() };",
        "select! { recv(rx) -> _ => panic!(), send(tx, 1) -> _ => unreachable!() }",
        "#[allow(dead_code)] struct None(u8); select! { recv(rx) -> _ => {} }",
    ];
    for edition in ["2018", "2024"] {
        assert_eq!(check(edition, bodies).assert_success().stderr, "");
    }
}

#[test]
fn a_malformed_select_is_explained() {
    assert_refused(&[
        ("select! {}", "needs at least one arm"),
        ("select! { recv(rx) => {} }", "expected `recv(rx) -> message => ..`"),
        ("select! { recv(rx, 1) -> _ => {} }", "expected `recv(rx) -> message => ..`"),
        ("select! { send(tx) -> _ => {} }", "expected `send(tx, value) -> result => ..`"),
        ("select! { receive(rx) -> _ => {} }", "found `receive`"),
        ("select! { default => {} default => {} }", "only one `default`"),
        ("select! { default -> _ => {} }", "with no `->` and no `if`"),
        ("select! { default if true => {} }", "with no `->` and no `if`"),
        ("select! { recv(rx) -> _ => {}; default => {} }", "comma, not a semicolon"),
        ("select! { recv(rx) -> _ => 1 default => 2 }", "an expression and a comma"),
        ("select! { recv(rx) -> _ => }", "an expression and a comma"),
        ("select! { got = rx.recv() => {} }", "cannot read the arm that starts with `got`"),
    ]);
}

#[test]
fn what_may_not_cross_threads_is_refused() {
    assert_refused(&[
        ("select! { recv(tx) -> _ => {} }", "mismatched types"),
        ("select! { send(rx, 1) -> _ => {} }", "mismatched types"),
        ("let (tx, _) = unbounded::<std::rc::Rc<u8>>(); gmp::spawn(move || drop(tx));", "cannot be sent"),
        ("let c = std::cell::Cell::new(1); gmp::scope(|s| { s.spawn(|| c.set(2)); });", "cannot be shared"),
        ("gmp::scope(|s| { s.spawn(|| std::rc::Rc::new(1)); });", "cannot be sent"),
        ("let l = gmp::sync::RwLock::new(std::cell::Cell::new(1)); gmp::run(|| l.read().get());", "cannot be shared"),
        ("let l = gmp::sync::Mutex::new(std::rc::Rc::new(1)); gmp::run(|| **l.lock());", "cannot be sent"),
        ("let l = gmp::sync::Mutex::new(std::cell::Cell::new(1)); let g = l.lock(); gmp::run(|| g.get());", "shared"),
        ("_ = gmp::Context::background().with_value(std::cell::Cell::new(1));", "cannot be shared"),
    ]);
}

#[test]
fn a_borrow_that_could_dangle_or_race_is_refused() {
    assert_refused(&[
        ("gmp::scope(|s| { let n = 1; s.spawn(|| n + 1); });", "E0373"),
        ("gmp::scope(|s| { s.spawn(|| { let n = 1; s.spawn(|| n + 1); }); });", "E0373"),
        ("gmp::scope(|s| { let n = 1; s.join_set().spawn(|| n + 1); });", "E0373"),
        ("_ = gmp::try_scope(|s| { let n = 1; s.spawn(|_| Err(n + 1)); });", "E0373"),
        ("let n = 1; gmp::JoinSet::new().spawn(|| n + 1);", "E0373"),
        ("let n = 1; gmp::sync::WaitGroup::new().go(|| n + 1);", "E0373"),
        ("let n = 1; gmp::time::after_func(Default::default(), || n + 1);", "E0373"),
        ("let n = 1; gmp::Context::background().on_cancel(|| n + 1);", "E0373"),
        ("let mut n = 1; gmp::scope(|s| { s.spawn(|| n += 1); s.spawn(|| n += 1); });", "E0499"),
        ("let mut n = 1; gmp::scope(|s| { _ = s.spawn(|| n + 1).join(); n = 2; });", "E0506"),
        ("gmp::scope(|s| s.spawn(|| 1));", "lifetime may not live long enough"),
        ("gmp::scope(|s| s.join_set::<u8>());", "lifetime may not live long enough"),
        ("let mut out = None; gmp::scope(|s| out = Some(s));", "E0521"),
        ("_ = gmp::try_scope(|s| s.spawn(|context| Err(context)));", "lifetime may not live long enough"),
        ("let (tx, rx) = unbounded(); { let n = 1; _ = tx.send(&n); } _ = rx.recv();", "E0597"),
        ("let mut s = Select::new(); { let rx = rx.clone(); s.recv(&rx); } s.ready();", "E0597"),
    ]);
}

#[test]
fn what_is_shared_is_send_and_sync() {
    let types = "Sender<u8>, Receiver<u8>, Select, gmp::Context, gmp::Cancel, gmp::Cause, gmp::OnCancel, \
        gmp::JoinSet<u8>, gmp::time::Timer, gmp::time::Ticker, gmp::time::AfterFunc, gmp::sync::Mutex<u8>, \
        gmp::sync::RwLock<u8>, gmp::sync::Condvar, gmp::sync::Once, gmp::sync::Semaphore, gmp::sync::Barrier, \
        gmp::sync::WaitGroup";
    let body = format!("fn shared<T: Send + Sync>() {{}} shared::<({types})>();");
    check("2024", [&*body]).assert_success();
}
