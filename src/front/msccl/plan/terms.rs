//! Findings about a plan speak of ranks, blocks, operations and channels, not of the counters behind them.

use super::channels::Channels;
use super::unroll::span;
use super::{Block, End, Plan};
use crate::ir::{CounterDecl, Phrases, Terms, ThreadIdx, WaitPhrases};
use crate::source::Origin;

const PHRASES: Phrases = Phrases {
    noun: "block",
    wait: WaitPhrases {
        unmet_help: "give every wait a signal on the paired channel, every `sem_acquire` a release, every barrier all its \
                     blocks, and all packets that are read a write",
        cycle_help: "reorder the operations or split the block, so that one side signals or writes before it waits",
        did: None,
        would: Some("provide it"),
        ..WaitPhrases::COUNTER
    },
    no_recorder: "no operation provides it",
    left_over: |signaller, channel, _| format!("{signaller} leaves a signal on {channel} that no wait takes"),
    left_over_label: "the last signal",
    left_over_help: "add the missing wait or remove a signal; a channel's count outlives the launch, so it would release the next too early",
    race_help: "put a `signal` and its `wait`, a semaphore or a barrier between them; a port reads its source until a `flush`",
    uninitialised_help: "write these chunks first; on hardware they hold anything",
    ..Phrases::THREADS
};

/// What one of a rank's counters stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// The signals that reach this end, and those that leave one with no partner.
    Channel(End),
    Unpaired(End),
    Semaphore(u32),
    Barrier(u32),
    /// The stretch that begins at this element, in this chunk.
    Packets {
        start: u32,
        chunk: u32,
    },
    /// The requests of a lane, and the block that makes them.
    Queued(ThreadIdx, End),
    Served(usize),
}

impl Purpose {
    pub(super) fn declare(self, plan: &Plan, rank: u32, channels: &Channels) -> CounterDecl {
        let alone = |end| if channels.partner(end).is_none() { ", which has no channel to pair with it" } else { "" };
        let (name, meaning) = match self {
            Self::Channel(end @ End { medium, index, .. }) | Self::Unpaired(end @ End { medium, index, .. }) => {
                let (peer, alone) = (channels.peer(end), alone(end));
                let name = format!("{medium} channel {index} of rank {rank}");
                let name = if alone.is_empty() { name } else { format!("{name} (to rank {peer}{alone})") };
                (name, Some(format!("a signal on {medium} channel {index} from rank {peer}{alone}")))
            }
            Self::Semaphore(id) => (format!("semaphore {id}"), None),
            Self::Barrier(id) => (format!("barrier {id}"), Some(format!("the arrivals at barrier {id}"))),
            Self::Packets { chunk, .. } => {
                (format!("packets {chunk}"), Some(format!("packet chunk {chunk} of rank {rank}'s scratch")))
            }
            Self::Queued(_, End { index, .. }) => (format!("port {index}: queued"), None),
            Self::Served(_) => ("port: served".to_owned(), Some("a port's queue".to_owned())),
        };
        let initial = if let Self::Semaphore(id) = self { plan.gpus[rank as usize].semaphores[id as usize] } else { 0 };
        let must_end_empty = matches!(self, Self::Channel(_) | Self::Unpaired(_));
        let requester = if let Self::Queued(block, _) = self { Some(block) } else { None };
        CounterDecl { meaning: Some(meaning.unwrap_or_else(|| name.clone())), name, initial, must_end_empty, requester }
    }
}

pub(super) struct PlanTerms {
    /// Where each operation's name starts in the file, sorted, and its number in its block.
    operations: Vec<(usize, u32)>,
}

impl PlanTerms {
    pub(super) fn new(plan: &Plan) -> Self {
        let all = plan.blocks().flat_map(Block::all_operations);
        let mut operations: Vec<_> = all.map(|operation| (span(operation.origin).start, operation.number)).collect();
        operations.sort_unstable();
        Self { operations }
    }
}

impl Terms for PlanTerms {
    fn phrases(&self) -> &'static Phrases {
        &PHRASES
    }

    fn actor(&self, name: &str, origin: Origin) -> String {
        self.number(origin).map_or_else(|| name.to_owned(), |number| format!("{name} operation {number}"))
    }

    fn number(&self, origin: Origin) -> Option<u32> {
        let index = self.operations.binary_search_by_key(&span(origin).start, |&(start, _)| start).ok()?;
        Some(self.operations[index].1)
    }

    fn shows_notifies(&self) -> bool {
        false
    }
}
