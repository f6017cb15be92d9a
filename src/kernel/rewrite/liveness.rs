//! Which local variables must be saved: those that may be written before a call and read after it.

use std::collections::BTreeSet;

use naga::{Arena, Block, Expression, Function, Statement};

use super::flatten::{Edge, FlatBlock};
use super::order::flood;
use super::writer::{Expr, Local};
use crate::kernel::operands::{blocks_of, root_of};

/// For one variable, the blocks that...
#[derive(Clone, Default)]
struct Uses {
    /// ...may read the value that it has on entry.
    read: BTreeSet<usize>,
    /// ...are sure to replace all of it.
    replaced: BTreeSet<usize>,
    written: BTreeSet<usize>,
}

struct Scan<'a> {
    expressions: &'a Arena<Expression>,
    uses: &'a mut [Uses],
    block: usize,
    /// The variables replaced so far on the way to this statement.
    replaced: Vec<usize>,
}

impl Scan<'_> {
    fn variable(&self, pointer: Expr) -> Option<usize> {
        if let Expression::LocalVariable(local) = root_of(self.expressions, pointer) {
            Some(local.index())
        } else {
            None
        }
    }

    fn access(&mut self, pointer: Expr, reads: bool, writes: bool) {
        let Some(variable) = self.variable(pointer) else { return };
        if reads && !self.replaced.contains(&variable) {
            self.uses[variable].read.insert(self.block);
        }
        if writes {
            self.uses[variable].written.insert(self.block);
        }
    }

    fn statements(&mut self, block: &Block) {
        for statement in block.iter() {
            match statement {
                Statement::Emit(range) => {
                    for expression in range.clone() {
                        if let Expression::Load { pointer } = self.expressions[expression] {
                            self.access(pointer, true, false);
                        }
                    }
                }
                &Statement::Store { pointer, .. } => {
                    self.access(pointer, false, true);
                    if let Expression::LocalVariable(local) = self.expressions[pointer] {
                        self.replaced.push(local.index());
                    }
                }
                Statement::Call { arguments, .. } => {
                    arguments.iter().for_each(|&argument| self.access(argument, true, true))
                }
                _ => {}
            }
            for inner in blocks_of(statement) {
                let outside = self.replaced.len();
                self.statements(inner);
                self.replaced.truncate(outside);
            }
        }
    }
}

/// `order` has the blocks that can be reached.
pub(super) fn saved_locals(function: &Function, blocks: &[FlatBlock], order: &[usize]) -> Vec<Local> {
    let mut uses = vec![Uses::default(); function.local_variables.len()];
    let mut predecessors = vec![Vec::new(); blocks.len()];
    let mut resumptions = Vec::new();
    for &index in order {
        let block = &blocks[index];
        let mut scan = Scan { expressions: &function.expressions, uses: &mut uses, block: index, replaced: Vec::new() };
        [&block.imports, &block.body, &block.exports, &block.jump].into_iter().for_each(|part| scan.statements(part));
        for variable in scan.replaced {
            uses[variable].replaced.insert(index);
        }
        for &(target, edge) in &block.successors {
            predecessors[target].push(index);
            resumptions.extend((edge == Edge::Resume).then_some(target));
        }
    }

    let successors = |block: usize| blocks[block].successors.iter().map(|&(target, _)| target);
    let is_saved = |Uses { read, replaced, written }: &Uses| {
        if read.is_empty() || written.is_empty() {
            return false;
        }
        let passes_on =
            |block: usize| predecessors[block].iter().copied().filter(|earlier| !replaced.contains(earlier));
        let live = flood(blocks.len(), read.iter().copied(), passes_on);
        let changed = flood(blocks.len(), written.iter().copied().flat_map(successors), successors);
        resumptions.iter().any(|&block| live[block] && changed[block])
    };
    function
        .local_variables
        .iter()
        .filter(|(local, _)| is_saved(&uses[local.index()]))
        .map(|(local, _)| local)
        .collect()
}
