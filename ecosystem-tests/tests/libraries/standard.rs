//! std's processes, threads and backtraces.

use crate::migration::*;
use crate::support::*;
use std::backtrace::Backtrace;
use std::hint::black_box;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

#[test]
fn a_process_is_started_fed_and_awaited_from_three_threads() {
    run(|| {
        wanderers(|index| {
            let mut command = Command::new("cat");
            if index % 2 == 0 {
                // SAFETY: the closure does nothing. It has std use `fork` in place of `posix_spawn`.
                unsafe { command.pre_exec(|| Ok(())) };
            }
            let mut cat = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            migrate();
            write!(cat.stdin.take().unwrap(), "{index}").unwrap();
            migrate();
            let output = cat.wait_with_output().unwrap();
            assert_eq!((output.status.code(), output.stdout), (Some(0), index.to_string().into_bytes()));
        });
    });
}

#[test]
fn a_goroutine_keeps_its_identity_and_can_start_join_and_be_unparked_by_threads() {
    run(|| {
        let ids = wanderers(|index| {
            let (me, (sender, receiver)) = (thread::current(), std::sync::mpsc::sync_channel(0));
            let mut lent = 0;
            thread::scope(|scope| {
                migrate();
                scope.spawn(|| {
                    lent = index;
                    sender.send(()).unwrap();
                    me.unpark();
                });
                migrate();
                receiver.recv().unwrap();
                migrate();
            });
            let helper = thread::spawn(move || index);
            migrate();
            assert_eq!((lent, helper.join().unwrap(), thread::current().id()), (index, index, me.id()));
            me.unpark();
            migrate();
            thread::park();
            me.id()
        });
        assert_eq!(std::collections::HashSet::<_>::from_iter(ids).len(), WANDERERS);
    });
}

#[test]
fn a_backtrace_has_the_frames_that_were_entered_on_other_threads() {
    #[inline(never)]
    fn one_level(depth: usize) -> Backtrace {
        migrate();
        black_box(if depth == 1 { Backtrace::force_capture() } else { one_level(depth - 1) })
    }
    run(|| {
        wanderers(|index| {
            let backtrace = one_level(index + 1);
            migrate();
            let text = backtrace.to_string();
            assert_eq!(text.matches("one_level").count(), index + 1, "{text}");
            assert!(!has_fibers() || !text.contains("sched::search"), "a worker's frames are in:\n{text}");
        });
    });
}

#[test]
fn a_panic_unwinds_through_frames_on_one_thread_after_another() {
    fn fall(depth: usize) {
        let _guard = on_drop(|| (migrate(), assert!(thread::panicking())).1);
        if depth == 0 { panic_quietly() } else { fall(depth - 1) }
    }
    run(|| {
        wanderers(|_| {
            assert_eq!(panic_message(|| fall(5)), "on purpose");
            assert!(!thread::panicking());
        });
    });
}
