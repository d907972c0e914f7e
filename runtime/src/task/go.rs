//! The `go!` macro: it sorts what it is given into a closure, a call, or a body.

/// Starts a goroutine, and returns its [`JoinHandle`](crate::JoinHandle). Outside any runtime it starts the default
/// one.
///
/// | You write | Evaluated now | Run in the goroutine |
/// |---|---|---|
/// | `go!(move \|\| body)`, `go!(\|\| body)` | | `body` |
/// | `go!(worker(i, rx.clone()))` | the arguments, as in Go | the call |
/// | `go!(server.handle(request))`, `go!(tx.clone().send(1))` | the arguments, and a `.clone()` of the receiver | the call |
/// | `go!(job)` | | `job()` |
/// | `go!({ let tx = tx.clone(); move \|\| body })` | the statements before the closure | `body` |
/// | `go!({ statements })`, `go! { statements }`, any other expression | | all of it |
///
/// Whatever the goroutine uses is moved into it, so `move` may be left out.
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
    (move $body:block $(,)?) => { $crate::spawn(move || $body) };
    ({ $($body:tt)* } $(,)?) => { $crate::__go!(@body $($body)*) };
    ($($all:tt)+) => { $crate::__go!(@start [$($all)+] $($all)+) };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __go {
    // A block: does it end in a closure? The dots keep a long one within the compiler's recursion limit.
    (@block [$($before:tt)*] [$(move)? || $($closure:tt)*] $dots:tt) => {
        $crate::spawn({ $($before)* move || $($closure)* })
    };
    (@block [$($before:tt)*] [$statement:stmt; $($rest:tt)+] [. $($dots:tt)*]) => {
        $crate::__go!(@block [$($before)* $statement] [$($rest)+] [$($dots)*])
    };
    (@block [$($before:tt)*] [$($rest:tt)*] $dots:tt) => { $crate::spawn(move || { $($before)* $($rest)* }) };

    // Is it a call of a path, a field or a method? The first brackets keep all the tokens, for when it is not.
    (@start [$($all:tt)*] return $($rest:tt)*) => { $crate::__go!(@body $($all)*) };
    (@start $all:tt $first:ident $($rest:tt)*) => { $crate::__go!(@callee $all [] [$first] $($rest)*) };
    (@start $all:tt :: $first:ident $($rest:tt)*) => { $crate::__go!(@callee $all [] [:: $first] $($rest)*) };
    (@start $all:tt <$type:ty $(as $trait:path)?> $($rest:tt)*) => {
        $crate::__go!(@callee $all [] [<$type $(as $trait)?>] $($rest)*)
    };
    (@start $all:tt ($($inner:tt)+) ($($arguments:tt)*) $(,)?) => {
        $crate::__go!(@arguments [] [($($inner)+)] [] $($arguments)*)
    };
    (@start $all:tt ($(move)? || $($closure:tt)+) $(,)?) => { $crate::spawn(move || $($closure)+) };
    (@start [$($all:tt)*] $($rest:tt)*) => { $crate::__go!(@body $($all)*) };

    (@callee $all:tt $now:tt $callee:tt ($($arguments:tt)*) $(,)? $(;)?) => {
        $crate::__go!(@arguments $now $callee [] $($arguments)*)
    };
    (@callee $all:tt [] [$($callee:tt)*] $(,)?) => { $crate::spawn($($callee)*) };
    (@callee $all:tt [$($now:tt)*] [$($callee:tt)*] .clone() $($rest:tt)+) => {
        $crate::__go!(@callee $all [$($now)* #[allow(unused_mut)] let mut receiver = $($callee)*.clone();] [receiver] $($rest)+)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] ::<$($generic:ty),+ $(,)?> $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* ::<$($generic),+>] $($rest)*)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] :: $name:ident $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* :: $name] $($rest)*)
    };
    (@callee $all:tt $now:tt [$($callee:tt)*] . $field:tt $($rest:tt)*) => {
        $crate::__go!(@callee $all $now [$($callee)* . $field] $($rest)*)
    };
    (@callee [$($all:tt)*] $($rest:tt)*) => { $crate::__go!(@body $($all)*) };

    // Each step's `argument` is a variable of its own. A closure stays in the call, where its parameters' types are
    // known; making it there moves the same values.
    (@arguments [$($now:tt)*] [$($callee:tt)*] [$($done:tt)*]) => {{
        $($now)*
        $crate::spawn(move || $($callee)*($($done)*))
    }};
    (@arguments $now:tt $callee:tt $done:tt $(move)? | $($rest:tt)*) => {
        $crate::__go!(@closure $now $callee $done move | $($rest)*)
    };
    (@arguments [$($now:tt)*] $callee:tt [$($done:tt)*] $value:expr $(, $($rest:tt)*)?) => {
        $crate::__go!(@arguments [$($now)* let argument = $value;] $callee [$($done)* argument,] $($($rest)*)?)
    };
    (@closure $now:tt $callee:tt [$($done:tt)*] $closure:expr $(, $($rest:tt)*)?) => {
        $crate::__go!(@arguments $now $callee [$($done)* $closure,] $($($rest)*)?)
    };

    (@body $($body:tt)*) => { $crate::__go!(@block [] [$($body)*] [. . . . . . . . . . . . . . . . . . . . . . . .]) };
}
