//! The queues of port channels.
//!
//! Each block has a *lane* on each port that it uses: a thread that does the block's requests in order. Where blocks
//! share a port, a request also follows those of other lanes that are sure to have been made before it. Which those are
//! shows in a walk of the program without that order, since no request can block.

use std::collections::HashMap;

use super::End;
use crate::analysis::{Event, walk_in_order};
use crate::ir::{CounterIdx, Model, OpId, ThreadIdx};

pub(super) struct Lane {
    pub end: End,
    pub thread: ThreadIdx,
    pub queued: CounterIdx,
    pub served: CounterIdx,
    /// The block's operations that add to `queued`.
    pub requests: Vec<OpId>,
}

/// For each request and each flush, in the order of lowering: other lanes, and how many of their requests come first.
pub(super) type Precedence = Vec<Vec<(usize, u32)>>;

#[derive(Default)]
pub(super) struct Ports {
    pub lanes: Vec<Lane>,
    /// Each request and flush, with its lane.
    pub uses: Vec<(OpId, usize)>,
}

impl Ports {
    /// `None` if no port is shared. Otherwise also whether that order holds in every interleaving.
    pub(super) fn precedence(&self, model: &Model) -> Option<(Precedence, bool)> {
        let mut sharers: HashMap<End, Vec<usize>> = HashMap::new();
        self.lanes.iter().enumerate().for_each(|(index, lane)| sharers.entry(lane.end).or_default().push(index));
        if sharers.len() == self.lanes.len() {
            return None;
        }
        let numbers: HashMap<_, _> =
            self.uses.iter().enumerate().map(|(number, &(at, lane))| (at, (number, lane))).collect();
        let mut precedence = vec![Vec::new(); self.uses.len()];
        let is_sure = walk_in_order(model, &mut |event| {
            let Event::Counted { at, follows } = event else { return };
            let Some(&(number, own)) = numbers.get(&at) else { return };
            let others = sharers[&self.lanes[own].end].iter().filter(|&&other| other != own);
            let counts = others
                .map(|&other| (other, self.lanes[other].requests.partition_point(|&request| follows(request)) as u32));
            precedence[number] = counts.filter(|&(_, count)| count > 0).collect();
        });
        Some((precedence, is_sure))
    }
}
