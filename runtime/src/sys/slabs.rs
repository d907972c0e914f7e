//! Equal slots cut from large mappings, which go back to the OS as they empty.

use memmap2::MmapMut;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;

pub struct Slabs {
    stride: usize,
    /// How many wholly free slabs stay mapped, so that a load which hovers at a slab's edge does not map and unmap.
    spares: usize,
    /// By address.
    slabs: BTreeMap<usize, Slab>,
    /// The addresses of those with a free slot. Taking from the lowest lets the others drain.
    open: BTreeSet<usize>,
    empty: usize,
    capacity: usize,
}

struct Slab {
    start: NonNull<u8>,
    slots: usize,
    free: Vec<u32>,
    _memory: MmapMut,
}

// SAFETY: `start` points into the slab's own mapping, which any thread may use.
unsafe impl Send for Slab {}

impl Slabs {
    pub const fn new(stride: usize, spares: usize) -> Self {
        Self { stride, spares, slabs: BTreeMap::new(), open: BTreeSet::new(), empty: 0, capacity: 0 }
    }

    /// How many slots there are, free or not.
    #[allow(dead_code, reason = "only the native backend asks")]
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn add(&mut self, mut memory: MmapMut) {
        let slots = memory.len() / self.stride;
        let start = NonNull::new(memory.as_mut_ptr()).expect("a mapping is not at address zero");
        let free = (0..slots as u32).rev().collect();
        self.slabs.insert(start.addr().get(), Slab { start, slots, free, _memory: memory });
        self.open.insert(start.addr().get());
        self.empty += 1;
        self.capacity += slots;
    }

    /// Takes up to `most` slots of one slab, highest first; none if all slabs are full. A slot holds what it held
    /// when it was given back, or zeros.
    pub fn take(&mut self, most: usize, mut each: impl FnMut(NonNull<u8>)) {
        let Some(address) = self.open.first() else { return };
        let slab = self.slabs.get_mut(address).expect("an open slab is listed");
        self.empty -= usize::from(slab.free.len() == slab.slots);
        let rest = slab.free.len().saturating_sub(most);
        slab.free.drain(rest..).for_each(|index| each(slot(slab.start, index as usize, self.stride)));
        if rest == 0 {
            self.open.pop_first();
        }
    }

    /// Gives back slots, each taken once. Their memory may be unmapped by the time this returns.
    pub fn give(&mut self, slots: impl IntoIterator<Item = NonNull<u8>>) {
        let mut addresses = slots.into_iter().map(|slot| slot.addr().get()).peekable();
        while let Some(&first) = addresses.peek() {
            let (&start, slab) = self.slabs.range_mut(..=first).next_back().expect("the slot is from a slab");
            if slab.free.is_empty() {
                self.open.insert(start);
            }
            let extent = start..start + slab.slots * self.stride;
            assert!(extent.contains(&first), "the slot is from a slab");
            while let Some(address) = addresses.next_if(|address| extent.contains(address)) {
                slab.free.push(((address - start) / self.stride) as u32);
            }
            if slab.free.len() == slab.slots {
                if self.empty < self.spares {
                    self.empty += 1;
                } else {
                    self.capacity -= slab.slots;
                    self.open.remove(&start);
                    self.slabs.remove(&start);
                }
            }
        }
    }

    /// How far into its slot the address lies, if it is in one.
    #[allow(dead_code, reason = "only the native backend asks")]
    pub fn offset_in_slot(&self, address: usize) -> Option<usize> {
        let (start, slab) = self.slabs.range(..=address).next_back()?;
        let offset = address - start;
        (offset < slab.slots * self.stride).then_some(offset % self.stride)
    }

    /// Every slot, free or not.
    pub fn slots(&self) -> impl Iterator<Item = NonNull<u8>> {
        self.slabs.values().flat_map(|slab| (0..slab.slots).map(|index| slot(slab.start, index, self.stride)))
    }
}

fn slot(start: NonNull<u8>, index: usize, stride: usize) -> NonNull<u8> {
    start.map_addr(|address| address.saturating_add(index * stride))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_slot_is_out_twice_and_empty_slabs_are_unmapped() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut slabs = Slabs::new(512, 1);
        let mut out = Vec::new();
        for _ in 0..1000 {
            if random.u8(..5) < 3 {
                if slabs.capacity() == out.len() {
                    slabs.add(MmapMut::map_anon(4096).unwrap());
                }
                let before = out.len();
                slabs.take(random.usize(1..12), |slot| out.push(slot));
                assert!(out.len() > before);
                assert_eq!(out.iter().collect::<BTreeSet<_>>().len(), out.len());
            } else {
                random.shuffle(&mut out);
                slabs.give(out.drain(out.len().saturating_sub(random.usize(..4))..));
            }
        }
        assert!(slabs.capacity() > 80);
        slabs.give(out);
        assert_eq!(slabs.capacity(), 8);
    }
}
