# Sums the numbers below N (100,000 by default) with a ten-way tree of goroutines, one leaf for each number.

fn skynet(parent, first, size) {
    if size == 1 {
        parent <- first
        return
    }
    let children = chan(10)
    let started = 0
    for i in 0..10 {
        let from = size * i / 10
        let to = size * (i + 1) / 10
        if to > from {
            go skynet(children, first + from, to - from)
            started += 1
        }
    }
    let sum = 0
    for _ in 0..started { sum += <-children }
    parent <- sum
}

let leaves = 100_000
for argument in args() { leaves = int(argument) }

let root = chan()
go skynet(root, 0, leaves)
print(<-root)
