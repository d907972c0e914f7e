package main

import "runtime"

func lockedPingpong(size int) {
	ping, pong := make(chan int), make(chan int)
	go func() {
		runtime.LockOSThread()
		for n := range ping {
			pong <- n + 1
		}
	}()
	for n := range size {
		ping <- n
		check(<-pong == n+1)
	}
}

func lockOSThread(size int) {
	for range size {
		runtime.LockOSThread()
		runtime.UnlockOSThread()
	}
}
