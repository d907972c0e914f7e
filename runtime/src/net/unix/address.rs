//! Between std's addresses and the kernel's.

use super::SocketAddr;
use socket2::SockAddr;
use std::io;
use std::path::Path;

pub fn to_raw(address: &SocketAddr) -> io::Result<SockAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = std::os::linux::net::SocketAddrExt::as_abstract_name(address) {
        use std::os::unix::ffi::OsStrExt;
        return SockAddr::unix(std::ffi::OsStr::from_bytes(&[&[0], name].concat()));
    }
    SockAddr::unix(address.as_pathname().unwrap_or(Path::new("")))
}

pub fn from_raw(address: &SockAddr) -> io::Result<SocketAddr> {
    #[cfg(target_os = "linux")]
    if let Some(name) = address.as_abstract_namespace() {
        return <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name);
    }
    // std cannot make an address whose path leaves no room for a NUL. Such a sender counts as unnamed.
    let named = address.as_pathname().and_then(|path| SocketAddr::from_pathname(path).ok());
    named.map_or_else(|| SocketAddr::from_pathname(""), Ok)
}
