//! The bounds and variances that the runtime's `unsafe` code relies on.

use super::{assert_refused, check};

/// Each way to hand over a closure, with `VALUE` for what it captures.
const OWNERS: [&str; 13] = [
    "gmp::spawn(move || _ = [VALUE]);",
    "gmp::go!(move || _ = [VALUE]);",
    "gmp::Handle::current().spawn(move || _ = [VALUE]);",
    "_ = gmp::Builder::new().spawn(move || _ = [VALUE]);",
    "_ = gmp::Builder::new().spawn_on(&gmp::Handle::current(), move || _ = [VALUE]);",
    "gmp::JoinSet::new().spawn(move || _ = [VALUE]);",
    "gmp::Sliced::new(move || (&VALUE, gmp::Step::Done).1);",
    "gmp::Sliced::with_priority(gmp::Priority::Low, move || (&VALUE, gmp::Step::Done).1);",
    "_ = gmp::Builder::new().sliced(move || (&VALUE, gmp::Step::Done).1);",
    "_ = gmp::Builder::new().sliced_on(&gmp::Handle::current(), move || (&VALUE, gmp::Step::Done).1);",
    "gmp::time::after_func(Default::default(), move || _ = [VALUE]);",
    "gmp::Context::background().on_cancel(move || _ = [VALUE]);",
    "gmp::sync::WaitGroup::new().go(move || _ = [VALUE]);",
];

/// These wait for the closure, so it may borrow.
const LENDERS: [&str; 7] = [
    "gmp::run(move || _ = [VALUE]);",
    "gmp::Handle::current().run(move || _ = [VALUE]);",
    "_ = gmp::Handle::current().try_run(move || _ = [VALUE]);",
    "gmp::on_os_thread(move || _ = [VALUE]);",
    "gmp::scope(|s| _ = s.spawn(move || _ = [VALUE]));",
    "gmp::scope(|s| _ = s.join_set().spawn(move || _ = [VALUE]));",
    "_ = gmp::try_scope(|s| s.spawn(move |_| Err(_ = [VALUE])));",
];

/// Each way to get a result back, with `VALUE` for that.
const RESULTS: [&str; 7] = [
    "gmp::spawn(|| VALUE);",
    "gmp::run(|| VALUE);",
    "_ = gmp::Handle::current().try_run(|| VALUE);",
    "_ = gmp::Builder::new().spawn(|| VALUE);",
    "gmp::JoinSet::new().spawn(|| VALUE);",
    "gmp::on_os_thread(|| VALUE);",
    "_ = gmp::try_scope(|s| s.spawn(|_| Err(VALUE)));",
];

const SIMULATIONS: [&str; 2] =
    ["_ = gmp::sim::explore(1, move || _ = [&VALUE]);", "_ = gmp::sim::replay(1, move || _ = [&VALUE]);"];

/// Through each of these a value with a shorter life could be left where a longer one is expected.
const INVARIANT: [&str; 9] = [
    "Sender<VALUE>",
    "Receiver<VALUE>",
    "SendFuture<'f, VALUE>",
    "RecvFuture<'f, VALUE>",
    "gmp::sync::Mutex<VALUE>",
    "gmp::sync::MutexGuard<'f, VALUE>",
    "gmp::sync::RwLock<VALUE>",
    "gmp::sync::RwLockWriteGuard<'f, VALUE>",
    "gmp::TryScope<'f, 'f, VALUE>",
];

fn capturing(forms: &[&str], value: &str) -> Vec<String> {
    forms.iter().map(|form| format!("let n = 1; let v = {value}; {}", form.replace("VALUE", "v"))).collect()
}

fn returning(value: &str) -> Vec<String> {
    RESULTS.map(|form| form.replace("VALUE", value)).into()
}

/// Passes `from` off as `to`, where `'a` may be shorter than `'static`.
fn coercing(from: &str, to: &str) -> String {
    format!("fn coerce<'f, 'a: 'f>(given: {from}) -> {to} {{ given }}")
}

fn shortening(to: &str) -> Vec<String> {
    INVARIANT.map(|form| coercing(&form.replace("VALUE", "&'static u8"), &form.replace("VALUE", to))).into()
}

fn assert_each_refused(groups: &[(Vec<String>, &str)]) {
    let cases = groups.iter().flat_map(|(bodies, message)| bodies.iter().map(|body| (&**body, *message)));
    assert_refused(&Vec::from_iter(cases));
}

/// So what the other tests see refused is refused for its value alone.
#[test]
fn each_form_compiles_with_a_value_that_suits_it() {
    let bodies = [
        capturing(&OWNERS, "Box::new(n)"),
        capturing(&LENDERS, "&n"),
        capturing(&SIMULATIONS, "&n"),
        returning("std::cell::Cell::new(1)"),
        shortening("&'static u8"),
    ];
    check("2024", bodies.iter().flatten().map(String::as_str)).assert_success();
}

#[test]
fn closures_and_results_must_be_able_to_cross_threads() {
    assert_each_refused(&[
        (capturing(&OWNERS, "std::rc::Rc::new(n)"), "cannot be sent"),
        (capturing(&LENDERS, "std::rc::Rc::new(n)"), "cannot be sent"),
        (capturing(&SIMULATIONS, "std::cell::Cell::new(n)"), "cannot be shared"),
        (returning("std::rc::Rc::new(1)"), "cannot be sent"),
    ]);
}

#[test]
fn a_borrow_can_neither_be_kept_nor_pass_for_another() {
    let scopes = [
        ("gmp::JoinSet<'static, ()>", "gmp::JoinSet<'a, ()>"),
        ("gmp::Scope<'a, 'a>", "gmp::Scope<'f, 'a>"),
        ("gmp::Scope<'f, 'static>", "gmp::Scope<'f, 'a>"),
        ("gmp::TryScope<'a, 'a, ()>", "gmp::TryScope<'f, 'a, ()>"),
        ("Select<'a>", "Select<'static>"),
        ("SelectedOperation<'a>", "SelectedOperation<'static>"),
        ("gmp::JoinHandle<&'a u8>", "gmp::JoinHandle<&'static u8>"),
    ];
    let escapes = [
        "let op; { let rx = rx.clone(); let mut s = Select::new(); s.recv(&rx); op = s.select(); }",
        "let future; { let rx = rx.clone(); future = rx.recv_async(); }",
        "let future; { let tx = tx.clone(); future = tx.send_async(1); }",
        "let (tx, _rx) = unbounded(); let n = 1; _ = tx.send(&n);",
        "let guard; { let lock = gmp::sync::Mutex::new(1); guard = lock.lock(); }",
    ];
    assert_each_refused(&[
        (capturing(&OWNERS, "&n"), "E0597"),
        (shortening("&'a u8"), "invariant"),
        (scopes.map(|(from, to)| coercing(from, to)).into(), "lifetime may not live long enough"),
        // Each is only dropped afterwards, which would use what is gone.
        (escapes.map(String::from).into(), "E0597"),
    ]);
}
