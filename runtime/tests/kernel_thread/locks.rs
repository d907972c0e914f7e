use crate::fixtures::*;
use crate::support::programs::Scratch;
use crate::support::*;
use libc::{c_int, c_void, pthread_mutex_t, pthread_rwlock_t, timespec};
use std::ffi::CString;
use std::mem::{transmute, zeroed};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const FAR: timespec = timespec { tv_sec: 1 << 40, tv_nsec: 0 };

type Configure = fn(*mut libc::pthread_mutexattr_t) -> c_int;

const PLAIN: Configure = |_| 0;
const RECURSIVE: Configure = |it| unsafe { libc::pthread_mutexattr_settype(it, libc::PTHREAD_MUTEX_RECURSIVE) };
const RECORDING: [Configure; 4] = [
    RECURSIVE,
    |it| unsafe { libc::pthread_mutexattr_settype(it, libc::PTHREAD_MUTEX_ERRORCHECK) },
    |it| unsafe { libc::pthread_mutexattr_setrobust(it, libc::PTHREAD_MUTEX_ROBUST) },
    |it| unsafe { libc::pthread_mutexattr_setprotocol(it, libc::PTHREAD_PRIO_INHERIT) },
];

const MUTEX_LOCKS: [fn(*mut pthread_mutex_t) -> c_int; 3] = [
    |it| unsafe { libc::pthread_mutex_lock(it) },
    |it| unsafe { libc::pthread_mutex_trylock(it) },
    |it| unsafe { libc::pthread_mutex_timedlock(it, &FAR) },
];

fn mutex(configure: Configure) -> *mut pthread_mutex_t {
    unsafe {
        let (mutex, mut attributes) = (Box::into_raw(Box::new(zeroed())), zeroed());
        libc::pthread_mutexattr_init(&mut attributes);
        assert_eq!(configure(&mut attributes), 0);
        assert_eq!(libc::pthread_mutex_init(mutex, &attributes), 0);
        mutex
    }
}

fn rwlock() -> *mut pthread_rwlock_t {
    Box::into_raw(Box::new(libc::PTHREAD_RWLOCK_INITIALIZER))
}

#[test]
fn a_goroutine_stays_on_its_thread_only_while_a_lock_records_that() {
    run(|| unsafe {
        for (index, configure) in RECORDING.into_iter().enumerate() {
            let mutex = mutex(configure);
            assert_eq!(MUTEX_LOCKS[index % 3](mutex), 0);
            assert!(!moves());
            assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
            migrate();
        }
        let rwlock = rwlock();
        for lock in [libc::pthread_rwlock_wrlock, libc::pthread_rwlock_trywrlock] {
            assert_eq!(lock(rwlock), 0);
            // musl's records no thread.
            assert!(cfg!(target_env = "musl") || !moves());
            assert_eq!(libc::pthread_rwlock_unlock(rwlock), 0);
            migrate();
        }
    });
}

#[test]
fn a_goroutine_moves_with_a_lock_that_records_no_thread() {
    run(|| unsafe {
        let (mutex, rwlock) = (mutex(PLAIN), rwlock());
        assert_eq!([libc::pthread_mutex_lock(mutex), libc::pthread_rwlock_rdlock(rwlock)], [0; 2]);
        migrate();
        assert_eq!([libc::pthread_mutex_unlock(mutex), libc::pthread_rwlock_unlock(rwlock)], [0; 2]);
    });
}

#[test]
fn the_thread_is_kept_until_the_last_lock_and_guard_have_gone() {
    run(|| unsafe {
        let mutex = mutex(RECURSIVE);
        assert_eq!([libc::pthread_mutex_lock(mutex), libc::pthread_mutex_lock(mutex)], [0; 2]);
        assert!(!moves());
        assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
        assert!(!moves());
        let guard = gmp::lock_os_thread();
        assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
        assert!(!moves());
        drop(guard);
        migrate();
    });
}

#[test]
fn a_recursive_mutex_excludes_goroutines_that_wait_inside_it() {
    with_each_procs(|runtime| {
        let (mutex, inside) = (mutex(RECURSIVE).expose_provenance(), &AtomicUsize::new(0));
        let contend = move || unsafe {
            for _ in 0..20 {
                assert_eq!(libc::pthread_mutex_lock(mutex as _), 0);
                assert_eq!(inside.fetch_add(1, SeqCst), 0);
                gmp::sleep(ms(1) / 20);
                gmp::yield_now();
                inside.fetch_sub(1, SeqCst);
                assert_eq!(libc::pthread_mutex_unlock(mutex as _), 0);
                gmp::sleep(ms(1) / 20);
            }
        };
        runtime.run(|| gmp::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(contend))));
    });
}

#[test]
fn nothing_of_stds_parks_under_any_lock() {
    run_beside_counter(|| unsafe {
        for lock in MUTEX_LOCKS {
            let mutex = mutex(PLAIN);
            assert_eq!(lock(mutex), 0);
            assert_eq!(libc::pthread_mutex_trylock(mutex), libc::EBUSY);
            assert!(!sleep_parks());
            assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
            assert!(sleep_parks());
        }
        let rwlock = rwlock();
        // On musl, gmp does not see a rwlock that is only tried.
        let tried = cfg!(target_env = "gnu").then_some(libc::pthread_rwlock_tryrdlock as _);
        for lock in [libc::pthread_rwlock_rdlock, libc::pthread_rwlock_wrlock].into_iter().chain(tried) {
            assert_eq!(lock(rwlock), 0);
            assert!(!sleep_parks());
            assert_eq!(libc::pthread_rwlock_unlock(rwlock), 0);
            assert!(sleep_parks());
        }
        // musl takes a rwlock of its own for this.
        assert_eq!(libc::pthread_key_create(&mut 0, None), 0);
        assert!(sleep_parks());
        let mut spin = zeroed();
        assert_eq!([libc::pthread_spin_init(&mut spin, 0), libc::pthread_spin_lock(&mut spin)], [0; 2]);
        assert!(!sleep_parks());
        assert_eq!(libc::pthread_spin_unlock(&mut spin), 0);
    });
}

#[test]
fn a_locked_file_keeps_other_goroutines_out_during_a_wait() {
    unsafe extern "C" {
        fn flockfile(file: *mut libc::FILE);
        fn ftrylockfile(file: *mut libc::FILE) -> c_int;
        fn funlockfile(file: *mut libc::FILE);
    }
    run(|| unsafe {
        let file = libc::fmemopen(null_mut(), 1, c"w+".as_ptr());
        let address = file as usize;
        flockfile(file);
        let intrude = move || (ftrylockfile(address as _) == 0).then(|| funlockfile(address as _));
        let has_got_in = gmp::go!(intrude()).join().unwrap().is_some();
        // Only musl's lock records the thread.
        let has_left = cfg!(target_env = "musl") && moves();
        // A failure must not leave it locked, or `exit` would wait for it.
        funlockfile(file);
        assert_eq!((has_got_in, has_left), (false, false));
        migrate();
        assert_eq!(libc::fclose(file), 0);
    });
}

#[test]
fn a_wait_on_a_condition_variable_leaves_no_count_behind() {
    const PAST: timespec = timespec { tv_sec: 0, tv_nsec: 0 };
    let wait = || unsafe {
        let (mutex, mut condition) = (mutex(RECURSIVE), libc::PTHREAD_COND_INITIALIZER);
        assert_eq!(libc::pthread_mutex_lock(mutex), 0);
        assert_eq!(libc::pthread_cond_timedwait(&mut condition, mutex, &PAST), libc::ETIMEDOUT);
        assert_eq!(libc::pthread_mutex_unlock(mutex), 0);
    };
    run_beside_counter(wait);
    run(move || {
        wait();
        migrate();
    });
}

#[test]
fn a_goroutine_that_ends_with_a_recursive_mutex_leaves_it_to_nobody() {
    with_procs(1, |runtime| unsafe {
        let mutex = mutex(RECURSIVE).expose_provenance();
        let attempt = move || (libc::pthread_mutex_trylock(mutex as _), tid());
        let (status, thread) = runtime.spawn(attempt).join().unwrap();
        assert_eq!((status, runtime.spawn(attempt).join().unwrap().0), (0, libc::EBUSY));
        await_end_of(thread);
    });
}

const LIBRARY: &str = r#"
    #define _GNU_SOURCE
    #include <pthread.h>
    static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    static void (*at_unload)(void);
    int call_locked(void (*callback)(void)) {
        pthread_mutex_lock(&mutex);
        callback();
        return pthread_mutex_unlock(&mutex);
    }
    int call_at_unload(void (*callback)(void)) { at_unload = callback; return 0; }
    __attribute__((destructor)) static void unload(void) { if (at_unload) at_unload(); }
"#;

/// Loads the library, passes `callback` to one of its functions, and unloads it.
fn call_library(function: &std::ffi::CStr, callback: extern "C" fn()) {
    let scratch = Scratch::new();
    let path = gmp::blocking(|| scratch.c_library("locking", LIBRARY));
    let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let function =
            transmute::<*mut c_void, extern "C" fn(extern "C" fn()) -> c_int>(libc::dlsym(library, function.as_ptr()));
        assert_eq!([function(callback), libc::dlclose(library)], [0; 2]);
    }
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_shared_librarys_locks_and_the_loaders_keep_the_thread_too() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn callback() {
        // Another thread could not start while the loader's lock is held, so this waits without needing one.
        gmp::sleep(ms(1));
        let dump = gmp::Handle::current().dump().to_string();
        CALLS.fetch_add(usize::from(dump.contains("has locked its thread") || !has_fibers()), SeqCst);
    }
    run(|| {
        call_library(c"call_locked", callback);
        call_library(c"call_at_unload", callback);
        assert_eq!(CALLS.load(SeqCst), 2);
        migrate();
    });
}

#[test]
#[cfg_attr(target_env = "musl", ignore = "a static musl takes no lock there")]
fn nothing_of_stds_parks_in_a_callback_of_the_loader() {
    unsafe extern "C" fn visit(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        if sleep_parks() { 1 } else { 2 }
    }
    run_beside_counter(|| assert_eq!(unsafe { libc::dl_iterate_phdr(Some(visit), null_mut()) }, 2));
}
