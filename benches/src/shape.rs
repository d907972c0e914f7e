//! The constants that give the workloads their shape. The Go program is told them by its flags.

use std::time::Duration;

/// Children of each inner node in `skynet` and the trees of contexts, and tasks in each `scope`.
pub const BRANCHES: u64 = 10;
/// Tasks in `yield` and `slice`.
pub const YIELDERS: u64 = 100;
/// How long `timeout` and `requests` would wait for a reply.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// Tasks in `ring`, the one that counts the laps included.
pub const RING_TASKS: u64 = 500;
/// Senders in `mpmc` and `unbounded`, and receivers in `mpmc`.
pub const MPMC_PAIRS: u64 = 4;
/// Capacity of a channel that carries a stream of messages.
pub const STREAM_CAPACITY: usize = 128;
/// Channels in `select`, each with one sender. Every `select` statement spells out this many cases.
pub const SELECT_CHANNELS: u64 = 4;
/// Capacity of each channel in `select`.
pub const SELECT_CAPACITY: usize = 16;
/// Tasks in `mutex` and the `rwlock` workloads.
pub const LOCKERS: u64 = 8;
/// Rounds of [`crate::tasks::crunch`]: about 44 µs on an AMD EPYC.
pub const CRUNCH_ROUNDS: u64 = 31_000;
/// The sleep whose lateness `late_idle` and `late_hogs` measure.
pub const NAP: Duration = Duration::from_millis(1);
/// The percentile of lateness that they report.
pub const LATENESS_PERCENTILE: usize = 99;
/// Spinning tasks in `late_hogs`.
pub const HOGS: u64 = 4;
/// `quicksort` forks for slices longer than this.
pub const SORT_CUTOFF: usize = 1000;
/// Rounds of arithmetic in the smallest tasks of `uneven`: about 1 µs.
pub const UNEVEN_ROUNDS: u64 = 700;
/// How often that is doubled for the largest.
pub const UNEVEN_DOUBLINGS: u32 = 10;
/// Workers in `fan_in`.
pub const FAN_WORKERS: u64 = 1000;
/// Reads for each write in `rwlock_mixed`, the write included.
pub const WRITE_PERIOD: u64 = 100;
/// Tasks in `condvar_100` and the `blocking` workloads.
pub const CROWD: u64 = 100;
/// The earliest deadline of the timers that never fire.
pub const FAR_OFF: Duration = Duration::from_secs(600);
/// Between the deadlines of neighbouring timers.
pub const TIMER_GAP: Duration = Duration::from_nanos(500);
/// Between messages in the `trickle` workloads.
pub const TRICKLE_PERIOD: Duration = Duration::from_millis(1);
/// Connections in the `echo` workloads.
pub const CONNECTIONS: u64 = 50;
/// Bytes in each of their messages.
pub const ECHO_BYTES: usize = 64;
/// Connections that wrk keeps open in the `http` workloads.
pub const HTTP_CONNECTIONS: u64 = 64;
/// The same in those with a crowd.
pub const HTTP_CROWD: u64 = 5_000;
/// Runnable tasks of normal priority in the `late_high` workloads.
pub const BUSY_TASKS: u64 = 10_000;
/// How long each of them works between yields.
pub const BUSY_SPELL: Duration = Duration::from_micros(50);

/// Tasks in `actors`.
pub const ACTORS: u64 = 50_000;
/// Capacity of the channel of each of them.
pub const MAILBOX_CAPACITY: usize = 8;
/// Tokens that they pass around.
pub const TOKENS: u64 = 500;
/// Subscribers in `pubsub`.
pub const SUBSCRIBERS: u64 = 10_000;
/// Capacity of the channel of each of them.
pub const SUBSCRIPTION_CAPACITY: usize = 16;
/// Tasks in `requests`, each of which has one request under way at a time.
pub const CLIENTS: u64 = 2000;
/// Children of each request, which each sleep for [`NAP`].
pub const REQUEST_CHILDREN: u64 = 3;
/// Workers in `pool`.
pub const POOL_WORKERS: u64 = 8;
/// Capacity of the channels before and behind them.
pub const POOL_CAPACITY: usize = 64;
/// Rounds of arithmetic in each of their jobs: about 0.8 µs.
pub const POOL_ROUNDS: u64 = 550;
/// Tasks in `cache`.
pub const CACHE_TASKS: u64 = 64;
/// Rounds of arithmetic before each of their increments: about 220 ns.
pub const CACHE_ROUNDS: u64 = 155;
/// Tasks in `tickers`.
pub const TICKERS: u64 = 20_000;
/// The shortest of their periods. The longest is half as long again.
pub const TICKER_PERIOD: Duration = Duration::from_millis(20);
/// Capacity of the channels in `lines`.
pub const LINES_CAPACITY: usize = 256;

/// Clients of `proxy`. For each of them it has one connection in and one out.
pub const PROXY_CLIENTS: u64 = 2500;
/// Rooms in `chat`.
pub const ROOMS: u64 = 100;
/// Members of each room.
pub const ROOM_MEMBERS: u64 = 100;
/// Workers in `crawler`.
pub const CRAWLERS: u64 = 100;
/// Links on each of its pages.
pub const LINKS: u64 = 4;
/// Bytes in each page.
pub const PAGE_BYTES: usize = 2048;
/// Sessions in `sessions`.
pub const SESSIONS: u64 = 20_000;
/// Tasks that call them.
pub const CALLERS: u64 = 100;

/// How long a run of the set `fairness` may take at the usual size. Go needs 2 s for `spinners`.
pub const FAIRNESS_LIMIT: Duration = Duration::from_secs(5);
/// How long `locked_send_threads` counts threads at most.
pub const THREAD_WATCH: Duration = Duration::from_secs(2);
/// Busy tasks for each P in the `pair_4` workloads and in `high_lock`.
pub const BUSY_FOR_EACH_P: u64 = 4;
/// Rounds of arithmetic between their checkpoints: about 1 µs.
pub const BUSY_ROUNDS: u64 = 700;
/// Rounds of arithmetic in each job of `late_jobs`: about 20 ms.
pub const JOB_ROUNDS: u64 = 14_000_000;
/// Messages from most senders in the `locked_send` workloads.
pub const FEW_MESSAGES: u64 = 20;
/// Messages from the others, which are enough to use up several time slices even when nobody contends.
pub const MANY_MESSAGES: u64 = 2_000_000;
/// One sender in this many is of the second kind.
pub const LONG_SENDER_PERIOD: u64 = 25_000;
