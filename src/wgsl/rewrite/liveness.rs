//! Which variables must be saved: the locals that may be written before a call and read after it, and the
//! private and workgroup variables that are written at all.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroU32;

use naga::proc::IndexableLength;
use naga::valid::GlobalUse;
use naga::{
    AddressSpace, Arena, ArraySize, Block, Expression, Function, GlobalVariable, Handle, Statement, Type, TypeInner,
    UniqueArena,
};

use super::flatten::{Edge, FlatBlock, Flattened};
use super::order::reachable_from;
use super::save_area::Saved;
use super::spill::SavedBy;
use super::writer::{Expr, Local};
use crate::wgsl::link::Linked;
use crate::wgsl::operands::{blocks_of, root_of};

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

fn saved_locals(function: &Function, blocks: &[FlatBlock], order: &[usize]) -> Vec<Local> {
    let mut uses = vec![Uses::default(); function.local_variables.len()];
    let mut predecessors = vec![Vec::new(); blocks.len()];
    let mut resumptions = Vec::new();
    for &index in order {
        let block = &blocks[index];
        let mut scan = Scan { expressions: &function.expressions, uses: &mut uses, block: index, replaced: Vec::new() };
        block.parts().into_iter().for_each(|part| scan.statements(part));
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
        let live = reachable_from(blocks.len(), read.iter().copied(), passes_on);
        let changed = reachable_from(blocks.len(), written.iter().copied().flat_map(successors), successors);
        resumptions.iter().any(|&block| live[block] && changed[block])
    };
    function
        .local_variables
        .iter()
        .filter(|(local, _)| is_saved(&uses[local.index()]))
        .map(|(local, _)| local)
        .collect()
}

/// `order` has the blocks that can be reached. `returned` is the variable that tells a lane which has returned early.
pub(super) fn saved_variables(
    linked: &Linked,
    types: &UniqueArena<Type>,
    function: &Function,
    flat: &Flattened,
    order: &[usize],
    returned: Option<Local>,
) -> Vec<Saved> {
    if order.iter().flat_map(|&block| &flat.blocks[block].successors).all(|&(_, edge)| edge != Edge::Resume) {
        return Vec::new();
    }
    let saved = |pointer, ty: Handle<Type>, saved_by| {
        let mut inner = types[ty].inner.clone();
        // An override may give the length of a workgroup array, but of no array within one.
        if let TypeInner::Array { size, .. } = &mut inner
            && let Ok(IndexableLength::Known(len)) = size.resolve(linked.module.to_ctx())
            && let Some(len) = NonZeroU32::new(len)
        {
            *size = ArraySize::Constant(len);
        }
        Saved { pointer, inner, saved_by }
    };
    let local = |local| {
        // A first lane that has returned may never have had the value.
        let is_uniform = flat.uniform_carriers.contains(&local) && returned.is_none();
        let saved_by = if is_uniform { SavedBy::FirstLane } else { SavedBy::EachLane };
        saved(Expression::LocalVariable(local), function.local_variables[local].ty, saved_by)
    };
    // naga counts a variable as only read where a callee writes it through a pointer.
    let passed = globals_passed_by_pointer(linked);
    let written = linked
        .used_globals()
        .filter(|(handle, _, usage)| usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC) || passed.contains(handle));
    let globals = written.filter_map(|(handle, global, _)| match global.space {
        AddressSpace::Private => Some(saved(Expression::GlobalVariable(handle), global.ty, SavedBy::EachLane)),
        AddressSpace::WorkGroup => Some(saved(Expression::GlobalVariable(handle), global.ty, SavedBy::Workgroup)),
        _ => None,
    });
    saved_locals(function, &flat.blocks, order).into_iter().chain(returned).map(local).chain(globals).collect()
}

/// The globals whose address some call passes.
fn globals_passed_by_pointer(linked: &Linked) -> HashSet<Handle<GlobalVariable>> {
    let mut passed = HashSet::new();
    for (function, _) in linked.functions() {
        let mut open = vec![&function.body];
        while let Some(block) = open.pop() {
            open.extend(block.iter().flat_map(blocks_of));
            let arguments = block.iter().flat_map(|statement| match statement {
                Statement::Call { arguments, .. } => &arguments[..],
                _ => &[],
            });
            passed.extend(arguments.filter_map(|&argument| match root_of(&function.expressions, argument) {
                Expression::GlobalVariable(global) => Some(*global),
                _ => None,
            }));
        }
    }
    passed
}
