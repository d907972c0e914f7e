//! Guarded stacks, reserved from slabs and committed by touch.
//!
//! ```text
//! low                                                                    high
//! | guard |  <- frames grow down | header | thread-locals | struct pthread |
//!         ^ bottom                                                     top ^
//! ```
//!
//! The control block shares its pages with the first frames, so a parked goroutine commits two pages. A guard is a
//! marker in the page table (Linux 6.13), which costs no mapping; older kernels get a [`GuardSet`].

use super::super::StackSize;
use super::executable;
use super::guard_set::{Guard, GuardSet, Protection};
use crate::sys::slabs::Slabs;
use crate::sys::sync::Mutex;
use memmap2::{Advice, MmapMut, MmapOptions};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

const MADV_GUARD_INSTALL: i32 = 102;

/// A slab's address space. Slabs start small and double up to this, for processes with little to spare. Mapping
/// one stops other threads' faults for a moment, but one stack that stays keeps the page tables of its whole slab.
const LARGEST_SLAB: usize = 1 << 30;

// SAFETY: the call takes no pointer.
static PAGE: LazyLock<usize> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);

static SLABS: Mutex<BTreeMap<StackSize, Slabs>> = Mutex::new(BTreeMap::new());

/// Written once, before the first fiber exists.
static GUARDS_MOVE: AtomicBool = AtomicBool::new(false);

/// A protected range splits its slab, and so costs two of the 65,530 mappings that a process has by default.
static MOVING_GUARDS: LazyLock<GuardSet<Pages>> = LazyLock::new(|| GuardSet::new(8192));

pub fn page_size() -> usize {
    *PAGE
}

/// Rust touches every page of a large frame, so one page would do. C's frames need not, and get some margin. On
/// aarch64, even C that is compiled to probe its frames counts on 64 KiB.
fn guard_size() -> usize {
    (*PAGE).max(if cfg!(target_arch = "aarch64") { 64 << 10 } else { 16 << 10 })
}

/// Finds out whether markers work. qemu-user accepts one and guards nothing, so the kernel is made to trip over it.
pub fn prepare(force_mprotect: bool) -> io::Result<()> {
    let mut page = MmapMut::map_anon(*PAGE)?;
    // SAFETY: the page is ours. It reads as an empty path, or else the call reports the fault.
    let markers_work = unsafe {
        advise(page.as_mut_ptr(), *PAGE, MADV_GUARD_INSTALL).is_ok()
            && libc::access(page.as_mut_ptr().cast(), libc::F_OK) != 0
            && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
    };
    GUARDS_MOVE.store(force_mprotect || !markers_work, Relaxed);
    Ok(())
}

#[inline(always)]
pub fn guards_move() -> bool {
    GUARDS_MOVE.load(Relaxed)
}

/// # Safety
/// The range is the caller's, and holds nothing that is needed.
unsafe fn advise(start: *mut u8, length: usize, advice: i32) -> io::Result<()> {
    // SAFETY: the caller's promise.
    if unsafe { libc::madvise(start.cast(), length, advice) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// In one call, from Linux 6.15 on.
///
/// # Safety
/// As for `advise`, and the advice may be given twice.
unsafe fn advise_each(ranges: impl Iterator<Item = (*mut u8, usize)>, advice: i32) -> io::Result<()> {
    const PIDFD_SELF: libc::c_int = -10000;
    let ranges: Vec<_> = ranges.map(|(start, iov_len)| libc::iovec { iov_base: start.cast(), iov_len }).collect();
    let total: usize = ranges.iter().map(|range| range.iov_len).sum();
    // SAFETY: the caller's promise, and the pointer and length are a vector's.
    unsafe {
        if libc::syscall(libc::SYS_process_madvise, PIDFD_SELF, ranges.as_ptr(), ranges.len(), advice, 0) == total as _
        {
            return Ok(());
        }
        ranges.iter().try_for_each(|range| advise(range.iov_base.cast(), range.iov_len, advice))
    }
}

pub struct Stack {
    slot: NonNull<u8>,
    stride: usize,
    size: StackSize,
    moving_guard: Option<MovingGuard>,
}

impl Stack {
    /// From one to `most` stacks with `extra` bytes on top, the same for all. One call guards them all.
    ///
    /// Those bytes are faulted in here, and not later under the loader's locks. Asking the kernel for all the pages at
    /// once would hold the lock on the process's mappings, and every thread whose `malloc` has to grow would sleep.
    pub fn batch(size: StackSize, extra: usize, most: usize) -> io::Result<Vec<Self>> {
        let stride = guard_size() + (size.bytes() + extra).next_multiple_of(*PAGE);
        let slots = take_slots(size, stride, most)?;
        let mut stacks: Vec<_> =
            slots.into_iter().map(|slot| Self { slot, stride, size, moving_guard: None }).collect();
        for stack in &stacks {
            // SAFETY: the slot is ours, and holds nothing.
            (0..extra).step_by(*PAGE).for_each(|depth| unsafe { stack.top().sub(depth + 1).write_volatile(0) });
        }
        if !guards_move() {
            let guards = stacks.iter().map(|stack| (stack.slot.as_ptr(), guard_size()));
            // SAFETY: the slots are ours, and fresh.
            let marked = unsafe { advise_each(guards, MADV_GUARD_INSTALL) };
            // Locked memory takes no markers, so there each guard costs two mappings.
            marked.or_else(|_| stacks.iter().try_for_each(|stack| Pages(stack.guard().start).set(true)))?;
            return Ok(stacks);
        }
        for stack in &mut stacks {
            let guard = MovingGuard(Guard::new(Pages(stack.guard().start)));
            MOVING_GUARDS.enter(&guard.0)?;
            guard.leave();
            stack.moving_guard = Some(guard);
        }
        Ok(stacks)
    }

    pub fn guard(&self) -> Range<usize> {
        self.slot.as_ptr().expose_provenance()..self.bottom().addr()
    }

    pub fn bottom(&self) -> *mut u8 {
        self.slot.as_ptr().wrapping_add(guard_size())
    }

    pub fn top(&self) -> *mut u8 {
        self.slot.as_ptr().wrapping_add(self.stride)
    }

    #[inline(always)]
    pub fn moving_guard(&self) -> Option<&MovingGuard> {
        self.moving_guard.as_ref()
    }

    /// How much memory the stack has just below `address`, within the nearest megabyte or so.
    pub fn resident_below(&self, address: usize) -> usize {
        let mut pages = [0u8; 256];
        let end = address & !(*PAGE - 1);
        let length = end.saturating_sub(self.bottom().addr()).min(pages.len() * *PAGE);
        // SAFETY: the call writes a byte for each page, and there is room for those.
        unsafe { libc::mincore(self.bottom().with_addr(end - length).cast(), length, pages.as_mut_ptr()) };
        pages.iter().filter(|&page| page & 1 != 0).count() * *PAGE
    }

    /// Returns all but the top `keep` bytes to the OS, unless the process has locked its memory.
    ///
    /// # Safety
    /// Nothing below those is in use.
    pub unsafe fn trim(&self, keep: usize) {
        let length = (self.stride - guard_size()).saturating_sub(keep.next_multiple_of(*PAGE));
        // SAFETY: the caller's promise.
        _ = unsafe { advise(self.bottom(), length, libc::MADV_DONTNEED) };
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if let Some(guard) = &self.moving_guard {
            MOVING_GUARDS.remove(&guard.0);
        }
        // SAFETY: the fiber has ended.
        unsafe { self.trim(0) };
        SLABS.lock().get_mut(&self.size).expect("the slot came from there").give([self.slot]);
    }
}

fn take_slots(size: StackSize, stride: usize, most: usize) -> io::Result<Vec<NonNull<u8>>> {
    let mut all = SLABS.lock();
    let slabs = all.entry(size).or_insert_with(|| Slabs::new(stride, 0));
    loop {
        let mut taken = Vec::with_capacity(most);
        slabs.take(most, |slot| taken.push(slot));
        if !taken.is_empty() {
            return Ok(taken);
        }
        slabs.add(map_slab(slabs.capacity().min(LARGEST_SLAB / stride).max(1), stride)?);
    }
}

/// With room for `slots`, or for fewer if address space is short.
fn map_slab(mut slots: usize, stride: usize) -> io::Result<MmapMut> {
    let mut memory = loop {
        match MmapOptions::new().len(slots * stride).stack().no_reserve_swap().map_anon() {
            Err(_) if slots > 1 => slots /= 2,
            mapped => break mapped?,
        }
    };
    // A huge page would commit two stacks whole. The call fails where there are no huge pages.
    _ = memory.advise(Advice::NoHugePage);
    let protection = executable::protection();
    if protection & libc::PROT_EXEC != 0 {
        // SAFETY: the mapping is ours, and stays readable and writable.
        unsafe { libc::mprotect(memory.as_mut_ptr().cast(), memory.len(), protection) };
    }
    Ok(memory)
}

/// Whether the address is in some fiber's slot, above the guard.
pub fn is_in_a_stack(address: usize) -> bool {
    SLABS.lock().values().any(|slabs| slabs.offset_in_slot(address).is_some_and(|offset| offset >= guard_size()))
}

pub struct MovingGuard(Arc<Guard<Pages>>);

impl MovingGuard {
    #[cold]
    pub fn enter_or_abort(&self) {
        if let Err(error) = MOVING_GUARDS.enter(&self.0) {
            crate::sys::fatal(format_args!("cannot guard a goroutine's stack (is vm.max_map_count reached?): {error}"));
        }
    }

    pub fn leave(&self) {
        self.0.leave();
    }
}

/// The address of a slot's guard.
struct Pages(usize);

impl Protection for Pages {
    fn set(&self, guarded: bool) -> io::Result<()> {
        let access = if guarded { libc::PROT_NONE } else { libc::PROT_READ | libc::PROT_WRITE };
        // SAFETY: nothing is kept in a guard. The slot is the caller's, and the set forgets one before it is given back.
        match unsafe { libc::mprotect(std::ptr::with_exposed_provenance_mut(self.0), guard_size(), access) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
