//! A key-value store on three replicas. It is plain `std::net` code, and knows nothing of simulations.
//!
//! A client may ask any replica. That one reads from a majority, and takes the newest version. For a write it then sends
//! the next version to all, and succeeds if a majority has stored it. Any two majorities share a replica, so a read sees
//! every write that has succeeded, provided that no replica forgets what it has said that it stored.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const MAJORITY: usize = 2;
const PEER_TIMEOUT: Duration = Duration::from_millis(100);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const FLUSH_PERIOD: Duration = Duration::from_secs(5);

/// For each key, its version and its value.
type Table = BTreeMap<String, (u64, String)>;

/// What a replica keeps across a restart.
pub type Disk = Arc<Mutex<Table>>;

/// When a replica writes to its disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flush {
    /// This is the bug.
    Periodically,
    BeforeReplying,
}

struct Replica {
    all: [SocketAddr; 3],
    memory: Mutex<Table>,
    disk: Disk,
    flush: Flush,
}

pub fn serve(own: SocketAddr, all: [SocketAddr; 3], disk: Disk, flush: Flush) -> io::Result<()> {
    let memory = Mutex::new(disk.lock().unwrap().clone());
    let replica = Arc::new(Replica { all, memory, disk, flush });
    if flush == Flush::Periodically {
        let replica = replica.clone();
        gmp::spawn(move || {
            for _ in gmp::chan::tick(FLUSH_PERIOD) {
                replica.write_to_disk();
            }
        });
    }
    for stream in TcpListener::bind(own)?.incoming() {
        let (replica, mut stream) = (replica.clone(), stream?);
        gmp::spawn(move || {
            let reply = replica.answer(&read_line(&stream)?).unwrap_or_else(|| "error".into());
            stream.write_all(format!("{reply}\n").as_bytes())
        });
    }
    Ok(())
}

impl Replica {
    fn write_to_disk(&self) {
        let memory = self.memory.lock().unwrap();
        self.disk.lock().unwrap().clone_from(&memory);
    }

    fn answer(&self, request: &str) -> Option<String> {
        match Vec::from_iter(request.split(' '))[..] {
            ["get", key] => Some(format!("value {}", self.newest(key)?.1)),
            ["put", key, value] => {
                let store = format!("store {key} {} {value}", self.newest(key)?.0 + 1);
                let stored = self.all.iter().filter(|&&replica| ask(replica, &store, PEER_TIMEOUT).is_ok());
                (stored.count() >= MAJORITY).then(|| "done".into())
            }
            ["fetch", key] => {
                let (version, value) = self.memory.lock().unwrap().get(key).cloned().unwrap_or_default();
                Some(format!("{version} {value}"))
            }
            ["store", key, version, value] => {
                self.keep_if_newer(key, (version.parse().ok()?, value.into()));
                if self.flush == Flush::BeforeReplying {
                    self.write_to_disk();
                }
                Some("done".into())
            }
            _ => None,
        }
    }

    fn keep_if_newer(&self, key: &str, entry: (u64, String)) {
        let mut memory = self.memory.lock().unwrap();
        let known = memory.entry(key.into()).or_default();
        if entry > *known {
            *known = entry;
        }
    }

    /// The newest entry among the first majority that answers.
    fn newest(&self, key: &str) -> Option<(u64, String)> {
        let fetch = |&replica: &SocketAddr| {
            let reply = ask(replica, &format!("fetch {key}"), PEER_TIMEOUT).ok()?;
            let (version, value) = reply.split_once(' ')?;
            Some((version.parse().ok()?, value.to_owned()))
        };
        let entries = Vec::from_iter(self.all.iter().filter_map(fetch).take(MAJORITY));
        if entries.len() == MAJORITY { entries.into_iter().max() } else { None }
    }
}

/// Keys and values are single words.
pub fn put(replica: SocketAddr, key: &str, value: &str) -> io::Result<()> {
    ask(replica, &format!("put {key} {value}"), CLIENT_TIMEOUT).map(drop)
}

/// A key that has never been written has an empty value.
pub fn get(replica: SocketAddr, key: &str) -> io::Result<String> {
    let reply = ask(replica, &format!("get {key}"), CLIENT_TIMEOUT)?;
    Ok(reply.strip_prefix("value ").ok_or(io::ErrorKind::InvalidData)?.into())
}

fn ask(replica: SocketAddr, request: &str, timeout: Duration) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&replica, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("{request}\n").as_bytes())?;
    let reply = read_line(&stream)?;
    if reply == "error" { Err(io::Error::other("the replica has reached no majority")) } else { Ok(reply) }
}

fn read_line(stream: &TcpStream) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(line.strip_suffix('\n').ok_or(io::ErrorKind::UnexpectedEof)?.into())
}
