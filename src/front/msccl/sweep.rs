//! Checks a schedule in every placement, and for every way that a size can split steps into messages.

use std::collections::HashMap;

use super::lower::lower;
use super::proof::Proof;
use super::{Call, Plan, Schedule};
use crate::analysis::{Event, Provenance, walk};
use crate::api::Checked;
use crate::ir::Program;
use crate::report::{Error, Finding, FindingKind, Report, Result};
use crate::wording::{byte_size, listed};

impl Schedule {
    /// Finds deadlocks and races, and proves that every output chunk holds exactly the inputs that the
    /// collective defines. Unless `call` fixes them, it covers every declared placement and size.
    pub fn check(&self, call: Call) -> Result<Checked> {
        let placements = call.placement.map_or(self.placements.clone(), |placement| vec![placement]);
        // Each distinct finding, with the plans that have it.
        let mut found: Vec<(Finding, Vec<usize>)> = Vec::new();
        let mut known = HashMap::new();
        let mut plans = Vec::new();
        let mut pictured: Option<(Program, Report)> = None;
        for placement in placements {
            for plan in self.plans(call.placement(placement))? {
                let smallest = plans.last().is_none_or(|last: &Plan| last.placement != placement);
                let (program, mut report) = self.check_plan(plan).map_err(|error| match error {
                    Error::Invalid(finding) if !smallest => self.qualified_by_size(*finding, plan).into(),
                    error => error,
                })?;
                if !smallest {
                    report = report.into_iter().map(|finding| self.qualified_by_size(finding, plan)).collect();
                }
                for finding in report.findings() {
                    let index = *known.entry(finding.identity()).or_insert(found.len());
                    if index == found.len() {
                        found.push((finding.clone(), Vec::new()));
                    }
                    found[index].1.push(plans.len());
                }
                plans.push(plan);
                if pictured.as_ref().is_none_or(|(_, earlier)| earlier.is_ok() && !report.is_ok()) {
                    pictured = Some((program, report));
                }
            }
        }

        let qualify = |(finding, having): (Finding, Vec<usize>)| {
            let placement = plans[having[0]].placement;
            let everywhere =
                plans.iter().all(|plan| having.iter().any(|&index| plans[index].placement == plan.placement));
            if everywhere { finding } else { finding.note(format!("this happens only {placement}")) }
        };
        let (program, its_findings) = pictured.ok_or_else(|| Error::invalid("the schedule declares no placement"))?;
        Ok(Checked::new(found.into_iter().map(qualify).collect(), program, its_findings))
    }

    /// Says in a few words what [`check`](Self::check) covers for the call.
    pub fn describe_check(&self, call: Call) -> Result<String> {
        let placements = call.placement.map_or_else(|| listed(&self.placements), |placement| placement.to_string());
        let sizes = match (call.size, *self.sizes.end()) {
            (Some(_), _) => byte_size(self.size_of(self.plan(call)?.chunk_elements, call.element_type)),
            (None, u64::MAX) => format!("all sizes from {}", byte_size(*self.sizes.start())),
            (None, most) => format!("all sizes from {} to {}", byte_size(*self.sizes.start()), byte_size(most)),
        };
        Ok(format!("{}, {placements}, {sizes}", self.title()))
    }

    /// The smallest plan of each distinct split, in ascending size.
    fn plans(&self, call: Call) -> Result<Vec<Plan>> {
        if call.size.is_some() {
            return Ok(vec![self.plan(call)?]);
        }
        let unit = self.size_of(1, call.element_type);
        let steps = self.ranks.iter().flat_map(|rank| &rank.blocks).flat_map(|block| &block.steps);
        let longest = steps.filter(|step| step.sends || step.receives).map(|step| step.count).max().unwrap_or(0);
        let mut size = self.sizes.start().div_ceil(unit).max(1).saturating_mul(unit);
        let mut plans = Vec::new();
        loop {
            let plan = self.plan(call.size(size))?;
            plans.push(plan);
            let chunks = plan.chunks_in_a_message.min(longest);
            if chunks <= 1 {
                return Ok(plans);
            }
            let most_elements = self.slot_bytes / call.element_type.size() as u64 / u64::from(chunks);
            size = (most_elements + 1) * unit;
            if size > *self.sizes.end() {
                return Ok(plans);
            }
        }
    }

    fn qualified_by_size(&self, mut finding: Finding, plan: Plan) -> Finding {
        let [below, from] =
            [plan.chunk_elements - 1, plan.chunk_elements].map(|elements| self.size_of(elements, plan.element_type));
        finding.message = format!("at sizes above {}, from {from} bytes: {}", byte_size(below), finding.message);
        let (slots, chunks) = (self.slots, plan.chunks_in_a_message);
        finding.note(format!("from there a message holds at most {chunks} of a step's chunks, and a FIFO {slots} messages; try `run --size {from}`"))
    }

    fn check_plan(&self, plan: Plan) -> Result<(Program, Report)> {
        // Steps never part a chunk, so one element can stand for it.
        let lowered = lower(self, Plan { chunk_elements: 1, ..plan })?;
        let mut provenance = Provenance::new(&lowered.program.0);
        let mut findings = walk(&lowered.program.0, &mut |event| match event {
            Event::Ran { thread } | Event::Took { thread, .. } => provenance.run(thread),
            Event::Met { members } => members.iter().for_each(|&member| provenance.run(member as usize)),
        });
        // After a hang there is no output, and after a race it depends on the schedule.
        if !findings.iter().any(|finding| matches!(finding.kind(), FindingKind::Deadlock | FindingKind::Race)) {
            findings.extend(Proof { schedule: self, plan, lowered: &lowered, provenance: &provenance }.findings());
        }
        Ok((lowered.program.clone(), findings.into_iter().collect()))
    }
}
