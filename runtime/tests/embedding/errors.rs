//! What a script's author is told.

use crate::fixtures::*;
use crate::support::assert_contains;
use crate::support::process::run;

#[test]
fn an_error_shows_its_file_line_column_and_source_line() {
    let report = "test.dsl:2:9: error: division by zero\n    print(1 / 0)\n            ^\n";
    assert_ended(&run_script("print(0)\nprint(1 / 0)\n"), 1, "0\n", report);
}

#[test]
fn the_caret_allows_for_tabs_and_wide_characters() {
    let report =
        "test.dsl:1:8: error: cannot subtract a string and an integer\n        \"é日本\" - 1\n                ^\n";
    assert_ended(&run_script("\t\"é日本\" - 1"), 1, "", report);
}

#[test]
fn control_characters_are_spelled_out() {
    let ended = run_script("error(\"\x1b[2J\\n\u{202e}\") # \x07");
    assert_contains(&ended.stderr, r"error: \u{1b}[2J\n\u{202e}");
    assert!(ended.stderr.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()), "{ended:?}");
}

#[test]
fn only_part_of_a_very_long_line_is_shown() {
    let ended = run_script(format!("{0}@{0}", "1 + ".repeat(10_000)));
    assert_contains(&ended.stderr, "test.dsl:1:40001: error: unexpected character '@'");
    assert!(ended.stderr.len() < 500, "{ended:?}");
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    let clean = "# Comment\nprint(1)\nprint(-nil)\n";
    let expected = run_script(clean);
    assert_contains(&expected.stderr, "test.dsl:3:7:");
    for source in [&clean.replace('\n', "\r\n"), &clean.replace('\n', "\r"), &format!("\u{feff}{clean}"), clean.trim()]
    {
        assert_ended(&run_script(source), 1, "1\n", &expected.stderr);
    }
}

#[test]
fn a_file_that_is_missing_or_not_utf8_is_named() {
    let report = "error: test.dsl:2:6: this is not UTF-8; save the script as UTF-8\n";
    assert_ended(&run_script(b"print(1)\n# caf\xe9"), 1, "", report);
    let ended = run(dsl(1).arg("no-such.dsl"));
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(ended.stderr, "cannot read no-such.dsl: No such file");
}

#[test]
fn a_bad_command_line_gets_the_usage() {
    for arguments in [&[][..], &["--timeout", "-1", "x"], &["--timeout", "nan", "x"], &["--timeout"], &["--what"]] {
        let ended = run(dsl(1).args(arguments));
        assert_eq!(ended.status.code(), Some(2), "{arguments:?}");
        assert_contains(ended.stderr, "Usage:");
    }
}

#[test]
fn mistakes_in_the_text_are_found_before_anything_runs() {
    for (source, complaint) in [
        ("print(x)", "2:7: error: `x` is not declared"),
        ("if true { let x = 1 }; x", "2:24: error: `x` is not declared"),
        ("let x = 1; fn x() {}", "2:15: error: `x` is already declared"),
        ("len = 1", "2:5: error: `len` is built in"),
        ("1 = 2", "2:3: error: only a variable or an element"),
        ("while true { fn() { break } }", "2:21: error: this is not in a loop"),
        ("go 1", "2:4: error: `go` and `defer` take a call"),
        ("\"open", "2:1: error: this string has no closing quote"),
        (r#""\q""#, "2:2: error: the escapes are"),
        ("9223372036854775808", "2:1: error: this number is too large"),
        ("if true {\n\n", "2:10: error: expected `}`, found the end of the file"),
        ("1 2", "2:3: error: expected the end of the statement, found `2`"),
        ("}", "2:1: error: expected a statement, found `}`"),
        ("select { case 1 {} }", "2:15: error: a case is"),
        ("select { default {} timeout 1 {} }", "2:21: error: a `select` has at most one"),
    ] {
        let ended = run_script(format!("print(0)\n{source}"));
        assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), ""), "{source}");
        assert_contains(ended.stderr, complaint);
    }
}

#[test]
fn bad_operations_are_errors_at_their_place() {
    for (source, complaint) in [
        ("9223372036854775807 + 1", "1:21: error: integer overflow"),
        ("(-9223372036854775807 - 1) / -1", "1:28: error: integer overflow"),
        ("-(-9223372036854775807 - 1)", "1:1: error: integer overflow"),
        ("1 % 0", "1:3: error: division by zero"),
        ("1.0 / 0", "1:5: error: division by zero"),
        ("int(1e19)", "1:1: error: cannot make an integer of `1e19`"),
        ("[1][1]", "1:4: error: index 1 is outside a list of length 1"),
        ("[1][-1] = 0", "1:9: error: index -1 is outside"),
        ("{[]: 1}", "1:2: error: expected an integer or a string as a key, found a list"),
        ("pop([])", "1:1: error: the list is empty"),
        ("nil()", "1:1: error: expected a function, found nil"),
        ("fn(a) {}()", "1:1: error: the function takes 1 argument, not 0"),
        ("len(1, 2)", "1:1: error: `len` takes 1 argument, not 2"),
        ("print(x); let x = 1", "1:7: error: `x` is used before its `let`"),
        ("for x in 3 {}", "1:10: error: expected a range"),
        ("chan(9223372036854775807)", "1:1: error: a channel's capacity is from 0 to"),
        ("chan(-1)", "1:1: error: a channel's capacity is from 0 to"),
        ("<-1", "1:1: error: expected a channel, found an integer"),
        ("let c = chan(); close(c); close(c)", "1:27: error: the channel is already closed"),
        ("let c = chan(); close(c); c <- 1", "1:29: error: cannot send on a closed channel"),
        ("let c = chan(); close(c); select { case c <- 1 {} }", "1:43: error: cannot send on a closed channel"),
        ("sleep(-1)", "1:1: error: cannot wait for -1.0 seconds"),
        ("read_file(\"no-such\")", "1:1: error: cannot read no-such: No such file"),
    ] {
        assert_fails(source, complaint);
    }
}
