//! Compares what every output chunk is made of with the collective's definition.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::collective::{Collective, Geometry};
use super::lower::Lowered;
use super::{Plan, Schedule};
use crate::analysis::{Exhausted, Provenance, Term};
use crate::ir::{BufferIdx, Operator, Region};
use crate::report::{Finding, FindingKind, Site};
use crate::wording::listed;

const MOST_FINDINGS: usize = 1000;

/// `lowered` has one element a chunk, and `provenance` has run all of it.
pub(super) struct Proof<'a> {
    schedule: &'a Schedule,
    plan: Plan,
    lowered: &'a Lowered,
    provenance: Provenance<'a>,
    /// The rank of each input buffer.
    owners: HashMap<BufferIdx, u32>,
}

impl<'a> Proof<'a> {
    pub(super) fn new(schedule: &'a Schedule, plan: Plan, lowered: &'a Lowered, provenance: Provenance<'a>) -> Self {
        let owners = (0..).zip(&lowered.areas).map(|(rank, areas)| (areas.input.0, rank)).collect();
        Self { schedule, plan, lowered, provenance, owners }
    }

    /// Whether one rank's output is as `geometry` defines it.
    pub(super) fn holds_on(&mut self, geometry: Geometry, rank: u32) -> Result<bool, Exhausted> {
        let mut findings = Vec::new();
        self.compare_outputs(geometry, rank..rank + 1, &mut findings, 1)?;
        Ok(findings.is_empty())
    }

    pub(super) fn findings(mut self) -> Result<Vec<Finding>, Exhausted> {
        let mut findings = Vec::new();
        // One wrong chunk is an answer, even if there is no room to look at the others.
        let geometry = self.schedule.geometry(self.plan.root);
        match self.compare_outputs(geometry, 0..geometry.ranks, &mut findings, MOST_FINDINGS) {
            Err(exhausted) if findings.is_empty() => return Err(exhausted),
            _ => {}
        }
        let rounds = self.plan.element_type.is_float() && matches!(self.plan.operator, Operator::Sum | Operator::Prod);
        if findings.is_empty() && rounds && self.schedule.collective == Collective::AllReduce {
            findings.extend(self.reduction_order());
        }
        Ok(findings)
    }

    /// The chunks of a piece are all right or all wrong, as long as their definition keeps its ranks.
    fn compare_outputs(
        &mut self,
        geometry: Geometry,
        of_ranks: Range<u32>,
        findings: &mut Vec<Finding>,
        most: usize,
    ) -> Result<(), Exhausted> {
        let mut proved = HashSet::new();
        for rank in of_ranks {
            let output = self.lowered.output(rank);
            for piece in self.provenance.pieces(output).collect::<Vec<_>>() {
                let chunks = piece.elements.start - output.start..piece.elements.end - output.start;
                let mut chunk = chunks.start;
                while chunk < chunks.end && findings.len() < most {
                    let Some((ranks, wanted)) = geometry.definition(rank, chunk) else { break };
                    let (value, end) = (
                        piece.value.moved((chunk - chunks.start).into()),
                        geometry.same_ranks_until(chunk).min(chunks.end),
                    );
                    // What is proved of one chunk holds wherever the value and the definition move together.
                    let claim = (value.moved(-i64::from(wanted)), ranks.clone());
                    if !proved.contains(&claim) {
                        let terms = self.provenance.terms(value)?;
                        match &self.faults(terms, ranks, wanted)[..] {
                            [] => drop(proved.insert(claim)),
                            faults => findings.push(self.wrong_result(rank, chunk..end, faults)),
                        }
                    }
                    chunk = end;
                }
            }
        }
        Ok(())
    }

    /// How `terms` differ from input chunk `wanted` of `ranks`, once each.
    fn faults(&self, terms: BTreeMap<Term, u64>, ranks: Range<u32>, wanted: u32) -> Vec<String> {
        let as_input = |term| {
            let Term::Initial { buffer, index } = term else { return None };
            let rank = *self.owners.get(&buffer)?;
            let chunks = &self.lowered.areas[rank as usize].input.1;
            chunks.contains(&index).then(|| (rank, index - chunks.start))
        };
        let (mut present, mut doubled, mut foreign, mut undefined) = (Vec::new(), Vec::new(), Vec::new(), false);
        for (term, count) in terms {
            match as_input(term) {
                Some((rank, chunk)) if chunk == wanted && ranks.contains(&rank) => {
                    present.push(rank);
                    // A maximum or a minimum is the same with a term repeated.
                    if count > 1 && matches!(self.plan.operator, Operator::Sum | Operator::Prod) {
                        doubled.push(format!(
                            "rank {rank} {}",
                            if count == 2 { "twice".to_owned() } else { format!("{count} times") }
                        ));
                    }
                }
                Some((rank, chunk)) => foreign.push(format!("input chunk {chunk} of rank {rank}")),
                None => undefined = true,
            }
        }
        let missing =
            listed(ranks.filter(|rank| present.binary_search(rank).is_err()).map(|rank| format!("rank {rank}")));
        let faults = [
            (!missing.is_empty()).then(|| format!("is missing input chunk {wanted} of {missing}")),
            (!doubled.is_empty()).then(|| format!("holds input chunk {wanted} of {}", listed(doubled))),
            (!foreign.is_empty()).then(|| format!("wrongly holds {}", listed(foreign))),
            undefined.then(|| "holds uninitialised data".to_owned()),
        ];
        faults.into_iter().flatten().collect()
    }

    /// The step that last wrote an output chunk, or else the rank.
    fn last_write(&self, rank: u32, chunk: u32) -> (Site, String) {
        let (output, model) = (self.lowered.output(rank), &self.lowered.program.0);
        match self
            .provenance
            .pieces(Region { start: output.start + chunk, len: 1, ..output })
            .find_map(|piece| piece.writer)
        {
            Some(writer) => (model.site(writer), format!("{} writes it last", model.actor(writer))),
            None => {
                let origin = self.schedule.ranks[rank as usize].origin.unwrap_or(self.schedule.origin);
                (model.declarations.place(origin).into(), format!("no step of rank {rank} writes it"))
            }
        }
    }

    fn wrong_result(&self, rank: u32, chunks: Range<u32>, faults: &[String]) -> Finding {
        let (site, text) = self.last_write(rank, chunks.start);
        let message = format!("output chunk {} of rank {rank} {}", chunks.start, faults.join(", and "));
        let mut finding = Finding::new(FindingKind::WrongResult, message).at(site, text);
        if let Some(step) = self.schedule.recounted_step(rank, Some(chunks.start)) {
            finding =
                finding.at(step.place(Some(&self.schedule.source)), "this step is fused, and loses its own `cnt`");
        }
        finding.occurrences = chunks.len() as u64;
        finding.with_help(
            "follow the chunk back from here: look for a wrong offset or step type, or a step too many or too few",
        )
    }

    fn reduction_order(&self) -> Option<Finding> {
        let first_difference = |rank| {
            let (chunks, ..) =
                self.provenance.pairs(self.lowered.output(0), self.lowered.output(rank)).find(|(_, a, b)| a != b)?;
            Some((chunks.start, rank))
        };
        let (chunk, rank) = (1..self.schedule.ranks.len() as u32).filter_map(first_difference).min()?;
        let message = format!(
            "ranks 0 and {rank} add the inputs of chunk {chunk} in different orders, so floats may differ between ranks"
        );
        let sites = [0, rank].map(|rank| self.last_write(rank, chunk));
        let finding = sites
            .into_iter()
            .fold(Finding::new(FindingKind::ReductionOrder, message), |finding, (site, text)| finding.at(site, text));
        Some(
            finding
                .with_help("if ranks must agree bit for bit, reduce each chunk on one rank and send the result round"),
        )
    }
}
