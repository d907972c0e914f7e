//! pprof, which walks the stack in a signal handler.

use crate::support::*;
use gmp::{chan, go};

#[inline(never)]
fn exchange_messages() {
    let ((ping, pinged), (pong, ponged)) = (chan::bounded(0), chan::bounded(0));
    go!(move || pinged.iter().try_for_each(|number| pong.send(number)));
    for number in 0..scaled(10_000, 200) {
        ping.send(number).unwrap();
        assert_eq!(ponged.recv(), Ok(number));
    }
}

#[test]
fn pprof_samples_goroutines_that_switch_all_the_time() {
    in_own_process(|| {
        let builder = pprof::ProfilerGuardBuilder::default().frequency(999);
        let profiler = builder.blocklist(&["libc", "libgcc", "pthread", "vdso"]).build().unwrap();
        let samples = || profiler.report().build_unresolved().unwrap().data.values().sum::<isize>();
        let runtime = runtime(1);
        while samples() < scaled(300, 30) as isize {
            runtime.run(exchange_messages);
        }
        let report = profiler.report().build().unwrap();
        let mut symbols = report.data.keys().flat_map(|stack| &stack.frames).flatten();
        assert!(symbols.any(|symbol| symbol.name().contains("exchange_messages")));
    });
}
