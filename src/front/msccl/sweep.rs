//! Checks a schedule in every placement, and for every way that a size can split steps into messages.

use std::cell::LazyCell;

use super::collective::Collective;
use super::lower::lower;
use super::proof::Proof;
use super::{Call, Placement, Plan, Runtime, Schedule};
use crate::analysis::{Event, Exhausted, Provenance, Walked, walk};
use crate::api::Checked;
use crate::ir::Program;
use crate::report::{Error, Finding, FindingKind, Identity, Merged, Report, Result};
use crate::wording::{byte_size, listed};

impl Schedule {
    /// Finds deadlocks and races, and proves that every output chunk holds exactly the inputs that the
    /// collective defines. Unless `call` fixes them, it covers every declared placement and size.
    pub fn check(&self, call: Call) -> Result<Checked> {
        self.allow_loading(call)?;
        let placements = self.placements_of(call);
        let mut plans = Vec::new();
        for &placement in &placements {
            plans.extend(self.plans(call.placement(placement), call.runtime.unwrap_or(Runtime::Msccl))?);
        }
        self.allow_checking(&plans)?;
        let root = self.root(call)?;
        plans.iter_mut().for_each(|plan| plan.root = root);

        // Each distinct finding, with the placements that have it.
        let mut found: Merged<(Finding, Vec<Placement>)> = Merged::new();
        let mut pictured: Option<(Program, Report)> = None;
        let mut pieces_allowed = self.pieces_allowed();
        for of_one_placement in plans.chunk_by(|a, b| a.placement == b.placement) {
            for (index, &plan) in of_one_placement.iter().enumerate() {
                let command = LazyCell::new(|| if self.runs_anywhere(plan) { "run" } else { "check" });
                let qualify =
                    |finding| if index == 0 { finding } else { self.qualified_by_size(finding, plan, *command) };
                let (program, findings) = self.check_plan(plan, &mut pieces_allowed).map_err(|error| match error {
                    Error::Invalid(finding) => qualify(*finding).into(),
                    error => error,
                })?;
                let report: Report = findings.into_iter().map(qualify).collect();
                for finding in report.findings() {
                    found.entry(Identity::of(finding), || (finding.clone(), Vec::new())).1.push(plan.placement);
                }
                if pictured.as_ref().is_none_or(|(_, earlier)| earlier.is_ok() && !report.is_ok()) {
                    pictured = Some((program, report));
                }
            }
        }

        let qualify = |(finding, having): (Finding, Vec<Placement>)| {
            let everywhere = placements.iter().all(|placement| having.contains(placement));
            let finding = if everywhere { finding } else { finding.note(format!("this happens only {}", having[0])) };
            match root.filter(|_| call.root.is_none() && finding.kind() == FindingKind::WrongResult) {
                Some(root) => finding.note(format!("the result is wrong for every root; rank {root} comes nearest")),
                None => finding,
            }
        };
        let pictured = pictured.expect("a schedule has a placement, and a placement a plan");
        let report: Report = found.into_entries().into_iter().map(qualify).collect();
        let mut caveats = self.causes();
        caveats.extend(self.load_warning());
        if !report.has(FindingKind::Deadlock) {
            caveats.extend(self.rccl_warning(call, &plans));
        }
        Ok(Checked::of_several(report.with_caveats(&caveats), pictured))
    }

    /// Says in a few words what [`check`](Self::check) covers for the call.
    pub fn describe_check(&self, call: Call) -> Result<String> {
        let placements = call.placement.map_or_else(|| listed(&self.placements), |placement| placement.to_string());
        let sizes = match (call.size, *self.sizes.end()) {
            (Some(_), _) => byte_size(self.size_of(self.plan(call)?.chunk_elements, call.element_type)),
            (None, u64::MAX) => format!("all sizes from {}", byte_size(*self.sizes.start())),
            (None, most) => format!("all sizes from {} to {}", byte_size(*self.sizes.start()), byte_size(most)),
        };
        Ok(format!("{}, {placements}, {sizes}", self.title(call)?))
    }

    /// The smallest plan of each distinct split, in ascending size.
    pub(super) fn plans(&self, call: Call, runtime: Runtime) -> Result<Vec<Plan>> {
        if call.size.is_some() {
            return Ok(vec![self.plan_for(call, runtime)?]);
        }
        let unit = self.size_of(1, call.element_type);
        let longest = self.longest_transfer();
        let mut size = self.sizes.start().div_ceil(unit).max(1).saturating_mul(unit);
        let mut plans = Vec::new();
        loop {
            let plan = self.plan_for(call.size(size), runtime)?;
            plans.push(plan);
            let chunks = plan.chunks_in_a_message.min(longest);
            if chunks <= 1 {
                return Ok(plans);
            }
            let most_elements = self.protocol.slot_bytes(runtime) / call.element_type.size() as u64 / u64::from(chunks);
            size = (most_elements + 1) * unit;
            if size > *self.sizes.end() {
                return Ok(plans);
            }
        }
    }

    fn qualified_by_size(&self, mut finding: Finding, plan: Plan, command: &str) -> Finding {
        let [below, from] =
            [plan.chunk_elements - 1, plan.chunk_elements].map(|elements| self.size_of(elements, plan.element_type));
        finding.message = format!("at sizes above {}, from {from} bytes: {}", byte_size(below), finding.message);
        let (slots, chunks) = (self.protocol.slots(), plan.chunks_in_a_message);
        let runtime =
            if plan.runtime == Runtime::Msccl { String::new() } else { format!(" --runtime {}", plan.runtime) };
        finding.note(format!("from there a message holds at most {chunks} of a step's chunks, and a FIFO {slots} messages; try `{command}{runtime} --size {from}`"))
    }

    fn check_plan(&self, plan: Plan, pieces_allowed: &mut u64) -> Result<(Program, Vec<Finding>)> {
        // Steps never part a chunk, so one element can stand for it.
        let lowered = lower(self, Plan { chunk_elements: 1, ..plan }, Vec::new())?;
        let mut provenance = Provenance::new(&lowered.program.0, pieces_allowed);
        let mut followed = Ok(());
        let Walked { mut findings, is_complete, .. } = walk(&lowered.program.0, &mut |event| {
            if let (Event::Ran(operation), Ok(())) = (event, &followed) {
                followed = provenance.run(operation);
            }
        });
        if let Some(limit) = findings.iter().find(|finding| !is_complete && finding.kind() == FindingKind::Invalid) {
            return Err(limit.clone().into());
        }
        // After a hang there is no output, and after a race it depends on the interleaving.
        let has_output =
            !findings.iter().any(|finding| matches!(finding.kind(), FindingKind::Deadlock | FindingKind::Race));
        if has_output && self.collective != Collective::Other {
            let proof = followed.and_then(|()| Proof::new(self, plan, &lowered, provenance).findings());
            findings.extend(proof.map_err(|Exhausted| self.too_many_pieces())?);
        }
        Ok((lowered.program.clone(), findings))
    }

    fn too_many_pieces(&self) -> Error {
        let message = format!("the proof passes the limit of {} pieces", self.pieces_allowed());
        let finding = self.finding(FindingKind::Invalid, message, self.origin, "");
        let finding =
            finding.note("a piece is a range of chunks that steps have treated alike; a step is followed for each");
        finding.with_help("use fewer and larger chunks").into()
    }
}
