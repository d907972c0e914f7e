//! Addresses in the C library's form, and the lookup of names.

use super::sockets::on_socket;
use super::{Run, threads, with_run};
use crate::intercept::errno::Result;
use crate::sim::network::{Address, MAIN_HOST};
use libc::{AF_INET, AF_INET6, AF_UNIX, addrinfo, c_char, c_int, sa_family_t, sockaddr, socklen_t};
use socket2::SockAddr;
use std::ffi::{CStr, CString};
use std::net::{IpAddr, Ipv6Addr};

const FAMILY: usize = size_of::<sa_family_t>();

/// # Safety
/// `raw` is null or valid for `length` bytes.
pub unsafe fn read(raw: *const sockaddr, length: socklen_t) -> Result<Address> {
    if raw.is_null() || !(FAMILY..=size_of::<libc::sockaddr_storage>()).contains(&(length as usize)) {
        return Err(libc::EINVAL);
    }
    // SAFETY: the caller's promise, and the storage has room for that length.
    let copy = unsafe {
        SockAddr::try_init(|storage, stored| {
            storage.cast::<u8>().copy_from_nonoverlapping(raw.cast(), length as usize);
            stored.write(length);
            Ok(())
        })
    };
    let ((), address) = copy.or(Err(libc::EINVAL))?;
    match (address.as_socket(), address.as_pathname(), address.as_abstract_namespace()) {
        (Some(ip), ..) => Ok(Address::Ip(ip)),
        (_, Some(path), _) => Ok(Address::Path(path.as_os_str().as_encoded_bytes().into())),
        (_, _, Some(name)) => Ok(Address::Path([&[0], name].concat())),
        _ if address.is_unix() => Ok(Address::Unnamed),
        _ => Err(libc::EAFNOSUPPORT),
    }
}

/// # Safety
/// `raw` is null, or is valid for as many bytes as `length` says.
pub unsafe fn write(address: Option<&Address>, raw: *mut sockaddr, length: *mut socklen_t) {
    if raw.is_null() {
        return;
    }
    let unix = (AF_UNIX as sa_family_t).to_ne_bytes();
    let bytes = match address {
        None => Vec::new(),
        Some(&Address::Ip(ip)) => {
            let ip = SockAddr::from(ip);
            // SAFETY: the address is this long, and has no padding.
            unsafe { std::slice::from_raw_parts(ip.as_ptr().cast::<u8>(), ip.len() as usize) }.to_vec()
        }
        Some(Address::Path(name)) if name.starts_with(&[0]) => [&unix[..], name].concat(),
        Some(Address::Path(path)) => [&unix[..], path, &[0]].concat(),
        Some(Address::Unnamed) => unix.to_vec(),
    };
    // SAFETY: the caller's promise.
    unsafe {
        raw.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len().min(*length as usize));
        length.write(bytes.len() as socklen_t);
    }
}

pub unsafe fn getsockname(fd: c_int, raw: *mut sockaddr, length: *mut socklen_t) -> Option<c_int> {
    on_socket(fd, |run, id| {
        let local = run.world.look(|state| state.network.socket(id).local.clone());
        // SAFETY: the caller's promise.
        unsafe { write(Some(&local), raw, length) };
        Ok(0)
    })
}

pub unsafe fn getpeername(fd: c_int, raw: *mut sockaddr, length: *mut socklen_t) -> Option<c_int> {
    on_socket(fd, |run, id| {
        let remote =
            run.world.look(|state| Some(state.network.socket(id)).filter(|own| own.is_connected())?.remote.clone());
        // SAFETY: the caller's promise.
        unsafe { write(Some(&remote.ok_or(libc::ENOTCONN)?), raw, length) };
        Ok(0)
    })
}

/// The C library makes the list, from one address in digits. For that it asks nobody and opens no socket.
pub unsafe fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
) -> Option<c_int> {
    // SAFETY: the caller's promise, and all zeros are the hints that ask for nothing.
    let mut hints = unsafe { hints.as_ref().copied().unwrap_or(std::mem::zeroed()) };
    // The call at the end comes through here too.
    if !name.is_null() && hints.ai_flags == libc::AI_NUMERICHOST | libc::AI_NUMERICSERV {
        return None;
    }
    // SAFETY: the caller's promise.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().to_ascii_lowercase());
    let look_up = |run: Run, group: usize| {
        let own_host = if hints.ai_family == AF_INET6 { Ipv6Addr::LOCALHOST.into() } else { MAIN_HOST };
        let address: Option<IpAddr> = match name.as_deref().map(|name| name.trim_end_matches('.')) {
            None if hints.ai_flags & libc::AI_PASSIVE != 0 => run.world.look(|state| state.hosts.get(group).copied()),
            None | Some("localhost") => Some(own_host),
            Some(name) => name.parse().ok().or_else(|| run.world.look(|state| state.network.names.get(name).copied())),
        };
        address.filter(|address| hints.ai_family != if address.is_ipv4() { AF_INET6 } else { AF_INET })
    };
    // A client with a timeout, such as ureq, looks names up on a thread of its own.
    let by_goroutine = with_run(|run| Some(look_up(run, run.simulation.running().1)));
    let Some(address) = by_goroutine.or_else(|| threads::with_run_of_origin(look_up)) else {
        return threads::refuse_if_from_simulation().then_some(libc::EAI_FAIL);
    };
    let Some(digits) = address.and_then(|address| CString::new(address.to_string()).ok()) else {
        return Some(libc::EAI_NONAME);
    };
    hints.ai_flags = libc::AI_NUMERICHOST | libc::AI_NUMERICSERV;
    // SAFETY: the caller's promise covers the arguments that are passed on.
    Some(unsafe { libc::getaddrinfo(digits.as_ptr(), service, &hints, found) })
}
