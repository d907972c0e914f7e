//! The parts of the set `services` that are the same on every runtime. `go/services.go` has them in Go.

use std::ops::Range;
use std::sync::Arc;

use crate::tasks::xorshift;
use crate::workload::*;

/// What a room of `chat` sends to all its members. Each post names the member who is to answer it.
pub struct Post {
    pub number: u64,
    text: String,
}

impl Post {
    pub fn new(number: u64) -> Arc<Self> {
        Arc::new(Self { number, text: format!("post {number}") })
    }

    pub fn answer_from(&self, member: u64) -> Option<Arc<Self>> {
        assert!(self.text.starts_with("post"));
        (self.number * 7919 % ROOM_MEMBERS == member).then(|| Self::new(self.number + 1))
    }
}

/// A page of `crawler`, which begins with its links. Together the pages form a tree.
pub fn page(number: u64) -> [u8; PAGE_BYTES] {
    let mut page = [0; PAGE_BYTES];
    for (link, bytes) in (1..=LINKS).zip(page.as_chunks_mut().0) {
        *bytes = (number * LINKS + link).to_le_bytes();
    }
    page
}

/// The links to the first `size` pages.
pub fn links(page: &[u8], size: u64) -> impl Iterator<Item = u64> {
    assert_eq!(page.len(), PAGE_BYTES);
    page.as_chunks()
        .0
        .iter()
        .take(LINKS as usize)
        .map(|&bytes| u64::from_le_bytes(bytes))
        .filter(move |&link| link < size)
}

/// Visits the root of a subtree of `tree_walk`, which is the first of its nodes. Gives the result of its arithmetic, and
/// the subtrees of its children. Each child has up to half of the nodes that its elders have left, or a single one.
pub fn visit(nodes: Range<u64>) -> (u64, impl Iterator<Item = Range<u64>>) {
    let value = xorshift(nodes.start, CACHE_ROUNDS);
    let (mut next, mut random) = (nodes.start + 1, value);
    let children = std::iter::from_fn(move || {
        let left = nodes.end.checked_sub(next).filter(|&left| left > 0)?;
        random = xorshift(random, 1);
        let first = next;
        next += 1 + random % left.div_ceil(2);
        Some(first..next)
    });
    (value, children)
}

/// The sessions that the caller with this index calls, one after another.
pub fn callees(caller: u64, size: u64) -> impl Iterator<Item = usize> {
    let randoms = std::iter::successors(Some(caller + 1), |&random| Some(xorshift(random, 1)));
    randoms.take((size / CALLERS) as usize).map(|random| (random % SESSIONS) as usize)
}

#[test]
fn the_subtrees_of_a_nodes_children_hold_each_of_its_descendants_once() {
    assert!(visit(5..1000).1.flatten().eq(6..1000));
}
