package main

import (
	"syscall"
	"time"
)

func blocking(call func()) measurement {
	return timed(func(size int) {
		spawnEach(*crowd, func(int) {
			for range size / *crowd {
				call()
			}
		})
	})
}

// sleepInKernel blocks the thread. Unlike nanosleep, select is in package syscall on every Unix.
func sleepInKernel(duration time.Duration) {
	for start := time.Now(); time.Since(start) < duration; {
		left := syscall.NsecToTimeval(int64(duration - time.Since(start)))
		syscall.Select(0, nil, nil, nil, &left)
	}
}
