//! Every form of `go!`.

#![deny(warnings)]

use crate::support::programs::Scratch;
use crate::support::*;
use gmp::{Goroutine, go};
use std::fmt::Display;
use std::sync::{Arc, mpsc};

/// Checks a form's result, and that its spawn site is the user's line.
macro_rules! check {
    ($handle:expr, $expected:expr) => {{
        let handle = $handle;
        let site = handle.goroutine().spawn_site().unwrap();
        assert_eq!((site.file(), site.line()), (file!(), line!()));
        assert_eq!(handle.join().unwrap(), $expected);
    }};
}

fn add(a: i32, b: i32) -> i32 {
    a + b
}

fn same<T>(value: T) -> T {
    value
}

fn apply(f: impl FnOnce(&str) -> usize) -> usize {
    f("four")
}

fn call<T>(f: impl FnOnce() -> T) -> T {
    f()
}

/// The calling goroutine, and the one that evaluated the argument.
fn both(evaluator: Goroutine) -> [Goroutine; 2] {
    [gmp::current(), evaluator]
}

fn both_with<T, const N: usize>(evaluator: Goroutine) -> [Goroutine; 2] {
    assert!(size_of::<T>() < 100 * N);
    both(evaluator)
}

#[derive(Clone, Default)]
struct Counter<const STEP: i32 = 1> {
    count: i32,
    inner: Arc<(i32, (i32, String))>,
}

impl<const STEP: i32> Counter<STEP> {
    fn both(evaluator: Goroutine) -> [Goroutine; 2] {
        both(evaluator)
    }

    fn with(&self, evaluator: Goroutine) -> [Goroutine; 2] {
        both(evaluator)
    }

    fn bump(&mut self, by: i32) -> i32 {
        self.count += by * STEP;
        self.count
    }
}

impl Counter {
    fn spawn_through_self(self) {
        check!(go!(self.clone().bump(2)), 2);
        check!(go!(self.inner.clone().1.1.len()), 0);
        assert_eq!(go!(Self::both(gmp::current())).join().unwrap()[1], gmp::current());
        check!(go!(self.count.pow(0)), 1);
        check!(go!(self.inner.1.0.max(4)), 4);
    }
}

#[test]
#[rustfmt::skip]
fn closures_run() {
    watchdog(|| {
        let (text, number) = (String::from("four"), 2);
        check!(go!(move || number), 2);
        check!(go!(|| text.len()), 4);
        check!(go!(|| number,), 2);
        check!(go!(|| -> u8 { 2 }), 2);
        check!(go!(move || -> Option<u8> { "x".parse::<u8>().ok()?; Some(1) },), None);
        check!(go!((move || number)), 2);
        check!(go!({ move || number }), 2);
        check!(go!((|a, b| a + b + number)(1, 2)), 5);
        check!(go!((move || number)()), 2);
        let (job, boxed) = (move || number, Box::new(|| 3) as Box<dyn FnOnce() -> i32 + Send>);
        check!(go!(job), 2);
        check!(go!(job,), 2);
        check!(go!(job()), 2);
        check!(go!(boxed), 3);
        check!(go!(String::new), "");
        let (shared, jobs) = (Arc::new(5), (job, 0));
        let job = move || *shared;
        check!(go!(job.clone()), 5);
        check!(go!(job), 5);
        check!(go!(jobs.0), 2);
    });
}

#[test]
fn a_calls_arguments_are_evaluated_now_and_the_call_runs_in_the_goroutine() {
    watchdog(|| {
        let (counter, function, here) = (Counter::<1>::default(), both, gmp::current);
        let table = (Counter::<1>::default(), both);
        for handle in [
            go!(both(here())),
            go!(both(here(),),),
            go!(both(here());),
            go!(function(here())),
            go!((table.1)(here())),
            go!(self::both(here())),
            go!(crate::go_macro::both(here())),
            go!(both_with::<Vec<Vec<u8>>, 3>(here())),
            go!(both_with::<u8, { 1 + 2 }>(here())),
            go!(Counter::<2>::both(here())),
            go!(<Counter>::both(here())),
            go!(<Counter<2>>::both(here())),
            go!(counter.clone().with(here())),
            go!(counter.with(here())),
            go!(table.0.with(here())),
            go!((|evaluator| [gmp::current(), evaluator])(here())),
        ] {
            let expected = [handle.goroutine().clone(), here()];
            assert_eq!(handle.join().unwrap(), expected, "{}", expected[0]);
        }
        let mut order = 1..;
        check!(go!(i32::pow(order.next().unwrap() + 1, order.next().unwrap() as u32)), 4);
    });
}

#[test]
#[rustfmt::skip]
fn calls_take_any_path_and_any_argument() {
    fn show(value: Box<dyn Display + Send>, slice: &[u8], text: &str) -> String {
        format!("{value} {slice:?} {text}")
    }
    fn clear(slice: &mut [u8]) -> usize {
        slice.fill(0);
        slice.len()
    }
    #[expect(clippy::too_many_arguments)]
    fn many(a: u8, b: u8, c: u8, d: u8, e: u8, f: u8, g: u8, h: u8, i: u8, j: u8, k: u8, l: u8) -> [u8; 12] {
        [a, b, c, d, e, f, g, h, i, j, k, l]
    }
    watchdog(|| {
        let (argument, receiver, text) = (1, 2, String::from("text"));
        check!(go!(add(receiver, argument)), 3);
        check!(go!(::std::cmp::max(1, 2)), 2);
        check!(go!(same::<Vec<u8>>(Vec::new())), []);
        check!(go!(same::<&'static str>("a")), "a");
        check!(go!(Vec::<u8>::with_capacity(0)), []);
        check!(go!(<u8 as From<bool>>::from(true)), 1);
        check!(go!(<[u8]>::len(&[1, 2])), 2);
        check!(go!(Some(1)), Some(1));
        check!(go!(same::<u64>(Default::default())), 0);
        check!(go!(u64::pow(2u8.into(), 3)), 8);
        check!(go!(add(if argument < receiver { 1 } else { 2 }, { let x = argument; x + 1 })), 3);
        check!(go!(same(argument | receiver)), 3);
        check!(go!(show(Box::new(1), &[2], Box::leak(Box::new(String::from("3"))))), "1 [2] 3");
        check!(go!(clear(Box::leak(Box::new([1; 3])))), 3);
        check!(go!(many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
        check!(go!(same(format!("{text}!"))), "text!");
        check!(go!(same(go!(add(1, 2)).join().unwrap())), 3);
    });
}

#[test]
#[rustfmt::skip]
fn closures_as_arguments_move_what_they_use() {
    watchdog(|| {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(String::from);
        check!(go!(apply(|word| word.len() + a.len())), 5);
        check!(go!(apply(move |word| word.len() + b.len(),)), 5);
        check!(go!(call(|| c.len())), 1);
        check!(go!(call(move || d.len())), 1);
        check!(go!(Option::map_or_else(Some("ab"), || 0, |word| word.len())), 2);
        check!(go!(apply(str::len)), 4);
    });
}

#[test]
#[rustfmt::skip]
fn methods_and_fields_can_be_called() {
    watchdog(|| {
        let ((sender, receiver), mut counter, text) = (mpsc::channel(), Counter::default(), String::from("12"));
        counter.clone().spawn_through_self();
        check!(go!(sender.clone().send(1)), Ok(()));
        check!(go!(sender.send(2)), Ok(()));
        check!(go!(receiver.iter().sum::<i32>()), 3);
        check!(go!(counter.bump(3)), 3);
        check!(go!(text.parse::<u8>()), Ok(12));
        check!(go!("abc".len()), 3);
    });
}

#[test]
#[rustfmt::skip]
fn any_other_expression_runs_in_the_goroutine() {
    watchdog(|| {
        let (n, pair, list) = (3i32, (1, 2), [4, 5]);
        check!(go!(()), ());
        check!(go!({}), ());
        check!(go!(7), 7);
        check!(go!(true), true);
        check!(go!(-n), -3);
        check!(go!(n + 1), 4);
        check!(go!(n + 1,), 4);
        check!(go!(n == 1 || n > 2), true);
        check!(go!(n as u8), 3);
        check!(go!((n, n)), (3, 3));
        check!(go!([n; 2]), [3, 3]);
        check!(go!(list[1]), 5);
        check!(go!(pair.0 + pair.1), 3);
        check!(go!(add(1, 2) + add(3, 4)), 10);
        check!(go!(add(1, 2).pow(2)), 9);
        check!(go!(std::ops::Range { start: 1, end: n }), 1..3);
        check!(go!(format!("{n}")), "3");
        check!(go!(std::format!("{}", n),), "3");
        check!(go!(vec![n]), [3]);
        check!(go!(assert_eq!(n, 3)), ());
        check!(go!(if n > 2 { 1 } else { 2 }), 1);
        check!(go!(if let (1, b) = pair { b } else { 0 }), 2);
        check!(go!(match (n, n) { (3, _) => 1, _ => 2 }), 1);
        check!(go!(loop { if n > 0 { break n; } gmp::yield_now(); }), 3);
        check!(go!('outer: for a in list { for b in list { if a < b { break 'outer; } } }), ());
        check!(go!(for (a, b) in [pair, pair] { assert!(a < b); }), ());
        check!(go!(while gmp::park_timeout(ms(0)) {}), ());
        check!(go!(const { 1 + 1 }), 2);
        check!(go!(move { n }), 3);
        check!(go!(go!(n + 1).join().unwrap()), 4);
        // SAFETY: the call takes no argument.
        check!(go!(unsafe { libc::getpid() }), std::process::id() as i32);
        assert!(go!(std::panic::resume_unwind(Box::new(()))).join().is_err());
        let inferred: u8 = go!(Default::default()).join().unwrap();
        assert_eq!(inferred, 0);
    });
}

#[test]
#[rustfmt::skip]
fn blocks_and_statement_lists_run_in_the_goroutine() {
    watchdog(|| {
        let (n, mut list) = (3, vec![1, 2]);
        check!(go!({ let m = n; m + 1 }), 4);
        check!(go!({ let m = n; m + 1 },), 4);
        check!(go! { let (a, b) = (n, 1); a + b }, 4);
        check!(go! { add(1, 2); add(3, 4); }, ());
        check!(go! { list.pop(); list.push(7); list }, [1, 7]);
        check!(go! { assert!(n > 0); format!("{n}") }, "3");
        check!(go! { let Some(m) = Some(n).filter(|&n| n > 5) else { return 0 }; m }, 0);
        check!(go! { if n > 2 { return 1; } 2 }, 1);
        check!(go! { let mut sum = 0; for i in 0..n { sum += i; } sum += 1; sum }, 4);
        check!(go! { fn inner() -> u8 { 1 } use std::convert::identity; const TWO: u8 = 2; identity(inner()) + TWO }, 3);
        check!(go! { #[allow(unused_variables)] let unused = 1; n }, 3);
        check!(go! { macro_rules! one { () => { 1 } } one!() }, 1);
        check!(go! { let f = || n; let g = move || n; f() + g() }, 6);
        check!(go! { _ = add(1, 2); { let m = n; add(m, m) } }, 6);
        check!(go! { for std::ops::Range { start, end } in [0..n, 1..n] { assert!(start < end); } n }, 3);
        check!(go! { if let std::ops::Range { start: 0, end } = (0..n) { return end; } 0 }, 3);
        check!(go! { let m: u8 = "7".parse()?; Ok::<_, std::num::ParseIntError>(m + 1) }, Ok(8));
        let handle = go! { let me = gmp::current(); gmp::yield_now(); me };
        let goroutine = handle.goroutine().clone();
        assert_eq!(handle.join().unwrap(), goroutine);
    });
}

#[test]
#[rustfmt::skip]
fn statements_before_a_closure_are_evaluated_now() {
    watchdog(|| {
        let (shared, me, mut log) = (Arc::new(1), gmp::current(), Vec::new());
        check!(go!({ let shared = shared.clone(); move || *shared }), 1);
        check!(go! { let shared = shared.clone(); || *shared }, 1);
        check!(go!({ let who = gmp::current(); log.push(1); log.pop(); move || who }), me);
        check!(go!({ let mut sum = 0; for i in 0..4 { sum += i; } move || sum }), 6);
        check!(go!({ if log.is_empty() { log.push(2); } else { log.clear(); } let n = log[0]; move || n }), 2);
        check!(go!({ use std::ops::Neg; fn two() -> i32 { 2 } let n = two(); move || n.neg() }), -2);
        assert_eq!((log, *shared), (vec![2], 1));
    });
}

#[test]
fn long_and_nested_blocks_stay_within_the_compilers_limits() {
    let steps = |count| "n += 1;".repeat(count);
    let nested = (0..6).fold("n".to_owned(), |inner, _| format!("go! {{ {} {inner} }}.join().unwrap()", steps(30)));
    let nested = nested.replace("go! {", "(go! { let mut n = n;").replace("}.join", "}).join");
    let source = format!(
        "#![deny(warnings)]
        use gmp::go;
        fn main() {{
            let n = 0;
            let _: i32 = go! {{ let mut n = n; {} n }}.join().unwrap();
            let _: i32 = go! {{ let mut n = n; {} move || n }}.join().unwrap();
            let _: i32 = go! {{ let mut n = n; {} n }}.join().unwrap();
            let _: i32 = {nested};
            go!(loop {{ gmp::park() }});
            go!(std::process::exit(0));
            go!(return);
        }}",
        steps(1000),
        steps(100),
        "if n < 5 { n += 1; }".repeat(200),
    );
    for edition in ["2018", "2021", "2024"] {
        Scratch::new().check_rust(edition, &source).assert_success();
    }
}

#[test]
fn unwrapping_a_call_leaves_its_arguments_evaluated_now() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let ((tx, rx), me) = (gmp::chan::unbounded(), gmp::current().id());
            go!(tx.clone().send(gmp::current().id()).unwrap()).join().unwrap();
            go!(tx.send(gmp::current().id()).expect("it is open")).join().unwrap();
            assert_eq!(Vec::from_iter(rx), [me, me]);
        })
    });
}

#[test]
fn misuse_gets_a_compile_error_that_says_what_is_wrong() {
    const UNCALLED: &str = "MustNotReturnAClosureThatNothingCalls";
    for (misuse, message) in [
        ("go!()", "go! needs something to run"),
        ("go!(async { 1 })", "leave out `async`"),
        ("async fn work() {} go!(work())", "MustNotReturnAFutureThatNothingPolls"),
        ("go!(drop, 1)", "go! takes a call"),
        ("go!(async move || 1)", "leave out `async`"),
        ("go!(|x| x)", "closure takes no arguments"),
        ("go!(move |x: u8| x)", "closure takes no arguments"),
        ("go!({ let y = 1; move |x: u8| x + y })", "closure takes no arguments"),
        ("let rc = std::rc::Rc::new(1); go!(drop(rc))", "cannot be sent between threads safely"),
        ("let text = String::new(); go!(str::len(&text))", "`text` does not live long enough"),
        ("let text = String::new(); go!(drop(text)); drop(text)", "use of moved value: `text`"),
        ("let number = 1; go!(number)", "expected a `FnOnce()` closure"),
        ("go!(drop(1, 2))", "takes 1 argument but 2 arguments were supplied"),
        ("fn job() -> impl FnOnce() { || () } go!(job())", UNCALLED),
        ("let mut jobs = vec![|| ()]; go!(jobs.pop().unwrap())", UNCALLED),
        ("macro_rules! pass { ($f:expr) => { go!($f) } } pass!(|| ())", UNCALLED),
    ] {
        let source = format!("use gmp::go; fn main() {{ {misuse}; }}");
        let ended = Scratch::new().check_rust("2024", &source);
        assert!(!ended.status.success(), "{misuse} compiles");
        assert_contains(ended.stderr, message);
    }
}
