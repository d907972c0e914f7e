// This program measures one workload on Go's runtime, and prints the figure or "n/a".
// The runner builds it, and passes the constants of src/shape.rs as flags.
package main

import (
	"flag"
	"fmt"
	"math"
	"time"
)

var (
	operations           = flag.Int("size", 0, "operations in the run")
	branches             = flag.Int("branches", 0, "children of each inner node in skynet")
	yielders             = flag.Int("yielders", 0, "goroutines in yield")
	replyTimeout         = flag.Duration("reply-timeout", 0, "how long timeout would wait")
	ringTasks            = flag.Int("ring-tasks", 0, "goroutines in ring")
	mpmcPairs            = flag.Int("mpmc-pairs", 0, "senders in mpmc, and as many receivers")
	streamCapacity       = flag.Int("stream-capacity", 0, "capacity of the channel in mpmc")
	selectCapacity       = flag.Int("select-capacity", 0, "capacity of each channel in select")
	lockers              = flag.Int("lockers", 0, "goroutines in mutex")
	crunchRounds         = flag.Int("crunch-rounds", 0, "rounds of arithmetic in fanout and pipeline")
	nap                  = flag.Duration("nap", 0, "the sleep whose lateness is measured")
	latenessPercentile   = flag.Int("lateness-percentile", 0, "the percentile of lateness to report")
	hogs                 = flag.Int("hogs", 0, "spinning goroutines in late_hogs")
	sortCutoff           = flag.Int("sort-cutoff", 0, "quicksort forks for longer slices")
	unevenRounds         = flag.Int("uneven-rounds", 0, "rounds of arithmetic in the smallest tasks of uneven")
	unevenDoublings      = flag.Int("uneven-doublings", 0, "how often that is doubled for the largest")
	fanWorkers           = flag.Int("fan-workers", 0, "workers in fan_in")
	writePeriod          = flag.Int("write-period", 0, "operations for each write in rwlock_mixed")
	crowd                = flag.Int("crowd", 0, "goroutines in condvar_100 and the blocking workloads")
	farOff               = flag.Duration("far-off", 0, "the earliest deadline of the timers that never fire")
	timerGap             = flag.Duration("timer-gap", 0, "between the deadlines of neighbouring timers")
	tricklePeriod        = flag.Duration("trickle-period", 0, "between messages in trickle")
	connections          = flag.Int("connections", 0, "connections in echo")
	echoBytes            = flag.Int("echo-bytes", 0, "bytes in each message of echo")
	actorCount           = flag.Int("actors", 0, "goroutines in actors")
	mailboxCapacity      = flag.Int("mailbox-capacity", 0, "capacity of each actor's channel")
	tokens               = flag.Int("tokens", 0, "tokens that the actors pass around")
	subscribers          = flag.Int("subscribers", 0, "subscribers in pubsub")
	subscriptionCapacity = flag.Int("subscription-capacity", 0, "capacity of each subscriber's channel")
	clients              = flag.Int("clients", 0, "requests under way at a time")
	requestChildren      = flag.Int("request-children", 0, "children of each request")
	poolWorkers          = flag.Int("pool-workers", 0, "workers in pool")
	poolCapacity         = flag.Int("pool-capacity", 0, "capacity of the channels in pool")
	poolRounds           = flag.Int("pool-rounds", 0, "rounds of arithmetic in a job of pool")
	cacheTasks           = flag.Int("cache-tasks", 0, "goroutines in cache")
	cacheRounds          = flag.Int("cache-rounds", 0, "rounds of arithmetic before an increment")
	tickerCount          = flag.Int("tickers", 0, "goroutines in tickers")
	tickerPeriod         = flag.Duration("ticker-period", 0, "the shortest of their periods")
	linesCapacity        = flag.Int("lines-capacity", 0, "capacity of the channels in lines")
	proxyClients         = flag.Int("proxy-clients", 0, "clients of proxy")
	rooms                = flag.Int("rooms", 0, "rooms in chat")
	roomMembers          = flag.Int("room-members", 0, "members of each room")
	crawlers             = flag.Int("crawlers", 0, "workers in crawler")
	links                = flag.Int("links", 0, "links on each page")
	pageBytes            = flag.Int("page-bytes", 0, "bytes in each page")
	sessionCount         = flag.Int("sessions", 0, "sessions in sessions")
	callers              = flag.Int("callers", 0, "goroutines that call them")
	busyForEachP         = flag.Int("busy-for-each-p", 0, "busy goroutines for each P in pair_4")
	busyRounds           = flag.Int("busy-rounds", 0, "rounds of arithmetic in each turn of their loop")
	jobRounds            = flag.Int("job-rounds", 0, "rounds of arithmetic in a job of late_jobs")
	fewMessages          = flag.Int("few-messages", 0, "messages from most senders in locked_send")
	manyMessages         = flag.Int("many-messages", 0, "messages from the others")
	longSenderPeriod     = flag.Int("long-sender-period", 0, "one sender in this many sends many")
	serve                = flag.String("serve", "", "serve HTTP at this address instead of measuring")
	backend              = flag.String("backend", "", "have each HTTP request first call the server at this address")
)

// A measurement gives the figure for size operations, or false if it cannot be taken here.
type measurement func(size int) (float64, bool)

var workloads = map[string]measurement{
	"spawn":      timed(spawn),
	"spawn_join": timed(spawnJoin),
	"skynet":     timed(skynet),
	"yield":      timed(yield),
	"pingpong":   timed(func(size int) { ring(2, size) }),
	"timeout":    timed(timeout),
	"ring":       timed(func(size int) { ring(*ringTasks, size / *ringTasks) }),
	"mpmc":       timed(mpmc),
	"select":     timed(selectFour),
	"mutex":      timed(mutex),
	"fanout":     timed(fanout),
	"pipeline":   timed(pipeline),
	"syscall":    timed(syscalls),
	"park":       timed(park),
	"park_bytes": weighed(park),
	"late_idle":  func(size int) (float64, bool) { return lateness(size, 0), true },
	"late_hogs":  func(size int) (float64, bool) { return lateness(size, *hogs), true },

	"fib":             timed(func(size int) { check(fib(fibDepth(size)) == size) }),
	"quicksort":       sorting,
	"uneven":          timed(uneven),
	"scope":           timed(scopes),
	"message_256":     timed(message256),
	"message_4k":      timed(message4k),
	"fan_in":          timed(fanIn),
	"select_100":      timed(func(size int) { selectAmong(100, size) }),
	"select_1000":     timed(func(size int) { selectAmong(1000, size) }),
	"rwlock_read":     timed(func(size int) { rwlock(size, math.MaxInt) }),
	"rwlock_mixed":    timed(func(size int) { rwlock(size, *writePeriod) }),
	"condvar":         timed(func(size int) { barrier(size, 2) }),
	"condvar_100":     timed(func(size int) { barrier(size, *crowd) }),
	"timers_stop":     timed(func(size int) { stopTimers(farTimers(size)) }),
	"timers_fire":     cpuTimed(fireTimers),
	"timeout_crowded": timeoutCrowded,
	"context_tree":    func(size int) (float64, bool) { made, _ := contexts(size); return made, true },
	"context_cancel":  func(size int) (float64, bool) { _, cancelled := contexts(size); return cancelled, true },
	"blocking_short":  blocking(func() { check(getppid() >= 0) }),
	"blocking_100us":  blocking(func() { sleepInKernel(100 * time.Microsecond) }),
	"blocking_10ms":   blocking(func() { sleepInKernel(10 * time.Millisecond) }),
	"trickle":         cpuTimed(trickle),
	"locked_pingpong": timed(lockedPingpong),
	"lock_os_thread":  timed(lockOSThread),
	"echo":            echo,

	"std_pingpong": timed(func(size int) { ring(2, size) }),
	"std_condvar":  timed(turns),

	"actors":   timed(actors),
	"pubsub":   timed(pubsub),
	"requests": timed(requests),
	"pool":     timed(pool),
	"sieve":    timed(sieve),
	"cache":    timed(cache),
	"burst":    timed(burst),
	"tickers":  cpuTimed(tickers),
	"lines":    timed(lines),

	"proxy":     proxy,
	"chat":      timed(chat),
	"crawler":   timed(crawler),
	"tree_walk": timed(treeWalk),
	"sessions":  timed(sessions),

	"pair_1":              pairBesideOne,
	"pair_4":              pairBesideSeveral,
	"pair_1_unchecked":    pairBesideOne,
	"pair_4_unchecked":    pairBesideSeveral,
	"late_jobs":           lateJobs,
	"spinners":            timedWhole(spinners),
	"spinners_yield":      timedWhole(spinners),
	"locked_send":         timedWhole(lockedSend),
	"locked_send_threads": lockedSendThreads,
	"spawn_blockers":      spawnBlockers,
}

func main() {
	flag.Parse()
	if *serve != "" {
		serveHTTP(*serve)
	}
	if measure, known := workloads[flag.Arg(0)]; known {
		if figure, taken := measure(*operations); taken {
			fmt.Println(figure)
			return
		}
	}
	fmt.Println("n/a")
}
