//! Scripts that are very deep, long or wide either run or fail as scripts.

use crate::fixtures::*;
use crate::support::scaled;

const MANY: usize = 100_000;

#[test]
fn deep_recursion_works() {
    // Without optimisation each call takes several times the stack.
    let depth = if cfg!(debug_assertions) { MANY } else { 1_000_000 };
    let source = format!(
        "fn depth(n) {{ if n > 0 {{ for _ in 0..1 {{ return 1 + depth(n - 1) }} }}; return 0 }}
        print(depth({depth}))"
    );
    assert_prints(&source, &format!("{depth}\n"));
}

#[test]
fn runaway_recursion_is_an_error_and_defers_run() {
    let ended = run_script("defer print(\"deferred\")\nfn again() { again() }\nagain()");
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), "deferred\n"), "{ended:?}");
    assert!(ended.stderr.starts_with("test.dsl:2:") && ended.stderr.contains("recursion is too deep"), "{ended:?}");
}

#[test]
fn absurd_nesting_is_an_error() {
    for opener in ["(", "[", "{1: ", "-", "!", "<-", "len(", "len[", "if true {", "fn() {", "select { default {"] {
        assert_fails(&opener.repeat(MANY), "error: this is nested more than 200 deep");
    }
}

#[test]
fn long_chains_run() {
    assert_prints(&format!("print(0{})", " + 1".repeat(MANY)), &format!("{MANY}\n"));
    assert_prints(&format!("fn f() {{ return f }}; print(f{} == f)", "()".repeat(MANY)), "true\n");
    assert_prints(&format!("{}{{ print(1) }}", "if false {} else ".repeat(MANY)), "1\n");
}

#[test]
fn long_chains_of_values_are_printed_and_dropped() {
    for link in ["[rest]", "{0: rest}", "fn() { return rest }", "holding(rest)"] {
        let source = format!(
            "fn holding(value) {{ let c = chan(1); c <- value; return c }}
            let chain = nil
            for _ in 0..{MANY} {{ let rest = chain; chain = {link} }}
            print(len(str(chain)) < 100)
            chain = nil"
        );
        assert_prints(&source, "true\n");
    }
}

#[test]
fn a_value_inside_itself_is_elided() {
    assert_prints("let a = [1]; push(a, {0: a}); print(a, a == a)", "[1, {0: [...]}] true\n");
}

#[test]
fn doubling_for_ever_is_an_error() {
    assert_fails("let s = \"x\"; while true { s += s }", "a string holds at most");
}

#[test]
fn a_hundred_thousand_goroutines_live_at_once() {
    let count = scaled(MANY, 200);
    let source = format!(
        "let arrived = chan(); let gate = chan(); let left = chan()
        for n in 0..{count} {{ go fn() {{ arrived <- true; <-gate; left <- n }}() }}
        for _ in 0..{count} {{ <-arrived }}
        close(gate)
        let sum = 0
        for _ in 0..{count} {{ sum += <-left }}
        print(sum)"
    );
    assert_prints(&source, &format!("{}\n", count * (count - 1) / 2));
}
