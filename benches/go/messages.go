package main

import (
	"reflect"
	"time"
)

func message256(size int) { large[[32]int](size) }

func message4k(size int) { large[[512]int](size) }

func large[Message [32]int | [512]int](size int) {
	messages := make(chan Message, *streamCapacity)
	go func() {
		var message Message
		for n := range size {
			message[len(message)-1] = n
			messages <- message
		}
	}()
	sum := 0
	for range size {
		message := <-messages
		sum += message[len(message)-1]
	}
	checkSum(sum, size, 1)
}

func sumOf(in <-chan int, count int) (sum int) {
	for range count {
		sum += <-in
	}
	return sum
}

func fanIn(size int) {
	jobs, answers := make(chan int, *streamCapacity), make(chan int, *streamCapacity)
	for range *fanWorkers {
		go func() {
			for n := range jobs {
				answers <- n
			}
		}()
	}
	go countInto(jobs, size)
	checkSum(sumOf(answers, size), size, 1)
}

func selectAmong(count, size int) {
	channels, cases := make([]chan int, count), make([]reflect.SelectCase, count)
	for index := range channels {
		channels[index] = make(chan int, 1)
		cases[index] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channels[index])}
	}
	replies := make(chan int, 1)
	go func() {
		for n := range size {
			channels[n%count] <- n
			check(<-replies == n)
		}
	}()
	for n := range size {
		_, value, _ := reflect.Select(cases)
		check(int(value.Int()) == n)
		replies <- n
	}
}

func trickle(size int) {
	messages := make(chan int, *streamCapacity)
	go func() {
		start := time.Now()
		for n := range size {
			time.Sleep(*tricklePeriod*time.Duration(n+1) - time.Since(start))
			messages <- n
		}
	}()
	checkSum(sumOf(messages, size), size, 1)
}
