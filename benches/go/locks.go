package main

import "sync"

func rwlock(size, writePeriod int) {
	var lock sync.RWMutex
	value, each := 1, size / *lockers
	read := func(times int) {
		for range times {
			lock.RLock()
			check(value != 0)
			lock.RUnlock()
		}
	}
	spawnEach(*lockers, func(int) {
		for range each / writePeriod {
			read(writePeriod - 1)
			lock.Lock()
			value++
			lock.Unlock()
		}
		read(each % writePeriod)
	})
	check(value == 1+each/writePeriod**lockers)
}

func barrier(size, tasks int) {
	var lock sync.Mutex
	arrivals, allThere := 0, sync.NewCond(&lock)
	spawnEach(tasks, func(int) {
		for round := 1; round <= size/tasks; round++ {
			lock.Lock()
			arrivals++
			if arrivals == round*tasks {
				allThere.Broadcast()
			}
			for arrivals < round*tasks {
				allThere.Wait()
			}
			lock.Unlock()
		}
	})
	check(arrivals == size)
}

// turns passes a turn back and forth between two goroutines.
func turns(size int) {
	var lock sync.Mutex
	turn, passed := 0, sync.NewCond(&lock)
	spawnEach(2, func(own int) {
		for range size {
			lock.Lock()
			for turn%2 != own {
				passed.Wait()
			}
			turn++
			lock.Unlock()
			passed.Signal()
		}
	})
	check(turn == 2*size)
}
