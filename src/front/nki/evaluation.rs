//! Checks a kernel that a host has evaluated.

use crate::api::{Checked, check};
use crate::ir::{Action, OpId, Program, TensorOp};
use crate::report::{FindingKind, Report};

/// The bits of all writes would double a kernel's memory, and only grade its races. So it is checked without them
/// first, and again with them if it [`needs_bits`](Self::needs_bits).
pub struct Evaluation {
    pub(super) program: Program,
    pub(super) writers: Vec<OpId>,
    pub(super) fault: Option<Report>,
}

impl Evaluation {
    /// Until the bits are given, every unordered pair is a `race`.
    pub fn check(&self) -> Checked {
        let mut checked = check(&self.program);
        if let Some(fault) = self.fault.clone() {
            // A core that the fault left waiting is no deadlock.
            let before = checked.report.into_iter().filter(|finding| finding.kind() != FindingKind::Deadlock);
            (checked.report, checked.explored) = (fault.into_iter().chain(before).collect(), false);
        }
        checked
    }

    /// Whether the bits could change that result.
    pub fn needs_bits(checked: &Checked) -> bool {
        checked.report.has(FindingKind::Race)
    }

    /// Gives what each write of an instruction stored. `writer` counts the instructions that write.
    pub fn give_bits(&self, writer: usize, all: Vec<Box<[u8]>>) {
        let Action::Tensor(op) = self.program.0[self.writers[writer]].action() else {
            unreachable!("it was evaluated")
        };
        let TensorOp::Evaluated { writes, .. } = &**op else { unreachable!("it was evaluated") };
        for ((footprint, slot), bits) in writes.iter().zip(all) {
            assert_eq!(bits.len() as u64, footprint.bytes(), "a write has all its bits");
            slot.get_or_init(|| bits);
        }
    }
}
