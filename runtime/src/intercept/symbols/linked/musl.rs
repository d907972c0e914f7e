//! musl has few second names. But most of its functions are one system call, and some are made of others that gmp
//! defines, and so need no hook of their own.

use super::{Arguments, Original, SIGNAL_SET, Word, call, enter_kernel, install_handler, plain, pointer};
use super::{with_copy, with_errno};
use crate::intercept::errno;
use crate::sys::library::weak_symbol;
use libc::{c_int, c_long, c_void, msghdr};
use std::sync::atomic::{AtomicI32, Ordering::*};

originals! { cancellable:
    read = SYS_read, write = SYS_write, readv = SYS_readv, writev = SYS_writev, poll = SYS_poll,
    recv = SYS_recvfrom, recvfrom = SYS_recvfrom, send = SYS_sendto, sendto = SYS_sendto,
    accept = SYS_accept, connect = SYS_connect, nanosleep = SYS_nanosleep, getrandom = SYS_getrandom,
    waitpid = SYS_wait4, waitid = SYS_waitid, pread = SYS_pread64, pwrite = SYS_pwrite64,
}

originals! { plain:
    wait4 = SYS_wait4, sendfile = SYS_sendfile, epoll_create = SYS_epoll_create, epoll_ctl = SYS_epoll_ctl, capget = SYS_capget,
}

originals! { alias:
    pthread_rwlock_timedrdlock = "__pthread_rwlock_timedrdlock", pthread_rwlock_timedwrlock = "__pthread_rwlock_timedwrlock",
    pthread_cond_timedwait = "__pthread_cond_timedwait",
}

// Made of others.
originals!(undefined: sleep, sigprocmask);
// They do nothing in a static binary, or take no lock.
originals!(undefined: dlopen, dlclose, dl_iterate_phdr, sched_setscheduler, sched_setparam);
// Every other way to take a rwlock begins with these, also for musl's own, whose release no hook would see.
originals!(undefined: pthread_rwlock_tryrdlock, pthread_rwlock_trywrlock);
// musl has none of these.
originals! { undefined:
    dlmopen, sysv_signal, fcntl64, open64, pread64, pwrite64,
    pthread_mutex_clocklock, pthread_rwlock_clockrdlock, pthread_rwlock_clockwrlock,
}

/// Makes a system call that `pthread_cancel` ends.
#[inline(always)]
pub(super) unsafe fn cancellable(number: c_long, [a, b, c, d, e, f, _]: Arguments) -> isize {
    unsafe extern "C" {
        fn __syscall_cp(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize;
    }
    // SAFETY: the caller's promise.
    with_errno(unsafe { __syscall_cp(number, a, b, c, d, e, f) })
}

pub const open: Original = original!(|[path, flags, mode, ..]| {
    let creates = flags as c_int & libc::O_CREAT != 0 || flags as c_int & libc::O_TMPFILE == libc::O_TMPFILE;
    cancellable(libc::SYS_open, [path, flags, if creates { mode } else { 0 }, 0, 0, 0, 0])
});

/// The descriptor is closed even if a signal interrupts the call.
pub const close: Original = original!(|[fd, ..]| {
    if let Some(cancel_requests) = weak_symbol!("__aio_close": extern "C" fn(c_int) -> c_int) {
        cancel_requests(fd as c_int);
    }
    let status = cancellable(libc::SYS_close, [fd, 0, 0, 0, 0, 0, 0]);
    if status != 0 && errno::get() == libc::EINTR { 0 } else { status }
});

/// It is busy while another thread is opening a file under the new number.
pub const dup2: Original = original!(|arguments| {
    loop {
        let result = enter_kernel(libc::SYS_dup2, arguments);
        if result != -libc::EBUSY as isize {
            return with_errno(result);
        }
    }
});

pub const fcntl: Original = original!(|arguments @ [fd, command, ..]| {
    const F_GETOWN_EX: usize = 16;
    const F_OWNER_PGRP: c_int = 2;
    match command as c_int {
        libc::F_SETLKW => cancellable(libc::SYS_fcntl, arguments),
        // A group's id is returned negated, which could pass for an error.
        libc::F_GETOWN => {
            let mut owner: [c_int; 2] = [0; 2];
            match plain(libc::SYS_fcntl, [fd, F_GETOWN_EX, (&raw mut owner).word(), 0, 0, 0, 0]) {
                0 if owner[0] == F_OWNER_PGRP => -owner[1] as isize,
                0 => owner[1] as isize,
                failed => failed,
            }
        }
        _ => plain(libc::SYS_fcntl, arguments),
    }
});

pub const select: Original = original!(|[count, reads, writes, urgent, timeout, ..]| {
    with_copy(timeout, |timeout| cancellable(libc::SYS_select, [count, reads, writes, urgent, timeout, 0, 0]))
});

pub const pselect: Original = original!(|[count, reads, writes, urgent, timeout, mask, _]| {
    let mask = [mask, SIGNAL_SET];
    with_copy(timeout, |timeout| {
        cancellable(libc::SYS_pselect6, [count, reads, writes, urgent, timeout, (&mask).word(), 0])
    })
});

/// A message's header as the kernel has it. musl's lengths are 32 bits, and the program need not clear the rest.
#[repr(C)]
struct Message {
    name: *mut c_void,
    name_length: libc::socklen_t,
    buffers: *mut libc::iovec,
    buffer_count: usize,
    control: *mut c_void,
    control_length: usize,
    flags: c_int,
}

impl From<&msghdr> for Message {
    fn from(message: &msghdr) -> Self {
        Self {
            name: message.msg_name,
            name_length: message.msg_namelen,
            buffers: message.msg_iov,
            buffer_count: message.msg_iovlen as usize,
            control: message.msg_control,
            control_length: message.msg_controllen as usize,
            flags: message.msg_flags,
        }
    }
}

pub const recvmsg: Original = original!(|arguments @ [fd, message, flags, ..]| {
    let Some(message) = pointer::<msghdr>(message).as_mut() else { return plain(libc::SYS_recvmsg, arguments) };
    let mut copy = Message::from(&*message);
    let result = cancellable(libc::SYS_recvmsg, [fd, (&raw mut copy).word(), flags, 0, 0, 0, 0]);
    (message.msg_namelen, message.msg_flags) = (copy.name_length, copy.flags);
    message.msg_controllen = copy.control_length as _;
    result
});

pub const sendmsg: Original = original!(|arguments @ [fd, message, flags, ..]| {
    /// Room for as many descriptors as the kernel takes, which is musl's limit too.
    const MOST_WORDS: usize = 132;
    let Some(message) = pointer::<msghdr>(message).as_ref() else { return plain(libc::SYS_sendmsg, arguments) };
    let (mut copy, mut control) = (Message::from(message), [0usize; MOST_WORDS]);
    if copy.control_length > size_of_val(&control) {
        return with_errno(-libc::ENOMEM as isize);
    }
    if copy.control_length > 0 {
        control.as_mut_ptr().cast::<c_void>().copy_from(copy.control, copy.control_length);
        // Each part of the control data begins with such a length too.
        let mut part = 0;
        while part * size_of::<usize>() < copy.control_length {
            control[part] = control[part] as u32 as usize;
            part += control[part].div_ceil(size_of::<usize>()).max(1);
        }
        copy.control = control.as_mut_ptr().cast();
    }
    cancellable(libc::SYS_sendmsg, [fd, (&copy).word(), flags, 0, 0, 0, 0])
});

pub const posix_spawnattr_init: Original = original!(|[attributes, ..]| {
    pointer::<libc::posix_spawnattr_t>(attributes).write_bytes(0, 1);
    0
});

pub const clone: Original = original!(|[start, stack, flags, argument, parent_id, thread_pointer, child_id]| {
    unsafe extern "C" {
        fn __clone(start: usize, stack: usize, flags: usize, argument: usize, ...) -> c_int;
    }
    // musl refuses to make a thread that it does not know of.
    if stack == 0 || flags as c_int & (libc::CLONE_THREAD | libc::CLONE_SETTLS | libc::CLONE_CHILD_CLEARTID) != 0 {
        return with_errno(-libc::EINVAL as isize);
    }
    let own = [start, argument];
    let is_copy = flags as c_int & libc::CLONE_VM == 0;
    let [start, argument] = if is_copy { [(start_copy as *const ()).word(), (&own).word()] } else { own };
    with_errno(__clone(start, stack, flags, argument, parent_id, thread_pointer, child_id) as isize)
});

/// Does for the child's copy of musl what `fork` would, as `clone` does from 1.2.5 on.
unsafe extern "C" fn start_copy(&[start, argument]: &[usize; 2]) -> c_int {
    // SAFETY: the caller is a new child, and the program vouches for its function.
    unsafe {
        if let Some(adjust) = weak_symbol!("__post_Fork": extern "C" fn(c_int)) {
            adjust(0);
        }
        std::mem::transmute::<usize, extern "C" fn(usize) -> c_int>(start)(argument)
    }
}

pub const signal: Original = original!(|[number, handler, ..]| install_handler(number, handler, libc::SA_RESTART));
pub const bsd_signal: Original = signal;
pub const __sysv_signal: Original = signal;

pub const pthread_sigmask: Original = original!(|[how, set, old, ..]| {
    /// Signals 32 to 34, which a program must not learn to block.
    const RESERVED: u64 = 0b111 << 31;
    let error = -enter_kernel(libc::SYS_rt_sigprocmask, [how, set, old, SIGNAL_SET, 0, 0, 0]);
    if error == 0 && old != 0 {
        *pointer::<u64>(old) &= !RESERVED;
    }
    error
});

/// Makes a system call whose first argument is the id of a `pthread_t`'s thread. Returns the error's number.
unsafe fn for_thread(number: c_long, [thread, b, c, ..]: Arguments) -> isize {
    let mut clock = 0;
    // SAFETY: the caller's promise. The clock's number holds the id, as the kernel defines.
    unsafe { libc::pthread_getcpuclockid(pointer(thread), &mut clock) };
    match !(clock >> 3) {
        0 => libc::ESRCH as isize,
        // SAFETY: the caller's promise.
        id => -unsafe { enter_kernel(number, [id as usize, b, c, 0, 0, 0, 0]) },
    }
}

originals!(for_thread: pthread_setaffinity_np = SYS_sched_setaffinity, pthread_setschedparam = SYS_sched_setscheduler);

pub const pthread_setschedprio: Original = original!(|[thread, priority, ..]| {
    for_thread(libc::SYS_sched_setparam, [thread, (&(priority as c_int)).word(), 0, 0, 0, 0, 0])
});

pub const sched_getaffinity: Original = original!(|arguments @ [_, size, set, ..]| {
    pointer::<u8>(set).write_bytes(0, if set == 0 { 0 } else { size });
    plain(libc::SYS_sched_getaffinity, arguments).min(0)
});

pub const pthread_getaffinity_np: Original = original!(|arguments @ [_, size, set, ..]| {
    pointer::<u8>(set).write_bytes(0, if set == 0 { 0 } else { size });
    for_thread(libc::SYS_sched_getaffinity, arguments).max(0)
});

/// C11 has results of its own.
fn for_c11(error: isize) -> isize {
    match error as c_int {
        0 => 0,
        libc::EBUSY => 1,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}

pub const mtx_lock: Original = original!(|arguments| for_c11(call(super::pthread_mutex_lock, arguments)));
pub const mtx_trylock: Original = original!(|arguments| for_c11(call(super::pthread_mutex_trylock, arguments)));
pub const mtx_timedlock: Original = original!(|arguments| for_c11(call(super::pthread_mutex_timedlock, arguments)));
pub const mtx_unlock: Original = original!(|arguments| for_c11(call(super::pthread_mutex_unlock, arguments)));
pub const cnd_timedwait: Original = original!(|arguments| for_c11(call(pthread_cond_timedwait, arguments)));

pub const pthread_spin_trylock: Original = original!(|[spin, ..]| {
    let spin = AtomicI32::from_ptr(pointer(spin));
    if spin.compare_exchange(0, libc::EBUSY, Acquire, Relaxed).is_ok() { 0 } else { libc::EBUSY as isize }
});

pub const pthread_spin_lock: Original = original!(|[spin, ..]| {
    while AtomicI32::from_ptr(pointer(spin)).load(Relaxed) != 0 || call(pthread_spin_trylock, [spin]) != 0 {
        std::hint::spin_loop();
    }
    0
});

pub const pthread_spin_unlock: Original = original!(|[spin, ..]| {
    AtomicI32::from_ptr(pointer(spin)).store(0, Release);
    0
});
