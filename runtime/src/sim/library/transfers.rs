//! Reads and writes.

use super::sockets::step_on_socket;
use super::waiting::Direction;
use super::{addresses, with_run};
use crate::intercept::errno::answer;
use crate::sched::modes::simulation::FIRST_SIMULATED_FD;
use crate::sim::network::{Kind, Reading};
use libc::{
    MSG_OOB, MSG_PEEK, MSG_TRUNC, MSG_WAITALL, c_int, c_void, iovec, msghdr, size_t, sockaddr, socklen_t, ssize_t,
};
use std::borrow::Cow;

/// Whether a read or write of this descriptor is a simulation's business. Files and the standard outputs are not.
fn is_simulated_or_refused(fd: c_int) -> bool {
    let is_socket_or_pipe = || {
        // SAFETY: all zeros are a valid `stat`, which the call fills.
        let mut status: libc::stat = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to a local.
        let is_open = unsafe { libc::fstat(fd, &mut status) } == 0;
        is_open && matches!(status.st_mode & libc::S_IFMT, libc::S_IFSOCK | libc::S_IFIFO)
    };
    let is_output = fd == libc::STDOUT_FILENO || fd == libc::STDERR_FILENO;
    fd >= FIRST_SIMULATED_FD || !is_output && with_run(|_| Some(is_socket_or_pipe())) == Some(true)
}

fn message(list: *const iovec, count: usize) -> msghdr {
    // SAFETY: all zeros are a message with nothing in it.
    let mut message: msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (list.cast_mut(), count as _);
    message
}

/// # Safety
/// The message's list of buffers is valid.
unsafe fn buffers(message: &msghdr) -> &[iovec] {
    if message.msg_iovlen == 0 {
        &[]
    } else {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(message.msg_iov, message.msg_iovlen as _) }
    }
}

pub unsafe fn readv(fd: c_int, list: *const iovec, count: c_int) -> Option<ssize_t> {
    // SAFETY: the caller's promise.
    is_simulated_or_refused(fd).then(|| unsafe { recvmsg(fd, &mut message(list, count.max(0) as usize), 0) })?
}

pub unsafe fn writev(fd: c_int, list: *const iovec, count: c_int) -> Option<ssize_t> {
    // SAFETY: the caller's promise.
    is_simulated_or_refused(fd).then(|| unsafe { sendmsg(fd, &message(list, count.max(0) as usize), 0) })?
}

pub unsafe fn recvfrom(
    fd: c_int,
    buffer: *mut c_void,
    length: size_t,
    flags: c_int,
    address: *mut sockaddr,
    address_length: *mut socklen_t,
) -> Option<ssize_t> {
    let buffer = iovec { iov_base: buffer, iov_len: length };
    // SAFETY: the caller's promise.
    unsafe {
        let msg_namelen = if address.is_null() { 0 } else { *address_length };
        let mut whole = message(&buffer, 1);
        (whole.msg_name, whole.msg_namelen) = (address.cast(), msg_namelen);
        let received = recvmsg(fd, &mut whole, flags)?;
        if !address.is_null() {
            address_length.write(whole.msg_namelen);
        }
        Some(received)
    }
}

pub unsafe fn sendto(
    fd: c_int,
    buffer: *const c_void,
    length: size_t,
    flags: c_int,
    address: *const sockaddr,
    msg_namelen: socklen_t,
) -> Option<ssize_t> {
    let buffer = iovec { iov_base: buffer.cast_mut(), iov_len: length };
    let mut whole = message(&buffer, 1);
    (whole.msg_name, whole.msg_namelen) = (address.cast_mut().cast(), msg_namelen);
    // SAFETY: the caller's promise.
    unsafe { sendmsg(fd, &whole, flags) }
}

pub unsafe fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> Option<ssize_t> {
    step_on_socket(fd, "reads", |run, id| {
        if flags & MSG_OOB != 0 {
            return Err(run.refuse("urgent data"));
        }
        // SAFETY: the caller's promise.
        let message = unsafe { &mut *message };
        // SAFETY: the caller's promise.
        let room: usize = unsafe { buffers(message) }.iter().map(|buffer| buffer.iov_len).sum();
        let reading = if flags & MSG_PEEK != 0 { Reading::Peek } else { Reading::Take };
        let receive = |most| run.persist(id, Direction::Read, flags, |state| state.network.receive(id, most, reading));
        let (mut bytes, from) = receive(room)?;
        if flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL
            && run.world.look(|state| state.network.socket(id).kind) != Kind::Datagram
        {
            while let Some((more, _)) = receive(room - bytes.len()).ok().filter(|(more, _)| !more.is_empty()) {
                bytes.extend(more);
            }
        }
        let mut rest = &bytes[..];
        // SAFETY: the caller's promise, and no buffer is given more than its length.
        unsafe {
            for buffer in buffers(message).iter().filter(|buffer| buffer.iov_len > 0) {
                let part;
                (part, rest) = rest.split_at(buffer.iov_len.min(rest.len()));
                buffer.iov_base.cast::<u8>().copy_from_nonoverlapping(part.as_ptr(), part.len());
            }
            addresses::write(from.as_ref(), message.msg_name.cast(), &mut message.msg_namelen);
        }
        message.msg_controllen = 0;
        message.msg_flags = if rest.is_empty() { 0 } else { MSG_TRUNC };
        Ok(if flags & MSG_TRUNC != 0 { bytes.len() } else { bytes.len().min(room) } as ssize_t)
    })
}

pub unsafe fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> Option<ssize_t> {
    step_on_socket(fd, "writes", |run, id| {
        // SAFETY: the caller's promise.
        let message = unsafe { &*message };
        if flags & MSG_OOB != 0 || message.msg_controllen > 0 {
            return Err(run.refuse("urgent data, or a message with control data"));
        }
        // SAFETY: the caller's promise.
        let (bytes, to) = unsafe {
            let bytes_of = |buffer: &iovec| match buffer.iov_len {
                0 => &[][..],
                length => std::slice::from_raw_parts(buffer.iov_base.cast::<u8>(), length),
            };
            let bytes = match buffers(message) {
                [only] => Cow::Borrowed(bytes_of(only)),
                all => all.iter().flat_map(bytes_of).copied().collect(),
            };
            let has_address = !message.msg_name.is_null();
            (bytes, has_address.then(|| addresses::read(message.msg_name.cast(), message.msg_namelen)).transpose()?)
        };
        let sent = run.persist(id, Direction::Write, flags, |state| state.network.send(id, &bytes, to.as_ref()))?;
        Ok(sent as ssize_t)
    })
}

/// After this error `io::copy` reads and writes instead.
pub fn splice(from: c_int, to: c_int) -> Option<ssize_t> {
    (is_simulated_or_refused(from) || is_simulated_or_refused(to)).then(|| answer(|| Err(libc::EINVAL)))
}
