package main

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// spawnEach starts count goroutines at once, and waits for them all.
func spawnEach(count int, task func(index int)) {
	var running sync.WaitGroup
	running.Add(count)
	for index := range count {
		go func() {
			task(index)
			running.Done()
		}()
	}
	running.Wait()
}

func countInto(out chan<- int, count int) {
	for n := range count {
		out <- n
	}
}

func spawn(size int) {
	var running sync.WaitGroup
	running.Add(size)
	// One function value for all spares an allocation for each.
	task := running.Done
	for range size {
		go task()
	}
	running.Wait()
}

func spawnJoin(size int) {
	value := make(chan int, 1)
	for n := range size {
		go func() { value <- n }()
		check(<-value == n)
	}
}

func skynet(size int) {
	total := make(chan int, 1)
	go skynetNode(total, 0, size)
	checkSum(<-total, size, 1)
}

func skynetNode(parent chan<- int, first, leaves int) {
	if leaves == 1 {
		parent <- first
		return
	}
	children := make(chan int, *branches)
	each := leaves / *branches
	for branch := range *branches {
		go skynetNode(children, first+branch*each, each)
	}
	sum := 0
	for range *branches {
		sum += <-children
	}
	parent <- sum
}

func yield(size int) {
	var total atomic.Int64
	spawnEach(*yielders, func(int) {
		count := 0
		for range size / *yielders {
			runtime.Gosched()
			count++
		}
		total.Add(int64(count))
	})
	check(int(total.Load()) == size)
}

// relays gives the two ends of a chain of length goroutines that each add one.
func relays(length int) (chan<- int, <-chan int) {
	head := make(chan int)
	tail := head
	for range length {
		in, out := tail, make(chan int)
		go func() {
			for n := range in {
				out <- n + 1
			}
		}()
		tail = out
	}
	return head, tail
}

func ring(tasks, laps int) {
	head, tail := relays(tasks - 1)
	for n := range laps {
		head <- n
		check(<-tail == n+tasks-1)
	}
}

func timeout(size int) {
	ping, pong := relays(1)
	// Resetting one timer is faster than time.After.
	timer := time.NewTimer(*replyTimeout)
	for n := range size {
		ping <- n
		timer.Reset(*replyTimeout)
		select {
		case reply := <-pong:
			check(reply == n+1)
		case <-timer.C:
			panic("no reply")
		}
	}
}

func mpmc(size int) {
	messages := make(chan int, *streamCapacity)
	go func() {
		spawnEach(*mpmcPairs, func(int) { countInto(messages, size / *mpmcPairs) })
		close(messages)
	}()
	var total atomic.Int64
	spawnEach(*mpmcPairs, func(int) {
		sum := 0
		for n := range messages {
			sum += n
		}
		total.Add(int64(sum))
	})
	checkSum(int(total.Load()), size, *mpmcPairs)
}

func selectFour(size int) {
	var channels [4]chan int
	for index := range channels {
		channels[index] = make(chan int, *selectCapacity)
		go countInto(channels[index], size/len(channels))
	}
	sum := 0
	for range size {
		var n int
		select {
		case n = <-channels[0]:
		case n = <-channels[1]:
		case n = <-channels[2]:
		case n = <-channels[3]:
		}
		sum += n
	}
	checkSum(sum, size, len(channels))
}

func mutex(size int) {
	var counter struct {
		sync.Mutex
		value int
	}
	spawnEach(*lockers, func(int) {
		for range size / *lockers {
			counter.Lock()
			counter.value++
			counter.Unlock()
		}
	})
	check(counter.value == size)
}

func fanout(size int) {
	crunched := make([]uint64, size)
	spawnEach(size, func(index int) { crunched[index] = crunch(uint64(index) + 1) })
	checkCrunched(xorOf(crunched), size, 1)
}

func pipeline(size int) {
	items := make(chan uint64)
	go func() {
		for index := range uint64(size) {
			items <- crunch(index + 1)
		}
		close(items)
	}()
	var xor uint64
	for x := range items {
		xor ^= crunch(x)
	}
	checkCrunched(xor, size, 2)
}

func syscalls(size int) {
	parent := os.Getppid()
	for range size {
		check(getppid() == parent)
	}
}

// Unlike os.Getppid, this tells the scheduler that the call may block.
func getppid() int {
	pid, _, _ := syscall.Syscall(syscall.SYS_GETPPID, 0, 0, 0)
	return int(pid)
}

func park(size int) {
	var unstarted sync.WaitGroup
	unstarted.Add(size)
	task := func() {
		unstarted.Done()
		select {}
	}
	for range size {
		go task()
	}
	unstarted.Wait()
}

// napLateness sleeps once, and gives the microseconds by which it overslept.
func napLateness() float64 {
	start := time.Now()
	time.Sleep(*nap)
	late := time.Since(start) - *nap
	check(late >= 0)
	return late.Seconds() * 1e6
}

func lateness(size, hogs int) float64 {
	for range hogs {
		go hog()
	}
	micros := make([]float64, size)
	for index := range micros {
		micros[index] = napLateness()
	}
	hogsStopped.Store(true)
	return percentile(micros, *latenessPercentile)
}
