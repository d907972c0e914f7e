package main

import (
	"math/bits"
	"slices"
	"sync"
)

func fibDepth(leaves int) (depth int) {
	for this, next := 1, 1; this < leaves; this, next = next, this+next {
		depth++
	}
	return depth
}

func fib(depth int) int {
	if depth < 2 {
		return 1
	}
	// One allocation for both, where a channel would be slower.
	var forked struct {
		sync.WaitGroup
		value int
	}
	forked.Add(1)
	go func() {
		forked.value = fib(depth - 1)
		forked.Done()
	}()
	value := fib(depth - 2)
	forked.Wait()
	return value + forked.value
}

func xorOf(values []uint64) (xor uint64) {
	for _, x := range values {
		xor ^= x
	}
	return xor
}

func sorting(size int) (float64, bool) {
	items := make([]uint64, size)
	for index, x := 0, uint64(1); index < size; index, x = index+1, xorshift(x, 1) {
		items[index] = x
	}
	before := xorOf(items)
	figure, taken := timed(func(int) { quicksort(items) })(size)
	check(slices.IsSorted(items) && xorOf(items) == before)
	return figure, taken
}

func quicksort(items []uint64) {
	if len(items) <= *sortCutoff {
		sortSequentially(items)
		return
	}
	low, high := partition(items)
	var forked sync.WaitGroup
	forked.Add(1)
	go func() {
		quicksort(low)
		forked.Done()
	}()
	quicksort(high)
	forked.Wait()
}

func sortSequentially(items []uint64) {
	if len(items) > 1 {
		low, high := partition(items)
		sortSequentially(low)
		sortSequentially(high)
	}
}

func partition(items []uint64) ([]uint64, []uint64) {
	pivot := items[(len(items)-1)/2]
	for low, high := 0, len(items)-1; ; low, high = low+1, high-1 {
		for items[low] < pivot {
			low++
		}
		for items[high] > pivot {
			high--
		}
		if low >= high {
			return items[:high+1], items[high+1:]
		}
		items[low], items[high] = items[high], items[low]
	}
}

func uneven(size int) {
	doublings := func(seed int) int { return min(bits.TrailingZeros(uint(seed)), *unevenDoublings) }
	values := make([]uint64, size)
	spawnEach(size, func(index int) { values[index] = xorshift(uint64(index+1), *unevenRounds<<doublings(index+1)) })

	expected := make([]uint64, *unevenDoublings+1)
	for seed := 1; seed <= size; seed++ {
		expected[doublings(seed)] ^= uint64(seed)
	}
	for doubled, seeds := range expected {
		expected[doubled] = xorshift(seeds, *unevenRounds<<doubled)
	}
	check(xorOf(values) == xorOf(expected))
}

func scopes(size int) {
	slots := make([]int, *branches)
	increment := func(index int) { slots[index]++ }
	for range size / *branches {
		spawnEach(*branches, increment)
	}
	check(slices.Min(slots) == size / *branches && slices.Max(slots) == size / *branches)
}
