//! However a script ends, the host gets control back.

use crate::fixtures::*;
use crate::support::assert_contains;

#[test]
fn the_end_of_the_top_level_stops_the_other_goroutines_and_runs_their_defers() {
    let source = r#"
        let ready = chan()
        go fn() { defer print("stopped"); ready <- true; while true {} }()
        <-ready"#;
    assert_prints(source, "stopped\n");
}

#[test]
fn an_error_in_any_goroutine_ends_the_script_with_that_error() {
    let source = "defer print(\"main\")\ngo fn() { defer error(\"second\"); error(\"first\") }()\nwhile true {}";
    let ended = run_script(source);
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), "main\n"));
    assert!(ended.stderr.starts_with("test.dsl:2:34: error: first\n"), "{ended:?}");
}

/// Nothing announces that a script has reached its loop, so the timeout rises until it has.
fn time_out(options: &[&str], source: &str, stdout: &str) -> String {
    for seconds in ["0.2", "2", "20"] {
        let ended = run_with(dsl(1).args(options).args(["--timeout", seconds]), source);
        assert_eq!(ended.status.code(), Some(124), "{ended:?}");
        if ended.stdout == stdout {
            return ended.stderr;
        }
    }
    panic!("the script never printed {stdout:?}");
}

#[test]
fn a_timeout_stops_loops_and_waits_and_lets_defers_call_and_wait() {
    for endless in ["while true {}", "for n in 0..9223372036854775807 { continue }", "tree(100)", "sleep(3600)"] {
        let source = format!(
            r#"
            fn tree(depth) {{ if depth > 0 {{ tree(depth - 1); tree(depth - 1) }} }}
            defer print("outer")
            fn() {{
                defer fn() {{ tree(3); sleep(0.001); print("inner") }}()
                {endless}
            }}()"#
        );
        let stderr = time_out(&PATIENT, &source, "inner\nouter\n");
        assert!(stderr.starts_with("error: the script was stopped after") && stderr.lines().count() == 1, "{stderr}");
    }
}

#[test]
fn a_timeout_of_zero_is_not_missed() {
    assert_eq!(run_with(dsl(2).args(["--timeout", "0"]), "while true {}").status.code(), Some(124));
}

#[test]
fn a_defer_that_never_ends_is_named_and_left_behind() {
    for endless in ["while true {}", "<-chan()"] {
        let source = format!("go fn() {{ defer fn() {{ print(1); {endless} }}(); while true {{}} }}(); sleep(3600)");
        let warning = "warning: the goroutine started at test.dsl:1:4 did not stop in time";
        assert_contains(time_out(&[], &source, "1\n"), warning);
    }
}

#[test]
fn an_error_is_reported_though_a_defer_never_ends() {
    let ended = run_with(&mut dsl(1), "defer fn() { while true {} }(); error(\"first\")");
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(&ended.stderr, "error: first");
    assert_contains(&ended.stderr, "warning: the main goroutine did not stop in time");
}

#[test]
fn a_deadlock_says_where_each_goroutine_waits_even_under_a_timeout() {
    let source = "\
let c = chan()
defer print(\"deferred\")
defer close(c)
fn take() { <-c }
for _ in 0..3 { go take() }
go fn() { select {} }()
chan() <- 1";
    let report = "\
error: deadlock: every goroutine waits for ever
test.dsl:7:8: the main goroutine waits here
    chan() <- 1
           ^
test.dsl:4:13: 3 goroutines started at test.dsl:5:20 wait here
    fn take() { <-c }
                ^
test.dsl:6:11: the goroutine started at test.dsl:6:4 waits here
    go fn() { select {} }()
              ^
";
    assert_ended(&run_script(source), 1, "deferred\n", report);
    assert_ended(&run_with(dsl(1).args(PATIENT).args(["--timeout", "3600"]), source), 1, "deferred\n", report);
}

#[test]
fn a_deadlock_in_a_defer_is_reported() {
    let ended = run_with(&mut dsl(2), "defer fn() { <-chan() }()");
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(ended.stderr, "test.dsl:1:14: the main goroutine waits here");
}

#[test]
fn a_goroutine_too_many_is_an_error_at_its_go() {
    let ended = run_with(dsl(2).args(["--max-goroutines", "10"]), "while true { go sleep(3600) }");
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(ended.stderr, "test.dsl:1:17: error: cannot start a goroutine");
}
