use crate::support::*;
use gmp::inspect::Entry;
use gmp::{State, chan};
use std::hint::black_box;

#[inline(never)]
fn descend(depth: usize) {
    if depth == 0 {
        gmp::park()
    } else {
        descend(depth - 1)
    }
    black_box(());
}

fn count_calls(entry: &Entry, function: &str) -> usize {
    entry.stack().unwrap().iter().filter(|frame| frame.function.as_ref().unwrap().ends_with(function)).count()
}

#[test]
fn stacks_show_only_the_users_calls_and_part_groups() {
    with_procs(2, |runtime| {
        let parked = [2, 2, 2, 4, 1000].map(|depth| runtime.spawn(move || descend(depth)));
        let mut dump = runtime.dump();
        eventually(|| {
            dump = runtime.dump_with_stacks();
            dump.goroutines()
                .iter()
                .all(|entry| entry.state() == State::Waiting && entry.stack().is_some() == has_fibers())
        });
        assert_eq!(runtime.dump().groups().len(), 1);
        if has_fibers() {
            let groups = dump.groups();
            let [three, one, deep] = [0, 1, 2].map(|index| groups[index].goroutines());
            assert_eq!((three.len(), count_calls(three[0], "descend"), count_calls(one[0], "descend")), (3, 3, 5));
            assert!((200..1000).contains(&count_calls(deep[0], "descend")));
            assert_contains(&dump, "and further calls");
            let stack = three[0].stack().unwrap();
            if cfg!(debug_assertions) {
                assert_eq!((stack.len(), stack[0].line), (4, Some(three[0].wait_site().unwrap().line())), "{dump}");
                assert!(stack.iter().all(|frame| frame.file.as_ref().unwrap().ends_with(file!())), "{dump}");
            }
        } else {
            assert_contains(&dump, "no call stacks on the thread backend");
        }
        parked.iter().for_each(|one| one.goroutine().unpark());
    });
}

#[test]
fn a_stack_is_followed_across_segments_and_read_where_it_has_no_room() {
    #[inline(never)]
    fn fill(then: fn()) {
        if gmp::stack::remaining().unwrap() > 12 << 10 {
            fill(then)
        } else {
            then()
        }
        black_box(&[0u8; 1024].map(black_box));
    }
    if !has_fibers() {
        return;
    }
    with_procs(1, |runtime| {
        let thens: [fn(); 2] = [|| descend(0), || gmp::stack::grow(|| descend(0))];
        for then in thens {
            let parked = gmp::Builder::new().stack_size(64 << 10).spawn_on(runtime, move || fill(then)).unwrap();
            eventually(|| runtime.dump_with_stacks().goroutines()[0].stack().is_some());
            let dump = runtime.dump_with_stacks();
            assert!(
                count_calls(&dump.goroutines()[0], "descend") == 1 && count_calls(&dump.goroutines()[0], "fill") > 3
            );
            parked.goroutine().unpark();
            parked.join().unwrap();
        }
    });
}

/// A `try_send` without a buffer succeeds only if it can end the receiver's wait there and then.
#[test]
fn reading_stacks_changes_no_waits_outcome() {
    with_procs(2, |runtime| {
        let (done, rounds, (tx, rx)) = (Latch::new(1), scaled(300, 50), chan::bounded(0));
        let receiver = runtime.spawn(move || rx.iter().count());
        let readers = [(); 2].map(|()| {
            let (handle, done) = (runtime.handle(), done.clone());
            std::thread::spawn(move || {
                while !done.is_open() {
                    handle.dump_with_stacks();
                }
            })
        });
        runtime.dump_with_stacks();
        for _ in 0..rounds {
            // Once no P is held, the receiver is in the channel's queue.
            while receiver.goroutine().state() != State::Waiting || runtime.metrics().idle_procs < 2 {
                std::thread::yield_now();
            }
            tx.try_send(()).unwrap();
        }
        drop(tx);
        assert_eq!(receiver.join().unwrap(), rounds);
        done.signal();
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    });
}
