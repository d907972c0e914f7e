//! To the C library, a goroutine is a thread.

use crate::support::process::resident_bytes;
use crate::support::programs::Scratch;
use crate::support::*;
use gmp::{Builder, go};
use libc::{c_int, c_void};
use std::ffi::CString;
use std::mem::{transmute, zeroed};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Runs `count` goroutines that are all alive at once. Each calls the function that it is given halfway.
fn together<T: Send + 'static>(count: usize, body: impl Fn(usize, &dyn Fn()) -> T + Clone + Send + 'static) -> Vec<T> {
    let met = Latch::new(count);
    join_all((0..count).map(|index| {
        let (met, body) = (met.clone(), body.clone());
        go!(move || body(index, &|| (met.signal(), met.wait(), gmp::sleep(ms(1))).2))
    }))
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_library_loaded_later_has_its_thread_locals_in_every_goroutine() {
    in_own_process(|| {
        let scratch = Scratch::new();
        for model in ["initial-exec", "global-dynamic"] {
            let source = format!(
                r#"static __thread int value __attribute__((tls_model("{model}"))) = 1234;
                int exchange(int new) {{ int old = value; value = new; return old; }}"#
            );
            let path = CString::new(scratch.c_library(model, &source).as_os_str().as_bytes()).unwrap();
            let seen = runtime(2).run(|| {
                let (before, after) = (Latch::new(50), Latch::new(50));
                together(50, move |index, meet| {
                    meet();
                    // SAFETY: the library has no constructor, and the function has this type.
                    let exchange = unsafe {
                        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
                        assert!(!library.is_null());
                        transmute::<*mut c_void, extern "C" fn(c_int) -> c_int>(libc::dlsym(
                            library,
                            c"exchange".as_ptr(),
                        ))
                    };
                    before.signal();
                    before.wait();
                    let first = exchange(index as c_int);
                    after.signal();
                    after.wait();
                    (first, exchange(0))
                })
            });
            assert_eq!(seen, Vec::from_iter((0..50).map(|index| (1234, index))));
        }
    });
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn libraries_come_and_go_while_fibers_are_made() {
    in_own_process(|| {
        let scratch = Scratch::new();
        let source = r#"static __thread int value __attribute__((tls_model("initial-exec"))) = 1234;
            int take(void) { int old = value; value = 0; return old; }"#;
        let path = CString::new(scratch.c_library("passing", source).as_os_str().as_bytes()).unwrap();
        let done = Latch::new(1);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !done.is_open() {
                    runtime(2).run(|| together(20, |_, meet| meet()));
                }
            });
            let runtime = runtime(2);
            for _ in 0..200 {
                // SAFETY: the library has no constructor, and the function has this type and is not kept.
                runtime.run(|| unsafe {
                    let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
                    let take =
                        transmute::<*mut c_void, extern "C" fn() -> c_int>(libc::dlsym(library, c"take".as_ptr()));
                    assert_eq!(together(5, move |_, meet| (take(), meet()).0), [1234; 5]);
                    assert_eq!(libc::dlclose(library), 0);
                });
            }
            done.signal();
        });
    });
}

#[test]
fn every_kind_of_pthread_mutex_works_between_waits() {
    type Setter = unsafe extern "C" fn(*mut libc::pthread_mutexattr_t, c_int) -> c_int;
    const KINDS: [(Setter, c_int); 4] = [
        (libc::pthread_mutexattr_setrobust, libc::PTHREAD_MUTEX_ROBUST),
        (libc::pthread_mutexattr_setprotocol, libc::PTHREAD_PRIO_INHERIT),
        (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_RECURSIVE),
        (libc::pthread_mutexattr_settype, libc::PTHREAD_MUTEX_ERRORCHECK),
    ];
    run_on_each_procs(|| {
        for (set, kind) in KINDS {
            // SAFETY: all zeros are valid for both, and the mutex stays in place until its users have been joined.
            let (mut attributes, mut mutex) = unsafe { (zeroed(), zeroed()) };
            // SAFETY: as above.
            unsafe {
                libc::pthread_mutexattr_init(&mut attributes);
                assert_eq!((set(&mut attributes, kind), libc::pthread_mutex_init(&mut mutex, &attributes)), (0, 0));
            }
            let address = (&raw mut mutex).expose_provenance();
            together(10, move |_, meet| {
                let mutex = std::ptr::with_exposed_provenance_mut(address);
                meet();
                for _ in 0..20 {
                    // SAFETY: as above.
                    unsafe {
                        assert_eq!(libc::pthread_mutex_lock(mutex), 0);
                        std::thread::yield_now();
                        assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
                    }
                    gmp::yield_now();
                }
            });
        }
    });
}

#[test]
fn pthread_getattr_np_gives_the_goroutines_own_stack() {
    run_on_each_procs(|| {
        for asked in [64 << 10, 4 << 20] {
            let check = move || {
                gmp::sleep(ms(1));
                let (mut bottom, mut size) = (null_mut(), 0);
                // SAFETY: the first call fills the attributes, and the others use them.
                unsafe {
                    let mut attributes = zeroed();
                    assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
                    libc::pthread_attr_getstack(&attributes, &mut bottom, &mut size);
                    libc::pthread_attr_destroy(&mut attributes);
                }
                assert!((bottom.addr()..bottom.addr() + size).contains(&(&raw const size).addr()));
                assert!(size >= asked, "{size}");
            };
            Builder::new().stack_size(asked).spawn(check).unwrap().join().unwrap();
        }
    });
}

#[test]
fn setuid_returns_while_goroutines_run_block_and_wait() {
    in_own_process(|| {
        // SAFETY: the calls take no pointer.
        let set_same_user = || assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0);
        let (runtime, done) = (runtime(4), Latch::new(1));
        let ways: [fn(&Latch); 4] = [Latch::wait, Latch::block_thread, Latch::spin, |done| {
            while !done.is_open() {
                go!(gmp::yield_now()).join().unwrap();
            }
        }];
        let others = ways.map(|way| {
            let done = done.clone();
            runtime.spawn(move || way(&done))
        });
        for _ in 0..50 {
            set_same_user();
            runtime.run(set_same_user);
        }
        done.signal();
        join_all(others);
    });
}

/// glibc signals every thread but the caller, which it knows by its control block.
#[test]
fn setgid_in_a_goroutine_reaches_every_thread() {
    in_own_process(|| {
        let runtime = runtime(4);
        // SAFETY: the calls take no pointer.
        let (is_root, own) = unsafe { (libc::geteuid() == 0, libc::getgid()) };
        let group = if is_root { own + 1 } else { own };
        runtime.run(|| together(20, |_, meet| meet()));
        // SAFETY: as above.
        assert_eq!(runtime.run(|| unsafe { libc::setgid(group) }), 0);
        for task in std::fs::read_dir("/proc/self/task").unwrap() {
            // A thread may have ended since it was listed.
            if let Ok(status) = std::fs::read_to_string(task.unwrap().path().join("status")) {
                assert_contains(status, &format!("Gid:\t{group}\t{group}\t"));
            }
        }
    });
}

#[test]
fn pthread_keys_are_private_and_their_destructors_run() {
    static DESTROYED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn destroy(value: *mut c_void) {
        DESTROYED.fetch_add(value.addr(), SeqCst);
    }
    in_own_process(|| {
        // More than fit in the thread's control block.
        let keys = [0; 40].map(|mut key| {
            // SAFETY: the pointer is to a key.
            assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destroy)) }, 0);
            key
        });
        runtime(2).run(|| {
            // SAFETY: the keys exist, and the values are never dereferenced.
            together(10, move |index, meet| unsafe {
                assert!(keys.iter().all(|&key| libc::pthread_setspecific(key, without_provenance_mut(index + 1)) == 0));
                meet();
                assert!(keys.iter().all(|&key| libc::pthread_getspecific(key).addr() == index + 1));
            })
        });
        eventually(|| DESTROYED.load(SeqCst) == 40 * 55);
    });
}

#[test]
fn a_deleted_keys_value_is_not_found_under_a_later_key() {
    in_own_process(|| {
        runtime(2).run(|| {
            // More rounds than musl has keys, so that each number is used again.
            let rounds = 300;
            let (ask, asked) = gmp::chan::bounded(0);
            let (answer, answers) = gmp::chan::bounded(0);
            // SAFETY: the key exists until the answer has been sent, and the value is never dereferenced.
            let user = go!(move || unsafe {
                for key in asked.iter().take(rounds) {
                    let found = libc::pthread_getspecific(key).addr();
                    libc::pthread_setspecific(key, without_provenance_mut(1));
                    answer.send(found).unwrap();
                }
            });
            for _ in 0..rounds {
                let mut key = 0;
                // SAFETY: the pointer is to a key.
                assert_eq!(unsafe { libc::pthread_key_create(&mut key, None) }, 0);
                ask.send(key).unwrap();
                assert_eq!(answers.recv().unwrap(), 0);
                // SAFETY: the key is no longer in use.
                unsafe { libc::pthread_key_delete(key) };
            }
            user.join().unwrap();
        });
    });
}

#[test]
fn a_locked_file_stays_its_goroutines_across_a_wait() {
    unsafe extern "C" {
        fn ftrylockfile(file: *mut libc::FILE) -> c_int;
        fn funlockfile(file: *mut libc::FILE);
    }
    // SAFETY: the file is open until its users have been joined, and each unlocks only what it has locked.
    run_on_each_procs(|| unsafe {
        let address = libc::fmemopen(null_mut(), 16, c"w".as_ptr()).expose_provenance();
        let file = move || std::ptr::with_exposed_provenance_mut(address);
        assert_eq!(ftrylockfile(file()), 0);
        for _ in 0..10 {
            assert!(together(4, move |_, meet| (meet(), ftrylockfile(file())).1).iter().all(|&status| status != 0));
            assert_eq!(ftrylockfile(file()), 0);
            funlockfile(file());
        }
        funlockfile(file());
        assert_eq!(go!(move || (ftrylockfile(file()), funlockfile(file())).0).join().unwrap(), 0);
        libc::fclose(file());
    });
}

#[test]
fn errno_and_the_locale_stay_with_their_goroutine() {
    run_on_each_procs(|| {
        // SAFETY: errno is the caller's own, and each locale is freed once it is no longer in use.
        together(20, |index, meet| unsafe {
            let own = libc::newlocale(libc::LC_CTYPE_MASK, c"C.UTF-8".as_ptr(), null_mut());
            let earlier = libc::uselocale(own);
            let errno = libc::__errno_location();
            meet();
            assert_eq!(libc::__errno_location(), errno);
            assert_ne!(libc::isalpha(c_int::from(b'a')), 0);
            assert_eq!(libc::uselocale(earlier), own);
            libc::freelocale(own);
            (index, errno.addr())
        })
        .iter()
        .fold(std::collections::HashSet::new(), |mut seen, &(index, errno)| {
            assert!(seen.insert(errno), "goroutine {index} shares its errno");
            seen
        });
    });
}

#[test]
fn calls_about_the_calling_thread_reach_the_one_that_runs_the_goroutine() {
    thread_local!(static SIGNALS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    extern "C" fn count(_: c_int) {
        SIGNALS.set(SIGNALS.get() + 1);
    }
    in_own_process(|| {
        // SAFETY: the handler touches only a plain thread-local.
        unsafe { libc::signal(libc::SIGUSR1, count as *const () as usize) };
        runtime(4).run(|| {
            // SAFETY: the set is valid when zeroed, and the size is its own.
            together(20, |_, meet| unsafe {
                libc::raise(libc::SIGUSR1);
                meet();
                libc::pthread_kill(libc::pthread_self(), libc::SIGUSR1);
                assert_eq!(SIGNALS.get(), 2);
                let mut allowed = zeroed();
                assert_eq!(libc::pthread_getaffinity_np(libc::pthread_self(), size_of_val(&allowed), &mut allowed), 0);
                assert!(libc::CPU_ISSET(libc::sched_getcpu() as usize, &allowed));
            })
        });
    });
}

/// glibc registers a new thread for restartable sequences only if its creator is, and a fiber must not seem to be.
#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_thread_that_is_started_on_the_os_thread_has_restartable_sequences() {
    fn is_registered() -> bool {
        // SAFETY: where glibc has the symbol, it is the offset of the area from the thread pointer, and the second
        // word there is the number of the processor.
        unsafe {
            let Some(offset) = libc::dlsym(libc::RTLD_DEFAULT, c"__rseq_offset".as_ptr()).cast::<isize>().as_ref()
            else {
                return false;
            };
            let thread_pointer: *const i32;
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, fs:0", out(reg) thread_pointer);
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mrs {}, tpidr_el0", out(reg) thread_pointer);
            thread_pointer.byte_offset(offset + 4).read_volatile() >= 0
        }
    }
    with_procs(2, |runtime| {
        let in_new_thread = || std::thread::spawn(is_registered).join().unwrap();
        assert_eq!(runtime.run(|| gmp::on_os_thread(in_new_thread)), is_registered());
        assert_eq!(runtime.run(is_registered), is_registered() && !has_fibers());
    });
}

#[test]
fn fibers_that_use_the_c_library_leak_nothing() {
    let child = child(|| {
        let cycle = |_| {
            runtime(2).run(|| {
                together(scaled(500, 50), |_, meet| {
                    let used = (std::collections::HashMap::from([(1, vec![1; 100])]), std::thread::current());
                    meet();
                    drop(used);
                })
            });
        };
        #[cfg(target_env = "gnu")]
        // SAFETY: the call takes no argument.
        let allocated = || unsafe { libc::mallinfo() }.uordblks as usize;
        // musl does not tell. It unmaps what it does not need, and 10,000 fibers of 32 bytes each would show.
        #[cfg(target_env = "musl")]
        let allocated = || resident_bytes() / 2;
        let threads = process::threads();
        let settled = || (eventually(|| process::threads() == threads), allocated(), resident_bytes());
        // Enough to fill the list of guards, where those move.
        (0..20).for_each(cycle);
        let ((), heap, resident) = settled();
        (0..20).for_each(cycle);
        let ((), later_heap, later_resident) = settled();
        assert!(later_heap < heap + 100_000, "{heap} {later_heap}");
        assert!(later_resident < resident + (4 << 20), "{resident} {later_resident}");
    });
    child.run_with(&[("MALLOC_ARENA_MAX", "1")]).assert_success();
}
