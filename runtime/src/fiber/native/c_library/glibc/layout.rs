//! Finds and checks the places in glibc's control block that a fiber needs.
//!
//! Two sources are used. For debuggers, glibc exports a description of some fields. The others are found on a new
//! thread, by calling the function that uses the field and seeing which word changes.
//!
//! The caller may be a library's constructor, and so hold the loader's lock. The new threads must not need that lock:
//! they look up no symbol, and they are not std's, which take it to register their destructors.

use super::super::new_thread::{self, ThreadMaker};
use super::super::words::{Field, WORD, Words, covers};
use super::super::{arch, own_stack};
use super::thread_list::{Link, ThreadList};
use crate::sys::sync::Backoff;
use libc::{c_int, c_void};
use std::ffi::CStr;
use std::mem::{MaybeUninit, transmute_copy};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::{fmt, io};

pub const KEY_BLOCKS: usize = 32;
pub const KEYS_PER_BLOCK: usize = 32;

#[repr(C)]
pub struct Key {
    pub generation: usize,
    pub destructor: Option<unsafe extern "C" fn(*mut c_void)>,
}

#[repr(C)]
pub struct KeyValue {
    pub generation: usize,
    pub value: *mut c_void,
}

pub struct Layout {
    /// The words of malloc's cache and arena. If there are fewer, one is repeated.
    pub malloc: [Field<usize>; 2],
    /// From 2.41, where the kernel offers `getrandom` without a system call.
    pub getrandom: Option<Field<usize>>,
    pub tid: Field<i32>,
    pub resolver: Field<usize>,
    /// The start routine and its argument.
    pub start: Field<[*mut u8; 2]>,
    pub link: Field<Link>,
    pub cancel_handling: Field<i32>,
    pub rseq_cpu: Option<Field<i32>>,
    /// The stack's bottom and size.
    pub stack_block: Field<[usize; 2]>,
    pub key_blocks: Field<[*mut KeyValue; KEY_BLOCKS]>,
    /// What `strerror` and `strsignal` allocate for an unknown number.
    pub message_buffers: Vec<Field<*mut c_void>>,

    /// The block's extent on each side of the thread pointer, and the pointer's alignment.
    pub below: usize,
    pub above: usize,
    pub alignment: usize,
    pub pthread: Field<usize>,
    /// A new thread's `struct pthread`, less what is that thread's alone.
    pub template: Vec<usize>,
    /// Its words that point into itself, which the template holds as offsets from the thread pointer.
    pub self_pointers: Vec<Field<usize>>,

    pub threads: ThreadList,
    pub keys: *const Key,
    pub allocate_tls: unsafe extern "C" fn(*mut u8) -> *mut u8,
    pub deallocate_tls: unsafe extern "C" fn(*mut u8, bool),
    pub call_tls_destructors: unsafe extern "C" fn(),
}

// SAFETY: `keys` is glibc's static table, which all threads share.
unsafe impl Send for Layout {}
// SAFETY: as above.
unsafe impl Sync for Layout {}

#[cfg(feature = "tracing")]
impl Layout {
    /// The head of the list of `thread_local!` destructors. Adding to that takes the loader's lock, so this is not part
    /// of [`discover`].
    pub fn find_destructor_list(&self) -> Option<Field<usize>> {
        type Register = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, *const c_void) -> c_int;
        extern "C" fn do_nothing(_: *mut c_void) {}
        // SAFETY: that is the function's type.
        let register: Register = unsafe { symbol(c"__cxa_thread_atexit_impl") }.ok()?;
        // SAFETY: the last argument is any address in the library that has the destructor.
        let add_one = || unsafe { register(do_nothing, null_mut(), do_nothing as *const c_void) };
        // SAFETY: the call has no precondition.
        let errno = Field::<i32>::here(unsafe { libc::__errno_location() }.addr());
        let block = libc_block().ok()?;
        let mut before = vec![0; block.count];
        // The first call also fills a cache.
        add_one();
        block.copy_to(&mut before);
        add_one();
        let is_other =
            |word: &Field<usize>| word.extent().contains(&errno.0) || self.malloc.iter().any(|it| it.0 == word.0);
        let mut changed = block.changed_since(&before).map(|(word, ..)| word).filter(|word| !is_other(word));
        changed.next().filter(|_| changed.next().is_none())
    }
}

type Found<T> = io::Result<T>;

fn unknown(why: impl fmt::Display) -> io::Error {
    io::Error::other(format!("this C library is not a known glibc: {why}"))
}

fn check(holds: bool, what: &str) -> Found<()> {
    if holds { Ok(()) } else { Err(unknown(format_args!("{what} is not as expected"))) }
}

pub fn discover() -> Found<Layout> {
    // SAFETY: it is a `uint32_t` wherever it exists.
    let described_size = unsafe { *symbol::<*const u32>(c"_thread_db_sizeof_pthread")? } as usize;
    // SAFETY: the call has no precondition.
    let pthread = Field::<usize>::here(unsafe { libc::pthread_self() } as usize);
    // The structure starts at the thread pointer on x86-64, and ends there on aarch64.
    let size = if cfg!(target_arch = "x86_64") { described_size } else { pthread.0.unsigned_abs() };
    check((pthread.0 == 0) == cfg!(target_arch = "x86_64") && (512..=8192).contains(&size), "struct pthread")?;
    let (pthread, libc_block) = (Words::new(pthread.0, size), libc_block()?);
    let symbols = Symbols::find(pthread)?;

    let mut fresh = (vec![0; pthread.count], vec![0; libc_block.count]);
    let mut layout = Err(io::ErrorKind::Other.into());
    symbols.maker.run(|| {
        // Before any call that could leave something in them, such as the first allocation.
        pthread.copy_to(&mut fresh.0);
        libc_block.copy_to(&mut fresh.1);
        layout = malloc_words(symbols.malloc, libc_block, &fresh.1)
            .and_then(|words| examine(&symbols, pthread, &fresh.0, libc_block, &words));
    })?;
    let layout = layout?;
    check(prove_lock(layout.threads, symbols.maker)?, "the lock of the list of threads")?;
    Ok(layout)
}

/// What the loader can tell. The fields that [`Layout`] also has mean the same.
struct Symbols {
    malloc: Malloc,
    maker: ThreadMaker,
    static_size: usize,
    alignment: usize,
    tid: Field<i32>,
    resolver: Field<usize>,
    start: Field<[*mut u8; 2]>,
    link: Field<Link>,
    cancel_handling: Field<i32>,
    rseq: Option<Field<[i32; 8]>>,
    key_blocks: Field<[*mut KeyValue; KEY_BLOCKS]>,
    threads: ThreadList,
    keys: *const Key,
    allocate_tls: unsafe extern "C" fn(*mut u8) -> *mut u8,
    deallocate_tls: unsafe extern "C" fn(*mut u8, bool),
    call_tls_destructors: unsafe extern "C" fn(),
}

// SAFETY: `keys` is glibc's static table, which all threads share.
unsafe impl Sync for Symbols {}

impl Symbols {
    fn find(pthread: Words) -> Found<Self> {
        let (mut static_size, mut alignment) = (0, 0);
        // SAFETY: libc is loaded already and for good. Each symbol is given the type that glibc declares for it, and
        // is used accordingly.
        unsafe {
            let libc = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            check(!libc.is_null(), "its name")?;
            let size = |name| symbol::<*const u32>(name).map(|size| *size as usize);
            check(size(c"_thread_db_sizeof_pthread_key_struct")? == size_of::<Key>(), "a key")?;
            let block_size = size_of::<[KeyValue; KEYS_PER_BLOCK]>();
            check(size(c"_thread_db_sizeof_pthread_key_data_level2")? == block_size, "a block of keys")?;
            let static_info: extern "C" fn(&mut usize, &mut usize) = symbol(c"_dl_get_tls_static_info")?;
            static_info(&mut static_size, &mut alignment);
            Ok(Self {
                malloc: Malloc { allocate: symbol_in(libc, c"malloc")?, free: symbol_in(libc, c"free")? },
                maker: ThreadMaker {
                    create: symbol_in(libc, c"pthread_create")?,
                    join: symbol_in(libc, c"pthread_join")?,
                },
                static_size,
                alignment,
                tid: pthread.described(c"_thread_db_pthread_tid", 4)?,
                resolver: Field::here(symbol(c"__resp")?),
                start: pthread.described(c"_thread_db_pthread_start_routine", WORD)?,
                link: pthread.described(c"_thread_db_pthread_list", 2 * WORD)?,
                cancel_handling: pthread.described(c"_thread_db_pthread_cancelhandling", 4)?,
                rseq: symbol::<*const isize>(c"__rseq_offset").ok().map(|offset| Field::at(*offset)),
                key_blocks: pthread.described(c"_thread_db_pthread_specific", KEY_BLOCKS * WORD)?,
                threads: thread_list()?,
                keys: symbol(c"__pthread_keys")?,
                allocate_tls: symbol(c"_dl_allocate_tls")?,
                deallocate_tls: symbol(c"_dl_deallocate_tls")?,
                call_tls_destructors: symbol(c"__call_tls_dtors")?,
            })
        }
    }
}

/// On the new thread.
fn examine(
    symbols: &Symbols,
    pthread: Words,
    fresh: &[usize],
    libc_block: Words,
    malloc: &[Field<usize>],
) -> Found<Layout> {
    let own = arch::thread_pointer();
    let Symbols { static_size, alignment, tid, resolver, start, link, cancel_handling, rseq, key_blocks, keys, .. } =
        *symbols;
    // The static size includes `struct pthread` on x86-64, and leaves it out on aarch64.
    let size = pthread.count * WORD;
    let (below, above) =
        if cfg!(target_arch = "x86_64") { (static_size.saturating_sub(size), size) } else { (size, static_size) };
    let whole = -(below as isize)..above as isize;
    check(alignment.is_power_of_two() && covers(&whole, &libc_block.extent()), "the static thread-local area")?;
    check(covers(&libc_block.extent(), &resolver.extent()), "the resolver's state")?;
    check(rseq.is_none_or(|rseq| covers(&whole, &rseq.extent())), "the rseq area")?;

    // SAFETY: `described` has checked that the fields lie in this thread's block.
    unsafe {
        // glibc has `gettid` only from 2.30, and a program must link where it gets the thread backend.
        let kernel_tid = libc::syscall(libc::SYS_gettid) as i32;
        check(*tid.of(own) == kernel_tid && *cancel_handling.of(own) == 0, "the tid")?;
        check((*start.of(own))[0] == new_thread::start_routine as *mut u8, "the start routine")?;
    }
    let first_key_block = check_keys(pthread, key_blocks, keys)?;

    let stack = own_stack().ok_or_else(|| unknown("a thread's stack is unknown"))?;
    let stack_block =
        find_stack_block(fresh, stack.clone()).ok_or_else(|| unknown("the stack's bounds are not recorded"))?;
    // The two words after the bounds are sizes of the guard, which lies outside a fiber's bounds.
    let stack_words = Field::<[usize; 4]>::at(pthread.word(stack_block).0);

    let in_rseq = |field: &Field<usize>| rseq.is_some_and(|rseq| rseq.extent().contains(&field.0));
    let mut before = vec![0; pthread.count];
    pthread.copy_to(&mut before);
    // SAFETY: the buffer is as long as is said.
    unsafe { libc::getrandom([0u8; 8].as_mut_ptr().cast(), 8, libc::GRND_NONBLOCK) };
    // Other threads write here too: to the link as they come and go, and small numbers to halves of words in
    // `setuid`. The state is an address where there was none.
    let is_state = |&(field, old, new): &(Field<usize>, usize, usize)| {
        old == 0 && new & !0xff_0000_00ff != 0 && !in_rseq(&field) && !link.extent().contains(&field.0)
    };
    let getrandom: Vec<_> = pthread.changed_since(&before).filter(is_state).map(|(field, ..)| field).collect();
    check(getrandom.len() <= 1, "getrandom's state")?;

    // `allocate_tls` fills in the vector of thread-locals, which on x86-64 is the structure's second word.
    let vector = if cfg!(target_arch = "x86_64") { 8..16 } else { 0..0 };
    let not_copied = [vector, stack_words.extent(), link.extent(), start.extent(), first_key_block];
    let (mut template, mut self_pointers) = (fresh.to_vec(), Vec::new());
    for (index, word) in template.iter_mut().enumerate() {
        let field = pthread.word(index);
        let target = Field::<u8>::here(*word).0;
        if in_rseq(&field) || not_copied.iter().any(|range| range.contains(&field.0)) {
            *word = 0;
        } else if pthread.extent().contains(&target) {
            *word = target as usize;
            self_pointers.push(field);
        } else if stack.contains(word) {
            *word = 0;
        }
    }

    Ok(Layout {
        // Without such words, one that is the same in both blocks is copied instead.
        malloc: [0, 1].map(|index| malloc.get(index).or(malloc.first()).copied().unwrap_or(resolver)),
        getrandom: getrandom.first().copied(),
        tid,
        resolver,
        start,
        link,
        cancel_handling,
        rseq_cpu: rseq.map(|rseq| Field::at(rseq.0 + 4)),
        stack_block: Field::at(stack_words.0),
        key_blocks,
        message_buffers: message_buffers(pthread),
        below,
        above,
        alignment: alignment.max(64),
        pthread: pthread.word(0),
        template,
        self_pointers,
        threads: symbols.threads,
        keys,
        allocate_tls: symbols.allocate_tls,
        deallocate_tls: symbols.deallocate_tls,
        call_tls_destructors: symbols.call_tls_destructors,
    })
}

/// The words that a thread's first allocations change.
fn malloc_words(malloc: Malloc, libc_block: Words, fresh: &[usize]) -> Found<Vec<Field<usize>>> {
    for _ in 0..2 {
        // SAFETY: what is freed was just allocated.
        unsafe { (malloc.free)((malloc.allocate)(32)) };
    }
    // SAFETY: the call has no precondition.
    let errno = Field::<i32>::here(unsafe { libc::__errno_location() }.addr());
    let mut words = [Field::at(0); 3];
    let changed = libc_block.changed_since(fresh).filter(|(word, ..)| !word.extent().contains(&errno.0));
    // Counted before anything else allocates.
    let count = words.iter_mut().zip(changed).map(|(slot, (word, ..))| *slot = word).count();
    check(count <= 2, "malloc's state").map(|()| words[..count].to_vec())
}

/// glibc's own, whichever has replaced it. Another one's first call may change other words of libc's block, such as
/// the list of destructors, and those must not pass from fiber to fiber.
#[derive(Clone, Copy)]
struct Malloc {
    allocate: unsafe extern "C" fn(usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
}

/// Each is the word that holds the address which the function returns.
fn message_buffers(pthread: Words) -> Vec<Field<*mut c_void>> {
    // SAFETY: both take any number.
    let messages = unsafe { [libc::strerror(-1), libc::strsignal(-1)] };
    let holds_one = |&index: &usize| messages.iter().any(|text| !text.is_null() && text.addr() == pthread.read(index));
    (0..pthread.count).filter(holds_one).map(|index| Field::at(pthread.word(index).0)).collect()
}

/// Sets a key and finds it in the tables. Returns where the block of the first keys' values lies.
fn check_keys(pthread: Words, blocks: Field<[*mut KeyValue; KEY_BLOCKS]>, keys: *const Key) -> Found<Range<isize>> {
    unsafe extern "C" fn destructor(_: *mut c_void) {}
    let destructor = std::hint::black_box(destructor as unsafe extern "C" fn(*mut c_void));
    // SAFETY: `Symbols::find` has checked the sizes of the tables' entries. The key is this function's own, and its
    // value is never followed.
    unsafe {
        let blocks = blocks.of(arch::thread_pointer());
        let first = Field::<[KeyValue; KEYS_PER_BLOCK]>::here((*blocks)[0].addr()).extent();
        check(covers(&pthread.extent(), &first), "the first block of keys")?;

        let (mut key, value) = (0, blocks.cast::<c_void>());
        check(libc::pthread_key_create(&mut key, Some(destructor)) == 0, "the supply of keys")?;
        let index = key as usize;
        let is_found = index < KEY_BLOCKS * KEYS_PER_BLOCK && libc::pthread_setspecific(key, value) == 0 && {
            let (block, entry) = ((*blocks)[index / KEYS_PER_BLOCK], keys.add(index).read());
            !block.is_null() && {
                let slot = block.add(index % KEYS_PER_BLOCK).read();
                (slot.value, slot.generation) == (value, entry.generation)
                    && entry.destructor.is_some_and(|found| std::ptr::fn_addr_eq(found, destructor))
            }
        };
        libc::pthread_key_delete(key);
        check(is_found, "the table of keys").map(|()| first)
    }
}

fn thread_list() -> Found<ThreadList> {
    let used = description(c"_thread_db_rtld_global__dl_stack_used", size_of::<Link>())?;
    let user = description(c"_thread_db_rtld_global__dl_stack_user", size_of::<Link>())?;
    let (mut info, mut entry) = (MaybeUninit::uninit(), null_mut::<c_void>());
    // SAFETY: `dladdr1` fills `entry` with the address of the symbol's entry in the loader's table, which gives the
    // size that is checked before anything in it is touched.
    unsafe {
        let loader = symbol::<*mut u8>(c"_rtld_global")?;
        let is_known = libc::dladdr1(loader.cast(), info.as_mut_ptr(), &mut entry, RTLD_DL_SYMENT) != 0;
        let size = if is_known && !entry.is_null() { (*entry.cast::<libc::Elf64_Sym>()).st_size } else { 0 };
        check(user == used + size_of::<Link>() && user + ThreadList::EXTENT <= size as usize, "the list of threads")?;
        ThreadList::at(loader.add(user).cast()).ok_or_else(|| unknown("the list of threads has no lock"))
    }
}

const RTLD_DL_SYMENT: c_int = 1;

fn prove_lock(threads: ThreadList, maker: ThreadMaker) -> Found<bool> {
    let (is_held, got_through) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut is_proven = false;
    let hold = || is_proven = threads.prove_lock(|| is_held.store(true, Release), &got_through);
    maker.run_beside(hold, || {
        let mut backoff = Backoff::default();
        while !is_held.load(Acquire) {
            backoff.wait();
        }
        let made = maker.run(|| {});
        got_through.store(true, Relaxed);
        made
    })??;
    Ok(is_proven)
}

impl Words {
    /// A field that starts with the described one.
    fn described<T>(self, name: &CStr, bytes: usize) -> Found<Field<T>> {
        let field = Field::<T>::at(self.start + description(name, bytes)? as isize);
        check(covers(&self.extent(), &field.extent()), &name.to_string_lossy()).map(|()| field)
    }
}

/// # Safety
/// `T` is a pointer, or an address, of the symbol's type.
unsafe fn symbol<T: Copy>(name: &CStr) -> Found<T> {
    // SAFETY: the caller's promise.
    unsafe { symbol_in(libc::RTLD_DEFAULT, name) }
}

/// # Safety
/// The same, and `library` is a handle.
unsafe fn symbol_in<T: Copy>(library: *mut c_void, name: &CStr) -> Found<T> {
    // SAFETY: the name is a C string, and the caller's promise.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() { Err(unknown(format_args!("it has no {name:?}"))) } else { Ok(transmute_copy(&address)) }
    }
}

/// The offset of a field of the given size, from its description for debuggers.
fn description(name: &CStr, bytes: usize) -> Found<usize> {
    // SAFETY: every such symbol is three `uint32_t`s.
    let [bits, count, offset] = unsafe { *symbol::<*const [u32; 3]>(name)? };
    check(bits as usize * count as usize == bytes * 8, &name.to_string_lossy()).map(|()| offset as usize)
}

/// libc's own thread-locals: the block that holds errno.
fn libc_block() -> Found<Words> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, block: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and `block` is the range below.
        unsafe {
            let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            let size = headers.iter().find(|header| header.p_type == libc::PT_TLS).map_or(0, |tls| tls.p_memsz);
            let start = (*object).dlpi_tls_data.addr();
            let block = &mut *block.cast::<Range<usize>>();
            *block = start..start + size as usize;
            block.contains(&libc::__errno_location().addr()).into()
        }
    }
    let mut block = 0..0usize;
    // SAFETY: `visit` is given what it expects.
    let is_found = unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut block).cast()) } == 1;
    check(is_found && block.start.is_multiple_of(WORD), "libc's block of thread-locals")?;
    Ok(Words::new(Field::<u8>::here(block.start).0, block.len()))
}

/// The position of a block's address and size. The size is the smaller: a thread's id and the pointer after it can
/// also add up to the stack's end.
fn find_stack_block(words: &[usize], stack: Range<usize>) -> Option<usize> {
    words.windows(2).position(|pair| (pair[1]..=stack.start).contains(&pair[0]) && stack.end - pair[0] == pair[1])
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_thread_id_is_not_taken_for_the_stacks_address() {
        let (stack, id) = (0x7f00_0000_1000..0x7f00_0080_1000, 1568);
        let words = [id, stack.end - id, 0, 0x7f00_0000_0000, 0x80_1000, 0x1000];
        assert_eq!(super::find_stack_block(&words, stack), Some(3));
    }
}
