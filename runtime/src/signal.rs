//! Unix signals, as a channel or as the cancellation of a context.
//!
//! ```no_run
//! use gmp::{Context, signal::Signal};
//! use std::time::Duration;
//!
//! let (context, _cancel) = Context::background().with_signals(&[Signal::Interrupt, Signal::Terminate])?;
//! while context.sleep(Duration::from_secs(1)).is_ok() {
//!     println!("working");
//! }
//! println!("stopping: {}", context.cause().unwrap());
//! # std::io::Result::Ok(())
//! ```
//!
//! Every subscriber to a signal gets it. Once the last has gone, the signal does what it did before the first came, so
//! Ctrl-C ends the process again. A handler that was installed earlier is still called. If another library is to
//! handle the same signal, set that up first, or keep a subscription for as long as it listens.
//!
//! One thread delivers all signals, so they arrive however busy the runtimes are. No deadlock is reported while there
//! is a subscriber; for a [sealed](crate::RuntimeBuilder::sealed) runtime, only its own goroutines' subscriptions
//! count. In a [simulation](crate::sim), subscribing installs no handler, and no signal ever arrives.

use crate::chan::{self, Receiver, Sender};
use crate::context::{Cancel, Context};
use crate::sched::{EXPECTS_SIGNAL, Scheduler, count_bystander, current};
use crate::sys::sync::Mutex;
use crate::sys::{self, clock};
use signal_hook::iterator::{Handle, Signals};
use std::ffi::c_int;
use std::sync::Arc;
use std::{fmt, io, ptr, thread};

macro_rules! signals {
    ($($name:ident = $constant:ident: $meaning:literal,)*) => {
        /// A signal that a program can catch. It is displayed by its usual name, such as `SIGTERM`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Signal {
            $(#[doc = concat!("`", stringify!($constant), "`: ", $meaning, ".")] $name,)*
        }

        impl Signal {
            /// Its number on this platform.
            pub const fn number(self) -> c_int {
                match self { $(Self::$name => libc::$constant,)* }
            }
        }

        impl fmt::Display for Signal {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self { $(Self::$name => stringify!($constant),)* })
            }
        }
    };
}

signals! {
    Interrupt = SIGINT: "Ctrl-C",
    Terminate = SIGTERM: "a request to stop, as from `kill` or a service manager",
    Hangup = SIGHUP: "the terminal has gone, or by custom a request to reload",
    Quit = SIGQUIT: "Ctrl-\\\\",
    User1 = SIGUSR1: "free for the program's own use",
    User2 = SIGUSR2: "free for the program's own use",
    Alarm = SIGALRM: "a timer of `alarm` is due",
    Child = SIGCHLD: "a child process has ended or stopped",
    Pipe = SIGPIPE: "a write to a pipe that nobody reads",
    Continue = SIGCONT: "the process goes on after it was stopped",
    WindowChange = SIGWINCH: "the terminal has a new size",
}

/// The error in the [`Cause`](crate::Cause) of a context that a signal has cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received(pub Signal);

impl fmt::Display for Received {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "received {}", self.0)
    }
}

impl std::error::Error for Received {}

/// Catches `signals`, and sends them to the receiver until it is dropped or closed.
///
/// A signal that comes again before it has been received is merged with the first, and never crowds out another.
///
/// ```
/// use gmp::signal::{self, Signal};
///
/// let signals = signal::notify(&[Signal::Hangup, Signal::Terminate])?;
/// # // SAFETY: the call takes no pointer.
/// # unsafe { libc::raise(libc::SIGTERM) };
/// for signal in signals {
///     match signal {
///         Signal::Hangup => println!("reloading"),
///         _ => break,
///     }
/// }
/// # std::io::Result::Ok(())
/// ```
///
/// # Errors
/// If the thread that delivers signals cannot be started, or has no descriptors.
pub fn notify(signals: &[Signal]) -> io::Result<Receiver<Signal>> {
    if clock::simulated_run().is_some() {
        return Ok(chan::never());
    }
    let (sender, receiver) = chan::unbounded();
    subscribe(signals, Target::Channel(sender))?;
    Ok(receiver)
}

impl Context {
    /// A child that is also cancelled by any of `signals`, with [`Received`] as the cause. See [`signal`](self).
    ///
    /// The signals stay caught until the `Cancel` is used or dropped, or the parent is cancelled. So to let a second
    /// Ctrl-C end a slow shutdown, call [`Cancel::cancel`] when the shutdown begins.
    ///
    /// # Errors
    /// As for [`notify`].
    pub fn with_signals(&self, signals: &[Signal]) -> io::Result<(Context, Cancel)> {
        let (subscription, unsubscribe) = self.with_cancel();
        if clock::simulated_run().is_some() {
            return Ok((subscription, unsubscribe));
        }
        let (context, cancel) = subscription.with_cancel();
        subscribe(signals, Target::Context { cancel, until: subscription.done().clone() })?;
        Ok((context, unsubscribe))
    }
}

struct Subscriber {
    signals: Vec<Signal>,
    target: Target,
    /// The address of the scheduler whose goroutine has subscribed.
    runtime: Option<usize>,
}

enum Target {
    Channel(Sender<Signal>),
    Context { cancel: Cancel, until: Receiver<()> },
}

impl Subscriber {
    fn has_left(&self) -> bool {
        match &self.target {
            Target::Channel(sender) => sender.is_closed(),
            Target::Context { until, .. } => until.is_closed(),
        }
    }

    /// Returns whether it listens for this signal.
    fn offer(&self, number: c_int) -> bool {
        let Some(&signal) = self.signals.iter().find(|signal| signal.number() == number) else { return false };
        // Asked first, because the subscriber may leave as soon as it has the signal.
        if self.has_left() {
            return false;
        }
        match &self.target {
            Target::Channel(sender) if sender.holds(&signal) => {}
            Target::Channel(sender) => _ = sender.try_send(signal),
            Target::Context { cancel, .. } => cancel.cancel_with(Received(signal)),
        }
        true
    }
}

struct Registry {
    /// `None` until the thread has started.
    handlers: Option<Handle>,
    /// The signals that had their default action when they were first caught.
    had_default: Vec<c_int>,
    subscribers: Vec<Arc<Subscriber>>,
    is_delivering: bool,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { handlers: None, had_default: Vec::new(), subscribers: Vec::new(), is_delivering: false });

fn subscribe(signals: &[Signal], target: Target) -> io::Result<()> {
    sys::fork::check("catch signals")?;
    sys::library::keep_loaded();
    let runtime = current::with_scheduler(|own| own.map(|own| ptr::from_ref(own).addr()));
    let subscriber = Arc::new(Subscriber { signals: signals.to_vec(), target, runtime });
    // Dropping a subscriber may run a future's waker, so that happens after the lock is released.
    let _departed: Vec<_>;
    let mut registry = REGISTRY.lock();
    _departed = registry.subscribers.extract_if(.., |other| other.has_left()).collect();
    let handlers = registry.handlers.clone().map_or_else(start_thread, Ok)?;
    registry.handlers = Some(handlers.clone());
    for number in signals.iter().map(|signal| signal.number()) {
        if has_default_action(number) {
            registry.had_default.push(number);
        }
        handlers.add_signal(number)?;
    }
    registry.subscribers.push(subscriber);
    Ok(())
}

fn start_thread() -> io::Result<Handle> {
    let mut signals = Signals::new::<_, c_int>([])?;
    let handlers = signals.handle();
    let work = move || signals.forever().for_each(deliver);
    thread::Builder::new().name("gmp-signals".into()).spawn(work).map_err(sys::no_thread)?;
    EXPECTS_SIGNAL.get_or_init(|| expects_signal);
    count_bystander();
    Ok(handlers)
}

fn deliver(number: c_int) {
    let (subscribers, had_default) = {
        let mut registry = REGISTRY.lock();
        registry.is_delivering = true;
        (registry.subscribers.clone(), registry.had_default.contains(&number))
    };
    let listeners = subscribers.into_iter().filter(|subscriber| subscriber.offer(number)).count();
    if listeners == 0 && had_default {
        // The handler cannot be removed, since a later one may call it.
        _ = signal_hook::low_level::emulate_default_handler(number);
    }
    REGISTRY.lock().is_delivering = false;
}

fn expects_signal(runtime: Option<&Scheduler>) -> bool {
    let is_concerned =
        |subscriber: &Subscriber| runtime.is_none_or(|own| subscriber.runtime == Some(ptr::from_ref(own).addr()));
    let registry = REGISTRY.lock();
    registry.is_delivering || registry.subscribers.iter().any(|other| is_concerned(other) && !other.has_left())
}

fn has_default_action(number: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
    }
}
