//! The examples, as child processes.

use crate::client::Client;
use crate::fixtures::*;
use gmp::chan::{self, Receiver};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

pub fn command(name: &str) -> Command {
    // With the whole workspace's features, `cargo test --workspace` has built them already.
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| programs::build(&["--workspace", "--example", "http_server", "--example", "service"]));
    Command::new(FOLDER.join("examples").join(name))
}

pub struct Example {
    pub process: Child,
    pub address: SocketAddr,
    /// The lines of its stderr.
    pub log: Receiver<String>,
}

impl Example {
    pub fn start(name: &str, options: &[&str]) -> Self {
        let mut command = command(name);
        command.args(options).arg(ANY_PORT).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let (lines, log) = chan::unbounded();
        let stderr = BufReader::new(process.stderr.take().unwrap());
        std::thread::spawn(move || stderr.lines().try_for_each(|line| lines.send(line.unwrap())));
        let Some(line) = line else { panic!("it has ended: {:?}", Vec::from_iter(log)) };
        Self { process, address: line.unwrap().parse().unwrap(), log }
    }

    pub fn send(&self, text: &str) -> Client {
        Client::start(self.address, text)
    }

    pub fn signal(&self, signal: i32) {
        send_signal(&self.process, signal);
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap().code()
    }
}

/// `child` has not been waited for.
pub fn send_signal(child: &Child, signal: i32) {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

impl Drop for Example {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
