//! The `http` workloads: one server under wrk, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;
use crate::go::GoProgram;
use crate::runtimes::Runtime;
use crate::supervisor::die_with_parent;
use crate::workload::{HTTP_CONNECTIONS, Workload};

/// Builds the servers that are in Rust, in the target directory of `runner`.
pub fn build(runner: &Path) -> Result<()> {
    Command::new("wrk").arg("--version").output().map_err(|error| format!("`http` needs wrk: {error}"))?;
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--release", "--examples", "--features", "servers"]);
    let status = cargo.arg("--target-dir").arg(target_directory(runner)).status()?;
    if status.success() { Ok(()) } else { Err(format!("cannot build the servers ({status})").into()) }
}

fn target_directory(runner: &Path) -> PathBuf {
    runner.with_file_name("..")
}

pub fn run(runtime: Runtime, workload: Workload, procs: usize, seconds: u64) -> f64 {
    let mut server = server(runtime, procs).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().expect("no address").unwrap();
    check_greeting(&address);

    let mut wrk = Command::new("wrk");
    wrk.args(["--latency", "-t1", &format!("-c{HTTP_CONNECTIONS}"), &format!("-d{seconds}s")]);
    let output = wrk.arg(format!("http://{address}/")).stderr(Stdio::inherit()).output().unwrap();
    server.kill().unwrap();
    server.wait().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    figure(&report, workload).unwrap_or_else(|| panic!("wrk met errors:\n{report}"))
}

fn server(runtime: Runtime, procs: usize) -> Command {
    let runner = std::env::current_exe().unwrap();
    let example = |name| target_directory(&runner).join("release/examples").join(name);
    let (program, flag) = match runtime {
        Runtime::Go => (GoProgram::path(&runner), Some("-serve")),
        Runtime::Hyper => (example("hyper_server"), None),
        _ => (example("gmp_server"), None),
    };
    let mut command = Command::new(program);
    command.args(flag).arg("127.0.0.1:0");
    command.envs(["GOMAXPROCS", "TOKIO_WORKER_THREADS"].map(|name| (name, procs.to_string())));
    die_with_parent(&mut command);
    command
}

fn check_greeting(address: &str) {
    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.1 200 ") && response.ends_with("\r\n\r\nHello, World!\n"), "{response}");
}

/// The figure in wrk's `report`, unless a request went wrong.
fn figure(report: &str, workload: Workload) -> Option<f64> {
    let after = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim);
    if after("Socket errors").or(after("Non-2xx")).is_some() {
        return None;
    }
    if workload == Workload::HttpRate {
        return after("Requests/sec:")?.parse().ok();
    }
    let latency = after("99%")?;
    let in_micros = |(unit, micros): (&str, f64)| Some(latency.strip_suffix(unit)?.parse::<f64>().ok()? * micros);
    [("us", 1.0), ("ms", 1e3), ("s", 1e6)].into_iter().find_map(in_micros)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_gives_the_rate_and_the_latency_unless_it_has_errors() {
        let report = "     90%  800.00us\n     99%    1.25ms\nRequests/sec:  91000.50\n";
        assert_eq!(figure(report, Workload::HttpRate), Some(91000.5));
        assert_eq!(figure(report, Workload::HttpP99), Some(1250.0));
        assert_eq!(figure(&format!("{report}  Non-2xx or 3xx responses: 1\n"), Workload::HttpRate), None);
    }
}
