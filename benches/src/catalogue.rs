//! Every workload: its group, who runs it, at which P counts, in what unit, how big, and what one operation is.

use crate::runtimes::Runtime;
use crate::workload::{GroupSpec, Procs, Spec, Unit};

macro_rules! catalogue {
    ($($group:ident: $group_name:literal in $set:literal, [$($runtime:ident),*] {
        $($variant:ident: $name:literal, $procs:ident, $unit:ident, $size:literal, $about:literal;)*
    })*) => {
        /// Workloads that the same runtimes run, and that share a table.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Group {
            $($group,)*
        }

        impl Group {
            pub const ALL: &[Group] = &[$(Group::$group),*];

            pub fn spec(self) -> GroupSpec {
                match self {
                    $(Group::$group => {
                        GroupSpec { name: $group_name, set: $set, runtimes: &[$(Runtime::$runtime),*] }
                    })*
                }
            }
        }

        /// Something to measure; each variant says what one operation is.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Workload {
            $($(#[doc = $about] $variant,)*)*
        }

        impl Workload {
            pub const ALL: &[Workload] = &[$($(Workload::$variant,)*)*];

            pub fn spec(self) -> Spec {
                match self {
                    $($(Workload::$variant => Spec {
                        name: $name,
                        group: Group::$group,
                        procs: Procs::$procs,
                        unit: Unit::$unit,
                        size: $size,
                        about: $about,
                    },)*)*
                }
            }
        }
    };
}

catalogue! {
    Scheduler: "scheduler" in "core", [Gmp, Go, Tokio, May] {
        Spawn: "spawn", Each, Nanos, 1_000_000, "one of many empty tasks that one task starts, then waits for";
        SpawnJoin: "spawn_join", Each, Nanos, 1_000_000, "starting a task and waiting for its value";
        Skynet: "skynet", Each, Nanos, 1_000_000, "one leaf of a ten-way tree of tasks, summed over channels";
        Yield: "yield", Each, Nanos, 3_000_000, "one yield among 100 tasks";
        Pingpong: "pingpong", Each, Nanos, 1_000_000, "one round trip over two unbuffered channels";
        Timeout: "timeout", Each, Nanos, 500_000, "the same, the reply awaited with a 10 s timeout";
        Ring: "ring", Each, Nanos, 2_000_000, "one hop of a token through 500 tasks";
        Mpmc: "mpmc", Each, Nanos, 5_000_000, "one message: 4 senders, 4 receivers, capacity 128";
        Select: "select", Each, Nanos, 2_000_000, "one message, selected from 4 channels of capacity 16";
        Mutex: "mutex", Each, Nanos, 8_000_000, "one increment under the runtime's own mutex, among 8 tasks";
    }
    Basics: "basics" in "core", [Gmp, Go, Tokio, May] {
        Fanout: "fanout", Each, Nanos, 10_000, "one of many tasks of about 44 µs of arithmetic";
        Pipeline: "pipeline", Each, Nanos, 5_000, "one item through two such stages and an unbuffered channel";
        Syscall: "syscall", Each, Nanos, 2_000_000, "one `getppid` announced as blocking";
        Checkpoint: "checkpoint", One, Nanos, 200_000_000, "one `checkpoint` of which nothing is asked";
        Park: "park", Each, Nanos, 200_000, "starting one of many tasks that wait for ever, until all have started";
        ParkBytes: "park_bytes", Each, Bytes, 200_000, "the memory of one of those";
        UnstartedBytes: "unstarted_bytes", One, Bytes, 1_000_000, "the memory of a task that has yet to start";
        LateIdle: "late_idle", Each, MicrosLate, 500, "p99 lateness of a 1 ms sleep";
        LateHogs: "late_hogs", Each, MicrosLate, 100, "the same beside 4 tasks that spin without calling the runtime";
    }
    Floor: "floor" in "core", [Bare] {
        SyscallBare: "syscall_bare", Unused, Nanos, 2_000_000, "one `getppid` with no runtime; runs with `syscall`";
    }
    Threads: "threads" in "core", [Gmp, Crossbeam] {
        ThreadsPingpong: "threads_pingpong", Unused, Nanos, 20_000, "`pingpong` between two plain threads";
        ThreadsStream: "threads_stream", Unused, Nanos, 10_000_000, "one message between them, capacity 128";
    }
    Script: "script" in "core", [Gmp] {
        Script: "script", Each, Nanos, 100_000, "one Collatz sequence in the `dsl` example, with a worker for each P";
        ScriptUnchecked: "script_unchecked", Each, Nanos, 100_000, "the same with no checkpoints";
    }
    Programs: "programs" in "programs", [Gmp, Go, Tokio] {
        Actors: "actors", Each, Nanos, 2_000_000, "one hop of one of 500 tokens to a random one of 50,000 actors";
        Pubsub: "pubsub", Each, Nanos, 2_000_000, "one delivery from a publisher to one of 10,000 subscribers";
        Requests: "requests", Each, Nanos, 200_000, "one of 2,000 at a time, with a timeout and 3 children that sleep";
        Pool: "pool", Each, Nanos, 500_000, "one job of 0.8 µs through 8 workers, between two channels of 64";
        Sieve: "sieve", Each, Nanos, 2_000, "one of the first primes, found by a chain of filters";
        Cache: "cache", Each, Nanos, 2_000_000, "220 ns of arithmetic and an increment under a mutex, among 64 tasks";
        Burst: "burst", Each, Nanos, 100_000, "one of many tasks that start, wait at a gate together, and end";
        Tickers: "tickers", Each, CpuNanos, 400_000, "one wake-up among 20,000 tasks that each sleep 20 to 30 ms";
        Lines: "lines", Each, Nanos, 2_000_000, "one line through three stages that format, capitalise and split it";
    }
    Services: "services" in "services", [Gmp, Go, Tokio] {
        Proxy: "proxy", Each, Nanos, 25_000, "one 64-byte round trip through a proxy that has 5,000 connections";
        Chat: "chat", Each, Nanos, 2_000_000, "one delivery of a post to one of 100 members of one of 100 rooms";
        Crawler: "crawler", Each, Nanos, 5_000, "one page, fetched on a connection of its own by one of 100 workers";
        TreeWalk: "tree_walk", Each, Nanos, 500_000, "one node of an uneven tree, with a task and 220 ns of arithmetic";
        Sessions: "sessions", Each, Nanos, 500_000, "one call from one of 100 callers to one of 20,000 idle sessions";
    }
    Fairness: "fairness" in "fairness", [Gmp, Go] {
        Pair1: "pair_1", Each, PerSecond, 1_000, "round trips of a pair beside 1 busy task for each P; the size is ms";
        Pair4: "pair_4", Each, PerSecond, 1_000, "the same beside 4; gmp's busy tasks call `checkpoint` every 1 µs";
        Pair1Unchecked: "pair_1_unchecked", Each, PerSecond, 1_000, "`pair_1` where the busy tasks call nothing";
        Pair4Unchecked: "pair_4_unchecked", Each, PerSecond, 1_000, "`pair_4` likewise";
        LateJobs: "late_jobs", Each, MicrosLate, 50, "`late_idle` beside 50 jobs of 20 ms for each P that call nothing";
        Spinners: "spinners", Each, Millis, 100, "100 tasks that spin until all have started";
        SpinnersYield: "spinners_yield", Each, Millis, 100, "the same where gmp's call `thread::yield_now`";
        LockedSend: "locked_send", Each, Millis, 100_000, "100,000 tasks that send while they hold a std mutex";
        LockedSendThreads: "locked_send_threads", Each, Threads, 100_000, "the most threads in the first 2 s of that";
        SpawnBlockers: "spawn_blockers", Each, Millis, 5_000, "a loop that spawns 5,000 tasks which block";
        HighLock: "high_lock", Each, Millis, 1, "the wait of a `High` task for a free mutex, behind a `Low` waiter";
    }
    OneCpu: "one_cpu" in "fairness", [Gmp, Std] {
        OneCpuPingpong: "one_cpu_pingpong", One, Nanos, 5_000, "`outside_pingpong` with the process on one CPU";
    }
    Slices: "slices" in "control", [Gmp] {
        Slice: "slice", Each, Nanos, 3_000_000, "one slice among 100 `Sliced` tasks; brings `yield`";
        SlicedBytes: "sliced_bytes", One, Bytes, 1_000_000, "the memory of an idle one; brings `unstarted_bytes`";
    }
    Sim: "sim" in "control", [Gmp] {
        SimRuns: "sim_runs", Unused, Nanos, 50_000, "one explored run of three goroutines with a mutex and a channel";
        SimHosts: "sim_hosts", Unused, Nanos, 2_000, "one explored run in which three hosts pass a hundred messages over `std::net`";
        SimHour: "sim_hour", Unused, Nanos, 300, "one `replay` of an hour's sleep, from call to return";
    }
    LateHigh: "late_high" in "control", [Gmp] {
        LateHighWoken: "late_high_woken", Each, MicrosLate, 500, "p99 wait of a `High` task that a plain thread wakes";
        LateHighSleep: "late_high_sleep", Each, MicrosLate, 500, "`late_idle` for it; both behind 10,000 busy tasks";
    }
    Pinning: "pinning" in "control", [Gmp, Go] {
        PinnedBoth: "pinned_both", Each, Nanos, 300_000, "`pingpong`, both pinned to one worker; brings `pingpong`";
        PinnedOne: "pinned_one", Each, Nanos, 10_000, "the same with only one pinned";
        LockedPingpong: "locked_pingpong", Each, Nanos, 10_000, "the same with one locked to its thread";
        LockOsThread: "lock_os_thread", Each, Nanos, 1_000_000, "locking a task to its thread, and unlocking it";
        OnOsThread: "on_os_thread", Each, Nanos, 5_000_000, "one call on the worker's own thread-locals";
    }
    Forks: "forks" in "wide", [Gmp, Go, Tokio, Rayon] {
        Fib: "fib", Each, Nanos, 317_811, "one leaf of Fibonacci's recursion, which forks at every call";
        Quicksort: "quicksort", Each, Nanos, 2_000_000, "one element, sorted in place with forks down to 1,000";
        Uneven: "uneven", Each, Nanos, 30_000, "one of many tasks of 1 µs to 1 ms, twice as long being half as common";
        Scope: "scope", Each, Nanos, 1_000_000, "one of the ten tasks of a scope, which each write to a borrow";
    }
    Messages: "messages" in "wide", [Gmp, Go, Tokio, Crossbeam] {
        Message256: "message_256", Each, Nanos, 2_000_000, "one message of 256 bytes by value, capacity 128";
        Message4k: "message_4k", Each, Nanos, 300_000, "the same of 4,096 bytes";
        Unbounded: "unbounded", Each, Nanos, 4_000_000, "one message: 4 senders, 1 receiver, no bound";
        FanIn: "fan_in", Each, Nanos, 500_000, "one job out to any of 1,000 workers and back, over two channels";
        Select100: "select_100", Each, Nanos, 30_000, "a round trip, selected from 100 channels of which one is ready";
        Select1000: "select_1000", Each, Nanos, 3_000, "the same from 1,000";
    }
    Locks: "locks" in "wide", [Gmp, Go, Tokio, Std] {
        RwlockRead: "rwlock_read", Each, Nanos, 8_000_000, "one read under a read-write lock, among 8 tasks";
        RwlockMixed: "rwlock_mixed", Each, Nanos, 4_000_000, "the same, but one in 100 is a write";
        Condvar: "condvar", Each, Nanos, 1_000_000, "one arrival of 2 at a barrier made of a condition variable";
        Condvar100: "condvar_100", Each, Nanos, 1_000_000, "the same with 100 tasks";
    }
    Timers: "timers" in "wide", [Gmp, Go, Tokio] {
        TimersStop: "timers_stop", Each, Nanos, 1_000_000, "setting one of many timers, and later stopping it";
        TimersFire: "timers_fire", Each, CpuNanos, 1_000_000, "setting one of many timers, and running its function";
        TimeoutCrowded: "timeout_crowded", Each, Nanos, 1_000_000, "`timeout` beside as many live timers as trips";
        ContextTree: "context_tree", Each, Nanos, 100_000, "making one context of a ten-way tree";
        ContextCancel: "context_cancel", Each, Nanos, 100_000, "one of those, cancelled from the root";
    }
    Blocking: "blocking" in "wide", [Gmp, Go, Tokio] {
        BlockingShort: "blocking_short", Each, Nanos, 1_000_000, "one `getppid` as a blocking call, among 100 tasks";
        Blocking100us: "blocking_100us", Each, Nanos, 10_000, "the same for a sleep of 100 µs in the kernel";
        Blocking10ms: "blocking_10ms", Each, Nanos, 1_000, "the same for 10 ms";
    }
    Outside: "outside" in "wide", [Gmp, Tokio, Rayon] {
        OutsideSpawn: "outside_spawn", Each, Nanos, 500_000, "`spawn` from a plain thread";
        OutsideJoin: "outside_join", Each, Nanos, 10_000, "`spawn_join` from a plain thread";
        OutsideSend: "outside_send", Each, Nanos, 1_000_000, "one message from a plain thread to a task, capacity 128";
        OutsidePingpong: "outside_pingpong", Each, Nanos, 10_000, "`pingpong` between a plain thread and a task";
    }
    Idle: "idle" in "wide", [Gmp, Go, Tokio] {
        Trickle: "trickle", Each, CpuNanos, 300, "one message between two tasks, at 1,000 a second";
        TrickleOutside: "trickle_outside", Each, CpuNanos, 300, "the same from a plain thread";
    }
    Life: "life" in "wide", [Gmp, Tokio, Rayon] {
        FirstStart: "first_start", Each, Nanos, 1, "building a process's first runtime and running one task";
        StartStop: "start_stop", Each, Nanos, 500, "building a runtime, running one task and shutting down";
        StopParked: "stop_parked", Each, Nanos, 10_000, "one parked task that a shutdown ends, running its destructor";
    }
    Futures: "futures" in "async", [Gmp, Tokio, AsyncChannel] {
        FutureSpawn: "future_spawn", Each, Nanos, 500_000, "`spawn` from a tokio task";
        FutureJoin: "future_join", Each, Nanos, 20_000, "`spawn_join` from a tokio task";
        FutureSend: "future_send", Each, Nanos, 2_000_000, "one message between two tokio tasks, capacity 128";
        FuturePingpong: "future_pingpong", Each, Nanos, 300_000, "one round trip between them, capacity 1";
        BridgeSend: "bridge_send", Each, Nanos, 1_000_000, "`future_send` to a goroutine, on each kind of channel";
        BridgePingpong: "bridge_pingpong", Each, Nanos, 10_000, "`future_pingpong` with a goroutine, likewise";
    }
    BlockOn: "block_on" in "async", [Gmp, FuturesLite] {
        BlockOnReady: "block_on_ready", One, Nanos, 20_000_000, "one `block_on` of a future that is ready";
        BlockOnYield: "block_on_yield", One, Nanos, 3_000_000, "the same of one that first wakes itself";
        BlockOnPingpong: "block_on_pingpong", Each, Nanos, 30_000, "a round trip over async-channel, in `block_on`";
        BlockOnThreads: "block_on_threads", Unused, Nanos, 10_000, "the same with gmp too on plain threads";
    }
    Crowds: "crowds" in "intercept", [Gmp] {
        CrowdMutex: "crowd_mutex", Each, Threads, 10_000, "the most threads while 10,000 tasks wait for std's `Mutex`";
        CrowdRwLock: "crowd_rwlock", Each, Threads, 10_000, "the same for `RwLock`";
        CrowdCondvar: "crowd_condvar", Each, Threads, 10_000, "the same for `Condvar`";
        CrowdBarrier: "crowd_barrier", Each, Threads, 10_000, "the same for `Barrier`";
        CrowdOnce: "crowd_once", Each, Threads, 10_000, "the same for `Once`";
        CrowdOnceLock: "crowd_once_lock", Each, Threads, 10_000, "the same for `OnceLock`";
        CrowdLazyLock: "crowd_lazy_lock", Each, Threads, 10_000, "the same for `LazyLock`";
        CrowdReceive: "crowd_receive", Each, Threads, 10_000, "the same for `mpsc`'s `recv`";
        CrowdSend: "crowd_send", Each, Threads, 10_000, "the same for `mpsc`'s `send`";
        CrowdPark: "crowd_park", Each, Threads, 10_000, "the same for `thread::park`";
        CrowdSleep: "crowd_sleep", Each, Threads, 10_000, "the same for `thread::sleep`";
        CrowdParkingLot: "crowd_parking_lot", Each, Threads, 10_000, "the same for parking_lot's locks";
        CrowdCrossbeam: "crowd_crossbeam", Each, Threads, 10_000, "the same for crossbeam-channel's `select!`";
        CrowdTcp: "crowd_tcp", Each, Threads, 10_000, "the same for a TCP read";
        CrowdAccept: "crowd_accept", Each, Threads, 10_000, "the same for `accept`";
        CrowdUdp: "crowd_udp", Each, Threads, 10_000, "the same for a UDP receive";
        CrowdUnix: "crowd_unix", Each, Threads, 10_000, "the same for a Unix socket's read";
        CrowdPipe: "crowd_pipe", Each, Threads, 10_000, "the same for a pipe's read";
        CrowdStdin: "crowd_stdin", Each, Threads, 10_000, "the same for standard input";
        CrowdStdout: "crowd_stdout", Each, Threads, 10_000, "the same for standard output, a full pipe";
        CrowdOutput: "crowd_output", Each, Threads, 500, "the same for `Command::output`, with 500";
        CrowdChild: "crowd_child", Each, Threads, 500, "the same for `Child::wait`, with 500";
        CrowdPoll: "crowd_poll", Each, Threads, 10_000, "the same for `poll`";
        CrowdEpoll: "crowd_epoll", Each, Threads, 10_000, "the same for `epoll_wait`";
        CrowdTokio: "crowd_tokio", Each, Threads, 4_000, "the same for a tokio runtime each, with 4,000";
    }
    StdSockets: "std_sockets" in "intercept", [Gmp, Std] {
        StdEcho: "std_echo", Each, Nanos, 50_000, "`echo` over `std::net`; brings `echo`";
        StdEcho5000: "std_echo_5000", Each, Nanos, 100_000, "the same with 5,000 connections, and starting their tasks";
        Echo5000: "echo_5000", Each, Nanos, 100_000, "that over `gmp::net`";
    }
    StdWaits: "std_waits" in "intercept", [Gmp, Go, Std] {
        StdPingpong: "std_pingpong", Each, Nanos, 500_000, "one round trip over two of std's channels, or of Go's";
        StdCondvar: "std_condvar", Each, Nanos, 500_000, "one round trip over std's `Condvar`, or Go's `sync.Cond`";
    }
    Deadline: "deadline" in "intercept", [Gmp] {
        UreqDeadline: "ureq_deadline", Each, Millis, 5_000, "5,000 unanswered calls with ureq, under a deadline of 1 s";
    }
    PlainCalls: "plain_calls" in "intercept", [Gmp] {
        PlainPipe: "plain_pipe", Unused, Nanos, 300_000, "a plain thread's write and read of a pipe, for --against";
        PlainTcp: "plain_tcp", Unused, Nanos, 50_000, "the same of a TCP connection";
        PlainWake: "plain_wake", Unused, Nanos, 1_000_000, "its `notify_one` on a `Condvar` for which nobody waits";
        PlainCondvar: "plain_condvar", Unused, Nanos, 30_000, "`std_condvar` between two plain threads on one CPU";
    }
    Sockets: "sockets" in "net", [Gmp, Go, Tokio, May] {
        Echo: "echo", Each, Nanos, 50_000, "one 64-byte round trip, 50 loopback connections, both ends in the process";
    }
    ThreadSockets: "thread_sockets" in "net", [Gmp, Std] {
        ThreadsEcho: "threads_echo", Unused, Nanos, 30_000, "`echo` with a plain thread at each end";
    }
    Http: "http" in "net", [Gmp, Go, Hyper] {
        HttpRate: "http_rate", Each, PerSecond, 2, "requests a second under wrk, 64 connections; the size is seconds";
        HttpP99: "http_p99", Each, MicrosLate, 2, "their p99 latency, in runs of its own";
        HttpCrowdRate: "http_crowd_rate", Each, PerSecond, 2, "`http_rate` with 5,000 connections";
        HttpCrowdP99: "http_crowd_p99", Each, MicrosLate, 2, "`http_p99` likewise";
        HttpIdleBytes: "http_idle_bytes", One, Bytes, 5_000, "the memory of an idle connection that has had a request";
    }
    HttpBlocking: "http_blocking" in "net", [Gmp, Go, Axum] {
        HttpQueryRate: "http_query_rate", Each, PerSecond, 3, "`http_crowd_rate` where a handler blocks on a 5 ms call";
    }
}
