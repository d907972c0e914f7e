//! The real tree of contexts, with real channels.

use super::message::soon;
use crate::chan::TryRecvError;
use crate::context::Cause;
use crate::context::tree::{Branch, Registration};
use crate::fiber::prefetch::ARE_MANY;
use crate::goroutines::{Start, driven};
use crate::model::{Ghost, check, spawn};
use crate::sys::clock::{self, SOON};
use crate::task::spawn_later;
use loom::thread::JoinHandle;
use std::sync::Arc;

/// A root, its child, and so on.
fn lineage<const N: usize>() -> [Arc<Branch>; N] {
    driven(Start::AtOnce);
    let mut last = None;
    [(); N].map(|()| {
        let branch = Branch::new(last.as_ref(), None);
        last.insert(branch).clone()
    })
}

fn spawn_with<T: 'static>(branch: &Arc<Branch>, body: impl FnOnce(&Arc<Branch>) -> T + 'static) -> JoinHandle<T> {
    let branch = branch.clone();
    spawn(move || body(&branch))
}

fn cancel(branch: &Arc<Branch>) {
    branch.cancel(Cause::Cancelled);
}

fn is_done(branch: &Arc<Branch>) -> bool {
    branch.done().try_recv() == Err(TryRecvError::Disconnected)
}

/// Also returns whether the call has run, which it may only once `last` is cancelled.
fn on_cancel(branch: &Arc<Branch>, last: &Arc<Branch>) -> (Option<Registration>, Arc<Ghost<bool>>) {
    let (has_run, last) = (Arc::new(Ghost::default()), last.clone());
    let theirs = has_run.clone();
    let call = spawn_later(move || {
        theirs.set(true);
        assert!(last.cause().is_some(), "a call starts before the tree is cancelled");
    });
    (branch.register(call), has_run)
}

#[test]
fn a_child_or_a_call_that_races_a_cancel_is_reached_and_not_kept() {
    check(4, || {
        let [root] = lineage();
        let canceller = spawn_with(&root, cancel);
        let was_cancelled = root.cause().is_some();
        let child = Branch::new(Some(&root), None);
        assert!(!was_cancelled || child.cause().is_some(), "a cancelled context has a live child");
        let (registration, has_run) = on_cancel(&root, &root);
        canceller.join().unwrap();
        assert!(child.cause().is_some() && has_run.get());
        drop(registration);
        assert_eq!([&root, &child].map(Arc::strong_count), [2, 1], "a link is left, besides the child's to its parent");
    });
}

#[test]
fn a_done_channel_that_is_made_during_a_cancel_closes_and_shows_the_cause() {
    check(3, || {
        let [root] = lineage();
        let waiters = [(); 2].map(|()| spawn_with(&root, |root| root.done().recv().is_err() && root.cause().is_some()));
        cancel(&root);
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [true; 2]);
        assert_eq!(Arc::strong_count(&root), 1, "the channel keeps its context");
    });
}

#[test]
fn neither_of_two_cancellers_returns_before_all_below_is_cancelled() {
    for second in [0, 1] {
        check(3, move || {
            let branches = lineage::<3>();
            let leaf = branches[2].clone();
            assert!(!is_done(&leaf));
            let (_registration, has_run) = on_cancel(&branches[1], &leaf);
            let cancel_all = move |branch: &Arc<Branch>| {
                cancel(branch);
                assert!(leaf.cause().is_some() && is_done(&leaf), "a cancel returns early");
            };
            let other = spawn_with(&branches[second], cancel_all.clone());
            cancel_all(&branches[0]);
            other.join().unwrap();
            assert!(has_run.get());
        });
    }
}

#[test]
fn a_cancel_and_a_deadline_settle_on_one_cause_for_parent_and_child() {
    check(4, || {
        let root = Branch::new(None, Some(soon()));
        let child = Branch::new(Some(&root), None);
        let asker = spawn_with(&child, |child| {
            clock::sleep_until(SOON);
            child.cause().cloned()
        });
        cancel(&root);
        let cause = asker.join().unwrap();
        assert!(cause.is_some());
        assert_eq!([root.cause(), child.cause()], [cause.as_ref(); 2]);
    });
}

#[test]
fn a_cancellation_shows_in_the_whole_subtree_at_once() {
    for (first, second) in [(0, 2), (2, 0), (1, 2)] {
        check(3, move || {
            let branches = lineage::<3>();
            assert!(!is_done(&branches[second]));
            let canceller = spawn_with(&branches[0], cancel);
            assert!(branches[first].cause().is_none() || is_done(&branches[second]), "two contexts disagree");
            canceller.join().unwrap();
        });
    }
}

#[test]
fn in_a_crowd_a_cancel_reaches_one_waiter_while_another_gives_up() {
    check(2, || {
        let [root] = lineage();
        ARE_MANY.set(true);
        let patient = spawn_with(&root, |root| root.done().recv().is_err());
        let hasty = spawn_with(&root, |root| root.done().recv_deadline(soon()).is_err());
        cancel(&root);
        assert_eq!([patient, hasty].map(|waiter| waiter.join().unwrap()), [true; 2]);
    });
}
