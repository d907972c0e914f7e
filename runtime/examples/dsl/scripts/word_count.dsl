# Counts the words in the given files and folders, with a pool of workers.

if len(args()) == 0 { error("name some files or folders after the script") }
let paths = []
for argument in args() { paths += list_files(argument) }

let jobs = chan()
let results = chan()

fn worker() {
    # `read_file` blocks in the kernel, and the other workers go on meanwhile.
    for path in jobs { results <- {"path": path, "words": len(words(read_file(path)))} }
}

for _ in 0..8 { go worker() }
go fn() {
    defer close(jobs)
    for path in paths { jobs <- path }
}()

let counts = {}
for _ in paths {
    let result = <-results
    counts[result["path"]] = result["words"]
}

let total = 0
for path in paths {
    print(counts[path], path)
    total += counts[path]
}
print(total, "total")
