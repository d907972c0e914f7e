//! Ending the process from anywhere, while goroutines of every kind are at work.

use crate::support::*;
use gmp::net::unix::UnixStream;
use gmp::{Builder, Runtime, Sliced, Step, chan, go};
use std::io::{Read, Write};
use std::{env, process, thread};

/// Returns once they all run.
fn start_endless_work() {
    let work: [fn(); 7] = [
        || _ = join_all((0..100).map(|_| go!(gmp::yield_now()))),
        || _ = chan::after(ms(1)).recv(),
        || gmp::blocking(|| thread::sleep(ms(1))),
        || eprint!(""),
        || drop(runtime(1)),
        || drop((gmp::lock_os_thread(), gmp::sleep(ms(1)))),
        || {
            let (mut near, mut far) = UnixStream::pair().unwrap();
            go!(move || far.write_all(&[7]));
            near.read_exact(&mut [0]).unwrap();
        },
    ];
    let begun = Latch::new(work.len());
    for step in work {
        let begun = begun.clone();
        go!(move || {
            step();
            begun.signal();
            loop {
                step();
                gmp::yield_now();
            }
        });
    }
    Sliced::new(|| Step::Again).wake();
    begun.wait();
}

/// C's handlers run after the thread-locals of whoever exits have been destroyed.
extern "C" fn last_words() {
    let (sender, receiver) = chan::bounded(0);
    // Outside a goroutine this is the default runtime. The caller's own may be shutting down.
    gmp::on_os_thread(gmp::Handle::current).spawn(move || (gmp::sleep(ms(1)), sender.send(42)));
    println!("the handler has {}", receiver.recv().unwrap());
}

fn exit() {
    // SAFETY: the handler lasts as long as the program.
    assert_eq!(unsafe { libc::atexit(last_words) }, 0);
    print!("unflushed, ");
    process::exit(3);
}

const PLACES: [(&str, fn()); 9] = [
    ("a thread", exit),
    ("a goroutine", || gmp::run(exit)),
    ("on_os_thread", || gmp::run(|| gmp::on_os_thread(exit))),
    ("blocking", || gmp::run(|| gmp::blocking(exit))),
    ("a locked goroutine", || gmp::run(|| (gmp::lock_os_thread(), exit()).1)),
    ("a pinned goroutine", || _ = Builder::new().pin_to(0).spawn(exit).unwrap_or_else(|_| go!(exit())).join()),
    ("a sliced task", || {
        let task = Sliced::new(|| (exit(), Step::Done).1);
        task.wake();
        _ = task.join();
    }),
    ("the caller as a worker", || Runtime::builder().procs(1).use_caller(has_fibers()).build().unwrap().run(exit)),
    ("a destructor at shutdown", || {
        let (runtime, last) = (runtime(1), on_drop(exit));
        await_state(&runtime.spawn(move || (last, gmp::park())), gmp::State::Waiting);
        drop(runtime);
        block_for(HOUR);
    }),
];

#[test]
fn exit_keeps_its_status_and_output_and_its_handlers_can_use_the_runtime() {
    let child = child(|| {
        start_endless_work();
        PLACES.iter().find(|(name, _)| *name == env::var("PLACE").unwrap()).unwrap().1();
    });
    for (place, _) in PLACES {
        let ended = child.run_with(&[("PLACE", place)]);
        assert_eq!((ended.status.code(), &*ended.stderr), (Some(3), ""), "in {place}");
        assert_contains(ended.stdout, "unflushed, the handler has 42");
    }
}

#[test]
fn a_signal_that_ends_a_process_ends_this_one() {
    let child = child(|| {
        start_endless_work();
        // SAFETY: the call takes no pointer.
        gmp::run(|| unsafe { libc::raise(env::var("SIGNAL").unwrap().parse().unwrap()) });
    });
    for signal in [libc::SIGTERM, libc::SIGABRT] {
        child.run_with(&[("SIGNAL", signal.to_string())]).assert_signal(signal);
    }
}
