//! What scripts mean.

use crate::fixtures::*;
use crate::support::process::run;
use crate::support::programs::Scratch;
use std::process::Command;

#[test]
fn operators_have_their_usual_meaning_and_precedence() {
    assert_prints(
        "print(1 + 2 * 3, 10 - 3 - 2, -7 / 2, -7 % 2, 1 / 2.0, 1e3, 2 == 2.0)",
        "7 5 -3 -1 0.5 1000.0 true\n",
    );
    assert_prints(
        r#"print("a" + "b" < "b", nil || 3, false && error("no"), !0, [] == [])"#,
        "true 3 false false false\n",
    );
    assert_prints(r#"print(int("12") + int(2.9), float("0.5"), str([1]) + "!", len("né"))"#, "14 0.5 [1]! 2\n");
}

#[test]
fn lists_and_maps_are_shared_and_maps_are_in_order_of_key() {
    let source = r#"
        let list = [1, 2,
            3]
        let same = list
        same[0] += 10
        push(list, "x")
        let map = {"b": list + list, "a": nil, 7: 1.5}
        print(pop(same), remove(map, 7), map["missing"], map)
        for key in map { print(key) }"#;
    assert_prints(source, "x 1.5 nil {\"a\": nil, \"b\": [11, 2, 3, \"x\", 11, 2, 3, \"x\"]}\na\nb\n");
}

#[test]
fn loops_break_continue_and_return() {
    let source = "
        print(first_odd_above(4))
        fn first_odd_above(floor) {
            for n in 0..100 {
                while true { break }
                if n <= floor { continue } else if n % 2 == 0 { continue }
                else { return n }
            }
        }";
    assert_prints(source, "5\n");
}

#[test]
fn closures_share_variables_and_each_step_of_a_loop_has_its_own() {
    let source = "
        fn main() {
            let total = 0
            let adders = []
            for n in 1..4 { push(adders, fn() { fn() { total += n }() }) }
            for add in adders { add() }
            fn factorial(n) { if n == 0 { return 1 }; return n * factorial(n - 1) }
            print(total, factorial(total))
        }
        main()";
    assert_prints(source, "6 720\n");
}

#[test]
fn defers_run_latest_first_with_the_arguments_that_they_were_given() {
    assert_prints(
        "fn f() { for n in 0..3 { defer print(n) }; return 3 }; defer print(4); print(f())",
        "2\n1\n0\n3\n4\n",
    );
}

#[test]
fn a_closed_channel_drains_and_then_gives_nil() {
    assert_prints("let c = chan(2); c <- 1; c <- 2; close(c); print(len(c), <-c, <-c, <-c)", "2 1 2 nil\n");
}

#[test]
fn select_takes_a_ready_case_or_else_its_fallback() {
    let source = r#"
        let c = chan(1)
        select { case <-c { print("no") } default { print("default") } }
        select { case <-c { print("no") } timeout 0.001 { print("timeout") } }
        select { case <-c { print("no") } case c <- 5 { print("sent") } default { print("no") } }
        select { case c <- 6 { print("no") } case let n = <-c { print(n) } }
        go close(c)
        select { case let n = <-c { print(n) } timeout 3600 { print("no") } }"#;
    assert_prints(source, "default\ntimeout\nsent\n5\nnil\n");
}

#[test]
fn goroutines_share_containers_that_hold_each_other() {
    let source = "
        let a = [nil]; let b = [a]; a[0] = b
        let log = []; let latest = nil; let done = chan()
        fn churn(x, y) {
            for n in 0..500 { x[0] = y; latest = x + y + x; str(latest); push(log, n) }
            done <- true
        }
        for _ in 0..2 { go churn(a, b); go churn(b, a) }
        for _ in 0..4 { <-done }
        print(len(log))";
    assert_prints(source, "2000\n");
}

#[test]
fn a_goroutine_that_blocks_in_the_kernel_neither_holds_up_others_nor_is_a_deadlock() {
    let scratch = Scratch::new();
    let pipes = ["first", "second"].map(|name| scratch.path().join(name));
    run(Command::new("mkfifo").args(&pipes)).assert_success();
    let [first, second] = &pipes;
    let source = format!(
        "let c = chan()
        go fn() {{ c <- read_file({first:?}) }}()
        go fn() {{ c <- read_file({second:?}) }}()
        print(<-c, <-c)"
    );
    // Opening a pipe waits for its reader, so both are being read before either has anything.
    std::thread::spawn(move || {
        for mut pipe in pipes.map(|pipe| std::fs::File::create(pipe).unwrap()) {
            std::io::Write::write_all(&mut pipe, b"x").unwrap();
        }
    });
    assert_ended(&run_with(&mut dsl(1), source), 0, "x x\n", "");
}
