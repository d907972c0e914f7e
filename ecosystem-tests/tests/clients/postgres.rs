//! postgres, whose every connection has a tokio runtime inside.

use crate::costs::check_clients;
use crate::crowd::Crowd;
use crate::daemons;
use crate::parking::*;
use crate::support::*;
use gmp::Context;
use postgres::error::SqlState;
use postgres::{Client, NoTls};
use std::net::SocketAddr;
use std::sync::Arc;

const WAIT: &str = "SELECT 7::int4, pg_advisory_xact_lock_shared(1)::text";

/// With `hostaddr`, tokio starts no thread to look the host up.
fn connect(server: SocketAddr) -> Client {
    let settings = format!("hostaddr={} port={} user=test dbname=postgres", server.ip(), server.port());
    Client::connect(&settings, NoTls).unwrap()
}

/// [`WAIT`] waits until the returned connection is dropped.
fn hold_lock(server: SocketAddr) -> Client {
    let mut holder = connect(server);
    holder.batch_execute("SELECT pg_advisory_lock(1)").unwrap();
    holder
}

fn wait_for_lock(client: &mut Client) -> Result<i32, postgres::Error> {
    client.query_one(WAIT, &[])?.try_get(0)
}

fn await_waiters(holder: &mut Client, count: usize) {
    let waiters = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    eventually(|| holder.query_one(waiters, &[]).unwrap().get::<_, i64>(0) == count as i64);
}

#[test]
fn postgres_parks() {
    let calls = |crowd: &mut Crowd, server| {
        let mut holder = hold_lock(server);
        crowd.gather(&Arc::new(server), |&server, _| assert_eq!(wait_for_lock(&mut connect(server)).unwrap(), 7));
        await_waiters(&mut holder, crowd.size);
    };
    check_clients(daemons::postgres, calls, 60);
}

#[test]
fn postgres_goes_on_when_it_is_stopped_unless_its_cancel_token_is_used() {
    let Some((_daemon, server)) = daemons::postgres() else { return };
    with_each_stop(move |runtime, stop| {
        let (mut holder, mut client) = (hold_lock(server), connect(server));
        let release = move || await_waiters(&mut holder, 1);
        assert_eq!(stopped(runtime, stop, move || wait_for_lock(&mut client), release).unwrap(), 7);
    });
    with_procs(2, move |runtime| {
        let ((context, cancel), mut holder) = (Context::background().with_cancel(), hold_lock(server));
        let query = runtime.spawn(move || {
            let mut client = connect(server);
            let token = client.cancel_token();
            let _watch = context.on_cancel(move || token.cancel_query(NoTls));
            assert_eq!(wait_for_lock(&mut client).unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
        });
        await_waiters(&mut holder, 1);
        cancel.cancel();
        query.join().unwrap();
    });
}
