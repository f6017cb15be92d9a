//! Whether the runtimes would load a schedule, and whether it would hang with RCCL's smaller slots.

use std::collections::HashSet;

use super::lower::lower_signals;
use super::{Algorithm, Call, Runtime, Setup};
use crate::analysis::walk;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::wording::byte_size;

impl Algorithm {
    /// Refuses a file that the call's runtime would not load.
    pub(super) fn allow_loading(&self, call: Call) -> Result<()> {
        let Some((runtime, refusal)) = self.refusals.iter().find(|(runtime, _)| Some(*runtime) == call.runtime) else {
            return Ok(());
        };
        Err(self.invalid(format!("{} would not load this file: {}", runtime.title(), refusal.cause), refusal.origin))
    }

    /// Says so if no runtime would load the file.
    pub(super) fn load_warning(&self) -> Option<Finding> {
        let [(first, one), (second, other)] = &self.refusals[..] else { return None };
        let (first, second) = (first.title(), second.title());
        let warning = |message, label: &str| self.finding(FindingKind::Runtime, message, one.origin, label);
        Some(if (&one.cause, one.origin) == (&other.cause, other.origin) {
            warning(format!("neither {first} nor {second} would load this file: {}", one.cause), "both stop here")
        } else {
            let message =
                format!("neither runtime would load this file. {first}: {}. {second}: {}", one.cause, other.cause);
            warning(message, &format!("{first} stops here"))
                .at(other.origin.place(Some(&self.source)), format!("{second} stops here"))
        })
    }

    /// The warning of a run, whose own setup is not known to finish.
    pub(super) fn rccl_warning_of_run(&self, call: Call, setup: Setup) -> Option<Finding> {
        let call = call.size(self.size_of(setup.chunk_elements, setup.element_type));
        self.rccl_warning(call, &[setup]).filter(|_| self.hang(setup).is_none())
    }

    /// Says from which size RCCL would hang. The setups in `sound` do not, so their splits need no second look.
    pub(super) fn rccl_warning(&self, call: Call, sound: &[Setup]) -> Option<Finding> {
        if call.runtime.is_some() {
            return None;
        }
        let longest = self.longest_transfer();
        let split = |setup: &Setup| setup.chunks_in_a_message.min(longest);
        let known: HashSet<_> = sound.iter().map(split).collect();
        let mut setups = self.setups(call, Runtime::Rccl).ok()?;
        setups.retain(|setup| !known.contains(&split(setup)));
        // Only steps that are too long for RCCL to load pass this limit.
        self.allow_checking(&setups).ok()?;
        let (setup, mut finding) = setups.into_iter().find_map(|setup| Some((setup, self.hang(setup)?)))?;

        let size = self.size_of(setup.chunk_elements, setup.element_type);
        finding.message = format!("with RCCL's slots it would hang at {}: {}", byte_size(size), finding.message);
        // They are in another program than the one that is pictured.
        finding.marks.clear();
        let [own, other] = [Runtime::Rccl, Runtime::Msccl].map(|runtime| byte_size(self.protocol.slot_bytes(runtime)));
        Some(finding.of_kind(FindingKind::Runtime).note(format!(
            "a slot of {} is {own} in RCCL and {other} in MSCCL, so a step is more messages; try `check --runtime rccl --size {size}`",
            self.protocol
        )))
    }

    /// A deadlock, or a message whose two ends disagree.
    fn hang(&self, setup: Setup) -> Option<Finding> {
        match lower_signals(self, setup) {
            Ok(program) => {
                walk(&program.0, &mut |_| {}).findings.into_iter().find(|found| found.kind() == FindingKind::Deadlock)
            }
            // Two ends are two labels; a limit has one.
            Err(Error::Invalid(finding)) => Some(*finding).filter(|finding| finding.labels().len() > 1),
            Err(_) => None,
        }
    }
}
