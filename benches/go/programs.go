package main

// The group programs, with the counterpart of src/programs.rs.

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type token struct {
	random   uint64
	hopsLeft int
}

func actors(size int) {
	mailboxes, finished := make([]chan token, *actorCount), make(chan uint64, *tokens)
	forward := func(held token) {
		if held.hopsLeft == 0 {
			finished <- held.random
			return
		}
		random := xorshift(held.random, 1)
		mailboxes[random%uint64(len(mailboxes))] <- token{random, held.hopsLeft - 1}
	}
	for index := range mailboxes {
		inbox := make(chan token, *mailboxCapacity)
		mailboxes[index] = inbox
		go func() {
			for held := range inbox {
				forward(held)
			}
		}()
	}
	for index := range *tokens {
		forward(token{uint64(index) + 1, size / *tokens})
	}
	var xor uint64
	for range *tokens {
		xor ^= <-finished
	}
	checkXorshifted(xor, *tokens, size / *tokens)
}

func pubsub(size int) {
	var running sync.WaitGroup
	var total atomic.Int64
	running.Add(*subscribers)
	subscriptions := make([]chan int, *subscribers)
	for index := range subscriptions {
		subscription := make(chan int, *subscriptionCapacity)
		subscriptions[index] = subscription
		go func() {
			sum := 0
			for round := range subscription {
				sum += round
			}
			total.Add(int64(sum))
			running.Done()
		}()
	}
	for round := range size / *subscribers {
		for _, subscription := range subscriptions {
			subscription <- round
		}
	}
	for _, subscription := range subscriptions {
		close(subscription)
	}
	running.Wait()
	checkSum(int(total.Load()), size, *subscribers)
}

func requests(size int) {
	var total atomic.Int64
	spawnEach(*clients, func(int) {
		sum := 0
		for number := range size / *clients {
			sum += request(number)
		}
		total.Add(int64(sum))
	})
	checkSum(int(total.Load()), size**requestChildren, *clients**requestChildren)
}

// request gives the sum of the children's answers, each of which is number.
func request(number int) (sum int) {
	ctx, cancel := context.WithTimeout(context.Background(), *replyTimeout)
	defer cancel()
	answers := make(chan int, *requestChildren)
	child := func() {
		time.Sleep(*nap)
		answers <- number
	}
	for range *requestChildren {
		go child()
	}
	for range *requestChildren {
		select {
		case answer := <-answers:
			sum += answer
		case <-ctx.Done():
			panic("the request timed out")
		}
	}
	return sum
}

func pool(size int) {
	jobs, answers := make(chan int, *poolCapacity), make(chan uint64, *poolCapacity)
	go func() {
		spawnEach(*poolWorkers, func(int) {
			for index := range jobs {
				answers <- xorshift(uint64(index)+1, *poolRounds)
			}
		})
		close(answers)
	}()
	go func() {
		countInto(jobs, size)
		close(jobs)
	}()
	var xor uint64
	for x := range answers {
		xor ^= x
	}
	checkXorshifted(xor, size, *poolRounds)
}

func sieve(size int) {
	head := make(chan uint64)
	go func() {
		for n := uint64(2); ; n++ {
			head <- n
		}
	}()
	tail, primes := head, make([]uint64, size)
	for index := range primes {
		prime, in, out := <-tail, tail, make(chan uint64)
		go func() {
			for n := range in {
				if n%prime != 0 {
					out <- n
				}
			}
		}()
		primes[index], tail = prime, out
	}
	checkPrimes(primes)
}

func checkPrimes(primes []uint64) {
	for n := uint64(2); len(primes) > 0; n++ {
		divisor := uint64(2)
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			check(primes[0] == n)
			primes = primes[1:]
		}
	}
}

func cache(size int) {
	var counter struct {
		sync.Mutex
		value int
	}
	each, results := size / *cacheTasks, make([]uint64, *cacheTasks)
	spawnEach(*cacheTasks, func(index int) {
		var xor uint64
		for n := range each {
			xor ^= xorshift(uint64(index*each+n+1), *cacheRounds)
			counter.Lock()
			counter.value++
			counter.Unlock()
		}
		results[index] = xor
	})
	checkXorshifted(xorOf(results), size, *cacheRounds)
	check(counter.value == size)
}

func burst(size int) {
	var unstarted, running sync.WaitGroup
	unstarted.Add(size)
	running.Add(size)
	gate := make(chan struct{})
	task := func() {
		unstarted.Done()
		<-gate
		running.Done()
	}
	for range size {
		go task()
	}
	unstarted.Wait()
	close(gate)
	running.Wait()
}

func tickers(size int) {
	count := *tickerCount
	spawnEach(count, func(index int) {
		start := time.Now()
		period := *tickerPeriod + *tickerPeriod/2*time.Duration(index*7919%count)/time.Duration(count)
		for range size / count {
			time.Sleep(period)
		}
		check(time.Since(start) >= period*time.Duration(size/count))
	})
}

func lines(size int) {
	formatted, capitalised := make(chan string, *linesCapacity), make(chan string, *linesCapacity)
	go func() {
		for number := range size {
			// This is faster than fmt.Sprintf.
			formatted <- "line " + strconv.Itoa(number) + " of text"
		}
		close(formatted)
	}()
	go func() {
		for line := range formatted {
			capitalised <- strings.ToUpper(line)
		}
		close(capitalised)
	}()
	count := 0
	for line := range capitalised {
		for word := range strings.SplitSeq(line, " ") {
			if word == "TEXT" {
				count++
			}
		}
	}
	check(count == size)
}
