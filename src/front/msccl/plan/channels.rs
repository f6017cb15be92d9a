//! Pairs the ends of channels, and their signals with their waits.

use std::collections::HashMap;

use super::unroll::Unrolled;
use super::{Effect, End, Medium, Plan};

/// The waits on one end.
#[derive(Default)]
struct Waits {
    are_relaxed: Vec<bool>,
    /// The blocks that wait, and those that signal, each the last so far.
    blocks: [Option<usize>; 2],
    /// Several blocks do one of those, so it is not known which signal a wait takes.
    is_shared: bool,
    signals: usize,
}

pub(super) struct Channels<'a> {
    plan: &'a Plan,
    partners: HashMap<End, End>,
    waits: HashMap<End, Waits>,
}

impl<'a> Channels<'a> {
    pub(super) fn new(plan: &'a Plan, blocks: &[Unrolled]) -> Self {
        let mut channels = Self { plan, partners: partners(plan), waits: HashMap::new() };
        for (block, step) in
            blocks.iter().enumerate().flat_map(|(block, own)| own.steps.iter().map(move |step| (block, step)))
        {
            let (end, wait) = match *step.effect {
                Effect::Wait { end, is_relaxed } => (Some(end), Some(is_relaxed)),
                Effect::Signal { end, .. } => (channels.partner(end), None),
                _ => continue,
            };
            let Some(waits) = end.map(|end| channels.waits.entry(end).or_default()) else { continue };
            waits.is_shared |=
                waits.blocks[usize::from(wait.is_none())].replace(block).is_some_and(|other| other != block);
            waits.are_relaxed.extend(wait);
        }
        channels
    }

    pub(super) fn partner(&self, end: End) -> Option<End> {
        self.partners.get(&end).copied()
    }

    pub(super) fn peer(&self, end: End) -> u32 {
        self.plan.gpus[end.rank as usize].peers[end.medium as usize][end.index as usize]
    }

    /// Whether the next signal to `end` is taken by a relaxed wait, and so publishes nothing.
    pub(super) fn next_meets_a_relaxed_wait(&mut self, end: End) -> bool {
        self.waits.get_mut(&end).is_some_and(|waits| {
            waits.signals += 1;
            !waits.is_shared && waits.are_relaxed.get(waits.signals - 1) == Some(&true)
        })
    }
}

/// The k-th channel of a type from A to B pairs with the k-th from B to A.
fn partners(plan: &Plan) -> HashMap<End, End> {
    let mut between: HashMap<_, Vec<End>> = HashMap::new();
    for (rank, gpu) in (0..).zip(&plan.gpus) {
        for &medium in Medium::ALL {
            for (index, &peer) in (0..).zip(&gpu.peers[medium as usize]) {
                between.entry((medium, rank, peer)).or_default().push(End { rank, medium, index });
            }
        }
    }
    let pairs = between.iter().flat_map(|(&(medium, rank, peer), ends)| {
        ends.iter().zip(between.get(&(medium, peer, rank)).into_iter().flatten())
    });
    pairs.map(|(&end, &partner)| (end, partner)).collect()
}
