//! A P's timers, under a lock, so that any thread can cancel one or run those that are due.
//!
//! Each timer has a *slot* in an array, which holds all that is needed to order and fire it. The [`Timer`] itself
//! mostly lies on its goroutine's stack, which is out of the cache, and only remembers the slot. A timer is removed when
//! it is cancelled. A timeout that does not fire therefore leaves nothing behind, and no slot points at a waiter that
//! has gone.
//!
//! Timers for the same time may form a *group*: a circular list of slots, oldest first. Only the first of each group is
//! in the four-ary heap that orders them, so the others come and go in constant time. While there are many timers, one
//! that has some slack is put off to a round time, where it finds a group. A thread then wakes once for them all.

use crate::sys::cache;
use crate::sys::parking::{LOCK, NoPark};
use crate::sys::spin_lock::SpinLock;
use crate::sys::sync::{AtomicU64, Ordering::Relaxed};
use crate::sys::time::Time;
use std::cell::Cell;
use std::ptr::NonNull;
use std::time::Duration;

const ARITY: usize = 4;
/// In place of the index of a slot, or of a place in the heap.
const NONE: u32 = u32::MAX;
/// While there are fewer timers than this, none is put off.
const CROWD: usize = 64;
/// How many groups can be found by their time.
const KNOWN_GROUPS: usize = 1024;
/// The most timers to [look ahead](Timers::look_ahead) at once.
pub const STRIDE: usize = 32;
/// So many slots are kept however few are in use.
const KEPT_SLOTS: usize = 1 << 14;

pub struct Timer<T> {
    /// The slot that it had last, which may be another timer's by now. Under the lock.
    slot: Cell<u32>,
    pub target: T,
}

impl<T> Timer<T> {
    pub fn new(target: T) -> Self {
        Self { slot: Cell::new(NONE), target }
    }
}

pub struct Timers<T> {
    /// The time of the first group, for those who only look. Written under the lock.
    earliest: AtomicU64,
    table: SpinLock<Table<T>>,
}

struct Table<T> {
    /// The time and the first slot of each group.
    heap: Vec<(Time, u32)>,
    slots: Vec<Slot<T>>,
    /// The first free slot. The others follow by `next`.
    free: u32,
    count: usize,
    /// By a hash of a time. Empty until there is a crowd.
    groups: Vec<KnownGroup>,
}

/// Slots that have been in a group, and may be in any other by now.
#[derive(Clone, Copy)]
struct KnownGroup {
    first: u32,
    /// The slot that joined `STRIDE` before the last, or the first while the group is younger than that.
    trailing: u32,
    joined: u32,
}

#[derive(Clone, Copy)]
struct Slot<T> {
    /// `None` if the slot is free.
    timer: Option<NonNull<Timer<T>>>,
    target: T,
    /// Where it is in the heap, if it is the first of a group.
    place: u32,
    previous: u32,
    next: u32,
    /// The slot that joined its group `STRIDE` later, if any. It is only fetched, to save a cache miss at each `next`.
    ahead: u32,
}

// SAFETY: the timers are reached only under the lock, and their targets only by shared reference.
unsafe impl<T: Sync> Send for Table<T> {}

impl<T: Copy> Timers<T> {
    pub fn new() -> Self {
        let table = Table { heap: Vec::new(), slots: Vec::new(), free: NONE, count: 0, groups: Vec::new() };
        Self { earliest: AtomicU64::new(Time::NEVER.0), table: SpinLock::new(table) }
    }

    #[inline]
    pub fn earliest(&self) -> Time {
        Time(self.earliest.load(Relaxed))
    }

    /// Sets a timer for `when`, or for up to `slack()` later.
    ///
    /// # Safety
    /// The timer is in no heap, and stays where it is until `remove` has returned, or `expire` has shown its target to
    /// the callback and that has returned.
    #[inline]
    pub unsafe fn insert(&self, when: Time, slack: impl FnOnce() -> Duration, timer: &Timer<T>) {
        let mut table = self.table.lock();
        let slot = table.take_slot(timer);
        match if table.count < CROWD { None } else { slack().as_nanos().checked_ilog2() } {
            Some(power) => table.join_group(when, power, slot),
            None => table.begin_group(when, slot),
        }
        self.publish(&table);
    }

    /// # Safety
    /// The timer is in this heap or in none.
    #[inline(never)]
    pub unsafe fn remove(&self, timer: &Timer<T>) {
        let mut table = self.table.lock();
        let index = timer.slot.get();
        if table.slots.get(index as usize).is_some_and(|slot| slot.timer == Some(timer.into())) {
            table.remove(index);
            self.publish(&table);
        }
    }

    /// Removes the earliest timer if it is due, and calls `fire` on it under the lock.
    #[inline]
    pub fn expire<R>(&self, now: Time, fire: impl FnOnce(&T) -> R) -> Option<R> {
        if self.earliest() > now {
            return None;
        }
        let mut table = self.table.lock();
        let first = table.first_due(now)?;
        let target = table.slot(first).target;
        table.remove(first);
        self.publish(&table);
        Some(fire(&target))
    }

    /// If the earliest group is due, fills the start of `views` from its first timers, under the lock. Returns that part.
    pub fn look_ahead<'a, V>(&self, now: Time, views: &'a mut [V], view: impl Fn(&T) -> V) -> &'a [V] {
        let table = self.table.lock();
        let Some(first) = table.first_due(now) else { return &[] };
        let (mut index, mut count) = (first, 0);
        while count < views.len() && (count == 0 || index != first) {
            let slot = &table.slots[index as usize];
            (views[count], index) = (view(&slot.target), slot.next);
            if let Some(ahead) = table.slots.get(slot.ahead as usize) {
                cache::prefetch(std::ptr::from_ref(ahead).addr());
            }
            count += 1;
        }
        &views[..count]
    }

    #[inline]
    fn publish(&self, table: &Table<T>) {
        self.earliest.store(table.heap.first().map_or(Time::NEVER, |top| top.0).0, Relaxed);
    }
}

impl<T: Copy> Table<T> {
    #[inline(always)]
    fn slot(&mut self, index: u32) -> &mut Slot<T> {
        &mut self.slots[index as usize]
    }

    #[inline]
    fn first_due(&self, now: Time) -> Option<u32> {
        self.heap.first().filter(|(when, _)| *when <= now).map(|&(_, slot)| slot)
    }

    /// Gives the timer a slot that is a list by itself, and is not in the heap.
    #[inline(always)]
    fn take_slot(&mut self, timer: &Timer<T>) -> u32 {
        if self.free == NONE {
            self.add_slot(timer.target);
        }
        let index = self.free;
        let taken = Slot {
            timer: Some(timer.into()),
            target: timer.target,
            place: NONE,
            previous: index,
            next: index,
            ahead: NONE,
        };
        self.free = std::mem::replace(self.slot(index), taken).next;
        self.count += 1;
        timer.slot.set(index);
        index
    }

    /// Makes every allocation that one more timer may need. The allocator must not park under the lock.
    #[cold]
    fn add_slot(&mut self, target: T) {
        let _no_park = NoPark::<LOCK>::new();
        self.free = u32::try_from(self.slots.len()).expect("fewer timers than a process could hold");
        self.slots.push(Slot { timer: None, target, place: NONE, previous: NONE, next: NONE, ahead: NONE });
        self.heap.reserve(self.slots.len() - self.heap.len());
        if self.slots.len() == CROWD {
            self.groups.resize(KNOWN_GROUPS, KnownGroup { first: NONE, trailing: NONE, joined: 0 });
        }
    }

    #[inline(always)]
    fn begin_group(&mut self, when: Time, slot: u32) {
        self.heap.push((when, slot));
        self.rise(self.heap.len() - 1, (when, slot));
    }

    /// Adds the slot to a group for the next multiple of 2^`power` nanoseconds.
    fn join_group(&mut self, when: Time, power: u32, slot: u32) {
        let when = when.0.checked_next_multiple_of(1 << power).map_or(when, Time);
        let hash = (when.0 >> power) as usize % KNOWN_GROUPS;
        let known = &mut self.groups[hash];
        match self.slots.get(known.first as usize).and_then(|first| self.heap.get(first.place as usize)) {
            Some(&(time, first)) if time == when => {
                known.joined = known.joined.saturating_add(1);
                if known.joined >= STRIDE as u32
                    && let Some(trailing) = self.slots.get_mut(known.trailing as usize)
                {
                    (trailing.ahead, known.trailing) = (slot, trailing.next);
                }
                let last = self.slot(first).previous;
                self.link(last, slot);
                self.link(slot, first);
            }
            _ => {
                *known = KnownGroup { first: slot, trailing: slot, joined: 0 };
                self.begin_group(when, slot);
            }
        }
    }

    #[inline(always)]
    fn link(&mut self, earlier: u32, later: u32) {
        self.slot(earlier).next = later;
        self.slot(later).previous = earlier;
    }

    #[inline(always)]
    fn remove(&mut self, index: u32) {
        let free = std::mem::replace(&mut self.free, index);
        let slot = self.slot(index);
        let Slot { place, previous, next, .. } = *slot;
        (slot.timer, slot.place, slot.next) = (None, NONE, free);
        self.count -= 1;
        if next == index {
            self.end_group(place as usize);
        } else {
            self.link(previous, next);
            self.replace_first(place, next);
        }
        if self.slots.len() > KEPT_SLOTS && self.count < self.slots.len() / 8 {
            self.compact();
        }
    }

    /// Makes `slot` the first of the group at this place, unless that is `NONE`.
    #[inline(always)]
    fn replace_first(&mut self, place: u32, slot: u32) {
        if let Some(&(when, _)) = self.heap.get(place as usize) {
            self.put(place as usize, (when, slot));
        }
    }

    #[inline(always)]
    fn end_group(&mut self, place: usize) {
        let last = self.heap.pop().expect("the group is in the heap");
        if place < self.heap.len() {
            let leaf = self.sink_gap(place);
            self.rise(leaf, last);
        }
    }

    /// Moves a gap in the heap down to a leaf, and returns that. The entry that is to fill it is from the bottom, and
    /// mostly belongs there, so this saves a comparison at each level.
    fn sink_gap(&mut self, mut place: usize) -> usize {
        loop {
            let first = place * ARITY + 1;
            let least = match self.heap.get(first..).unwrap_or_default() {
                [] => return place,
                [a, b, c, d, ..] => {
                    // A branch here would be mispredicted half the time.
                    let (left, right) = (usize::from(b.0 < a.0), 2 + usize::from(d.0 < c.0));
                    std::hint::select_unpredictable(c.0.min(d.0) < a.0.min(b.0), right, left)
                }
                few => (0..few.len()).min_by_key(|&child| few[child].0).unwrap_or(0),
            };
            self.put(place, self.heap[first + least]);
            place = first + least;
        }
    }

    /// Puts the entry in the gap at `place`, or as far above that as it belongs.
    #[inline(always)]
    fn rise(&mut self, mut place: usize, entry: (Time, u32)) {
        while place > 0 && self.heap[(place - 1) / ARITY].0 > entry.0 {
            self.put(place, self.heap[(place - 1) / ARITY]);
            place = (place - 1) / ARITY;
        }
        self.put(place, entry);
    }

    #[inline(always)]
    fn put(&mut self, place: usize, entry: (Time, u32)) {
        self.heap[place] = entry;
        self.slot(entry.1).place = place as u32;
    }

    /// Moves the timers to the lowest slots, and gives back the memory of the rest.
    #[cold]
    fn compact(&mut self) {
        let mut gap = 0;
        for index in self.count as u32..self.slots.len() as u32 {
            let moved = *self.slot(index);
            let Some(timer) = moved.timer else { continue };
            while self.slot(gap).timer.is_some() {
                gap += 1;
            }
            *self.slot(gap) = moved;
            let [previous, next] = [moved.previous, moved.next].map(|other| if other == index { gap } else { other });
            self.link(previous, gap);
            self.link(gap, next);
            self.replace_first(moved.place, gap);
            // SAFETY: a timer that has a slot is valid.
            unsafe { timer.as_ref() }.slot.set(gap);
        }
        let _no_park = NoPark::<LOCK>::new();
        self.free = NONE;
        self.slots.truncate(self.count);
        self.slots.shrink_to_fit();
        self.heap.shrink_to(self.count);
    }
}
