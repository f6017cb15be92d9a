//! What each function amounts to with its calls written out.

use naga::{Block, Function, Handle, Statement};

use super::link::{Linked, is_ours};
use super::operands::{blocks_of, contains};
use crate::limits;
use crate::report::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Builtin {
    Barrier,
    Record,
    Wait,
}

impl Builtin {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Barrier => "core_barrier",
            Self::Record => "notify_record",
            Self::Wait => "notify_wait",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    /// It can reach a barrier, a record or a wait.
    pub synchronises: bool,
    /// It can reach one of WGSL's own barriers.
    pub has_barriers: bool,
    pub statements: u64,
    /// Loops and switches, which a driver may run once even where no lane enters them.
    pub loops: u64,
    pub depth: usize,
}

pub(super) struct Calls {
    builtins: Vec<Option<Builtin>>,
    extents: Vec<Extent>,
}

impl Calls {
    pub(super) fn new(linked: &Linked) -> Result<Self> {
        let mut calls = Self { builtins: Vec::new(), extents: Vec::new() };
        // A function comes after those that it calls.
        for (_, function) in linked.module.functions.iter() {
            let named = |builtin: &Builtin| function.name.as_deref() == Some(builtin.name());
            let builtin = [Builtin::Barrier, Builtin::Record, Builtin::Wait].into_iter().find(named);
            // The race detector's functions do not count, so that a kernel which can run can be checked.
            let extent =
                if is_ours(function.name.as_deref()) { Extent::default() } else { calls.extent(&function.body) };
            calls.extents.push(Extent { synchronises: extent.synchronises || builtin.is_some(), ..extent });
            calls.builtins.push(builtin);
        }
        let whole = calls.extent(&linked.entry().body);
        let limit = if whole.statements > limits::KERNEL_STATEMENTS {
            format!("{} statements", limits::KERNEL_STATEMENTS)
        } else if whole.depth > limits::KERNEL_NESTING {
            format!("{} levels of nesting", limits::KERNEL_NESTING)
        } else {
            return Ok(calls);
        };
        Err(Error::invalid(format!(
            "{}: with its calls written out, the kernel passes the limit of {limit}",
            linked.source.name
        )))
    }

    pub(super) fn builtin(&self, function: Handle<Function>) -> Option<Builtin> {
        self.builtins[function.index()]
    }

    pub(super) fn extent(&self, block: &Block) -> Extent {
        let mut sum = Extent::default();
        for statement in block.iter() {
            sum.statements = sum.statements.saturating_add(1);
            sum.loops =
                sum.loops.saturating_add(matches!(statement, Statement::Loop { .. } | Statement::Switch { .. }).into());
            sum.has_barriers |=
                matches!(statement, Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. });
            let called = if let Statement::Call { function, .. } = statement {
                Some(self.extents[function.index()])
            } else {
                None
            };
            for inner in blocks_of(statement).into_iter().map(|block| self.extent(block)).chain(called) {
                sum = Extent {
                    synchronises: sum.synchronises || inner.synchronises,
                    has_barriers: sum.has_barriers || inner.has_barriers,
                    statements: sum.statements.saturating_add(inner.statements),
                    loops: sum.loops.saturating_add(inner.loops),
                    depth: sum.depth.max(inner.depth + 1),
                };
            }
        }
        sum
    }

    pub(super) fn has_barriers(&self, statement: &Statement) -> bool {
        contains(statement, &|inner| match inner {
            Statement::Call { function, .. } => self.extents[function.index()].has_barriers,
            _ => matches!(inner, Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. }),
        })
    }

    pub(super) fn synchronises(&self, statement: &Statement) -> bool {
        contains(
            statement,
            &|inner| matches!(inner, Statement::Call { function, .. } if self.extents[function.index()].synchronises),
        )
    }
}
