package main

// The counterpart of src/measure.rs.

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// timed measures nanoseconds for each operation.
func timed(workload func(size int)) measurement {
	return func(size int) (float64, bool) {
		start := time.Now()
		workload(size)
		return float64(time.Since(start)) / float64(size), true
	}
}

// timedWhole measures milliseconds for the whole run.
func timedWhole(workload func(size int)) measurement {
	return func(size int) (float64, bool) {
		start := time.Now()
		workload(size)
		return time.Since(start).Seconds() * 1e3, true
	}
}

// cpuTimed measures nanoseconds of the whole process's CPU time for each operation.
func cpuTimed(workload func(size int)) measurement {
	return func(size int) (float64, bool) {
		before := cpuNanos()
		workload(size)
		return float64(cpuNanos()-before) / float64(size), true
	}
}

func cpuNanos() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// weighed measures bytes for each operation.
func weighed(workload func(size int)) measurement {
	return func(size int) (float64, bool) {
		before := footprint()
		workload(size)
		return float64(max(footprint()-before, 0)) / float64(size), before > 0
	}
}

// footprint is the resident memory plus the page tables, or zero without /proc.
func footprint() int {
	return (statusField("VmRSS:") + statusField("VmPTE:")) * 1024
}

// statusField is the number with that label in the process's status, or zero without /proc.
func statusField(wanted string) int {
	status, _ := os.ReadFile("/proc/self/status")
	for _, line := range strings.Split(string(status), "\n") {
		var label string
		var number int
		if _, err := fmt.Sscan(line, &label, &number); err == nil && label == wanted {
			return number
		}
	}
	return 0
}

// percentile is the least sample that percent of them do not exceed.
func percentile(samples []float64, percent int) float64 {
	slices.Sort(samples)
	return samples[(len(samples)*percent+99)/100-1]
}
