# Only computes: the Collatz steps of all numbers from 1 to N, shared among some workers.
# The arguments are N, the number of workers and, for the benchmark, the total to check in silence.

fn next(n) {
    if n % 2 == 0 { return n / 2 }
    return 3 * n + 1
}

fn steps(n) {
    let count = 0
    while n != 1 {
        n = next(n)
        count += 1
    }
    return count
}

fn worker(jobs, totals) {
    let total = 0
    for first in jobs {
        for n in first..first + batch {
            if n <= limit { total += steps(n) }
        }
    }
    totals <- total
}

fn argument(index, otherwise) {
    if index < len(args()) { return int(args()[index]) }
    return otherwise
}

let limit = argument(0, 100_000)
let workers = argument(1, 8)
let expected = argument(2, nil)
let batch = 100

let batches = (limit + batch - 1) / batch
let jobs = chan(batches)
for i in 0..batches { jobs <- 1 + i * batch }
close(jobs)

let totals = chan()
for _ in 0..workers { go worker(jobs, totals) }
let total = 0
for _ in 0..workers { total += <-totals }

if expected == nil {
    print(total)
} else if total != expected {
    error("the total is", total, "and not", expected)
}
