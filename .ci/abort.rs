//! What docs/limits.md says of `panic = "abort"`. This is a program because Cargo builds every test to unwind.

use gmp::{Runtime, chan, go};
use std::cell::Cell;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

const _: () = assert!(cfg!(panic = "abort"));
const SIGABRT: i32 = 6;

fn runtime() -> Runtime {
    Runtime::builder().procs(4).build().unwrap()
}

fn goroutines_keep_their_thread_locals() {
    thread_local!(static OWN: Cell<u64> = const { Cell::new(0) });
    fn keep(n: u64) -> u64 {
        OWN.set(n);
        for _ in 0..20 {
            gmp::sleep(Duration::from_micros(100));
            assert_eq!(OWN.get(), n);
        }
        n
    }
    let runtime = runtime();
    let handles = runtime.run(|| Vec::from_iter((1..=200).map(|n| go!(keep(n)))));
    assert_eq!(handles.into_iter().map(|handle| handle.join().unwrap()).sum::<u64>(), 20_100);
    runtime.shutdown(Duration::from_secs(60)).unwrap();
}

fn a_killed_goroutine_stays_parked_and_is_reported_at_shutdown() {
    let (runtime, (started, has_started)) = (runtime(), chan::unbounded());
    let body = move || {
        started.send(()).unwrap();
        gmp::sleep(Duration::from_secs(3600));
        unreachable!("a kill does not return");
    };
    let victim = gmp::Builder::new().name("victim").spawn_on(&runtime, body).unwrap();
    has_started.recv().unwrap();
    victim.goroutine().kill();
    let leftovers = runtime.shutdown(Duration::from_millis(200)).unwrap_err();
    assert_eq!(Vec::from_iter(leftovers.goroutines().iter().map(|left| left.goroutine.name())), [Some("victim")]);
}

fn assert_aborts(ending: &str, messages: &[&str]) {
    let ended = Command::new(std::env::current_exe().unwrap()).arg(ending).output().unwrap();
    let stderr = String::from_utf8_lossy(&ended.stderr);
    assert_eq!(ended.status.signal(), Some(SIGABRT), "{stderr}");
    assert!(messages.iter().all(|message| stderr.contains(message)), "{messages:?} are not all in:\n{stderr}");
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("panic") => {
            gmp::run(|| _ = gmp::Builder::new().name("culprit").spawn(|| panic!("on purpose")).unwrap().join())
        }
        Some("deadlock") => _ = runtime().try_run(gmp::park),
        _ => {
            goroutines_keep_their_thread_locals();
            a_killed_goroutine_stays_parked_and_is_reported_at_shutdown();
            assert_aborts("panic", &["culprit", "on purpose"]);
            assert_aborts("deadlock", &["deadlock: all goroutines are waiting"]);
            println!("ok on {:?}", runtime().backend());
        }
    }
}
