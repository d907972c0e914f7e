# Dining philosophers. A fork is a channel with room for one: sending picks it up, and receiving puts it down.

let names = ["Hypatia", "Confucius", "Avicenna", "Spinoza", "Arendt"]
let meals = 10

fn put_down(fork) { <-fork }

# One who cannot get the second fork gives up the first, so the table never deadlocks.
fn try_to_eat(first, second, patience) {
    first <- true
    defer put_down(first)
    select {
        case second <- true {
            defer put_down(second)
            sleep(0.001)
            return true
        }
        timeout patience { return false }
    }
}

fn dine(seat, left, right, done) {
    let eaten = 0
    while eaten < meals {
        if try_to_eat(left, right, 0.001 * (seat + 1)) { eaten += 1 }
    }
    done <- eaten
}

let forks = []
for _ in names { push(forks, chan(1)) }

let reports = []
for seat in 0..len(names) {
    push(reports, chan())
    go dine(seat, forks[seat], forks[(seat + 1) % len(forks)], reports[seat])
}
for seat in 0..len(names) { print(names[seat], "ate", <-reports[seat], "meals") }
