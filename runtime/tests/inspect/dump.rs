use crate::support::*;
use gmp::{Builder, Reason, Sliced, State, Step, chan, go};
use std::time::Instant;

#[test]
fn an_entry_says_who_waits_for_what_where_and_for_how_long() {
    with_each_procs(|runtime| {
        let (start, (tx, rx)) = (Instant::now(), chan::bounded::<()>(0));
        let spawn = || (gmp::current().id(), line!(), Builder::new().name("ear").spawn(move || rx.recv()).unwrap());
        let (parent, line, ear) = runtime.run(spawn);
        await_state(&ear, State::Waiting);
        eventually(|| runtime.dump().goroutines()[0].waited() >= Some(ms(30)));
        let dump = runtime.dump();
        let [entry] = dump.goroutines() else { panic!("{dump}") };
        assert_eq!((entry.id(), entry.name(), entry.parent()), (ear.goroutine().id(), Some("ear"), Some(parent)));
        assert_eq!((&entry.goroutine(), entry.state()), (ear.goroutine(), State::Waiting));
        assert_eq!((entry.reason(), entry.stack()), (Some(Reason::Receive), None));
        assert_eq!((entry.spawn_site().line(), entry.wait_site().unwrap().line()), (line, line));
        assert!(entry.waited().unwrap() < start.elapsed() + HANG / 10);
        assert_contains(
            &dump,
            &format!("{} waits to receive at {}, for ", ear.goroutine(), entry.wait_site().unwrap()),
        );
        assert_contains(&dump, &format!("child of {parent}"));
        drop(tx);
    });
}

#[test]
fn goroutines_that_do_not_wait_show_no_earlier_wait() {
    with_procs(4, |runtime| {
        let (release, started) = (Latch::new(1), Latch::new(2));
        let busy = [Latch::spin, |latch: &Latch| gmp::blocking(|| latch.block_thread())].map(|keep| {
            let (release, started) = (release.clone(), started.clone());
            runtime.spawn(move || (gmp::sleep(ms(1)), started.signal(), keep(&release)))
        });
        let (sliced, later) = runtime.run(|| (Sliced::new(|| Step::Done), gmp::time::after_func(HOUR, || ())));
        started.wait();
        await_state(&busy[0], State::Running);
        await_state(&busy[1], State::Syscall);
        let dump = runtime.dump();
        assert!(dump.goroutines().iter().all(|entry| entry.reason().is_none() && entry.waited().is_none()), "{dump}");
        for part in ["4 goroutines:", "is in a blocking call", "waits to be woken", "waits to be started"] {
            assert_contains(&dump, part);
        }
        release.signal();
        sliced.wake();
        later.stop();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_goroutine_that_blocks_its_thread_without_notice_does_not_pass_for_running() {
    with_procs(2, |runtime| {
        let (release, (mut reader, writer)) = (Latch::new(1), std::io::pipe().unwrap());
        let spinning = release.clone();
        let spinner = runtime.spawn(move || spinning.spin());
        // Nothing parks in `on_os_thread`.
        let blocked = runtime.spawn(move || gmp::on_os_thread(|| std::io::Read::read(&mut reader, &mut [0]).unwrap()));
        eventually(|| {
            let states = runtime.states();
            (states.running, states.syscall) == (1, 1)
        });
        eventually(|| {
            let dump = runtime.dump().to_string();
            dump.contains(&format!("{} is running", spinner.goroutine()))
                && dump.contains(&format!("{} is in a blocking call", blocked.goroutine()))
        });
        release.signal();
        drop(writer);
    });
}

#[test]
fn a_crowd_reads_as_a_few_lines_whatever_its_names() {
    watchdog(|| {
        let (runtime, count) = (runtime(2), scaled(5000, 150));
        for index in 0..count {
            runtime.spawn(gmp::park);
            Builder::new().name(format!("client {index}")).spawn_on(&runtime, gmp::park).unwrap();
        }
        eventually(|| runtime.states().waiting == 2 * count);
        let dump = runtime.dump();
        assert_eq!(Vec::from_iter(dump.groups().iter().map(|group| group.goroutines().len())), [count, count]);
        assert!(dump.goroutines().is_sorted_by_key(|entry| entry.id()));
        assert_contains(&dump, &format!("(and {} more like it)", count - 1));
        assert_contains(&dump, &format!("and {} more, spawned at the same place", count - 99));
        assert_eq!(dump.to_string().lines().count(), 102);
    });
}

#[test]
fn a_name_cannot_pass_for_a_line() {
    watchdog(|| {
        let runtime = gmp::Runtime::builder().name("a\nb").build().unwrap();
        assert_eq!(runtime.dump().to_string(), r#"runtime "a\nb" has 0 goroutines"#);
        Builder::new().name("x\"\n  goroutine 0\u{1b}[2J").spawn_on(&runtime, gmp::park).unwrap();
        let text = runtime.dump().to_string();
        assert_contains(&text, r#""x\"\n  goroutine 0\u{1b}[2J""#);
        assert_eq!(text.lines().count(), 2);
    });
}

#[test]
fn a_dump_is_safe_while_goroutines_come_and_go() {
    with_each_procs(|runtime| {
        let done = Latch::new(1);
        let churners = Vec::from_iter((0..4).map(|_| done.clone()).map(|done| {
            runtime.spawn(move || {
                while !done.is_open() {
                    join_all((0..8).map(|_| go!(gmp::yield_now())));
                }
            })
        }));
        for _ in 0..50 {
            let dump = runtime.dump_with_stacks();
            let is_listed = |id| dump.goroutines().iter().any(|entry| entry.id() == id);
            assert!(churners.iter().all(|churner| is_listed(churner.goroutine().id())), "{dump}");
        }
        done.signal();
    });
}
