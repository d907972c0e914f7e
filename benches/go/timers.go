package main

import (
	"context"
	"sync"
	"time"
)

func timerOffset(index, size int) time.Duration {
	return *timerGap * time.Duration(index*7919%size)
}

func farTimers(size int) []*time.Timer {
	timers := make([]*time.Timer, size)
	for index := range timers {
		timers[index] = time.AfterFunc(*farOff+timerOffset(index, size), func() {})
	}
	return timers
}

func stopTimers(timers []*time.Timer) {
	for _, timer := range timers {
		check(timer.Stop())
	}
}

func fireTimers(size int) {
	var unfired sync.WaitGroup
	unfired.Add(size)
	done := unfired.Done
	for index := range size {
		time.AfterFunc(*timerGap*time.Duration(size)+timerOffset(index, size), done)
	}
	unfired.Wait()
}

func timeoutCrowded(size int) (float64, bool) {
	defer stopTimers(farTimers(size))
	return timed(timeout)(size)
}

// contexts gives the figures for making the tree and for cancelling it.
func contexts(size int) (made, cancelled float64) {
	tree, cancels := make([]context.Context, size), make([]context.CancelFunc, size)
	made, _ = timed(func(int) {
		tree[0], cancels[0] = context.WithCancel(context.Background())
		for index := range size - 1 {
			tree[index+1], cancels[index+1] = context.WithCancel(tree[index / *branches])
		}
	})(size)
	cancelled, _ = timed(func(int) { cancels[0]() })(size)
	for _, node := range tree {
		check(node.Err() != nil)
	}
	return made, cancelled
}
