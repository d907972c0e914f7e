//! The real `Once`: its flag, which is read without the lock.

use super::message::go_with;
use crate::model::{Ghost, Plain, check};
use crate::sync::once::Once;
use std::rc::Rc;

#[test]
fn one_call_runs_and_all_who_find_it_completed_see_what_it_did() {
    check(4, || {
        // A cell for each who looks, since a `Plain` is not shared even between readers.
        let shared = Rc::new((Once::new(), Ghost::<bool>::default(), <[Plain<usize>; 3]>::default()));
        let callers = [0, 1].map(|caller| {
            go_with(&shared, move |(once, has_run, cells)| {
                once.call_once(|| {
                    assert!(!has_run.replace(true), "it runs twice");
                    cells.iter().for_each(Plain::add_one);
                });
                cells[caller].get()
            })
        });
        let (once, _, cells) = &*shared;
        assert!(!once.is_completed() || cells[2].get() == 1);
        assert_eq!(callers.map(|caller| caller.finish()), [Some(1); 2]);
    });
}
