//! Stands where the native backend would, on targets that cannot have it. Since `prepare` fails, nothing else
//! here is called.

use super::{Carrier, Entry, StackSize};
use std::ptr::NonNull;

pub struct Fiber;

impl Fiber {
    pub unsafe fn trim(&self) {}
}

pub fn prepare(_: bool) -> Result<(), String> {
    Err("fibers need Linux with glibc, on x86-64 or aarch64".into())
}

pub fn create(_: StackSize, _: Entry) -> std::io::Result<NonNull<super::Fiber>> {
    unreachable!()
}

pub fn home() -> Fiber {
    unreachable!()
}

pub unsafe fn switch(_: &Carrier, _: &super::Fiber, _: &super::Fiber) {
    unreachable!()
}
