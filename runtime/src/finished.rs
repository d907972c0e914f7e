//! A goroutine's end as a channel.
//!
//! A task has no room for a channel, and few need one. So the channels are in a table, and a flag in the task sends
//! the goroutine here when it ends. The flag is set under the table's lock, so the goroutine then finds the entry.

use crate::chan::{self, Cancellation, Receiver};
use crate::sched::ON_WATCHED_END;
use crate::sys::spin_lock::SpinLock;
use crate::task::{Goroutine, JoinHandle};
use crate::wait;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

type Table = SpinLock<BTreeMap<usize, Receiver<()>>>;

/// The channels of goroutines that have not ended, by the address of the task. Each channel keeps its task.
fn table(task: usize) -> &'static Table {
    static TABLES: [Table; 31] = [const { SpinLock::new(BTreeMap::new()) }; _];
    &TABLES[task % TABLES.len()]
}

impl<T> JoinHandle<T> {
    /// A channel that carries nothing, and disconnects when the goroutine has ended, for [`select!`](crate::select).
    /// From then on [`join`](Self::join) does not wait. The channel goes on working after the handle is gone.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let job = gmp::spawn(|| 6 * 7);
    /// gmp::select! {
    ///     recv(job.finished()) -> _ => assert_eq!(job.join().unwrap(), 42),
    ///     default(Duration::from_secs(60)) => job.goroutine().kill(),
    /// }
    /// ```
    #[track_caller]
    pub fn finished(&self) -> Receiver<()> {
        wait::announce("asks for a goroutine's end");
        ON_WATCHED_END.get_or_init(|| disconnect);
        let goroutine = self.goroutine();
        let task = std::ptr::from_ref(&*goroutine.0).addr();
        let mut channels = table(task).lock();
        if let Some(channel) = channels.get(&task) {
            return channel.clone();
        }
        let channel = chan::closing_with(Arc::new(End(goroutine.clone())));
        // SAFETY: the table keeps the channel, and so a reference, until the goroutine tells of its end.
        if unsafe { goroutine.0.join_state() }.watch() {
            channels.insert(task, channel.clone());
        }
        channel
    }
}

fn disconnect(task: usize) {
    let channel = table(task).lock().remove(&task);
    channel.expect("a goroutine that is watched has a channel").notify_cancelled();
}

/// The channel asks the task itself, so it is disconnected from the instant at which a join can return.
struct End(Goroutine);

impl Cancellation for End {
    fn is_cancelled(&self) -> bool {
        self.0.0.has_ended()
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }
}
