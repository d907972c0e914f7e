//! Redis and PostgreSQL, each started for one test, with its own folder and its own loopback address.

use crate::parking::say_skipped;
use crate::support::process::run;
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::{env, fs, thread};

const NOBODY: u32 = 65534;

/// It is stopped on drop, and when the thread that started it ends.
pub struct Daemon {
    process: Child,
    _folder: Folder,
}

/// On this, both servers end without waiting for their clients.
const STOP: libc::c_int = libc::SIGINT;

impl Drop for Daemon {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer, and the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(self.process.id() as i32, STOP) };
        _ = self.process.wait();
    }
}

/// It is not under `target`, which an unprivileged server may be unable to reach.
struct Folder(PathBuf);

impl Drop for Folder {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// No other test uses the host, so the port is still free when the server binds it.
fn place() -> (SocketAddr, Folder) {
    static MADE: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high, low, MADE.fetch_add(1, Relaxed));
    let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
    let folder = env::temp_dir().join(format!("gmp-test-{host}-{}", address.port()));
    fs::create_dir(&folder).unwrap();
    (address, Folder(folder))
}

/// Looks on the `PATH`, and where Debian keeps PostgreSQL.
fn find(program: &str) -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(versions.map(|version| version.path().join("bin")));
    let found = folders.map(|folder| folder.join(program)).find(|file| file.is_file());
    if found.is_none() {
        say_skipped(&format!("{program} is not installed"));
    }
    found
}

/// Returns once the server's own log says that it is ready.
fn start(mut command: Command, folder: Folder) -> Daemon {
    let (log, writer) = io::pipe().unwrap();
    command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
    // SAFETY: the hook makes one system call, which takes no pointer.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, STOP as libc::c_ulong) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        })
    };
    let daemon = Daemon { process: command.spawn().unwrap(), _folder: folder };
    drop(command);
    let (mut log, mut text) = (BufReader::new(log), String::new());
    while !text.to_lowercase().contains("ready to accept connections") {
        assert_ne!(log.read_line(&mut text).unwrap(), 0, "the server has ended:\n{text}");
    }
    thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    daemon
}

pub fn redis() -> Option<(Daemon, SocketAddr)> {
    let mut command = Command::new(find("redis-server")?);
    let (address, folder) = place();
    command.args(["--bind", &address.ip().to_string(), "--port", &address.port().to_string(), "--save", ""]);
    command.current_dir(&folder.0);
    Some((start(command, folder), address))
}

pub fn postgres() -> Option<(Daemon, SocketAddr)> {
    let initdb = find("initdb")?;
    let (address, folder) = place();
    // SAFETY: the call takes no argument.
    let is_root = unsafe { libc::geteuid() } == 0;
    // PostgreSQL refuses to run as root.
    if is_root {
        std::os::unix::fs::chown(&folder.0, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&folder.0).args(["-D", "data"]);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    run(command(&initdb).args(["--no-sync", "--auth=trust", "--username=test"])).assert_success();
    let mut server = command(&initdb.canonicalize().unwrap().with_file_name("postgres"));
    server.args(["-F", "-k", "", "-N", "200", "-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
    Some((start(server, folder), address))
}
