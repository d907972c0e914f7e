//! The `select!` macro, and the safe calls that it expands to.

use super::choice::{self, Choice, Order};
use super::error::{RecvError, SendError};
use super::waiter::{ChanWaiter, Side, Slot};
use super::{Receiver, Sender};
use crate::wait::Timeout;
use std::time::Duration;

/// Waits until one of several channel operations can happen, does it, and runs its arm.
///
/// | Arm | |
/// |---|---|
/// | `recv(rx) -> message => body` | `message` is a pattern for a `Result<T, RecvError>` |
/// | `send(tx, value) -> result => body` | `value` is evaluated only if this arm wins |
/// | `recv(rx) -> message if condition => body` | the arm takes part only if the condition holds; so can a `send` |
/// | `default => body` | runs if no operation is ready |
/// | `default(timeout) => body` | runs if none is ready within that `Duration` |
///
/// Among the operations that are ready each is equally likely, and one on a disconnected channel is ready. A channel
/// may be in several arms. The channels' expressions are all evaluated first, whatever their conditions. A body may
/// `break`, `continue`, `return` or use `?`, and its value is the macro's.
///
/// When a send arm wins on an unbuffered channel, its receiver has been chosen before `value` is evaluated. That
/// receiver waits for the value even if its own timeout passes meanwhile.
///
/// ```
/// use gmp::{chan, select};
/// use std::time::Duration;
///
/// let (jobs, queue) = chan::bounded(1);
/// let (mut sent, mut sum) = (0, 0);
/// loop {
///     select! {
///         send(jobs, sent + 1) -> result if sent < 3 => {
///             result.unwrap();
///             sent += 1;
///         }
///         recv(queue) -> job => sum += job.unwrap(),
///         default(Duration::from_millis(1)) => break,
///     }
/// }
/// assert_eq!(sum, 6);
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => { $crate::__select!(@next [false [0] [] []] $($arms)*) };
}

/// The same as [`select!`], except that among the operations that are ready the first wins.
#[macro_export]
macro_rules! select_biased {
    ($($arms:tt)*) => { $crate::__select!(@next [true [0] [] []] $($arms)*) };
}

// The state is `[biased [next position] [arms] [default]]`.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    (@next [$biased:tt $position:tt [] []]) => { ::std::compile_error!("select! needs at least one arm") };
    (@next $state:tt) => { $crate::__select!(@expand $state) };

    (@next $state:tt $kind:ident $(($($arguments:tt)*))? $(-> $pattern:pat)? $(if $guard:expr)? => $body:block; $($rest:tt)*) => {
        ::std::compile_error!("arms of select! are separated by a comma, not a semicolon")
    };
    (@next $state:tt $kind:ident $(($($arguments:tt)*))? $(-> $pattern:pat)? $(if $guard:expr)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@arm $state $kind($($($arguments)*)?) [$($pattern)?] [$($guard)?] $body, $($($rest)*)?)
    };
    (@next $state:tt $kind:ident $(($($arguments:tt)*))? $(-> $pattern:pat)? $(if $guard:expr)? => $body:block $($rest:tt)*) => {
        $crate::__select!(@arm $state $kind($($($arguments)*)?) [$($pattern)?] [$($guard)?] $body, $($rest)*)
    };
    (@next $state:tt $kind:ident $(($($arguments:tt)*))? $(-> $pattern:pat)? $(if $guard:expr)? => $($rest:tt)*) => {
        ::std::compile_error!(::std::concat!("expected an expression and a comma after the `=>` of this `", ::std::stringify!($kind), "` arm"))
    };
    (@next $state:tt $first:tt $($rest:tt)*) => {
        ::std::compile_error!(::std::concat!(
            "select! cannot read the arm that starts with `", ::std::stringify!($first), "`: expected ",
            "`recv(rx) -> message => ..`, `send(tx, value) -> result => ..`, `default => ..` or `default(timeout) => ..`"
        ))
    };

    // Each step's `end` and `slot` are variables of their own.
    (@arm [$biased:tt [$($position:tt)*] [$($arms:tt)*] $default:tt]
        recv($channel:expr $(,)?) [$pattern:pat] $guard:tt $body:expr, $($rest:tt)*
    ) => {
        $crate::__select!(@next [$biased [$($position)* + 1] [$($arms)*
            [($($position)*) end slot Receiver recv $channel, $guard [slot] $pattern => $body]
        ] $default] $($rest)*)
    };
    (@arm [$biased:tt [$($position:tt)*] [$($arms:tt)*] $default:tt]
        send($channel:expr, $value:expr $(,)?) [$pattern:pat] $guard:tt $body:expr, $($rest:tt)*
    ) => {
        $crate::__select!(@next [$biased [$($position)* + 1] [$($arms)*
            [($($position)*) end slot Sender send $channel, $guard [end, $value] $pattern => $body]
        ] $default] $($rest)*)
    };
    (@arm [$biased:tt $position:tt $arms:tt []] default($($timeout:expr $(,)?)?) [] [] $body:expr, $($rest:tt)*) => {
        $crate::__select!(@next [$biased $position $arms [[$($timeout)?] $body]] $($rest)*)
    };
    (@arm $state:tt default($($timeout:expr $(,)?)?) [] [] $($rest:tt)*) => {
        ::std::compile_error!("select! can have only one `default` arm")
    };
    (@arm $state:tt default $($rest:tt)*) => {
        ::std::compile_error!("expected `default => ..` or `default(timeout) => ..`, with no `->` and no `if`")
    };
    (@arm $state:tt recv $($rest:tt)*) => { ::std::compile_error!("expected `recv(rx) -> message => ..`") };
    (@arm $state:tt send $($rest:tt)*) => { ::std::compile_error!("expected `send(tx, value) -> result => ..`") };
    (@arm $state:tt $kind:ident $($rest:tt)*) => {
        ::std::compile_error!(::std::concat!("expected `recv`, `send` or `default`, found `", ::std::stringify!($kind), "`"))
    };

    // Every branch consumes `selected` before its body, which is then free to move or replace the channels.
    (@expand [$biased:tt $count:tt [$([
        $position:tt $end:ident $slot:ident $type:ident $kind:ident $channel:expr,
        [$($guard:expr)?] [$($completion:tt)*] $pattern:pat => $body:expr
    ])*] [$([$($timeout:expr)?] $default:expr)?]]) => {
        match ($(&$channel,)*) {
            ($($end,)*) => {
                $(
                    let $end: &$crate::chan::$type<_> = $end;
                    let mut $slot = ::std::option::Option::None;
                )*
                let selected = $crate::__private::select(
                    &mut [$($crate::__private::Arm::$kind($end, &mut $slot, $crate::__select!(@or [$($guard)?] true))),*],
                    $crate::__select!(@or [$(::std::option::Option::Some(
                        $crate::__select!(@or [$($timeout)?] ::std::time::Duration::ZERO)
                    ))?] ::std::option::Option::None),
                    $biased,
                );
                $(if selected.is($position) {
                    let $pattern = selected.$kind($($completion)*);
                    $body
                } else)* {
                    selected.none();
                    $crate::__select!(@or [$($default)?] ::std::unreachable!())
                }
            }
        }
    };
    (@or [] $otherwise:expr) => { $otherwise };
    (@or [$given:expr] $otherwise:expr) => { $given };
}

/// Borrows its slot for `'slot` and its channel for `'a`.
#[repr(transparent)]
pub struct Arm<'a, 'slot>(choice::Arm<'a>, std::marker::PhantomData<&'slot mut ()>);

impl<'a, 'slot> Arm<'a, 'slot> {
    #[inline]
    pub fn recv<T>(receiver: &'a Receiver<T>, slot: &'slot mut Option<T>, is_enabled: bool) -> Self {
        let channel = receiver.channel().filter(|_| is_enabled).map(|channel| channel as _);
        // SAFETY: the slot is of the channel's type, and is borrowed for as long as the arm exists.
        Self(unsafe { choice::Arm::new(channel, ChanWaiter::typed(Side::Receive, slot)) }, std::marker::PhantomData)
    }

    #[inline]
    pub fn send<T>(sender: &'a Sender<T>, _: &'slot mut Option<()>, is_enabled: bool) -> Self {
        let channel = is_enabled.then_some(&*sender.0 as _);
        // SAFETY: this slot points to nothing.
        Self(unsafe { choice::Arm::new(channel, ChanWaiter::new(Side::Send, Slot::SendArm)) }, std::marker::PhantomData)
    }
}

#[inline(always)]
#[track_caller]
pub fn select<'a>(arms: &mut [Arm<'a, '_>], timeout: Option<Duration>, is_biased: bool) -> Selected<'a> {
    super::enter_select();
    // SAFETY: `Arm` is transparent.
    let arms = unsafe { &mut *(std::ptr::from_mut(arms) as *mut [choice::Arm<'a>]) };
    let order = if is_biased { Order::Biased } else { Order::Random };
    Selected(choice::choose(arms, timeout.map_or(Timeout::NEVER, Timeout::after), order))
}

pub struct Selected<'a>(Option<Choice<'a>>);

impl Selected<'_> {
    #[inline]
    pub fn is(&self, position: usize) -> bool {
        self.0.as_ref().is_some_and(|choice| choice.position == position)
    }

    #[inline]
    pub fn recv<T>(self, slot: Option<T>) -> Result<T, RecvError> {
        slot.ok_or(RecvError)
    }

    #[inline]
    pub fn send<T>(self, sender: &Sender<T>, value: T) -> Result<(), SendError<T>> {
        let mut message = Some(value);
        self.0.expect("an arm has won").send(&sender.0, &mut message);
        SendError::if_unsent(&mut message)
    }

    #[inline]
    pub fn none(self) {}
}
