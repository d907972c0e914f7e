//! Go's errgroup.

use super::Scope;
use crate::context::{Cancel, Context};
use crate::sync::Semaphore;
use crate::sys::sync::Mutex;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A [`scope`](super::scope) for work that can fail. Each goroutine receives a [`Context`], which the first error
/// cancels. The scope returns that error once all its goroutines have ended. A panic or a kill also cancels the
/// context.
///
/// ```
/// let result = gmp::try_scope(|scope| {
///     scope.set_limit(4);
///     for text in ["1", "two", "3"] {
///         scope.spawn(move |_context| text.parse::<u32>().map(drop));
///     }
/// });
/// assert!(result.is_err());
/// ```
///
/// # Panics
/// Where `scope` would. It also panics if one of its goroutines was killed, none returned an error and the caller was
/// not killed, because `Ok` would claim that all the work was done. It does not do so if the caller is already
/// unwinding.
#[track_caller]
pub fn try_scope<'env, F, E>(f: F) -> Result<(), E>
where
    F: for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>),
    E: Send + 'env,
{
    Context::background().try_scope(f)
}

impl Context {
    /// A [`try_scope`] whose context is a child of this one. It is cancelled when the scope ends.
    #[track_caller]
    pub fn try_scope<'env, F, E>(&self, f: F) -> Result<(), E>
    where
        F: for<'scope> FnOnce(&'scope TryScope<'scope, 'env, E>),
        E: Send + 'env,
    {
        let (context, cancel) = self.with_cancel();
        let (error, limit, is_incomplete) = Default::default();
        let scope = TryScope { scope: Scope::new(), context, cancel, error, limit, is_incomplete };
        scope.scope.enclose(|| scope.unfinished().finish(|| f(&scope)), || scope.cancel.cancel());
        scope.error.lock().take().map_or(Ok(()), Err)?;
        let is_incomplete = scope.is_incomplete.load(Relaxed);
        assert!(!is_incomplete || std::thread::panicking(), "a try_scope's goroutine was killed before it finished");
        Ok(())
    }
}

/// See [`try_scope`].
// Without `E: 'env`, the compiler asks that whatever the goroutines borrow outlive each lifetime in `E`, such as the
// `'static` of a `Box<dyn Error>`.
pub struct TryScope<'scope, 'env: 'scope, E: 'env> {
    scope: Scope<'scope, 'env>,
    context: Context,
    cancel: Cancel,
    error: Mutex<Option<E>>,
    limit: Mutex<Option<Arc<Semaphore>>>,
    /// The scope's own lock orders this.
    is_incomplete: AtomicBool,
}

/// Work that cancels the rest if it unwinds or never starts.
struct Unfinished<'a> {
    cancel: &'a Cancel,
    is_incomplete: &'a AtomicBool,
}

impl Unfinished<'_> {
    fn finish<T>(self, work: impl FnOnce() -> T) -> T {
        let value = work();
        std::mem::forget(self);
        value
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.is_incomplete.store(true, Relaxed);
        self.cancel.cancel();
    }
}

impl<'scope, 'env, E: Send + 'env> TryScope<'scope, 'env, E> {
    /// Lets at most `limit` of the goroutines that are spawned from now on run at once.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        assert!(limit > 0, "a try_scope's limit of zero would let nothing run");
        *self.limit.lock() = Some(Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))));
    }

    /// The context that the goroutines are given.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Starts a goroutine, having waited until the limit allows one. It runs even if the context is cancelled.
    #[track_caller]
    pub fn spawn(&'scope self, f: impl FnOnce(&Context) -> Result<(), E> + Send + 'scope) {
        self.spawn_if(f, true);
    }

    /// Starts a goroutine if the limit allows one now. Otherwise it drops `f` and returns `false`.
    #[track_caller]
    pub fn try_spawn(&'scope self, f: impl FnOnce(&Context) -> Result<(), E> + Send + 'scope) -> bool {
        self.spawn_if(f, false)
    }

    #[track_caller]
    fn spawn_if(&'scope self, f: impl FnOnce(&Context) -> Result<(), E> + Send + 'scope, may_wait: bool) -> bool {
        let limit = self.limit.lock().clone();
        let turn = match &limit {
            Some(limit) if may_wait => Some(limit.acquire_owned()),
            Some(limit) => limit.try_acquire_owned(),
            None => None,
        };
        if limit.is_some() && turn.is_none() {
            return false;
        }
        let unfinished = self.unfinished();
        self.scope.spawn(move || {
            let _turn = turn;
            if let Err(error) = unfinished.finish(|| f(&self.context)) {
                let mut first = self.error.lock();
                let later = if first.is_none() { first.replace(error) } else { Some(error) };
                drop(first);
                self.cancel.cancel();
                drop(later);
            }
        });
        true
    }

    fn unfinished(&self) -> Unfinished<'_> {
        Unfinished { cancel: &self.cancel, is_incomplete: &self.is_incomplete }
    }
}

impl<E> fmt::Debug for TryScope<'_, '_, E> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("TryScope").field("context", &self.context).finish_non_exhaustive()
    }
}
