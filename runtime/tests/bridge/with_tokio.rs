//! With tokio as the executor.

use crate::support::*;
use gmp::chan;
use std::process::Command;

#[test]
fn tasks_and_goroutines_work_for_each_other() {
    with_each_procs(|runtime| {
        let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
        let (tx, rx) = chan::bounded(0);
        let task = |number: u64| {
            let (handle, rx) = (tokio.handle().clone(), rx.clone());
            let goroutine = runtime.spawn(move || {
                let _tokio = handle.enter();
                gmp::block_on(tokio::time::sleep(ms(1)));
                gmp::block_on(tokio::spawn(async move { rx.recv_async().await })).unwrap().unwrap()
            });
            let tx = tx.clone();
            tokio.spawn(async move {
                tx.send_async(number).await.unwrap();
                goroutine.await.unwrap()
            })
        };
        let tasks: Vec<_> = (1..=100).map(task).collect();
        assert_eq!(tasks.into_iter().map(|task| tokio.block_on(task).unwrap()).sum::<u64>(), 5050);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_example_gets_every_reply() {
    let ended = process::run(&mut Command::new(programs::example("tokio_bridge")));
    assert_eq!(ended.assert_success().stdout, "ALONG AND FUTURES GET GOROUTINES\n");
}
