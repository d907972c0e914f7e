//! The `go!` macro: it sorts what it is given into a closure, a call, or a body.

use super::JoinHandle;

/// Starts a goroutine, and returns its [`JoinHandle`](crate::JoinHandle). Outside any runtime it starts the default
/// one.
///
/// | You write | Evaluated now | Run in the goroutine |
/// |---|---|---|
/// | `go!(move \|\| body)`, `go!(\|\| body)` | | `body` |
/// | `go!(worker(i, rx.clone()))` | the arguments, as in Go | the call |
/// | `go!(server.handle(request))`, `go!(tx.clone().send(1))` | the arguments, and a `.clone()` of the receiver | the call |
/// | either with `.unwrap()` or `.expect(..)` after it | the same | the call, and that |
/// | `go!(job)`, `go!(job.clone())` | the `.clone()` | `job()` |
/// | `go!({ let tx = tx.clone(); move \|\| body })` | the statements before the closure | `body` |
/// | `go!({ statements })`, `go! { statements }`, any other expression, such as a longer chain of calls | | all of it |
///
/// Whatever the goroutine uses is moved into it, or copied if it is `Copy`, so `move` may be left out. Any other
/// expression that yields a closure, as `go!(jobs.pop().unwrap())` does, is a compile error, since nothing would call
/// it: give it to [`spawn`](crate::spawn). So is a call of an `async fn`, which nothing would poll.
///
/// ```
/// use gmp::go;
///
/// fn greet(name: String, times: usize) -> String {
///     format!("hello {name}; ").repeat(times)
/// }
///
/// let name = String::from("Ada");
/// let first = go!(greet(name.clone(), 2));
/// let second = go!(move || name.len());
/// let third = go! {
///     let six = 6;
///     six * 7
/// };
/// assert_eq!(first.join().unwrap(), "hello Ada; hello Ada; ");
/// assert_eq!(second.join().unwrap(), 3);
/// assert_eq!(third.join().unwrap(), 42);
/// ```
#[macro_export]
macro_rules! go {
    () => {
        ::std::compile_error!("go! needs something to run: a call, a closure or a block, as in go!(work(1))")
    };
    (async $($rest:tt)*) => {
        ::std::compile_error!("go! runs plain blocking code, and would never poll a future: leave out `async`")
    };
    (move || $($rest:tt)*) => { $crate::spawn(move || $($rest)*) };
    (|| $($rest:tt)*) => { $crate::spawn(move || $($rest)*) };
    ($(move)? | $($rest:tt)*) => {
        ::std::compile_error!("a goroutine's closure takes no arguments: capture them, or call it, as in go!((|x| ..)(1))")
    };
    ($function:ident, $($rest:tt)+) => {
        ::std::compile_error!("go! takes a call, not a function and its arguments: write go!(work(1, 2))")
    };
    (move $body:block $(,)?) => { $crate::spawn(move || $body) };
    ({ $($body:tt)* } $(,)?) => { $crate::__go!(@body $($body)*) };
    ($($all:tt)+) => { $crate::__go!(@start [$($all)+] $($all)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __go {
    // A block: does it end in a closure? The first brackets keep all the tokens, for when it does not. Each step
    // spends a dot, which keeps long and nested blocks within the compiler's recursion limit.
    (@block $all:tt [$($now:tt)*] [$(move)? || $($closure:tt)*] $dots:tt) => {
        $crate::spawn({ $($now)* move || $($closure)* })
    };
    (@block $all:tt $now:tt [$(move)? | $($closure:tt)*] $dots:tt) => { $crate::go!(| $($closure)*) };
    (@block $all:tt [$($now:tt)*]
        [$a:stmt; $b:stmt; $c:stmt; $d:stmt; $e:stmt; $f:stmt; $g:stmt; $h:stmt; $($rest:tt)+] [. $($dots:tt)*]
    ) => {
        $crate::__go!(@block $all [$($now)* $crate::__go!(@statements $a $b $c $d $e $f $g $h);] [$($rest)+] [$($dots)*])
    };
    (@block $all:tt [$($now:tt)*] [$statement:stmt; $($rest:tt)+] [. $($dots:tt)*]) => {
        $crate::__go!(@block $all [$($now)* $crate::__go!(@statements $statement);] [$($rest)+] [$($dots)*])
    };
    (@block $all:tt $now:tt [$last:stmt $(;)?] $dots:tt) => { $crate::__go!(@whole $all) };
    (@block $all:tt $now:tt $rest:tt [. $($dots:tt)*]) => { $crate::__go!(@braces $all $now $rest [$($dots)*]) };
    (@block $all:tt $($rest:tt)*) => { $crate::__go!(@whole $all) };

    // A semicolon after a statement fragment does not discard its value. One after a macro that expands to it does.
    (@statements $one:tt) => { $one };
    (@statements $($each:tt)+) => { $($crate::__go!(@statements $each);)+ };

    // A statement without a semicolon, such as a loop, cannot be matched as a fragment. It ends with braces.
    (@braces $all:tt [$($now:tt)*] [{ $($inner:tt)* } $($rest:tt)*] [. $($dots:tt)*]) => {
        $crate::__go!(@after_braces $all [$($now)* { $($inner)* }] [$($rest)*] [$($dots)*])
    };
    (@braces $all:tt [$($now:tt)*] [$a:tt $b:tt { $($inner:tt)* } $($rest:tt)*] [. $($dots:tt)*]) => {
        $crate::__go!(@after_braces $all [$($now)* $a $b { $($inner)* }] [$($rest)*] [$($dots)*])
    };
    (@braces $all:tt [$($now:tt)*] [$a:tt { $($inner:tt)* } $($rest:tt)*] [. $($dots:tt)*]) => {
        $crate::__go!(@after_braces $all [$($now)* $a { $($inner)* }] [$($rest)*] [$($dots)*])
    };
    (@braces $all:tt [$($now:tt)*] [$a:tt $b:tt $c:tt $($rest:tt)*] [. $($dots:tt)*]) => {
        $crate::__go!(@braces $all [$($now)* $a $b $c] [$($rest)*] [$($dots)*])
    };
    (@braces $all:tt $($rest:tt)*) => { $crate::__go!(@whole $all) };
    (@after_braces $all:tt $now:tt [else $($rest:tt)*] $dots:tt) => {
        $crate::__go!(@braces $all $now [else $($rest)*] $dots)
    };
    (@after_braces $all:tt $now:tt [in $($rest:tt)*] $dots:tt) => { $crate::__go!(@whole $all) };
    (@after_braces $all:tt $now:tt [as $($rest:tt)*] $dots:tt) => { $crate::__go!(@whole $all) };
    (@after_braces $all:tt $now:tt [$word:ident $($rest:tt)*] [. $($dots:tt)*]) => {
        $crate::__go!(@block $all $now [$word $($rest)*] [$($dots)*])
    };
    (@after_braces $all:tt $($rest:tt)*) => { $crate::__go!(@whole $all) };

    // Is it a call of a path, a field or a method?
    (@start [$($all:tt)*] true $($rest:tt)*) => { $crate::__go!(@body $($all)*) };
    (@start [$($all:tt)*] false $($rest:tt)*) => { $crate::__go!(@body $($all)*) };
    (@start [$($all:tt)*] return $($rest:tt)*) => { $crate::__go!(@body $($all)*) };
    (@start $all:tt $first:ident $($rest:tt)*) => { $crate::__go!(@callee $all [] [$first] $($rest)*) };
    (@start $all:tt :: $first:ident $($rest:tt)*) => { $crate::__go!(@callee $all [] [:: $first] $($rest)*) };
    (@start $all:tt <$type:ty $(as $trait:path)?> $($rest:tt)*) => {
        $crate::__go!(@callee $all [] [<$type $(as $trait)?>] $($rest)*)
    };
    (@start $all:tt ($($inner:tt)+) ($($arguments:tt)*) $(,)?) => {
        $crate::__go!(@arguments [] [[($($inner)+)] []] [] $($arguments)*)
    };
    (@start $all:tt ($(move)? || $($closure:tt)+) $(,)?) => { $crate::spawn(move || $($closure)+) };
    (@start [$($all:tt)*] $($rest:tt)*) => { $crate::__go!(@body $($all)*) };

    (@callee $all:tt $now:tt $callee:tt ($($arguments:tt)*) $(,)? $(;)?) => {
        $crate::__go!(@arguments $now [$callee []] [] $($arguments)*)
    };
    (@callee $all:tt $now:tt $callee:tt ($($arguments:tt)*).unwrap() $(,)? $(;)?) => {
        $crate::__go!(@arguments $now [$callee [.unwrap()]] [] $($arguments)*)
    };
    (@callee $all:tt $now:tt $callee:tt ($($arguments:tt)*).expect $message:tt $(,)? $(;)?) => {
        $crate::__go!(@arguments $now [$callee [.expect $message]] [] $($arguments)*)
    };
    (@callee $all:tt [] [$($callee:tt)*] $(,)?) => { $crate::spawn($($callee)*) };
    (@callee $all:tt [$($now:tt)*] [$($callee:tt)*] .clone() $(,)?) => {{
        $($now)*
        $crate::spawn($($callee)*.clone())
    }};
    (@callee $all:tt [$($now:tt)*] [$($callee:tt)*] .clone() $($rest:tt)+) => {
        $crate::__go!(@callee $all [$($now)* #[allow(unused_mut)] let mut receiver = $($callee)*.clone();] [receiver] $($rest)+)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] ::<$($generic:ty),+ $(,)?> $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* ::<$($generic),+>] $($rest)*)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] ::< $($rest:tt)*) => {
        $crate::__go!(@generics $all $now [$($callee)* ::<] $($rest)*)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] :: $name:ident $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* :: $name] $($rest)*)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] . $field:tt $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* . $field] $($rest)*)
    };
    (@callee [$($all:tt)*] $($rest:tt)*) => { $crate::__go!(@body $($all)*) };

    // Constants are among the generic arguments, and no one fragment matches both those and types.
    (@generics $all:tt $now:tt [$($callee:tt)*] > $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* >] $($rest)*)
    };
    (@generics $all:tt $now:tt [$($callee:tt)*] $type:ty, $($rest:tt)*) => {
        $crate::__go!(@generics $all $now [$($callee)* $type,] $($rest)*)
    };
    (@generics $all:tt $now:tt [$($callee:tt)*] $type:ty > $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* $type>] $($rest)*)
    };
    (@generics $all:tt $now:tt [$($callee:tt)*] $constant:tt $($rest:tt)*) => {
        $crate::__go!(@generics $all $now [$($callee)* $constant] $($rest)*)
    };

    // Each step's `argument` is a variable of its own. A closure stays in the call, where its parameters' types are
    // known; making it there moves the same values.
    (@arguments [$($now:tt)*] [[$($callee:tt)*] [$($then:tt)*]] [$($done:tt)*]) => {{
        $($now)*
        $crate::__private::spawn_expression(move || $($callee)*($($done)*) $($then)*)
    }};
    (@arguments $now:tt $callee:tt $done:tt $(move)? || $($rest:tt)*) => {
        $crate::__go!(@closure $now $callee $done move || $($rest)*)
    };
    (@arguments $now:tt $callee:tt $done:tt $(move)? | $($rest:tt)*) => {
        $crate::__go!(@closure $now $callee $done move | $($rest)*)
    };
    (@arguments [$($now:tt)*] $callee:tt [$($done:tt)*] $value:expr $(, $($rest:tt)*)?) => {
        $crate::__go!(@arguments [$($now)* let argument = $value;] $callee [$($done)* argument,] $($($rest)*)?)
    };
    (@closure $now:tt $callee:tt [$($done:tt)*] $closure:expr $(, $($rest:tt)*)?) => {
        $crate::__go!(@arguments $now $callee [$($done)* $closure,] $($($rest)*)?)
    };

    (@body $only:stmt,) => { $crate::__go!(@whole [$only]) };
    (@body $($body:tt)*) => {
        $crate::__go!(@block [$($body)*] [] [$($body)*] [. . . . . . . . . . . . . . . . . . . . . . . .])
    };
    (@whole [$($body:tt)*]) => { $crate::__private::spawn_expression(move || { $($body)* }) };
}

/// Spawns what `go!` has wrapped in a closure. If that yields a closure in its turn, the user surely meant it to run,
/// and the macro could not see it. Then both impls below apply, and the compiler refuses by the trait's name. The
/// same goes for a future.
#[track_caller]
#[inline]
pub fn spawn_expression<F, T, Which, Other>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
    T: MustNotReturnAClosureThatNothingCalls<Which>, // To run the closure, give it to gmp::spawn.
    T: MustNotReturnAFutureThatNothingPolls<Other>,  // Leave out `async`: a goroutine may simply block.
{
    super::spawn(f)
}

pub trait MustNotReturnAClosureThatNothingCalls<Which> {}

impl<T> MustNotReturnAClosureThatNothingCalls<()> for T {}
impl<T: FnOnce() -> R, R> MustNotReturnAClosureThatNothingCalls<fn() -> R> for T {}

pub trait MustNotReturnAFutureThatNothingPolls<Which> {}

impl<T> MustNotReturnAFutureThatNothingPolls<()> for T {}
impl<T: Future> MustNotReturnAFutureThatNothingPolls<fn()> for T {}
