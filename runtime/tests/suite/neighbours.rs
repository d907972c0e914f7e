//! Other software in the process: profilers, crash reporters, engines that trap, and C that runs code from its stack.

#![cfg(fibers)]

use crate::support::programs::Scratch;
use crate::support::*;
use gmp::go;
use libc::{c_int, c_void};
use std::cell::OnceCell;
use std::ffi::CString;
use std::hint::black_box;
use std::mem::{transmute, zeroed};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, fs};

/// # Safety
/// The handler suits the flags, and may run wherever the signal arrives.
unsafe fn handle(signal: c_int, handler: *const (), flags: c_int) {
    // SAFETY: the caller's promise, and all zeros are a valid `sigaction`.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler as usize, sa_flags: flags, ..zeroed() };
        assert_eq!(libc::sigaction(signal, &action, null_mut()), 0);
    }
}

/// The processor traps after each instruction, and the handler walks the stack as a profiler's does.
#[cfg(target_arch = "x86_64")]
#[test]
#[cfg_attr(target_env = "musl", ignore = "musl has no unwind table for a signal's frame")]
fn the_stack_can_be_walked_from_every_instruction_of_a_switch() {
    static WHOLE: AtomicUsize = AtomicUsize::new(0);
    static BROKEN: AtomicUsize = AtomicUsize::new(0);
    static FIBERS_BOTTOM: AtomicUsize = AtomicUsize::new(0);
    static THREADS_BOTTOM: AtomicUsize = AtomicUsize::new(0);

    unsafe extern "C" {
        fn _Unwind_FindEnclosingFunction(after: usize) -> usize;
    }

    fn bottom_frame() -> usize {
        let mut last = 0;
        let note = |frame: &backtrace::Frame| {
            last = if frame.ip().is_null() { last } else { frame.ip().addr() };
            true
        };
        // SAFETY: this platform's unwinder needs no lock.
        unsafe { backtrace::trace_unsynchronized(note) };
        last
    }

    extern "C" fn sample(_: c_int, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
        let here = context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
        let bottom = bottom_frame();
        // SAFETY: the call only looks the address up.
        let has_table = unsafe { _Unwind_FindEnclosingFunction(here + 1) } != 0;
        if bottom == FIBERS_BOTTOM.load(SeqCst) || bottom == THREADS_BOTTOM.load(SeqCst) {
            WHOLE.fetch_add(1, SeqCst);
        } else if has_table || bottom != here {
            // The `context` crate's assembly has no table, so there a walk must end at once.
            BROKEN.store(here, SeqCst);
        }
    }

    /// # Safety
    /// `SIGTRAP` has a handler.
    #[unsafe(naked)]
    unsafe extern "C" fn toggle_stepping() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "pushfq; .cfi_adjust_cfa_offset 8",
            "xor dword ptr [rsp], 0x100",
            "popfq; .cfi_adjust_cfa_offset -8",
            "ret",
            ".cfi_endproc",
        )
    }

    in_own_process(|| {
        if !has_fibers() {
            return;
        }
        // SAFETY: the handler has this signature, and only reads the stack.
        unsafe { handle(libc::SIGTRAP, sample as *const (), libc::SA_SIGINFO) };
        THREADS_BOTTOM.store(bottom_frame(), SeqCst);
        let runtime = runtime(1);
        // Pinned, so that they stay on the thread that steps, however slow that makes them.
        let pinned = || gmp::Builder::new().pin_to(0);
        let done = Latch::new(1);
        let is_done = done.clone();
        let partner = pinned().spawn_on(&runtime, move || {
            while !is_done.is_open() {
                gmp::yield_now();
            }
        });
        let stepper = pinned().spawn_on(&runtime, move || {
            FIBERS_BOTTOM.store(bottom_frame(), SeqCst);
            gmp::yield_now();
            // SAFETY: the handler is installed.
            unsafe { toggle_stepping() };
            gmp::yield_now();
            // SAFETY: as above.
            unsafe { toggle_stepping() };
            done.signal();
        });
        join_all([partner.unwrap(), stepper.unwrap()]);
        assert!(WHOLE.load(SeqCst) > 50);
        assert_eq!(BROKEN.load(SeqCst), 0);
    });
}

/// A signal stack that is set up as wasmtime does it: once for each thread, unless that has one of `enough` bytes. The
/// destructor unmaps it, and does not withdraw it.
struct EnginesSignalStack(Option<memmap2::MmapMut>);

static ENGINES_DROPPED: AtomicUsize = AtomicUsize::new(0);

impl EnginesSignalStack {
    fn new(enough: usize) -> Self {
        // SAFETY: all zeros are a valid `stack_t`. The thread is expected to end with its thread-locals.
        unsafe {
            let mut present: libc::stack_t = zeroed();
            libc::sigaltstack(std::ptr::null(), &mut present);
            if present.ss_flags & libc::SS_DISABLE == 0 && present.ss_size >= enough {
                return Self(None);
            }
            let mut memory = memmap2::MmapMut::map_anon(256 << 10).unwrap();
            let own = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
            assert_eq!(libc::sigaltstack(&own, null_mut()), 0);
            Self(Some(memory))
        }
    }
}

impl Drop for EnginesSignalStack {
    fn drop(&mut self) {
        // Made inaccessible and kept, or another mapping could take its place and hide the fault.
        if let Some(mut memory) = self.0.take() {
            // SAFETY: the mapping is this value's.
            unsafe { libc::mprotect(memory.as_mut_ptr().cast(), memory.len(), libc::PROT_NONE) };
            std::mem::forget(memory);
        }
        ENGINES_DROPPED.fetch_add(1, SeqCst);
    }
}

#[test]
fn a_signal_stack_that_a_library_frees_with_its_fiber_is_not_left_on_the_worker() {
    static TRAPS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STACK: OnceCell<EnginesSignalStack> = const { OnceCell::new() });
    extern "C" fn count(_: c_int) {
        TRAPS.fetch_add(1, SeqCst);
    }
    // SAFETY: the signal has a handler.
    let trap = || assert_eq!(unsafe { libc::raise(libc::SIGUSR1) }, 0);
    let child = child(|| {
        let enough = env::var("ENOUGH").unwrap().parse().unwrap();
        // SAFETY: the handler only counts.
        unsafe { handle(libc::SIGUSR1, count as *const (), libc::SA_ONSTACK) };
        let runtime = runtime(1);
        runtime.run(|| {
            // The first to end are the first to be retired. The last of them to start has the last word on the stack.
            let (met, first_ended) = (Latch::new(100), Latch::new(1));
            let crowd = Vec::from_iter((0..99).map(|_| {
                let (met, first_ended) = (met.clone(), first_ended.clone());
                go!(move || {
                    met.signal();
                    first_ended.wait();
                })
            }));
            let engine = gmp::Builder::new().pin_to(0).spawn(move || {
                met.signal();
                met.wait();
                let has_own = STACK.with(|stack| stack.get_or_init(|| EnginesSignalStack::new(enough)).0.is_some());
                assert_eq!(has_own, enough > 256 << 10);
                trap();
            });
            engine.unwrap().join().unwrap();
            first_ended.signal();
            join_all(crowd);
        });
        eventually(|| ENGINES_DROPPED.load(SeqCst) == 1);
        gmp::Builder::new().pin_to(0).spawn_on(&runtime, trap).unwrap().join().unwrap();
        assert_eq!(TRAPS.load(SeqCst), 2);
    });
    if has_fibers() {
        for enough in [256 << 10, usize::MAX] {
            child.run_with(&[("ENOUGH", enough.to_string())]).assert_success();
        }
    }
}

#[test]
fn a_crash_reporter_that_asked_for_one_signal_gets_one() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn report(_: c_int) {
        // SAFETY: both calls may be made in a handler.
        unsafe {
            libc::write(2, c"reported\n".as_ptr().cast(), 9);
            if CALLS.fetch_add(1, SeqCst) > 0 {
                libc::_exit(1);
            }
        }
    }
    let child = child(|| {
        // SAFETY: the handler has this signature. The write is meant to fault, in a process that exists for that.
        unsafe {
            handle(libc::SIGSEGV, report as *const (), libc::SA_RESETHAND);
            gmp::run(|| black_box(std::ptr::dangling_mut::<u64>()).write_volatile(1));
        }
    });
    assert_eq!(child.run().assert_signal(libc::SIGSEGV).stderr.matches("reported").count(), 1);
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn c_can_run_code_from_a_stack_once_a_library_has_asked_for_that() {
    fn is_executable(address: usize) -> bool {
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines().any(|line| {
            let mut fields = line.split(['-', ' ']);
            let mut bound = || usize::from_str_radix(fields.next().unwrap(), 16).unwrap();
            (bound()..bound()).contains(&address) && fields.next().unwrap().contains('x')
        })
    }
    let child = child(|| {
        let runtime = runtime(2);
        assert!(!runtime.run(|| is_executable(std::ptr::from_ref(&black_box(0)).addr())));
        let path = CString::new(env::var_os("LIBRARY").unwrap().as_bytes()).unwrap();
        // SAFETY: the library has no constructor, and the function has this type.
        let add_one: extern "C" fn(c_int) -> c_int = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            transmute::<*mut c_void, extern "C" fn(c_int) -> c_int>(libc::dlsym(library, c"add_one".as_ptr()))
        };
        fn at_depth(levels: usize, call: extern "C" fn(c_int) -> c_int) -> c_int {
            let frame = black_box([0u8; 32 << 10]);
            let answer = if levels == 0 { call(41) } else { gmp::stack::grow(|| at_depth(levels - 1, call)) };
            answer + c_int::from(black_box(&frame)[0])
        }
        // On a stack from before the library, on new ones, and on a segment.
        assert_eq!(runtime.run(|| add_one(41)), 42);
        let on_new_stack = gmp::Builder::new().stack_size(128 << 10).spawn_on(&runtime, move || add_one(41));
        assert_eq!(on_new_stack.unwrap().join().unwrap(), 42);
        assert_eq!(runtime.spawn(move || at_depth(40, add_one)).join().unwrap(), 42);
    });
    let scratch = Scratch::new();
    let library = scratch.c_library(
        "nested",
        "static int apply(int (*volatile function)(int), int value) { return function(value); }
        int add_one(int to) { int add(int value) { return to + value; } return apply(add, 1); }",
    );
    // From glibc 2.41 on, `dlopen` refuses such a library unless this is set.
    let tunables = "glibc.rtld.execstack=2".as_ref();
    child.run_with(&[("LIBRARY", library.as_os_str()), ("GLIBC_TUNABLES", tunables)]).assert_success();
}

#[test]
fn no_code_runs_from_a_stack_unless_a_library_has_asked_for_that() {
    let child = child(|| {
        let r#return: u32 = if cfg!(target_arch = "x86_64") { 0xc3 } else { 0xd65f_03c0 };
        gmp::run(move || {
            let code = black_box(r#return);
            // SAFETY: the call is meant to fault, in a process that exists for that.
            unsafe { transmute::<*const u32, extern "C" fn()>(black_box(&raw const code))() }
        });
    });
    child.run().assert_signal(libc::SIGSEGV);
}
