// Sums the squares from 1 to 1000, with a hundred slow workers.

fn worker(jobs, results) {
    loop {
        let n = jobs.recv();
        if n == () { return; }
        sleep(0.001);
        results.send(n * n);
    }
}

let jobs = chan(0);
let results = chan(0);
for i in 0..100 {
    start(|| worker(jobs, results));
}
start(|| {
    for n in 1..=1000 { jobs.send(n); }
    jobs.close();
});

let sum = 0;
for i in 0..1000 { sum += results.recv(); }
print(sum);
