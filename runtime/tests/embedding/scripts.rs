//! The scripts that come with the language.

use crate::fixtures::*;
use crate::support::process::run;
use crate::support::programs::Scratch;
use crate::support::{PROCS, scaled};

#[track_caller]
fn assert_output(script: &str, arguments: &[&str], stdout: &str) {
    let script = in_examples("dsl/scripts").join(script);
    for procs in PROCS {
        assert_ended(&run(dsl(procs).args(PATIENT).arg(&script).args(arguments)), 0, stdout, "");
    }
}

#[test]
fn the_sieve_finds_the_first_primes() {
    let primes = (2..).filter(|n| (2..*n).all(|divisor| n % divisor != 0)).take(20);
    assert_output("sieve.dsl", &[], &String::from_iter(primes.map(|prime| format!("{prime}\n"))));
}

#[test]
fn skynet_sums_its_leaves() {
    let leaves = scaled(12_345, 123);
    assert_output("skynet.dsl", &[&leaves.to_string()], &format!("{}\n", leaves * (leaves - 1) / 2));
}

#[test]
fn every_philosopher_eats() {
    let lines = ["Hypatia", "Confucius", "Avicenna", "Spinoza", "Arendt"].map(|name| format!("{name} ate 10 meals\n"));
    assert_output("philosophers.dsl", &[], &lines.concat());
}

#[test]
fn the_pool_counts_the_words_in_files_and_folders() {
    let scratch = Scratch::new();
    let files = [
        (3, scratch.write("folder/a.txt", "\u{feff} one two\r\nthree")),
        (0, scratch.write("folder/b/empty", "")),
        (2, scratch.write("folder/b/latin-1", b"caf\xe9 cr\xe8me\n")),
        (1000, scratch.write("alone", "слово\t".repeat(1000))),
    ];
    let lines = String::from_iter(files.iter().map(|(count, path)| format!("{count} {}\n", path.display())));
    let folder = scratch.path().join("folder");
    let arguments = [folder.to_str().unwrap(), files[3].1.to_str().unwrap()];
    assert_output("word_count.dsl", &arguments, &(lines + "1005 total\n"));
}

#[test]
fn collatz_counts_the_steps() {
    assert_output("collatz.dsl", &["1000"], "59542\n");
}
