//! `goroutine_local!`.

use crate::support::*;
use gmp::{go, goroutine_local};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

goroutine_local! {
    /// Attributes and visibility are as for `thread_local!`.
    pub(crate) static NUMBER: Cell<usize> = const { Cell::new(7) };
    static FIRST: RefCell<Option<OnDrop>> = RefCell::new(None);
    static SECOND: RefCell<Option<OnDrop>> = RefCell::default()
}

fn keep(key: &'static gmp::LocalKey<RefCell<Option<OnDrop>>>, value: OnDrop) {
    key.with_borrow_mut(|slot| *slot = Some(value));
}

#[test]
fn each_goroutine_starts_with_a_fresh_value_and_keeps_its_own() {
    run_on_each_procs(|| {
        let check = |id| {
            assert_eq!(NUMBER.get(), 7);
            assert!(FIRST.with_borrow(Option::is_none));
            NUMBER.set(id);
            keep(&FIRST, on_drop(|| ()));
            (0..id % 3).for_each(|_| gmp::yield_now());
            NUMBER.get()
        };
        assert_eq!(join_all((0..300).map(|id| go!(check(id)))), Vec::from_iter(0..300));
    });
}

#[test]
fn values_are_dropped_latest_first_before_join_returns_however_the_goroutine_ends() {
    run_on_each_procs(|| {
        let endings: [fn(); 3] = [|| (), panic_quietly::<()>, || (gmp::current().kill(), gmp::park()).1];
        for end in endings {
            let order = Arc::new(Mutex::new(Vec::new()));
            let [earlier, later] = ["earlier", "later"].map(|name| {
                let order = order.clone();
                on_drop(move || (gmp::sleep(ms(1)), order.lock().unwrap().push(name)).1)
            });
            _ = go!(keep(&SECOND, earlier); keep(&FIRST, later); end()).join();
            assert_eq!(*order.lock().unwrap(), ["later", "earlier"]);
        }
    });
}

#[test]
fn a_destructor_that_panics_costs_neither_the_result_nor_other_values() {
    run_on_each_procs(|| {
        let drops = Drops::default();
        let token = drops.token();
        let subject = go!(keep(&FIRST, token); keep(&SECOND, on_drop(panic_quietly)); 42);
        assert_eq!((subject.join().unwrap(), drops.count()), (42, 1));
    });
}

#[test]
fn a_destructor_is_still_the_goroutine_and_may_use_any_local() {
    run_on_each_procs(|| {
        let drops = Drops::default();
        let (again, other, counted) = (drops.token(), drops.token(), drops.clone());
        let subject = go!(move || {
            let me = gmp::current();
            let reuses = counted.token_after(move || {
                assert_eq!(gmp::current(), me);
                keep(&FIRST, again);
                keep(&SECOND, other);
            });
            keep(&FIRST, reuses);
        });
        subject.join().unwrap();
        assert_eq!(drops.count(), 3);
    });
}

#[test]
fn a_value_that_keeps_remaking_itself_does_not_keep_its_goroutine_alive() {
    fn remake() {
        keep(&FIRST, on_drop(remake));
    }
    run_on_each_procs(|| {
        go!(remake()).join().unwrap();
        assert!(go!(FIRST.with_borrow(Option::is_none)).join().unwrap());
    });
}

#[test]
fn an_initialiser_may_wait_or_panic() {
    goroutine_local! {
        static SLOW: usize = go!(gmp::sleep(ms(1)); 35).join().unwrap() + NUMBER.get();
        static PICKY: usize = NUMBER.get().checked_sub(8).unwrap_or_else(panic_quietly);
    }
    run_on_each_procs(|| {
        assert_eq!(SLOW.with(|slow| *slow), 42);
        assert_eq!(panic_message(|| PICKY.with(|_| ())), "on purpose");
        NUMBER.set(9);
        assert_eq!(PICKY.with(|picky| *picky), 1);
    });
}

#[test]
fn on_a_plain_thread_it_is_a_thread_local() {
    let drops = Drops::default();
    let token = drops.token();
    NUMBER.set(1);
    assert_eq!(std::thread::spawn(|| (keep(&FIRST, token), NUMBER.get()).1).join().unwrap(), 7);
    assert_eq!((drops.count(), NUMBER.get()), (1, 1));
}
