use crate::support::*;
use gmp::{Builder, Priority, Runtime, State, go};

#[test]
fn queued_goroutines_are_counted_in_their_queues() {
    watchdog(|| {
        // With one thread, nothing takes them meanwhile.
        let runtime = Runtime::builder().procs(1).max_threads(1).build().unwrap();
        let handle = runtime.handle();
        runtime.run(|| {
            let mut queued = Vec::from_iter((0..1000).map(|_| go!(())));
            queued.push(Builder::new().priority(Priority::Low).spawn(|| ()).unwrap());
            // A spawn may yield, so some may have run. The monitor may be moving the rest.
            eventually_without_yielding(|| {
                let (metrics, states) = (handle.metrics(), handle.states());
                metrics.queues[0] + metrics.global_queue == states.idle && states.idle + 1 == metrics.goroutines
            });
            join_all(queued);
        });
        let metrics = runtime.metrics();
        assert_eq!((metrics.queues, metrics.global_queue, metrics.spawned), (vec![0], 0, 1002));
        runtime.set_procs(3).unwrap();
        assert_eq!(runtime.metrics().queues.len(), 3);
    });
}

fn eventually_without_yielding(holds: impl Fn() -> bool) {
    while !holds() {
        std::hint::spin_loop();
    }
}

#[test]
fn a_retake_is_a_hand_off_without_notice() {
    let blocks: [(fn(&Latch), _); 2] =
        [(|latch| gmp::blocking(|| latch.block_thread()), State::Syscall), (Latch::block_thread, State::Running)];
    for (block, state) in blocks {
        with_procs(1, move |runtime| {
            let (started, release) = (Latch::new(1), Latch::new(1));
            let latches = (started.clone(), release.clone());
            let blocked = runtime.spawn(move || (latches.0.signal(), block(&latches.1)));
            started.wait();
            await_state(&blocked, state);
            eventually(|| runtime.metrics().idle_procs == 1 && runtime.metrics().handoffs == 1);
            assert_eq!(runtime.metrics().retakes, u64::from(state == State::Running));
            release.signal();
        });
    }
}

#[test]
fn stacks_and_parks_are_counted() {
    watchdog(|| {
        let runtime = Runtime::builder().procs(2).stack_size(128 << 10).build().unwrap();
        let handle = runtime.handle();
        // One at a time: stacks are made in batches, and Ps that race would each make a batch.
        for (index, size) in [128 << 10; 10].into_iter().chain([2 << 20]).enumerate() {
            Builder::new().stack_size(size).spawn_on(&runtime, gmp::park).unwrap();
            eventually(|| runtime.states().waiting == index + 1 && runtime.metrics().idle_procs == 2);
        }
        let metrics = runtime.metrics();
        assert_eq!((metrics.stacks, metrics.stack_bytes), (11, (10 << 17) + (2 << 20)));
        assert!(metrics.parks > 0);
        drop(runtime);
        eventually(|| (handle.metrics().stacks, handle.metrics().stack_bytes) == (0, 0));
    });
}
