package main

// The counterpart of src/tasks.rs, which explains the arithmetic and its check.

import "sync/atomic"

func crunch(x uint64) uint64 {
	return xorshift(x, *crunchRounds)
}

func xorshift(x uint64, rounds int) uint64 {
	for range rounds {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	return x
}

func check(ok bool) {
	if !ok {
		panic("wrong result")
	}
}

func checkCrunched(xor uint64, size, stages int) {
	checkXorshifted(xor, size, stages**crunchRounds)
}

func checkXorshifted(xor uint64, size, rounds int) {
	var expected uint64
	for index := range uint64(size) {
		expected ^= index + 1
	}
	check(xor == xorshift(expected, rounds))
}

func checkSum(sum, size, senders int) {
	each := size / senders
	check(sum == senders*(each*(each-1)/2))
}

var hogsStopped atomic.Bool

func hog() {
	for !hogsStopped.Load() {
	}
}
