//! redis, alone and behind an r2d2 pool.

use crate::costs::check_clients;
use crate::crowd::Crowd;
use crate::daemons;
use crate::parking::*;
use crate::support::*;
use gmp::Context;
use gmp::net::with_context;
use r2d2::Pool;
use redis::{Client, Connection, RedisResult, cmd};
use std::net::SocketAddr;
use std::sync::Arc;

fn client(server: SocketAddr) -> Client {
    Client::open(format!("redis://{server}")).unwrap()
}

/// Waits until the list has a job.
fn take_job(connection: &mut Connection) -> RedisResult<[String; 2]> {
    cmd("BLPOP").arg("jobs").arg(0).query(connection)
}

fn add_jobs(server: SocketAddr, count: usize) {
    cmd("RPUSH").arg("jobs").arg(vec!["job"; count]).exec(&mut client(server).get_connection().unwrap()).unwrap();
}

#[test]
fn redis_parks() {
    let calls = |crowd: &mut Crowd, server| {
        crowd.gather(&Arc::new(client(server)), |client, _| {
            assert_eq!(take_job(&mut client.get_connection().unwrap()).unwrap(), ["jobs", "job"]);
        });
        add_jobs(server, crowd.size);
    };
    check_clients(daemons::redis, calls, 200);
}

#[test]
fn redis_parks_behind_a_pool_of_eight() {
    let calls = |crowd: &mut Crowd, server| {
        let pool = Pool::builder().max_size(8).connection_timeout(HANG).build(client(server)).unwrap();
        crowd.gather(&Arc::new(pool), |pool, _| {
            assert_eq!(take_job(&mut pool.get().unwrap()).unwrap(), ["jobs", "job"]);
        });
        add_jobs(server, crowd.size);
    };
    check_clients(daemons::redis, calls, 1000);
}

/// The pool has one connection and does not test it, so only the shutdown keeps the late reply from the next request.
#[test]
fn a_pooled_connection_that_was_cut_off_never_gives_its_late_reply() {
    let Some((_daemon, server)) = daemons::redis() else { return };
    with_each_stop(move |runtime, stop| {
        let pool = Pool::builder().max_size(1).test_on_check_out(false).build(client(server)).unwrap();
        let echo = || cmd("ECHO").arg("next").query::<redis::Value>(&mut pool.get().unwrap());
        let check_next_request = || {
            add_jobs(server, 1);
            // The pool may learn only from this request that the connection is broken.
            let reply = runtime.run(|| echo().or_else(|_| echo())).unwrap();
            assert_eq!(reply, redis::Value::BulkString("next".into()));
            cmd("DEL").arg("jobs").exec(&mut pool.get().unwrap()).unwrap();
        };

        let mut lent = pool.get().unwrap();
        stopped(runtime, stop, move || take_job(&mut lent), || ()).unwrap_err();
        check_next_request();

        let (context, _cancel) = Context::background().with_timeout(ms(20));
        let late = runtime.run(|| with_context(&context, || take_job(&mut pool.get().unwrap())));
        assert!(late.unwrap_err().is_timeout());
        check_next_request();
    });
}

#[test]
fn a_pool_with_default_settings_replaces_a_connection_that_was_cut_off() {
    let Some((_daemon, server)) = daemons::redis() else { return };
    with_each_stop(move |runtime, stop| {
        let pool = Pool::builder().max_size(1).build(client(server)).unwrap();
        let mut lent = pool.get().unwrap();
        stopped(runtime, stop, move || take_job(&mut lent), || ()).unwrap_err();
        assert_eq!(runtime.run(|| cmd("ECHO").arg("next").query(&mut pool.get().unwrap())), Ok("next".to_owned()));
    });
}
