use crate::fixtures::*;
use crate::support::*;
use std::mem::zeroed;
use std::time::{Duration, Instant};

fn of_clock(read: impl FnOnce(*mut libc::timespec) -> i64) -> Duration {
    let mut time = unsafe { zeroed() };
    assert_eq!(read(&mut time), 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn of_usage() -> Duration {
    let mut usage = unsafe { zeroed() };
    assert_eq!(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) }, 0);
    [usage.ru_utime, usage.ru_stime].map(|it| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000)).iter().sum()
}

#[test]
fn the_threads_processor_time_goes_on_when_its_goroutine_moves() {
    const CLOCK: libc::clockid_t = libc::CLOCK_THREAD_CPUTIME_ID;
    let clocks: [fn() -> Duration; 3] = [
        || of_clock(|time| unsafe { libc::clock_gettime(CLOCK, time).into() }),
        || of_clock(|time| unsafe { libc::syscall(libc::SYS_clock_gettime, CLOCK, time) }),
        of_usage,
    ];
    for clock in clocks {
        run(move || {
            let (real_start, start) = (Instant::now(), clock());
            for _ in 0..6 {
                let goal = clock() + ms(3);
                while clock() < goal {}
                migrate();
                assert!(clock() >= goal);
            }
            // The kernel counts usage in ticks.
            assert!(clock() - start <= real_start.elapsed() + 6 * ms(10));
        });
    }
}
