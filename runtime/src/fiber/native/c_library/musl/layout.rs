//! musl's `struct pthread` on x86-64, and the checks that this musl has it.
//!
//! A new thread has known values in most fields. Each other field that a fiber needs is made to change, by calling the
//! function that uses it.

use super::super::new_thread::ThreadMaker;
use super::super::{arch, own_stack};
use super::all_threads;
use libc::{c_int, c_void};
use std::io;
use std::mem::offset_of;
use std::ptr::null_mut;

/// The size of a thread's table of keys.
pub const KEYS: usize = 128 * size_of::<usize>();

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pthread {
    pub own: *mut Pthread,
    pub thread_locals: *mut usize,
    pub previous: *mut Pthread,
    pub next: *mut Pthread,
    pub system_info_and_canary: [usize; 2],
    pub tid: c_int,
    pub errno: c_int,
    pub detachment_and_cancellation: [c_int; 3],
    pub mapping: *mut u8,
    pub mapping_size: usize,
    pub stack_top: *mut u8,
    pub stack_size: usize,
    pub guard_size: usize,
    /// musl keeps a thread's result here, from when it ends.
    pub role: Role,
    pub cleanups: *mut c_void,
    pub keys: *mut *mut c_void,
    /// The head of the list of the held mutexes that record their thread. An empty list points to this field.
    pub held_mutexes: *mut c_void,
    /// An offset for the kernel, which is zero until musl has told it of that list.
    pub is_list_registered: isize,
    pub pending_mutex: *mut c_void,
    pub h_errno_and_timer: [c_int; 2],
    pub locale: *mut c_void,
    pub kill_lock: c_int,
    pub dlerror_message: *mut c_void,
    pub locked_files: *mut libc::FILE,
}

impl Pthread {
    #[inline(always)]
    pub fn own() -> *mut Self {
        arch::thread_pointer().cast()
    }
}

/// What a block is to gmp. Every version of gmp in a program must agree on these numbers. None is a valid address.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Role(usize);

impl Role {
    pub const THREAD: Self = Self(0);
    pub const FIBER: Self = Self(0x676d_7000_0000_0001);
    /// A thread that tests whether `setuid` comes to [`all_threads`].
    pub const ASKING: Self = Self(0x676d_7000_0000_0002);
}

pub struct Layout {
    /// A new thread's.
    pub template: Pthread,
    /// That of the structure and the thread-locals, with room to align them.
    pub size: usize,
}

// SAFETY: the template's pointers are never followed, except that to musl's global locale.
unsafe impl Send for Layout {}
// SAFETY: as above.
unsafe impl Sync for Layout {}

fn check(holds: bool, what: &str) -> io::Result<()> {
    let unknown = || io::Error::other(format!("this C library is not a known musl: {what} is not as expected"));
    holds.then_some(()).ok_or_else(unknown)
}

pub fn discover() -> io::Result<Layout> {
    let mut layout = Err(io::ErrorKind::Other.into());
    // SAFETY: the thread is new, and its block is at least as large as what `examine` reads, with the keys behind it.
    ThreadMaker::linked().run(|| layout = unsafe { examine(Pthread::own()) })?;
    layout
}

/// # Safety
/// `own` is the block of the caller, on which nothing has run yet.
unsafe fn examine(own: *mut Pthread) -> io::Result<Layout> {
    unsafe extern "C" {
        fn flockfile(file: *mut libc::FILE);
        fn funlockfile(file: *mut libc::FILE);
    }
    // SAFETY: the caller's promise. No field is followed before it has been confirmed, and the key and the file are
    // this function's own.
    unsafe {
        // Its maker lists a thread only after it has started, but holds this lock until then.
        let (new, is_listed) = super::thread_list::locked(|| {
            let new = own.read_volatile();
            let is_known = new.own == own && new.tid == libc::syscall(libc::SYS_gettid) as c_int;
            (new, is_known && (*new.next).previous == own && (*new.previous).next == own)
        });
        check(is_listed, "the list of threads")?;
        check(libc::__errno_location() == &raw mut (*own).errno, "errno")?;
        check(own_stack() == Some(new.stack_top.addr() - new.stack_size..new.stack_top.addr()), "the stack")?;

        // The mapping holds the guard, the stack, the thread-locals, the structure and the keys, in that order.
        let keys = new.keys.addr();
        check(new.mapping.addr() + new.guard_size + new.stack_size == new.stack_top.addr(), "the mapping")?;
        check(new.mapping.addr() + new.mapping_size == keys + KEYS, "the size of the table of keys")?;
        check(new.thread_locals.cast() == new.stack_top && own.add(1).addr() <= keys, "the thread-locals")?;
        let mut beyond = (own.add(1).addr()..keys).map(|address| own.cast::<u8>().with_addr(address).read());
        check(beyond.all(|byte| byte == 0), "the end of the structure")?;
        let head = own.addr() + offset_of!(Pthread, held_mutexes);
        check(new.held_mutexes.addr() == head && new.is_list_registered == 0, "the list of mutexes")?;
        check(new.role == Role::THREAD && new.cleanups.is_null() && new.locked_files.is_null(), "a new thread")?;

        let mut key = 0;
        check(libc::pthread_key_create(&mut key, None) == 0, "the supply of keys")?;
        libc::pthread_setspecific(key, own.cast());
        let is_found = (key as usize) < KEYS / size_of::<usize>() && *new.keys.add(key as usize) == own.cast();
        libc::pthread_key_delete(key);
        check(is_found, "the table of keys")?;

        let file = libc::fmemopen(null_mut(), 1, c"w+".as_ptr());
        if file.is_null() {
            return Err(io::Error::last_os_error());
        }
        flockfile(file);
        let is_found = own.read_volatile().locked_files == file;
        funlockfile(file);
        libc::fclose(file);
        check(is_found, "the list of locked files")?;

        check(all_threads::is_reached_by_setuid(), "its way to change the user of all threads")?;
        Ok(Layout { template: new, size: keys - new.stack_top.addr() })
    }
}
