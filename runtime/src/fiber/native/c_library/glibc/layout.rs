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
use super::symbols::{self, symbol};
use super::thread_list::{Link, ThreadList};
use crate::sys::sync::Backoff;
use libc::{c_int, c_void};
use std::ops::Range;
use std::ptr::NonNull;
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
        let register: Register = unsafe { symbol!("__cxa_thread_atexit_impl") }.ok()?;
        // SAFETY: the last argument is any address in the library that has the destructor.
        let add_one = || unsafe { register(do_nothing, std::ptr::null_mut(), do_nothing as *const c_void) };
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

/// The offset of a field of the given size, from its description for debuggers. It needs an unsafe block.
macro_rules! description {
    ($name:literal, $bytes:expr) => {
        // Every such symbol is three `uint32_t`s.
        symbol!($name).map(std::ptr::NonNull::<[u32; 3]>::as_ptr).and_then(|description| {
            let [bits, count, offset] = *description;
            check(bits as usize * count as usize == $bytes * 8, $name).map(|()| offset as usize)
        })
    };
}

#[cfg(not(static_libc))]
pub(super) use description;

pub type Found<T> = io::Result<T>;

pub fn unknown(why: impl fmt::Display) -> io::Error {
    io::Error::other(format!("this C library is not a known glibc: {why}"))
}

pub fn check(holds: bool, what: &str) -> Found<()> {
    if holds { Ok(()) } else { Err(unknown(format_args!("{what} is not as expected"))) }
}

pub fn discover() -> Found<Layout> {
    // SAFETY: it is a `uint32_t` wherever it exists.
    let described_size = unsafe { NonNull::<u32>::read(symbol!("_thread_db_sizeof_pthread")?) } as usize;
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

/// What the symbols can tell. The fields that [`Layout`] also has mean the same.
struct Symbols {
    malloc: Option<Malloc>,
    maker: ThreadMaker,
    static_size: usize,
    alignment: usize,
    tid: Field<i32>,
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
        // SAFETY: each symbol is given the type that glibc declares for it, and is used accordingly.
        unsafe {
            let size = |size: NonNull<u32>| size.read() as usize;
            check(size(symbol!("_thread_db_sizeof_pthread_key_struct")?) == size_of::<Key>(), "a key")?;
            let block_size = size_of::<[KeyValue; KEYS_PER_BLOCK]>();
            check(size(symbol!("_thread_db_sizeof_pthread_key_data_level2")?) == block_size, "a block of keys")?;
            let static_info: extern "C" fn(&mut usize, &mut usize) = symbol!("_dl_get_tls_static_info")?;
            static_info(&mut static_size, &mut alignment);
            Ok(Self {
                malloc: symbols::malloc()?,
                maker: symbols::thread_maker()?,
                static_size,
                alignment,
                tid: pthread.described(description!("_thread_db_pthread_tid", 4)?)?,
                start: pthread.described(description!("_thread_db_pthread_start_routine", WORD)?)?,
                link: pthread.described(description!("_thread_db_pthread_list", 2 * WORD)?)?,
                cancel_handling: pthread.described(description!("_thread_db_pthread_cancelhandling", 4)?)?,
                rseq: symbol!("__rseq_offset").ok().map(|offset: NonNull<isize>| Field::at(offset.read())),
                key_blocks: pthread.described(description!("_thread_db_pthread_specific", KEY_BLOCKS * WORD)?)?,
                threads: symbols::thread_list()?,
                keys: symbol!("__pthread_keys").map(NonNull::as_ptr)?,
                allocate_tls: symbol!("_dl_allocate_tls")?,
                deallocate_tls: symbol!("_dl_deallocate_tls")?,
                call_tls_destructors: symbol!("__call_tls_dtors")?,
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
    let Symbols { static_size, alignment, tid, start, link, cancel_handling, rseq, key_blocks, keys, .. } = *symbols;
    // The static size includes `struct pthread` on x86-64, and leaves it out on aarch64.
    let size = pthread.count * WORD;
    let (below, above) =
        if cfg!(target_arch = "x86_64") { (static_size.saturating_sub(size), size) } else { (size, static_size) };
    let whole = -(below as isize)..above as isize;
    check(alignment.is_power_of_two() && covers(&whole, &libc_block.extent()), "the static thread-local area")?;
    let resolver = find_resolver(libc_block).ok_or_else(|| unknown("the resolver's state is not recorded"))?;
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

/// The word that points to the resolver's state.
fn find_resolver(libc_block: Words) -> Option<Field<usize>> {
    unsafe extern "C" {
        safe fn __res_state() -> *mut c_void;
    }
    (0..libc_block.count)
        .find(|&index| libc_block.read(index) == __res_state().addr())
        .map(|index| libc_block.word(index))
}

/// The words that a thread's first allocations change.
fn malloc_words(malloc: Option<Malloc>, libc_block: Words, fresh: &[usize]) -> Found<Vec<Field<usize>>> {
    let Some(malloc) = malloc else { return Ok(Vec::new()) };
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
pub struct Malloc {
    pub allocate: unsafe extern "C" fn(usize) -> *mut c_void,
    pub free: unsafe extern "C" fn(*mut c_void),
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
    fn described<T>(self, offset: usize) -> Found<Field<T>> {
        let field = Field::<T>::at(self.start + offset as isize);
        check(covers(&self.extent(), &field.extent()), "the place of a described field").map(|()| field)
    }
}

/// libc's own thread-locals: the block that holds errno. In a static binary it has the program's too.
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
