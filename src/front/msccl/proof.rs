//! Compares what every output chunk is made of with the collective's definition.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use super::collective::Collective;
use super::lower::Lowered;
use super::{Plan, Schedule};
use crate::analysis::{Exhausted, Provenance, Term};
use crate::ir::{BufferIdx, Operator, Region};
use crate::report::{Finding, FindingKind, Site};
use crate::wording::listed;

const MOST_FINDINGS: usize = 1000;

/// `lowered` has one element a chunk, and `provenance` has run all of it.
pub(super) struct Proof<'a> {
    pub schedule: &'a Schedule,
    pub plan: Plan,
    pub lowered: &'a Lowered,
    pub provenance: Provenance<'a>,
}

impl Proof<'_> {
    pub(super) fn findings(mut self) -> Result<Vec<Finding>, Exhausted> {
        let mut findings = Vec::new();
        // One wrong chunk is an answer, even if there is no room to look at the others.
        match self.compare_outputs(&mut findings) {
            Err(exhausted) if findings.is_empty() => return Err(exhausted),
            _ => {}
        }
        let rounds = self.plan.element_type.is_float() && matches!(self.plan.operator, Operator::Sum | Operator::Prod);
        if findings.is_empty() && rounds && self.schedule.collective == Collective::AllReduce {
            findings.extend(self.reduction_order());
        }
        Ok(findings)
    }

    fn output(&self, rank: u32) -> Region {
        let (buffer, chunks) = &self.lowered.areas[rank as usize].output;
        Region { buffer: *buffer, start: chunks.start, len: chunks.len() as u32 }
    }

    /// The chunks of a piece are all right or all wrong, as long as their definition keeps its ranks.
    fn compare_outputs(&mut self, findings: &mut Vec<Finding>) -> Result<(), Exhausted> {
        let geometry = self.schedule.geometry();
        let owners: HashMap<_, _> = (0..).zip(&self.lowered.areas).map(|(rank, areas)| (areas.input.0, rank)).collect();
        let mut proved = HashSet::new();
        for rank in 0..geometry.ranks {
            let output = self.output(rank);
            for piece in self.provenance.pieces(output).collect::<Vec<_>>() {
                let chunks = piece.elements.start - output.start..piece.elements.end - output.start;
                let mut chunk = chunks.start;
                while chunk < chunks.end && findings.len() < MOST_FINDINGS {
                    let Some((ranks, wanted)) = geometry.definition(rank, chunk) else { return Ok(()) };
                    let (value, end) = (
                        piece.value.moved((chunk - chunks.start).into()),
                        geometry.same_ranks_until(chunk).min(chunks.end),
                    );
                    // What is proved of one chunk holds wherever the value and the definition move together.
                    let claim = (value.moved(-i64::from(wanted)), ranks.clone());
                    if !proved.contains(&claim) {
                        let terms = self.provenance.terms(value)?;
                        match &self.faults(terms, ranks, wanted, &owners)[..] {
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
    fn faults(
        &self,
        terms: BTreeMap<Term, u64>,
        ranks: Range<u32>,
        wanted: u32,
        owners: &HashMap<BufferIdx, u32>,
    ) -> Vec<String> {
        let as_input = |term| {
            let Term::Initial { buffer, index } = term else { return None };
            let rank = *owners.get(&buffer)?;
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
        let (output, model) = (self.output(rank), &self.lowered.program.0);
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
        finding.occurrences = chunks.len() as u64;
        finding.with_help(
            "follow the chunk back from here: look for a wrong offset or step type, or a step too many or too few",
        )
    }

    fn reduction_order(&self) -> Option<Finding> {
        let first_difference = |rank| {
            let (chunks, ..) = self.provenance.pairs(self.output(0), self.output(rank)).find(|(_, a, b)| a != b)?;
            Some((chunks.start, rank))
        };
        let (chunk, rank) = (1..self.schedule.geometry().ranks).filter_map(first_difference).min()?;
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
