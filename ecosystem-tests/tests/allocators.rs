//! mimalloc and jemalloc as the global allocator, with and without `PerThread`. With `--nocapture` it prints the memory
//! that each takes for a parked goroutine.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports, reason = "the runtime's suite uses the rest")]
#[path = "../../runtime/tests/suite/support/mod.rs"]
mod support;

mod migration;

use gmp::alloc::PerThread;
use migration::*;
use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::hint::black_box;
use std::sync::{Arc, OnceLock};
use support::*;
use tikv_jemallocator::Jemalloc;

type Allocator = &'static (dyn GlobalAlloc + Sync);

const CHOICES: [(&str, Allocator); 5] = [
    ("glibc", &System),
    ("mimalloc", &MiMalloc),
    ("PerThread<mimalloc>", &PerThread::new(MiMalloc)),
    ("jemalloc", &Jemalloc),
    ("PerThread<jemalloc>", &PerThread::new(Jemalloc)),
];

/// The one that the variable `ALLOCATOR` names.
struct Chosen(OnceLock<Allocator>);

#[global_allocator]
static CHOSEN: Chosen = Chosen(OnceLock::new());

impl Chosen {
    fn get(&self) -> Allocator {
        *self.0.get_or_init(|| {
            // SAFETY: nothing changes the environment. std's way to read it allocates.
            let name = unsafe { libc::getenv(c"ALLOCATOR".as_ptr()).as_ref().map(|name| CStr::from_ptr(name)) };
            let name = name.map_or("glibc", |name| name.to_str().unwrap());
            CHOICES.iter().find(|choice| choice.0 == name).unwrap().1
        })
    }
}

// SAFETY: every call goes to the same allocator.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises.
        unsafe { self.get().alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises.
        unsafe { self.get().dealloc(memory, layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promises.
        unsafe { self.get().realloc(memory, layout, new_size) }
    }
}

#[test]
fn memory_is_made_grown_and_freed_on_different_threads() {
    let child = child(|| {
        run(|| {
            let kept = wanderers(|index| {
                let mut blocks = Vec::new();
                for round in 0..20 {
                    blocks.extend((0..20).map(|size| vec![index as u8; 1 << (size % 14)]));
                    migrate();
                    blocks[round].resize(50_000, index as u8);
                    blocks.truncate(blocks.len() - 15);
                }
                blocks
            });
            for (index, blocks) in kept.into_iter().enumerate() {
                assert!(blocks.concat().iter().all(|&byte| byte == index as u8));
            }
        })
    });
    for (name, _) in CHOICES {
        child.run_with(&[("ALLOCATOR", name)]).assert_success();
    }
}

#[test]
fn with_per_thread_a_parked_goroutine_costs_about_what_it_does_with_glibc() {
    let child = child(|| {
        let count = scaled(2000, 50);
        runtime(2).run(|| {
            let (met, before) = (Arc::new(gmp::sync::Barrier::new(count + 1)), process::resident_bytes());
            let parked = Vec::from_iter((0..count).map(|_| {
                let met = met.clone();
                gmp::spawn(move || (black_box([24, 100, 400].map(|size| vec![1u8; size])), met.wait(), met.wait()).0)
            }));
            met.wait();
            println!("{}", (process::resident_bytes() - before) / count);
            met.wait();
            join_all(parked);
        })
    });
    let [glibc, mimalloc, wrapped_mimalloc, jemalloc, wrapped_jemalloc] = CHOICES.map(|(name, _)| {
        let ended = child.run_with(&[("ALLOCATOR", name)]);
        let bytes: usize = ended.assert_success().stdout.lines().last().unwrap().parse().unwrap();
        println!("{name}: {bytes} bytes");
        bytes
    });
    if has_fibers() {
        assert!(wrapped_mimalloc.max(wrapped_jemalloc) < glibc * 3 / 2);
        assert!(2 * wrapped_mimalloc < mimalloc && 2 * wrapped_jemalloc < jemalloc);
    }
}
