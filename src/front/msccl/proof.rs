//! Compares what every output chunk is made of with the collective's definition.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::collective::Collective;
use super::lower::Lowered;
use super::{Plan, Schedule};
use crate::analysis::{Provenance, Term};
use crate::ir::Operator;
use crate::report::{Finding, FindingKind, Site};
use crate::wording::listed;

const MOST_FINDINGS: usize = 1000;

/// `lowered` has one element a chunk, and `provenance` has run all of it.
pub(super) struct Proof<'a> {
    pub schedule: &'a Schedule,
    pub plan: Plan,
    pub lowered: &'a Lowered,
    pub provenance: &'a Provenance<'a>,
}

impl Proof<'_> {
    pub(super) fn findings(&self) -> Vec<Finding> {
        let geometry = self.schedule.geometry();
        let owners: HashMap<_, _> = (0..).zip(&self.lowered.areas).map(|(rank, areas)| (areas.input.0, rank)).collect();
        let mut proved = HashSet::new();
        let mut findings = Vec::new();
        for (rank, areas) in (0..).zip(&self.lowered.areas) {
            let (buffer, chunks) = &areas.output;
            for (chunk, index) in (0..).zip(chunks.clone()) {
                let Some(definition) = geometry.definition(rank, chunk) else { return findings };
                let claim = (self.provenance.value(*buffer, index), definition);
                if findings.len() == MOST_FINDINGS || proved.contains(&claim) {
                    continue;
                }
                let faults = self.faults(self.provenance.terms(claim.0), claim.1.0.clone(), claim.1.1, &owners);
                if faults.is_empty() {
                    proved.insert(claim);
                } else {
                    findings.push(self.wrong_result(rank, chunk, &faults));
                }
            }
        }
        let rounds = self.plan.element_type.is_float() && matches!(self.plan.operator, Operator::Sum | Operator::Prod);
        if findings.is_empty() && rounds && geometry.collective == Collective::AllReduce {
            findings.extend(self.reduction_order());
        }
        findings
    }

    /// How `terms` differ from input chunk `wanted` of `ranks`, once each.
    fn faults(
        &self,
        terms: BTreeMap<Term, u64>,
        ranks: std::ops::Range<u32>,
        wanted: u32,
        owners: &HashMap<u32, u32>,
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
        let (buffer, chunks) = &self.lowered.areas[rank as usize].output;
        let declarations = &self.lowered.program.0.declarations;
        match self.provenance.writer(*buffer, chunks.start + chunk) {
            Some((thread, position, origin)) => {
                let site = Site { place: declarations.place(origin), event: Some((thread, position)) };
                (site, format!("{} writes it last", declarations.actor(thread, origin)))
            }
            None => {
                let origin = self.schedule.ranks[rank as usize].origin.unwrap_or(self.schedule.origin);
                (declarations.place(origin).into(), format!("no step of rank {rank} writes it"))
            }
        }
    }

    fn wrong_result(&self, rank: u32, chunk: u32, faults: &[String]) -> Finding {
        let (site, text) = self.last_write(rank, chunk);
        Finding::new(FindingKind::WrongResult, format!("output chunk {chunk} of rank {rank} {}", faults.join(", and ")))
            .at(site, text)
            .with_help(
                "follow the chunk back from here: look for a wrong offset or step type, or a step too many or too few",
            )
    }

    fn reduction_order(&self) -> Option<Finding> {
        let value = |rank: u32, chunk| {
            let (buffer, chunks) = &self.lowered.areas[rank as usize].output;
            self.provenance.value(*buffer, chunks.start + chunk)
        };
        let geometry = self.schedule.geometry();
        let mut outputs = (0..geometry.chunks).flat_map(|chunk| (1..geometry.ranks).map(move |rank| (rank, chunk)));
        let (rank, chunk) = outputs.find(|&(rank, chunk)| value(rank, chunk) != value(0, chunk))?;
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
