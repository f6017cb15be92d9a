//! Tests each access of a walk for races, for order that the hardware does not promise, and for reads of
//! what was never written.

mod advice;
mod conflicts;
mod history;
mod scope;
mod tensors;
mod unwritten;

pub(super) use self::conflicts::{Conflicts, Use};
use self::history::{History, Probe};
use self::scope::Scopes;
use self::tensors::TensorRaces;
use self::unwritten::Unwritten;
pub(super) use self::unwritten::gaps;
use super::order::{Chains, Edges, HoldBack, ThreadClock, VectorClock};
use crate::ir::{Access, Action, BufferIdx, Model, OpId, PerBuffer, TensorOp, ThreadIdx};
use crate::report::{Finding, FindingKind};

/// The steps that a program gets for finding more than the first fault of each access. N unordered writers
/// and N readers are N * N races, and no user needs to hear of them all.
const PATIENCE: u64 = 1 << 23;

struct Watched {
    /// None where no race is possible.
    history: Option<History>,
    unwritten: Unwritten,
}

pub(super) struct Races<'a> {
    model: &'a Model,
    edges: Edges,
    zero: VectorClock,
    buffers: PerBuffer<Watched>,
    scopes: Option<Scopes>,
    tensors: Option<TensorRaces<'a>>,
    conflicts: Conflicts<'a>,
    patience_for_races: u64,
    patience_for_gaps: u64,
}

impl<'a> Races<'a> {
    pub(super) fn new(model: &'a Model, edges: Edges, zero: &VectorClock) -> Self {
        let declarations = &model.declarations;
        let watch = |(usage, buffer): (Usage, _)| {
            let history = usage.into_bounds().map(History::new);
            Watched { unwritten: Unwritten::new(buffer, history.is_some()), history }
        };
        let mut actions = model.operations.iter().flatten().map(|operation| operation.action());
        let has_tensors =
            declarations.profile.neuron_cores().is_some() && actions.any(|action| matches!(action, Action::Tensor(_)));
        Self {
            model,
            edges,
            zero: zero.clone(),
            buffers: survey(model).into_iter().zip(&declarations.buffers).map(watch).collect(),
            scopes: declarations.profile.scopes_barriers().then(|| Scopes::new(declarations, zero)),
            tensors: has_tensors.then(|| TensorRaces::new(model)),
            conflicts: Conflicts::new(model),
            patience_for_races: PATIENCE,
            patience_for_gaps: PATIENCE,
        }
    }

    pub(super) fn into_findings(mut self) -> Vec<Finding> {
        self.tensors.iter().for_each(|tensors| tensors.report(&mut self.conflicts));
        self.conflicts.into_findings(self.patience_for_races == 0)
    }

    /// `clock` is a member's, once the barrier has opened.
    pub(super) fn after_barrier(&mut self, data: BufferIdx, clock: &ThreadClock) {
        self.scopes.iter_mut().for_each(|scopes| scopes.after_barrier(data, clock));
        self.tensors.iter_mut().for_each(|tensors| tensors.after_meeting(clock.now, data));
    }

    pub(super) fn tensor_op(&mut self, at: OpId, op: &'a TensorOp) {
        self.tensors.iter_mut().for_each(|tensors| tensors.add(at, op));
    }

    pub(super) fn after_link(&mut self, clock: &ThreadClock) {
        self.scopes.iter_mut().for_each(|scopes| scopes.after_link(clock));
    }

    /// `clock` is that of the operation which makes the access. With an `exact_order`, it may lack some order.
    pub(super) fn access(
        &mut self,
        Access { region, reads, writes }: Access,
        clock: &ThreadClock,
        chains: &Chains,
        mut exact_order: Option<&mut HoldBack>,
    ) {
        let Watched { history, unwritten } = &mut self.buffers[region.buffer];
        let this = Use { operation: chains.operation(clock.now), writes };
        let mut has_raced = false;
        if let Some(history) = history {
            let promised = self.scopes.as_ref().map(|scopes| scopes.promised(region.buffer, clock));
            let mut report = |earlier: Use| {
                let is_race = !clock.includes(earlier.operation);
                let earlier = Use { operation: chains.operation(earlier.operation), ..earlier };
                // A write keeps the accesses that it races with for all of its range, not only for theirs.
                let accesses = self.model[earlier.operation].action().accesses();
                let common = accesses
                    .filter(|access| access.writes == earlier.writes)
                    .find_map(|access| access.region.overlap(region));
                let Some(elements) = common else { return false };
                if self.edges == Edges::Publishing && !earlier.writes {
                    return false;
                }
                if let Some(order) = &mut exact_order {
                    // One true race is enough for a pair of lines.
                    let is_worth_it =
                        order.knows(earlier.operation.thread) || !self.conflicts.has_race([earlier, this]);
                    if !is_worth_it {
                        return true;
                    }
                    if !order.can_overtake(this.operation, earlier.operation) {
                        return false;
                    }
                }
                let kind = if is_race { FindingKind::Race } else { FindingKind::BarrierScope };
                self.conflicts.add(kind, [earlier, this], region.buffer, elements);
                is_race
            };
            let mut probe = Probe {
                clock: promised.as_ref().unwrap_or(clock),
                zero: &self.zero,
                report: &mut report,
                patience: &mut self.patience_for_races,
                has_raced,
            };
            history.access(&region.range(), writes, &mut probe);
            has_raced = probe.has_raced;
        }
        if reads {
            // A clock that lacks order cannot tell which writes may come too late.
            let has_raced = has_raced && exact_order.is_none();
            for gap in unwritten.read(region.range(), clock, has_raced, &mut self.patience_for_gaps) {
                self.conflicts.add(FindingKind::UninitialisedRead, [this; 2], region.buffer, gap);
            }
        }
        if writes {
            unwritten.write(clock.now, region.range());
        }
    }
}

/// How the whole program uses a buffer.
#[derive(Clone, Default)]
struct Usage {
    first_user: Option<ThreadIdx>,
    is_shared: bool,
    is_written: bool,
    bounds: Vec<u32>,
    bounds_when_sorted: usize,
}

impl Usage {
    fn add(&mut self, thread: ThreadIdx, access: Access) {
        self.is_shared |= *self.first_user.get_or_insert(thread) != thread;
        self.is_written |= access.writes;
        self.bounds.extend([access.region.start, access.region.range().end]);
        // Loops repeat the same few bounds.
        if self.bounds.len() > 2 * self.bounds_when_sorted + 64 {
            self.sort();
        }
    }

    fn sort(&mut self) {
        self.bounds.sort_unstable();
        self.bounds.dedup();
        self.bounds_when_sorted = self.bounds.len();
    }

    /// Where its accesses start and end, if any two of them could race.
    fn into_bounds(mut self) -> Option<Vec<u32>> {
        (self.is_shared && self.is_written).then(|| {
            self.sort();
            self.bounds
        })
    }
}

fn survey(model: &Model) -> PerBuffer<Usage> {
    let mut usages: PerBuffer<_> = vec![Usage::default(); model.declarations.buffers.len()].into();
    for (thread, own) in model.operations.iter_enumerated() {
        for access in own.iter().flat_map(|operation| operation.action().accesses()) {
            usages[access.region.buffer].add(thread, access);
        }
    }
    usages
}
