//! Where the notes are kept: in memory, or in Redis through its ordinary blocking driver and a pool.

use gmp::sync::{Mutex, Semaphore};
use gmp::{Context, time};
use r2d2::{ManageConnection, Pool};
use redis::{Commands, Connection, RedisError, RedisResult};
use serde::Serialize;
use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

pub type StoreError = Box<dyn Error + Send + Sync>;

#[derive(Serialize)]
pub struct Note {
    pub id: u64,
    pub text: String,
}

pub trait Store: Send + Sync {
    /// Returns the new note's id.
    fn add(&self, context: &Context, text: &str) -> Result<u64, StoreError>;
    fn get(&self, context: &Context, id: u64) -> Result<Option<String>, StoreError>;
    /// Returns whether there was such a note.
    fn remove(&self, context: &Context, id: u64) -> Result<bool, StoreError>;
    /// All notes, oldest first.
    fn list(&self, context: &Context) -> Result<Vec<Note>, StoreError>;
}

fn in_order(texts: BTreeMap<u64, String>) -> Vec<Note> {
    texts.into_iter().map(|(id, text)| Note { id, text }).collect()
}

#[derive(Default)]
pub struct Memory(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    last_id: u64,
    texts: BTreeMap<u64, String>,
}

impl Store for Memory {
    fn add(&self, _: &Context, text: &str) -> Result<u64, StoreError> {
        let notes = &mut *self.0.lock();
        notes.last_id += 1;
        notes.texts.insert(notes.last_id, text.into());
        Ok(notes.last_id)
    }

    fn get(&self, _: &Context, id: u64) -> Result<Option<String>, StoreError> {
        Ok(self.0.lock().texts.get(&id).cloned())
    }

    fn remove(&self, _: &Context, id: u64) -> Result<bool, StoreError> {
        Ok(self.0.lock().texts.remove(&id).is_some())
    }

    fn list(&self, _: &Context) -> Result<Vec<Note>, StoreError> {
        Ok(in_order(self.0.lock().texts.clone()))
    }
}

const POOL_SIZE: u32 = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The keys of a hash from ids to texts, and of the counter that gives ids out.
const NOTES: &str = "notes";
const LAST_ID: &str = "notes:last-id";

pub struct Redis {
    pool: Pool<Connector>,
    /// One for each connection. Requests queue here, because r2d2's own wait does not end when a client leaves.
    turns: Semaphore,
}

impl Redis {
    pub fn connect(url: &str) -> Result<Self, StoreError> {
        let connector = Connector(redis::Client::open(url)?);
        // The pool would go on trying until its timeout.
        connector.connect()?;
        // Under a cancelled context the pool's test would fail for every connection, and it would discard them all.
        let pool = Pool::builder().max_size(POOL_SIZE).test_on_check_out(false).build(connector)?;
        Ok(Self { pool, turns: Semaphore::new(POOL_SIZE as usize) })
    }

    /// Borrows a connection for `query`.
    fn with<T>(
        &self,
        context: &Context,
        query: impl FnOnce(&mut Connection) -> RedisResult<T>,
    ) -> Result<T, StoreError> {
        let _turn = context.acquire(&self.turns)?;
        let time_left = context.deadline().map_or(CONNECT_TIMEOUT, |deadline| deadline - time::now());
        let mut link = self.pool.get_timeout(time_left)?;
        let result = query(&mut link.connection);
        link.has_failed = result.is_err();
        Ok(result?)
    }
}

/// Makes the pool's connections. The driver's own manager would keep one whose query a deadline has cut off.
struct Connector(redis::Client);

struct Link {
    connection: Connection,
    has_failed: bool,
}

impl ManageConnection for Connector {
    type Connection = Link;
    type Error = RedisError;

    fn connect(&self) -> RedisResult<Link> {
        Ok(Link { connection: self.0.get_connection_with_timeout(CONNECT_TIMEOUT)?, has_failed: false })
    }

    fn is_valid(&self, link: &mut Link) -> RedisResult<()> {
        link.connection.ping()
    }

    fn has_broken(&self, link: &mut Link) -> bool {
        link.has_failed
    }
}

impl Store for Redis {
    fn add(&self, context: &Context, text: &str) -> Result<u64, StoreError> {
        self.with(context, |redis| {
            let id = redis.incr(LAST_ID, 1)?;
            redis.hset(NOTES, id, text).map(|()| id)
        })
    }

    fn get(&self, context: &Context, id: u64) -> Result<Option<String>, StoreError> {
        self.with(context, |redis| redis.hget(NOTES, id))
    }

    fn remove(&self, context: &Context, id: u64) -> Result<bool, StoreError> {
        self.with(context, |redis| redis.hdel(NOTES, id))
    }

    fn list(&self, context: &Context) -> Result<Vec<Note>, StoreError> {
        self.with(context, |redis| redis.hgetall(NOTES)).map(in_order)
    }
}
