package main

// The group fairness. Go preempts a loop that calls nothing, so one form serves where gmp has two.

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// pair gives the round trips a second beside that many busy goroutines for each P. When the time is up, the pair goes
// on until every busy goroutine has had another turn.
func pair(millis, busyForEachP int) (float64, bool) {
	busy := busyForEachP * runtime.GOMAXPROCS(0)
	var unstarted sync.WaitGroup
	var rollIsCalled atomic.Bool
	var answers atomic.Int64
	compute := func() { check(xorshift(1, *busyRounds) != 0) }
	unstarted.Add(busy)
	for range busy {
		go func() {
			unstarted.Done()
			for !rollIsCalled.Load() {
				compute()
			}
			answers.Add(1)
			for {
				compute()
			}
		}()
	}
	unstarted.Wait()
	ping, pong := relays(1)
	time.AfterFunc(time.Duration(millis)*time.Millisecond, func() { rollIsCalled.Store(true) })
	start, trips := time.Now(), 0
	for answers.Load() < int64(busy) {
		ping <- trips
		trips++
		check(<-pong == trips)
	}
	return float64(trips) / time.Since(start).Seconds(), true
}

func pairBesideOne(millis int) (float64, bool) { return pair(millis, 1) }

func pairBesideSeveral(millis int) (float64, bool) { return pair(millis, *busyForEachP) }

func lateJobs(size int) (float64, bool) {
	results := make([]uint64, size*runtime.GOMAXPROCS(0))
	var finished atomic.Bool
	go func() {
		spawnEach(len(results), func(index int) { results[index] = xorshift(uint64(index)+1, *jobRounds) })
		finished.Store(true)
	}()
	var micros []float64
	for !finished.Load() {
		micros = append(micros, napLateness())
	}
	checkXorshifted(xorOf(results), len(results), *jobRounds)
	return percentile(micros, *latenessPercentile), true
}

func spinners(size int) {
	var started atomic.Int64
	spawnEach(size, func(int) {
		started.Add(1)
		for started.Load() < int64(size) {
		}
	})
}

func lockedSend(senders int) {
	messagesFrom := func(index int) int {
		if index%*longSenderPeriod == 0 {
			return *manyMessages
		}
		return *fewMessages
	}
	total := 0
	for index := range senders {
		total += messagesFrom(index)
	}
	// Go has no unbounded channel, so this one has room for everything.
	messages := make(chan int, total)
	var lock sync.Mutex
	next := 0
	for index := range senders {
		go func() {
			for range messagesFrom(index) {
				lock.Lock()
				messages <- next
				next++
				lock.Unlock()
			}
		}()
	}
	sum := 0
	for range total {
		sum += <-messages
	}
	checkSum(sum, total, 1)
}

// lockedSendThreads counts at the end, which gives the peak because Go keeps its threads.
func lockedSendThreads(senders int) (float64, bool) {
	lockedSend(senders)
	threads := statusField("Threads:")
	return float64(threads), threads > 0
}

// spawnBlockers times the loop alone. The goroutines block their threads in a read, which ends when the loop is through.
func spawnBlockers(size int) (float64, bool) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	check(err == nil)
	opener, gate := ends[0], ends[1]
	var running sync.WaitGroup
	running.Add(size)
	task := func() {
		var buffer [1]byte
		count, err := syscall.Read(gate, buffer[:])
		for err == syscall.EINTR {
			count, err = syscall.Read(gate, buffer[:])
		}
		check(count == 0 && err == nil)
		running.Done()
	}
	figure, taken := timedWhole(func(size int) {
		for range size {
			go task()
		}
	})(size)
	check(syscall.Close(opener) == nil)
	running.Wait()
	return figure, taken
}
