//! A scope's real members, against an owner who frees the scope as soon as its wait returns.

use crate::goroutines::{Start, driven, go};
use crate::model::{Freeable, Plain, check};
use crate::scope::members::Members;
use crate::sys::time::Time;
use crate::task::Handle;
use crate::wait;
use std::panic::Location;

struct Scope {
    members: Freeable<Members>,
    borrowed: [Plain<usize>; 2],
}

impl Scope {
    /// Its memory is kept, so that a late access can be reported.
    fn new() -> &'static Self {
        let members = Freeable::new(Members::new(Handle(driven(Start::OnNewThread))));
        crate::model::keep(Self { members, borrowed: Default::default() })
    }

    fn spawn(&'static self, body: impl FnOnce() + Send + 'static) {
        // SAFETY: each model calls `end`.
        unsafe { self.members.spawn(Location::caller(), body) };
    }

    fn end(&self) -> [usize; 2] {
        self.members.wait(|| ());
        self.members.free();
        self.borrowed.each_ref().map(Plain::get)
    }
}

#[test]
fn a_scope_is_freed_only_after_its_last_member_has_left() {
    check(3, || {
        let scope = Scope::new();
        (0..2).for_each(|member| scope.spawn(move || scope.borrowed[member].add_one()));
        assert_eq!(scope.end(), [1; 2]);
    });
    // Here a member spawns the other.
    check(3, || {
        let scope = Scope::new();
        scope.spawn(|| (scope.spawn(|| scope.borrowed[1].add_one()), scope.borrowed[0].add_one()).1);
        assert_eq!(scope.end(), [1; 2]);
    });
}

#[test]
fn an_owner_who_is_killed_kills_a_member_whether_or_not_it_has_started_and_waits_on() {
    check(2, || {
        let scope = Scope::new();
        let owner = go(|| {
            scope.spawn(|| (scope.borrowed[0].add_one(), wait::sleep_until(Time::NEVER)).1);
            scope.end()
        });
        owner.task.kill();
        owner.finish().unwrap();
    });
}
