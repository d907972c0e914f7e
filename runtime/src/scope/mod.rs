//! Goroutines that may borrow, because something waits for them all.

mod join_set;
mod members;
mod try_scope;

pub use join_set::JoinSet;
pub use try_scope::{TryScope, try_scope};

use crate::task::{Goroutine, Handle, JoinError, JoinHandle};
use crate::wait;
use members::Members;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, Location};

/// Calls `f` with a [`Scope`] whose goroutines may borrow from the caller, and waits for them all, as
/// [`std::thread::scope`] does.
///
/// It returns only after their unjoined results and their goroutine-locals have been dropped. If the caller is
/// killed, so are they, and it unwinds once they have ended. They run in the caller's runtime, or from a plain thread
/// in the default one.
///
/// ```
/// let mut numbers = [1, 2, 3, 4];
/// gmp::scope(|scope| {
///     for half in numbers.chunks_mut(2) {
///         scope.spawn(move || half.reverse());
///     }
/// });
/// assert_eq!(numbers, [2, 1, 4, 3]);
/// ```
///
/// # Panics
/// If `f` does, or a goroutine that was not joined has panicked or could not start.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope::new();
    scope.enclose(|| f(&scope), || ())
}

/// See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    members: Members,
    /// Both are invariant, so that `'scope` cannot shrink to let a goroutine borrow from inside `f`.
    _lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl panic::RefUnwindSafe for Scope<'_, '_> {}

impl<'scope> Scope<'scope, '_> {
    #[track_caller]
    fn new() -> Self {
        Self { members: Members::new(Handle::current()), _lifetimes: PhantomData }
    }

    /// A scope is only ever lent to the `f` of this.
    #[track_caller]
    fn enclose<T>(&self, f: impl FnOnce() -> T, on_kill: impl Fn()) -> T {
        let result = panic::catch_unwind(AssertUnwindSafe(f));
        self.members.wait(on_kill);
        let value = result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        // Even if there was nothing to wait for: a shutdown may have killed the members first, with their work undone.
        wait::catch_up_with_shutdown();
        wait::unwind_if_killed();
        if let Some(failure) = self.members.unseen_failure() {
            panic!("a scoped goroutine failed and was not joined: {failure}");
        }
        value
    }

    /// Starts a goroutine that may borrow whatever outlives the scope, and the scope itself.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        // SAFETY: `'scope` lasts until `enclose` has waited.
        ScopedJoinHandle { handle: unsafe { self.members.spawn(Location::caller(), f) }, members: &self.members }
    }

    /// A set of this scope's goroutines whose results are taken as they finish.
    pub fn join_set<T>(&'scope self) -> JoinSet<'scope, T> {
        JoinSet::within(Some(&self.members))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad("Scope { .. }")
    }
}

/// The right to the result of a [`Scope`]'s goroutine. If it is dropped, the scope still waits.
pub struct ScopedJoinHandle<'scope, T> {
    handle: JoinHandle<T>,
    members: &'scope Members,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// The same as [`JoinHandle::join`]. A panic that is returned here does not make the scope panic.
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        self.members.join(self.handle)
    }

    /// The goroutine, to identify, unpark or kill.
    pub fn goroutine(&self) -> &Goroutine {
        self.handle.goroutine()
    }

    /// Whether [`join`](Self::join) would return at once.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.handle.is_finished()
    }

    /// The same as [`JoinHandle::finished`].
    #[track_caller]
    pub fn finished(&self) -> crate::chan::Receiver<()> {
        self.handle.finished()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("ScopedJoinHandle").field(self.goroutine()).finish()
    }
}
