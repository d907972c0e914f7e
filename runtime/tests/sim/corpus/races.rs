//! Bugs that block nobody, and give a wrong result.

use gmp::chan::{bounded, unbounded};
use gmp::sync::{Condvar, Mutex, RwLock, WaitGroup};
use gmp::{scope, select};

pub fn lost_update(fixed: bool) {
    let balance = Mutex::new(0);
    let deposit = || {
        if fixed {
            *balance.lock() += 1;
        } else {
            let before = *balance.lock();
            *balance.lock() = before + 1;
        }
    };
    scope(|s| (0..2).for_each(|_| _ = s.spawn(deposit)));
    assert_eq!(balance.into_inner(), 2);
}

/// There is one seat too few only if all four look before any books.
pub fn check_then_act(fixed: bool) {
    let seats = RwLock::new(3);
    let book = || {
        if *seats.read() > 0 {
            let mut seats = seats.write();
            if !fixed || *seats > 0 {
                *seats -= 1;
            }
        }
    };
    scope(|s| (0..4).for_each(|_| _ = s.spawn(book)));
    assert_eq!(seats.into_inner(), 0);
}

pub fn send_after_close(fixed: bool) {
    let (is_closed, (tx, _rx)) = (Mutex::new(false), unbounded());
    scope(|s| {
        s.spawn(|| {
            let is_closed = is_closed.lock();
            if !*is_closed {
                if !fixed {
                    drop(is_closed);
                }
                tx.send("entry").unwrap();
            }
        });
        *is_closed.lock() = true;
        tx.close();
    });
}

pub fn wait_group_add_after_wait(fixed: bool) {
    let (finished, group) = (Mutex::new(0), WaitGroup::new());
    scope(|s| {
        for _ in 0..3 {
            group.add(usize::from(fixed));
            s.spawn(|| {
                group.add(usize::from(!fixed));
                *finished.lock() += 1;
                group.done();
            });
        }
        group.wait();
        assert_eq!(*finished.lock(), 3);
    });
}

/// One consumer waits, is signalled, and is overtaken by another.
pub fn if_where_while_is_needed(fixed: bool) {
    let (stack, filled) = (Mutex::new(Vec::new()), Condvar::new());
    let consume = || {
        let mut stack = stack.lock();
        if fixed {
            filled.wait_while(&mut stack, |stack| stack.is_empty());
        } else if stack.is_empty() {
            filled.wait(&mut stack);
        }
        stack.pop().expect("it was signalled");
    };
    scope(|s| {
        (0..2).for_each(|_| _ = s.spawn(consume));
        for item in 0..2 {
            stack.lock().push(item);
            filled.notify_one();
        }
    });
}

pub fn select_takes_quit_before_the_data(fixed: bool) {
    let ((tx, rx), (quit, has_quit)) = (bounded(1), bounded::<()>(0));
    scope(|s| {
        s.spawn(|| {
            let mut written = 0;
            loop {
                select! {
                    recv(rx) -> _ => written += 1,
                    recv(has_quit) -> _ => break,
                }
            }
            if fixed {
                written += rx.try_iter().count();
            }
            assert_eq!(written, 3);
        });
        (0..3).for_each(|line| tx.send(line).unwrap());
        quit.close();
    });
}

/// The reader must load before the write, and fill the cache after it has been cleared; and main must look after
/// that, and before the entry expires.
pub fn stale_value_cached(fixed: bool) {
    let (database, cache) = (Mutex::new(1), Mutex::new(None));
    let read = || {
        let mut entry = cache.lock();
        if let Some(value) = *entry {
            return value;
        } else if fixed {
            return *entry.insert(*database.lock());
        }
        drop(entry);
        let value = *database.lock();
        *cache.lock() = Some(value);
        value
    };
    scope(|s| {
        s.spawn(read);
        s.spawn(|| cache.lock().take());
        *database.lock() = 2;
        cache.lock().take();
        assert_eq!(read(), 2);
    });
}

/// ABA. The reader's first look comes before a whole eviction and reload, its read within, and its second look after.
pub fn slot_reused_between_two_looks(fixed: bool) {
    let (tag, content) = (Mutex::new(("a", 0)), Mutex::new("of a"));
    let load = |key, text| {
        tag.lock().0 = "none";
        *content.lock() = text;
        let mut tag = tag.lock();
        *tag = (key, tag.1 + u32::from(fixed));
    };
    scope(|s| {
        s.spawn(|| {
            load("b", "of b");
            load("a", "of a");
        });
        let before = *tag.lock();
        let text = *content.lock();
        if before.0 == "a" && *tag.lock() == before {
            assert_eq!(text, "of a");
        }
    });
}

/// It counts on each worker's getting at least one of forty jobs.
pub fn slowest_worker_never_starts(fixed: bool) {
    let (tx, rx) = unbounded();
    (0..40).for_each(|job| tx.send(job).unwrap());
    drop(tx);
    let largest = || if fixed { rx.iter().max().unwrap_or(0) } else { rx.iter().max().unwrap() };
    let results = scope(|s| [s.spawn(largest), s.spawn(largest)].map(|worker| worker.join().unwrap()));
    assert_eq!(results.into_iter().max(), Some(39));
}
