//! What cannot be simulated is refused, with the caller's place.

use super::MAIN;
use crate::fixtures::is_refused;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;

#[test]
fn a_descriptor_that_was_made_outside() {
    needs_interception!();
    let (mut near, far) = UnixStream::pair().unwrap();
    let what = format!("made outside it, at tests/sim/unchanged/refusals.rs:{}", line!() + 1);
    is_refused(&what, move || assert!((&far).write(b"a").is_err()));
    assert_eq!(near.read(&mut [0]).unwrap(), 0);
    let (reader, _writer) = std::io::pipe().unwrap();
    is_refused("made outside it", move || _ = (&reader).read(&mut [0]));
}

#[test]
fn a_child_process() {
    needs_interception!();
    is_refused("a child process, at tests/", || assert!(Command::new("true").output().is_err()));
}

#[test]
fn an_async_runtime_with_sockets() {
    needs_interception!();
    is_refused("epoll", || _ = tokio::runtime::Builder::new_current_thread().enable_io().build());
}

#[test]
fn a_network_for_a_thread_that_the_run_has_started() {
    needs_interception!();
    let on_thread = |work: fn() -> bool| move || assert!(!thread::spawn(work).join().unwrap());
    is_refused("an outside thread", on_thread(|| TcpListener::bind((MAIN, 0)).is_ok()));
    is_refused("an outside thread", on_thread(|| thread::spawn(|| UnixStream::pair().is_ok()).join().unwrap()));
}

#[test]
fn a_wait_for_a_socket_inside_on_os_thread() {
    needs_interception!();
    is_refused("on_os_thread", || gmp::on_os_thread(|| _ = TcpListener::bind((MAIN, 0)).unwrap().accept()));
}
