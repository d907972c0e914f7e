# The first N primes (20 by default), from a chain of goroutines that each filter out the multiples of one.

fn count_from(start, output) {
    let n = start
    while true {
        output <- n
        n += 1
    }
}

fn filter(input, output, prime) {
    for n in input {
        if n % prime != 0 { output <- n }
    }
}

let wanted = 20
for argument in args() { wanted = int(argument) }

let numbers = chan()
go count_from(2, numbers)
for _ in 0..wanted {
    let prime = <-numbers
    print(prime)
    let rest = chan()
    go filter(numbers, rest, prime)
    numbers = rest
}
