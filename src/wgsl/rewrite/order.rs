//! The order in which the blocks are written out.
//!
//! One pass runs them in that order, each if `next` names it. Every forward edge must point down, so that
//! lanes which part at a branch are together again where it joins. A loop's back edge points down too
//! wherever a call on each trip allows it, and then one pass reaches the next call.

use std::collections::BTreeSet;

use super::flatten::{Edge, FlatBlock};
use crate::wgsl::calls::Calls;

pub(super) struct Order {
    /// The blocks that can be reached.
    pub blocks: Vec<usize>,
    /// Some edge points up, so a call may take several passes to reach.
    pub has_cycle: bool,
}

impl Order {
    /// The blocks from which one of WGSL's barriers can be reached, and the rest.
    pub(super) fn split_after_barriers(&self, blocks: &[FlatBlock], calls: &Calls) -> (Vec<usize>, Vec<usize>) {
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for &from in &self.blocks {
            blocks[from].successors.iter().for_each(|&(to, _)| predecessors[to].push(from));
        }
        let has_barriers = |&block: &usize| blocks[block].parts().iter().any(|part| calls.extent(part).has_barriers);
        let starts = self.blocks.iter().copied().filter(has_barriers);
        let leads_there = reachable_from(blocks.len(), starts, |block| predecessors[block].iter().copied());
        self.blocks.iter().partition(|&&block| leads_there[block])
    }
}

/// Marks all that `starts` lead to.
pub(super) fn reachable_from<I: IntoIterator<Item = usize>>(
    count: usize,
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> I,
) -> Vec<bool> {
    let mut seen = vec![false; count];
    let mut open: Vec<_> = starts.into_iter().collect();
    while let Some(block) = open.pop() {
        if !std::mem::replace(&mut seen[block], true) {
            open.extend(next(block));
        }
    }
    seen
}

pub(super) fn order(blocks: &[FlatBlock]) -> Order {
    let reachable =
        reachable_from(blocks.len(), [0], |block| blocks[block].successors.iter().map(|&(target, _)| target));
    let edges = |kind| {
        let live = blocks.iter().enumerate().filter(|&(from, _)| reachable[from]);
        live.flat_map(move |(from, block)| {
            block.successors.iter().filter(move |edge| edge.1 == kind).map(move |edge| (from, edge.0))
        })
    };
    let mut below = vec![Vec::new(); blocks.len()];
    edges(Edge::Forward).for_each(|(from, to)| below[from].push(to));
    let mut has_cycle = false;
    for (from, head) in edges(Edge::Back) {
        if reachable_from(blocks.len(), [head], |block| below[block].iter().copied())[from] {
            has_cycle = true;
        } else {
            below[from].push(head);
        }
    }

    let mut above = vec![0; blocks.len()];
    below.iter().flatten().for_each(|&to| above[to] += 1);
    let mut free: BTreeSet<_> = (0..blocks.len()).filter(|&block| reachable[block] && above[block] == 0).collect();
    let mut sorted = Vec::new();
    while let Some(block) = free.pop_first() {
        sorted.push(block);
        for &to in &below[block] {
            above[to] -= 1;
            free.extend((above[to] == 0).then_some(to));
        }
    }
    Order { blocks: sorted, has_cycle }
}
