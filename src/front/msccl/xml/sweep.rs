//! Checks a schedule in every placement, and for every way that a size can split steps into messages.

use std::cell::LazyCell;

use super::lower::lower;
use super::{Algorithm, Call, Placement, Runtime, Setup};
use crate::api::Checked;
use crate::front::msccl::proof::{Allowance, Blame};
use crate::ir::Program;
use crate::report::{Error, Finding, FindingKind, Identity, Merged, Report, Result};
use crate::wording::{byte_size, listed};

impl Algorithm {
    pub(super) fn sweep(&self, call: Call) -> Result<Checked> {
        self.allow_loading(call)?;
        let placements = self.placements_of(call);
        let mut setups = Vec::new();
        for &placement in &placements {
            setups.extend(self.setups(call.placement(placement), call.runtime.unwrap_or(Runtime::Msccl))?);
        }
        self.allow_checking(&setups)?;
        let root = self.find_root(call)?;
        setups.iter_mut().for_each(|setup| setup.root = root);

        // Each distinct finding, with the placements that have it.
        let mut found: Merged<(Finding, Vec<Placement>)> = Merged::new();
        let mut pictured: Option<(Program, Report)> = None;
        let mut allowance = self.allowance();
        for of_one_placement in setups.chunk_by(|a, b| a.placement == b.placement) {
            for (index, &setup) in of_one_placement.iter().enumerate() {
                let command = LazyCell::new(|| if self.runs_anywhere(setup) { "run" } else { "check" });
                let qualify =
                    |finding| if index == 0 { finding } else { self.qualified_by_size(finding, setup, *command) };
                let (program, findings) = self.check_setup(setup, &mut allowance).map_err(|error| match error {
                    Error::Invalid(finding) => qualify(*finding).into(),
                    error => error,
                })?;
                let report: Report = findings.into_iter().map(qualify).collect();
                for finding in report.findings() {
                    found.entry(Identity::of(finding), || (finding.clone(), Vec::new())).1.push(setup.placement);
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
        let pictured = pictured.expect("a schedule has a placement, and a placement a setup");
        let report: Report = found.into_entries().into_iter().map(qualify).collect();
        let mut caveats = self.causes();
        caveats.extend(self.load_warning());
        if !report.has(FindingKind::Deadlock) {
            caveats.extend(self.rccl_warning(call, &setups));
        }
        Ok(Checked::of_several(report.with_caveats(&caveats), pictured))
    }

    pub(super) fn describe_sweep(&self, call: Call) -> Result<String> {
        let placements = call.placement.map_or_else(|| listed(&self.placements), |placement| placement.to_string());
        let sizes = match (call.size, *self.sizes.end()) {
            (Some(_), _) => byte_size(self.size_of(self.setup(call)?.chunk_elements, call.element_type)),
            (None, u64::MAX) => format!("all sizes from {}", byte_size(*self.sizes.start())),
            (None, most) => format!("all sizes from {} to {}", byte_size(*self.sizes.start()), byte_size(most)),
        };
        Ok(format!("{}, {placements}, {sizes}", self.title(call)?))
    }

    /// The smallest setup of each distinct split, in ascending size.
    pub(super) fn setups(&self, call: Call, runtime: Runtime) -> Result<Vec<Setup>> {
        if call.size.is_some() {
            return Ok(vec![self.setup_for(call, runtime)?]);
        }
        let unit = self.size_of(1, call.element_type);
        let longest = self.longest_transfer();
        let mut size = self.sizes.start().div_ceil(unit).max(1).saturating_mul(unit);
        let mut setups = Vec::new();
        loop {
            let setup = self.setup_for(call.size(size), runtime)?;
            setups.push(setup);
            let chunks = setup.chunks_in_a_message.min(longest);
            if chunks <= 1 {
                return Ok(setups);
            }
            let most_elements = self.protocol.slot_bytes(runtime) / call.element_type.size() as u64 / u64::from(chunks);
            size = (most_elements + 1) * unit;
            if size > *self.sizes.end() {
                return Ok(setups);
            }
        }
    }

    fn qualified_by_size(&self, mut finding: Finding, setup: Setup, command: &str) -> Finding {
        let [below, from] =
            [setup.chunk_elements - 1, setup.chunk_elements].map(|elements| self.size_of(elements, setup.element_type));
        finding.message = format!("at sizes above {}, from {from} bytes: {}", byte_size(below), finding.message);
        let (slots, chunks) = (self.protocol.slots(), setup.chunks_in_a_message);
        let runtime =
            if setup.runtime == Runtime::Msccl { String::new() } else { format!(" --runtime {}", setup.runtime) };
        finding.note(format!("from there a message holds at most {chunks} of a step's chunks, and a FIFO {slots} messages; try `{command}{runtime} --size {from}`"))
    }

    fn check_setup(&self, setup: Setup, allowance: &mut Allowance) -> Result<(Program, Vec<Finding>)> {
        // Steps never part a chunk, so one element can stand for it.
        let lowered = lower(self, Setup { chunk_elements: 1, ..setup }, Vec::new())?;
        let fused = |rank, chunk| {
            Some((self.recounted_step(rank, Some(chunk))?, "this step is fused, and loses its own `cnt`"))
        };
        Ok((lowered.program.clone(), lowered.examine(allowance, Blame { suspect: &fused, or_last_sum: false })?))
    }
}
