//! Descriptors that are not our sockets.

use crate::fixtures::*;
use gmp::net::Pollable;
use socket2::SockRef;
use std::io::{self, BufWriter, ErrorKind::*, Read, Seek, Write};
use std::process::{Command, Stdio};

#[test]
fn a_child_process_is_fed_and_read_at_once() {
    with_procs(1, |runtime| {
        runtime.run(|| {
            let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let mut input = Pollable::new(cat.stdin.take().unwrap()).unwrap();
            let mut output = Pollable::new(cat.stdout.take().unwrap()).unwrap();
            let (sent, mut received) = (noise(1 << 20), Vec::new());
            let writer = waiting(move || input.write_all(&sent).map(|()| sent));
            output.read_to_end(&mut received).unwrap();
            assert!(writer.join().unwrap().unwrap() == received);
            assert!(cat.wait().unwrap().success());
        })
    });
}

#[test]
fn closing_one_end_of_a_pipe_wakes_the_other() {
    in_goroutine(|| {
        let (reader, writer) = io::pipe().unwrap();
        let reader = waiting(move || (&Pollable::new(reader)?).read(&mut [0]));
        drop(writer);
        assert_eq!(reader.join().unwrap().unwrap(), 0);

        let (reader, writer) = io::pipe().unwrap();
        let writer = waiting(move || flood(BufWriter::new(&Pollable::new(writer)?)));
        drop(reader);
        assert_fails(writer.join().unwrap(), BrokenPipe);
    });
}

#[test]
fn a_pipe_has_timeouts_and_a_nonblocking_mode() {
    in_goroutine(|| {
        let (reader, writer) = io::pipe().unwrap();
        let (reader, writer) = (Pollable::new(reader).unwrap(), Pollable::new(writer).unwrap());
        reader.set_read_timeout(Some(ms(30))).unwrap();
        assert_times_out(ms(30), WouldBlock, || reader.read_with(|mut pipe| pipe.read(&mut [0])));
        writer.set_nonblocking(true).unwrap();
        assert_fails(flood(&writer), WouldBlock);
        writer.set_nonblocking(false).and(writer.set_write_timeout(Some(ms(30)))).unwrap();
        assert_times_out(ms(30), WouldBlock, || writer.write_with(|mut pipe| pipe.write(&[0; 4096])));
    });
}

#[test]
fn the_mode_is_restored_by_unwrapping() {
    let (reader, _writer) = io::pipe().unwrap();
    let is_nonblocking = |pipe: &io::PipeReader| SockRef::from(pipe).nonblocking().unwrap();
    let wrapped = Pollable::new(reader).unwrap();
    assert!(is_nonblocking(wrapped.get_ref()));
    let reader = wrapped.into_inner();
    assert!(!is_nonblocking(&reader));
    for before in [false, true] {
        SockRef::from(&reader).set_nonblocking(before).unwrap();
        assert_eq!(is_nonblocking(Pollable::new(&reader).unwrap().into_inner()), before);
    }
}

#[test]
fn dropping_the_wrapper_of_a_duplicate_leaves_the_others_timeout_working() {
    crate::support::watchdog(|| {
        let (reader, _writer) = io::pipe().unwrap();
        let first = Pollable::new(reader.try_clone().unwrap()).unwrap();
        let mut second = Pollable::new(reader).unwrap();
        drop(first);
        second.set_read_timeout(Some(crate::support::ms(1))).unwrap();
        assert_eq!(second.read(&mut [0]).unwrap_err().kind(), WouldBlock);
    });
}

#[test]
fn a_standard_stream_that_is_a_terminal_is_refused() {
    crate::support::in_own_process(|| {
        let terminal = std::fs::File::open("/dev/ptmx").unwrap();
        // SAFETY: the call takes no pointer, and this process reads no input.
        assert_eq!(unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&terminal), 0) }, 0);
        assert_eq!(Pollable::new(io::stdin()).unwrap_err().kind(), InvalidInput);
        assert!(!SockRef::from(&terminal).nonblocking().unwrap());
        Pollable::new(terminal).unwrap();
    });
}

#[test]
fn a_regular_file_simply_works() {
    in_goroutine(|| {
        let scratch = programs::Scratch::new();
        let mut file = Pollable::new(std::fs::File::create_new(scratch.path().join("file")).unwrap()).unwrap();
        file.write_all(b"kept").and(file.flush()).and(file.get_mut().rewind()).unwrap();
        assert_eq!(io::read_to_string(file).unwrap(), "kept");
    });
}

#[test]
fn a_reference_whose_type_is_inferred_later_can_be_read_and_written() {
    fn relay(mut from: impl Read, mut to: impl Write) {
        io::copy(&mut from, &mut to).unwrap();
    }
    let relay_refs = |from: &_, to: &_| relay(from, to);
    let ((input, mut feed), (output, drain)) = (io::pipe().unwrap(), io::pipe().unwrap());
    feed.write_all(b"through").map(|()| drop(feed)).unwrap();
    relay_refs(&Pollable::new(input).unwrap(), &Pollable::new(drain).unwrap());
    assert_eq!(io::read_to_string(output).unwrap(), "through");
}
