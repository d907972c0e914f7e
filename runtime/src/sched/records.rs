//! Where records come from: a cache for each P, over slabs that the whole process shares, since a handle may outlive
//! its runtime. The slabs are also the only list of goroutines, so a spawn registers nothing.

use super::record::{Record, Shared};
use super::{Scheduler, current};
use crate::sys::slabs::Slabs;
use crate::sys::sync::Mutex;
use memmap2::MmapOptions;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLAB_BYTES: usize = 128 << 10;
/// How many records move between a cache and the slabs at once.
const BATCH: usize = 256;

static SLABS: Mutex<Slabs> = Mutex::new(Slabs::new(size_of::<Record>(), 8));

/// The first of `count` ids that nothing else in the process has.
pub fn new_ids(count: u64) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(count, Relaxed)
}

/// Takes at least one.
fn take(most: usize, mut each: impl FnMut(NonNull<Record>)) {
    let mut slabs = SLABS.lock();
    loop {
        let mut is_done = false;
        slabs.take(most, |slot| (each(slot.cast()), is_done = true).0);
        if is_done {
            return;
        }
        drop(slabs);
        // One call faults in all the pages for a fraction of what they would cost one by one.
        let memory = MmapOptions::new().len(SLAB_BYTES).populate().map_anon();
        let memory =
            memory.unwrap_or_else(|error| crate::sys::fatal(format_args!("no memory for goroutines: {error}")));
        slabs = SLABS.lock();
        slabs.add(memory);
    }
}

pub fn take_one() -> NonNull<Record> {
    let mut taken = None;
    take(1, |record| taken = Some(record));
    taken.expect("at least one is taken")
}

/// From the cache of the caller's P, if it has one. It holds no claim.
pub fn take_for_caller() -> NonNull<Record> {
    current::claim().map_or_else(take_one, |mut claim| claim.local().records.take())
}

pub fn give_one(record: NonNull<Record>) {
    SLABS.lock().give([record.cast()]);
}

/// The goroutines of `scheduler` that have not ended, oldest first on each P.
pub fn live(scheduler: &Scheduler) -> Vec<Shared> {
    let slabs = SLABS.lock();
    // SAFETY: every slot is a valid record, and stays mapped under the lock. Only `life` is used without a reference.
    let mut all: Vec<_> = unsafe {
        let records = slabs.slots().map(NonNull::cast::<Record>);
        records.filter(|record| record.as_ref().life.acquire_if_live()).map(|record| Shared::from_raw(record)).collect()
    };
    // Dropping a reference may need the lock.
    drop(slabs);
    all.retain(|record| record.belongs_to(scheduler));
    all.sort_unstable_by_key(|record| record.id());
    all
}

#[derive(Default)]
pub struct RecordCache(Vec<NonNull<Record>>);

impl RecordCache {
    #[inline(always)]
    pub fn take(&mut self) -> NonNull<Record> {
        self.0.pop().unwrap_or_else(|| self.refill())
    }

    #[cold]
    fn refill(&mut self) -> NonNull<Record> {
        take(BATCH, |record| self.0.push(record));
        self.take()
    }

    #[inline(always)]
    pub fn put(&mut self, record: NonNull<Record>) {
        if self.0.len() == 3 * BATCH {
            self.spill(BATCH);
        }
        self.0.push(record);
    }

    #[cold]
    fn spill(&mut self, count: usize) {
        SLABS.lock().give(self.0.drain(..count).map(NonNull::cast));
    }
}

impl Drop for RecordCache {
    fn drop(&mut self) {
        self.spill(self.0.len());
    }
}
