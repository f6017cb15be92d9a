//! Which variables must be saved: those that may be written before a call and read after it.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroU32;

use naga::proc::IndexableLength;
use naga::valid::GlobalUse;
use naga::{
    AddressSpace, ArraySize, Block, Expression, Function, GlobalVariable, Handle, Statement, Type, TypeInner,
    UniqueArena,
};

use super::flatten::{Edge, FlatBlock, Flattened};
use super::order::reachable_from;
use super::save_area::Saved;
use super::spill::SavedBy;
use super::writer::{Expr, Local};
use crate::wgsl::link::Linked;
use crate::wgsl::operands::{blocks_of, root_of};
use crate::wgsl::uniformity::Varying;

/// For one variable, the blocks that...
#[derive(Clone, Default)]
struct Uses {
    /// ...may read the value that it has on entry.
    read: BTreeSet<usize>,
    /// ...are sure to replace all of it.
    replaced: BTreeSet<usize>,
    written: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
struct Private {
    handle: Handle<GlobalVariable>,
    /// naga counts a variable as only read where a callee writes it through a pointer.
    is_passed: bool,
}

struct Scan<'a> {
    linked: &'a Linked,
    function: &'a Function,
    /// The user's private variables, which are numbered after the locals.
    privates: &'a [Private],
    uses: &'a mut [Uses],
    block: usize,
    /// The variables replaced so far on the way to this statement.
    replaced: Vec<usize>,
}

impl Scan<'_> {
    fn variable(&self, pointer: Expr) -> Option<usize> {
        match *root_of(&self.function.expressions, pointer) {
            Expression::LocalVariable(local) => Some(local.index()),
            Expression::GlobalVariable(global) => {
                let position = self.privates.binary_search_by_key(&global, |private| private.handle).ok()?;
                Some(self.function.local_variables.len() + position)
            }
            _ => None,
        }
    }

    fn access(&mut self, variable: Option<usize>, reads: bool, writes: bool) {
        let Some(variable) = variable else { return };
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
                        if let Expression::Load { pointer } = self.function.expressions[expression] {
                            self.access(self.variable(pointer), true, false);
                        }
                    }
                }
                &Statement::Store { pointer, .. } => {
                    self.access(self.variable(pointer), false, true);
                    if let Expression::LocalVariable(_) | Expression::GlobalVariable(_) =
                        self.function.expressions[pointer]
                    {
                        self.replaced.extend(self.variable(pointer));
                    }
                }
                Statement::Call { function, arguments, .. } => {
                    arguments.iter().for_each(|&argument| self.access(self.variable(argument), true, true));
                    for (variable, private) in (self.function.local_variables.len()..).zip(self.privates) {
                        let usage = self.linked.info[*function][private.handle];
                        let is_passed = private.is_passed && !usage.is_empty();
                        let [reads, writes] =
                            [GlobalUse::READ, GlobalUse::WRITE].map(|kind| is_passed || usage.contains(kind));
                        self.access(Some(variable), reads, writes);
                    }
                }
                _ => {}
            }
            let outside = self.replaced.len();
            let within = |inner| {
                self.statements(inner);
                self.replaced.split_off(outside)
            };
            let within: Vec<_> = blocks_of(statement).into_iter().map(within).collect();
            // naga gives `a && b` a variable that each arm of an `if` stores to.
            if let (Statement::If { .. }, [accept, reject]) = (statement, &within[..]) {
                self.replaced.extend(accept.iter().filter(|variable| reject.contains(variable)));
            }
        }
    }
}

/// For each local and then each of `privates`, whether it is live across a call.
fn are_live(
    linked: &Linked,
    function: &Function,
    privates: &[Private],
    blocks: &[FlatBlock],
    order: &[usize],
) -> Vec<bool> {
    let mut uses = vec![Uses::default(); function.local_variables.len() + privates.len()];
    let mut predecessors = vec![Vec::new(); blocks.len()];
    let mut resumptions = Vec::new();
    for &index in order {
        let block = &blocks[index];
        let mut scan = Scan { linked, function, privates, uses: &mut uses, block: index, replaced: Vec::new() };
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
    uses.iter().map(is_saved).collect()
}

/// `order` has the blocks that can be reached. `returned` is the variable that tells a lane which has returned early.
pub(super) fn saved_variables(
    linked: &Linked,
    (varying, live_tiles): (&Varying, &HashSet<Handle<GlobalVariable>>),
    types: &UniqueArena<Type>,
    function: &Function,
    flat: &Flattened,
    order: &[usize],
    returned: Option<Local>,
) -> Vec<Saved> {
    if order.iter().flat_map(|&block| &flat.blocks[block].successors).all(|&(_, edge)| edge != Edge::Resume) {
        return Vec::new();
    }
    let saved = |pointer, name: &Option<String>, ty: Handle<Type>, saved_by| {
        let mut inner = types[ty].inner.clone();
        // An override may give the length of a workgroup array, but of no array within one.
        if let TypeInner::Array { size, .. } = &mut inner
            && let Ok(IndexableLength::Known(len)) = size.resolve(linked.module.to_ctx())
            && let Some(len) = NonZeroU32::new(len)
        {
            *size = ArraySize::Constant(len);
        }
        Saved { name: name.clone().unwrap_or_default(), pointer, inner, saved_by }
    };
    let by = |is_uniform| if is_uniform { SavedBy::OneLane } else { SavedBy::EachLane };
    let local = |handle| {
        let local = &function.local_variables[handle];
        saved(Expression::LocalVariable(handle), &local.name, local.ty, by(flat.uniform_locals.contains(&handle)))
    };
    let global = |handle, saved_by| {
        let global = &linked.module.global_variables[handle];
        saved(Expression::GlobalVariable(handle), &global.name, global.ty, saved_by)
    };

    let passed = globals_passed_by_pointer(linked);
    let in_space = |space| linked.used_globals().filter(move |(_, global, _)| global.space == space);
    let privates: Vec<_> = in_space(AddressSpace::Private)
        .map(|(handle, ..)| Private { handle, is_passed: passed.contains(&handle) })
        .collect();
    let are_live = are_live(linked, function, &privates, &flat.blocks, order);
    let (of_locals, of_privates) = are_live.split_at(function.local_variables.len());
    let locals = function.local_variables.iter().map(|(handle, _)| handle).filter(|handle| of_locals[handle.index()]);
    let privates = privates.iter().zip(of_privates).filter(|(_, is_live)| **is_live);
    let privates = privates.map(|(private, _)| global(private.handle, by(!varying.has_private(private.handle))));
    let shared = in_space(AddressSpace::WorkGroup)
        .filter(|(handle, _, usage)| usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC) || passed.contains(handle))
        .filter(|(handle, ..)| live_tiles.contains(handle))
        .map(|(handle, ..)| global(handle, SavedBy::Workgroup));
    let returned = returned.map(|handle| Saved { name: "lane_has_returned".to_owned(), ..local(handle) });
    locals.map(local).chain(returned).chain(privates).chain(shared).collect()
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
