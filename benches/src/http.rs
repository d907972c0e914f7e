//! The `http` workloads: one server under wrk, on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::go::GoProgram;
use crate::runtimes::Runtime;
use crate::supervisor::die_with_parent;
use crate::workload::{Group, HTTP_CONNECTIONS, HTTP_CROWD, Unit, Workload};
use crate::{Result, memory};

const ANY_PORT: &str = "127.0.0.1:0";

pub fn has(workload: Workload) -> bool {
    matches!(workload.spec().group, Group::Http | Group::HttpBlocking)
}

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

pub fn run(runtime: Runtime, workload: Workload, procs: usize, size: u64) -> f64 {
    allow_descriptors();
    let backend = (workload == Workload::HttpQueryRate).then(|| Server::start(example("slow_server").arg(ANY_PORT), 1));
    let server = Server::start(&mut command(runtime, backend.as_ref()), procs);
    drop(greeted(&server.address));
    let connections = match workload {
        Workload::HttpIdleBytes => return idle_bytes(&server, size),
        Workload::HttpRate | Workload::HttpP99 => HTTP_CONNECTIONS,
        _ => HTTP_CROWD,
    };
    let mut wrk = Command::new("wrk");
    wrk.args(["--latency", "--timeout", "60s", "-t1", &format!("-c{connections}"), &format!("-d{size}s")]);
    let output = wrk.arg(format!("http://{}/", server.address)).stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    figure(&report, workload).unwrap_or_else(|| panic!("wrk met errors:\n{report}"))
}

fn idle_bytes(server: &Server, connections: u64) -> f64 {
    let footprint = || memory::footprint(server.process.id()).expect("it needs /proc") as f64;
    let before = footprint();
    let _idle: Vec<_> = (0..connections).map(|_| greeted(&server.address)).collect();
    (footprint() - before) / connections as f64
}

/// Raises this process's limit, and so its children's, as far as it may.
fn allow_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is to an `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
    }
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(command: &mut Command, procs: usize) -> Self {
        command.envs(["GOMAXPROCS", "TOKIO_WORKER_THREADS"].map(|name| (name, procs.to_string())));
        die_with_parent(command);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(process.stdout.as_mut().unwrap()).lines().next().expect("no address").unwrap();
        Self { process, address }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn example(name: &str) -> Command {
    Command::new(target_directory(&std::env::current_exe().unwrap()).join("release/examples").join(name))
}

fn command(runtime: Runtime, backend: Option<&Server>) -> Command {
    let mut command = match runtime {
        Runtime::Go => Command::new(GoProgram::path(&std::env::current_exe().unwrap())),
        Runtime::Hyper => example("hyper_server"),
        Runtime::Axum => example("axum_server"),
        _ => example("gmp_server"),
    };
    let go_flag = |name| (runtime == Runtime::Go).then_some(name);
    command.args(go_flag("-serve")).arg(ANY_PORT);
    if let Some(backend) = backend {
        command.args(go_flag("-backend")).arg(&backend.address);
    }
    command
}

/// A connection on which one request has been answered rightly.
fn greeted(address: &str) -> TcpStream {
    let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut reader = BufReader::new(&socket);
    while !response.ends_with("\r\n\r\nHello, World!\n") {
        assert!(reader.read_line(&mut response).unwrap() > 0 && response.starts_with("HTTP/1.1 200 "), "{response}");
    }
    socket
}

/// The figure in wrk's `report`, unless a request went wrong.
fn figure(report: &str, workload: Workload) -> Option<f64> {
    let after = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim);
    if after("Socket errors").or(after("Non-2xx")).is_some() {
        return None;
    }
    if workload.spec().unit == Unit::PerSecond {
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
