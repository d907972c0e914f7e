//! The `fair_server` example.

use crate::support::assert_contains;
use crate::support::process::{Ended, run};
use crate::support::programs::example;
use std::process::Command;

fn fair_server(arguments: &str) -> Ended {
    run(Command::new(example("fair_server")).args(arguments.split(' ')))
}

#[test]
fn both_servers_do_every_command_of_every_class() {
    for workers in [1, 3] {
        let ended = fair_server(&format!("--clients 50 --vips 2 --slice 4 --millis 30 --workers {workers}"));
        for (class, commands) in [("VIP", 30.0), ("ordinary", 300.0), ("flooder", 5000.0)] {
            let row = ended.assert_success().stdout.lines().find_map(|line| line.strip_prefix(class)).unwrap();
            let (sliced, pooled) = row.split_once('|').unwrap();
            for side in [sliced, pooled] {
                let cells: Vec<f64> = side.split_whitespace().map(|cell| cell.parse().unwrap()).collect();
                assert!(cells.len() == 4 && cells[0] == commands && cells[1] > 0.0 && cells[1..].is_sorted(), "{row}");
            }
        }
    }
}

#[test]
fn bad_options_are_explained() {
    let cases =
        [("--slice 0", "from 1 to"), ("--clients 5", "at least"), ("--workers 5000", "4096"), ("--fast", "usage")];
    for (arguments, complaint) in cases {
        let ended = fair_server(arguments);
        assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), ""));
        assert_contains(ended.stderr, complaint);
    }
}
