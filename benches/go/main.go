// This program measures one workload on Go's runtime, and prints the figure or "n/a".
// The runner builds it, and passes the constants of src/workload.rs as flags.
package main

import (
	"flag"
	"fmt"
)

var (
	operations         = flag.Int("size", 0, "operations in the run")
	branches           = flag.Int("branches", 0, "children of each inner node in skynet")
	yielders           = flag.Int("yielders", 0, "goroutines in yield")
	replyTimeout       = flag.Duration("reply-timeout", 0, "how long timeout would wait")
	ringTasks          = flag.Int("ring-tasks", 0, "goroutines in ring")
	mpmcPairs          = flag.Int("mpmc-pairs", 0, "senders in mpmc, and as many receivers")
	streamCapacity     = flag.Int("stream-capacity", 0, "capacity of the channel in mpmc")
	selectCapacity     = flag.Int("select-capacity", 0, "capacity of each channel in select")
	lockers            = flag.Int("lockers", 0, "goroutines in mutex")
	crunchRounds       = flag.Int("crunch-rounds", 0, "rounds of arithmetic in fanout and pipeline")
	nap                = flag.Duration("nap", 0, "the sleep whose lateness is measured")
	latenessPercentile = flag.Int("lateness-percentile", 0, "the percentile of lateness to report")
	hogs               = flag.Int("hogs", 0, "spinning goroutines in late_hogs")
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
}

func main() {
	flag.Parse()
	if measure, known := workloads[flag.Arg(0)]; known {
		if figure, taken := measure(*operations); taken {
			fmt.Println(figure)
			return
		}
	}
	fmt.Println("n/a")
}
