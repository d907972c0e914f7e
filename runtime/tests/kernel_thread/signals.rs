use crate::fixtures::*;
use crate::support::*;
use libc::{SIGUSR1, SIGUSR2, c_int, c_void, sighandler_t};
use std::mem::{transmute, zeroed};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

static BLOCKED_SLEEPS: AtomicUsize = AtomicUsize::new(0);
static LAST_HANDLER: AtomicUsize = AtomicUsize::new(0);

extern "C" fn sleeper<const ID: usize>(_: c_int) {
    BLOCKED_SLEEPS.fetch_add(usize::from(!sleep_parks()), SeqCst);
    LAST_HANDLER.store(ID, SeqCst);
}

/// Returns the handler that was there.
fn install(signal: c_int, handler: sighandler_t) -> sighandler_t {
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_NODEFER);
        assert_eq!(libc::sigaction(signal, &action, &mut old), 0);
        old.sa_sigaction
    }
}

#[test]
fn nothing_parks_in_any_of_a_hundred_handlers_and_each_is_given_back() {
    macro_rules! sleepers {
        ($($ten:literal)*) => { [$(sleepers!(@ $ten: 0 1 2 3 4 5 6 7 8 9)),*].concat() };
        (@ $ten:literal: $($one:literal)*) => { [$(sleeper::<{ 10 * $ten + $one }> as *const () as usize),*] };
    }
    in_own_process(|| {
        run_beside_counter(|| unsafe {
            let mut earlier = libc::SIG_DFL;
            for (id, handler) in sleepers!(0 1 2 3 4 5 6 7 8 9).into_iter().enumerate() {
                let old = if id % 2 == 0 { install(SIGUSR1, handler) } else { libc::signal(SIGUSR1, handler) };
                assert_eq!(old, std::mem::replace(&mut earlier, handler));
                libc::raise(SIGUSR1);
                assert_eq!((LAST_HANDLER.load(SeqCst), BLOCKED_SLEEPS.load(SeqCst)), (id, id + 1));
            }
            assert_eq!(libc::signal(SIGUSR1, libc::SIG_IGN), earlier);
            assert_eq!(libc::signal(SIGUSR1, libc::SIG_DFL), libc::SIG_IGN);
            for refused in [libc::SIGKILL, -1, 1000] {
                assert_eq!(libc::signal(refused, earlier), libc::SIG_ERR);
            }
        })
    });
}

#[test]
fn a_handler_still_blocks_after_a_nested_one_has_returned() {
    extern "C" fn outer(signal: c_int) {
        unsafe { libc::raise(SIGUSR2) };
        sleeper::<1>(signal);
    }
    in_own_process(|| {
        run_beside_counter(|| {
            install(SIGUSR1, outer as *const () as usize);
            install(SIGUSR2, sleeper::<2> as *const () as usize);
            unsafe { libc::raise(SIGUSR1) };
            assert_eq!(BLOCKED_SLEEPS.load(SeqCst), 2);
        })
    });
}

#[test]
#[cfg_attr(static_libc, ignore = "a static binary loads no library")]
fn a_handler_that_a_shared_library_has_saved_stays_the_same() {
    type Signal = extern "C" fn(c_int, sighandler_t) -> sighandler_t;
    in_own_process(|| {
        run_beside_counter(|| unsafe {
            let unseen_signal = transmute::<*mut c_void, Signal>(libc::dlsym(libc::RTLD_DEFAULT, c"signal".as_ptr()));
            install(SIGUSR1, sleeper::<1> as *const () as usize);
            let saved = unseen_signal(SIGUSR1, libc::SIG_IGN);
            install(SIGUSR1, sleeper::<2> as *const () as usize);
            unseen_signal(SIGUSR1, saved);
            libc::raise(SIGUSR1);
            assert_eq!(LAST_HANDLER.load(SeqCst), 1);
        })
    });
}

fn is_blocked(signal: c_int) -> bool {
    unsafe {
        let mut mask = zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut mask);
        libc::sigismember(&mask, signal) == 1
    }
}

type SetMask = fn(c_int, &libc::sigset_t) -> c_int;

const SET_MASKS: [SetMask; 3] = [
    |how, set| unsafe { libc::pthread_sigmask(how, set, null_mut()) },
    |how, set| unsafe { libc::sigprocmask(how, set, null_mut()) },
    |how, set| unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, set, 0usize, 8usize) as c_int },
];

fn only(signal: c_int) -> libc::sigset_t {
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}

#[test]
fn a_changed_mask_stays_with_its_goroutine_until_it_is_put_back() {
    run(|| {
        for set_mask in SET_MASKS {
            assert_eq!(set_mask(libc::SIG_BLOCK, &only(SIGUSR2)), 0);
            assert!(!moves() && is_blocked(SIGUSR2));
            assert!(!gmp::go!(is_blocked(SIGUSR2)).join().unwrap());
            assert_eq!(set_mask(libc::SIG_UNBLOCK, &only(SIGUSR2)), 0);
            migrate();
        }
    });
}

#[test]
fn a_mask_that_is_not_put_back_ends_with_its_thread() {
    with_procs(1, |runtime| {
        let careless = runtime.spawn(|| {
            assert_eq!(SET_MASKS[0](libc::SIG_BLOCK, &only(SIGUSR2)), 0);
            tid()
        });
        let next = runtime.spawn(|| is_blocked(SIGUSR2));
        await_end_of(careless.join().unwrap());
        assert!(!next.join().unwrap());
    });
}
