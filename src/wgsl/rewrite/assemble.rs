//! Builds the new entry point:
//!
//! ```text
//! next = coresync_enter();
//! if next has GO {
//!     if next is not the start { restore }
//!     loop {
//!         if next == 0 { ... }  if next == 1 { ... }  ...
//!         next = coresync_call();
//!         if next has no GO { break }
//!     }
//!     if next has SAVE { save }
//! }
//! coresync_leave();
//! ```
//!
//! `next` comes from `workgroupUniformLoad`, so control flow stays uniform across a resumption.

use std::collections::HashMap;

use naga::{
    Barrier, BinaryOperator, Binding, Block, BuiltIn, Expression, Function, FunctionArgument, Handle, Module, Scalar,
    Span, Statement, Type, TypeInner, UniqueArena, VectorSize,
};

use super::flatten::{AT_A_CALL, FlatBlock, Flattener, Registers};
use super::liveness::Saved;
use super::order::order;
use super::spill::{Mover, Spill, WordTypes, words};
use super::writer::{Expr, Writer, declare};
use super::{CallSite, fuel, liveness};
use crate::report::{Error, Result};
use crate::wgsl::calls::Calls;
use crate::wgsl::layout::{GO, SAVE};
use crate::wgsl::link::Linked;

/// The runtime's loops that a call goes through, and the one around it.
const TRIPS_OF_A_CALL: u64 = 4;

pub(super) struct Assembled {
    pub module: Module,
    pub sites: Vec<CallSite>,
    pub saved_words: u64,
}

/// The built-in values as the new entry point has them.
struct Builtins {
    lane: Expr,
    local_id: Expr,
    core: Expr,
    cores: Expr,
    counts: Expr,
    word: Handle<Type>,
    triple: Handle<Type>,
    workgroup_size: [u32; 3],
}

pub(super) fn assemble(linked: &Linked, calls: &Calls) -> Result<Assembled> {
    let missing = || Error::invalid(format!("{} redefines a name that starts with `coresync_`", linked.source.name));
    let function_named = |name| linked.function(name).ok_or_else(missing);
    let global_named = |name| linked.global(name).ok_or_else(missing);
    let mut module = linked.module.clone();
    let word_types = WordTypes::new(&mut module.types);
    let word = word_types.of(Scalar::U32);
    let triple = module.types.insert(
        Type { name: None, inner: TypeInner::Vector { size: VectorSize::Tri, scalar: Scalar::U32 } },
        Span::UNDEFINED,
    );

    let entry = linked.entry();
    let mut function = Function {
        name: entry.name.clone(),
        diagnostic_filter_leaf: entry.diagnostic_filter_leaf,
        ..Function::default()
    };
    let registers = Registers {
        next: declare(&mut function, "next", word),
        call: ["site", "kind", "a", "b"].map(|name| declare(&mut function, name, word)),
    };
    let mut body = Block::new();
    let mut writer = Writer { function: &mut function, block: &mut body };

    let lane = builtin_argument(&mut writer, BuiltIn::LocalInvocationIndex, word);
    let [local_id, workgroup, counts] = [BuiltIn::LocalInvocationId, BuiltIn::WorkGroupId, BuiltIn::NumWorkGroups]
        .map(|builtin| builtin_argument(&mut writer, builtin, triple));
    let [workgroup, cores] = [workgroup, counts].map(|base| writer.emit(Expression::AccessIndex { base, index: 0 }));
    let start = writer.call(function_named("coresync_enter")?, vec![lane, workgroup, cores]);
    let core = writer.load(Expression::GlobalVariable(global_named("coresync_core")?));
    let builtins = Builtins {
        lane,
        local_id,
        core,
        cores,
        counts,
        word,
        triple,
        workgroup_size: module.entry_points[0].workgroup_size,
    };
    let entry_arguments = entry
        .arguments
        .iter()
        .map(|argument| builtins.argument(&mut writer, &module.types, argument.ty, &argument.binding))
        .collect();

    let constants = [("core_id", builtins.core), ("core_count", builtins.cores)];
    let mut flattener = Flattener {
        linked,
        calls,
        types: &mut module.types,
        function: writer.function,
        registers,
        entry_arguments,
        constants: constants.into_iter().filter_map(|(name, value)| Some((linked.function(name)?, value))).collect(),
        instances: Vec::new(),
        blocks: Vec::new(),
        current: 0,
        definitions: HashMap::new(),
        carriers: HashMap::new(),
        imported: HashMap::new(),
    };
    flattener.flatten_entry_point()?;
    let mut blocks = flattener.blocks;
    let sites = blocks.iter().map(|block| block.site.clone()).collect();
    let order = order(&blocks);

    let trips = global_named("coresync_trips")?;
    for (handle, helper) in module
        .functions
        .iter_mut()
        .filter(|(_, helper)| !helper.name.as_ref().is_some_and(|name| name.starts_with("coresync_")))
    {
        let mut helper_body = linked.module.functions[handle].body.clone();
        fuel::charge_loops(helper, &mut helper_body, calls, trips);
        helper.body = helper_body;
    }
    let saved = liveness::saved_variables(linked, &module.types, writer.function, &blocks, &order.blocks);
    blocks.iter_mut().for_each(|block| fuel::charge_loops(writer.function, &mut block.body, calls, trips));

    let lanes: u32 = builtins.workgroup_size.iter().fold(1, |lanes, &size| lanes.saturating_mul(size));
    let size_of = |saved: &Saved| {
        words(&module.types, &saved.inner) * if saved.mover == Mover::EachLane { lanes.into() } else { 1 }
    };
    let saved_words = saved.iter().map(size_of).sum::<u64>().next_multiple_of(32);
    let (state, saved_values) = (global_named("coresync_state")?, function_named("coresync_saved_values")?);
    let spill = |writer: &mut Writer, saves| {
        let spill = Spill { types: &module.types, word_types: &word_types, state, lane, lanes, saves };
        // The host refuses a launch whose addresses would wrap.
        let (all, own) = (
            writer.call(saved_values, Vec::new()),
            writer.with_number(BinaryOperator::Multiply, core, saved_words as u32),
        );
        let mut address = writer.binary(BinaryOperator::Add, all, own);
        for variable in &saved {
            let pointer = writer.emit(variable.pointer.clone());
            let first = if variable.mover == Mover::EachLane {
                writer.binary(BinaryOperator::Add, address, lane)
            } else {
                address
            };
            spill.transfer(writer, pointer, &variable.inner, first, variable.mover);
            address = writer.with_number(BinaryOperator::Add, address, size_of(variable) as u32);
        }
    };

    let (call, trips_of_a_pass) = (function_named("coresync_call")?, TRIPS_OF_A_CALL + calls.extent(&entry.body).loops);
    let runs = writer.with_number(BinaryOperator::GreaterEqual, start, GO);
    writer.when(runs, |writer| {
        let resumes = writer.with_number(BinaryOperator::NotEqual, start, GO);
        writer.when(resumes, |writer| spill(writer, false));
        if saved.iter().any(|variable| variable.mover == Mover::Workgroup) {
            writer.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
        writer.set(registers.next, start);
        writer.repeat(|writer| {
            let site = writer.test(registers.next, BinaryOperator::Subtract, GO);
            writer.set(registers.next, site);
            let mut pass = |writer: &mut Writer| {
                fuel::charge(writer, trips, trips_of_a_pass);
                order
                    .blocks
                    .iter()
                    .for_each(|&index| write_block(writer, registers, index, std::mem::take(&mut blocks[index])));
            };
            if order.has_cycle {
                writer.repeat(|writer| {
                    pass(writer);
                    let is_at_a_call = writer.test(registers.next, BinaryOperator::Equal, AT_A_CALL);
                    writer.break_when(is_at_a_call);
                });
            } else {
                pass(writer);
            }
            let arguments = [lane].into_iter().chain(registers.call.map(|register| writer.get(register))).collect();
            let answer = writer.call(call, arguments);
            writer.set(registers.next, answer);
            let stops = writer.with_number(BinaryOperator::Less, answer, GO);
            writer.break_when(stops);
        });
        let saves = writer.test(registers.next, BinaryOperator::GreaterEqual, SAVE);
        writer.when(saves, |writer| spill(writer, true));
    });
    writer.push(Statement::Call {
        function: function_named("coresync_leave")?,
        arguments: vec![lane, runs],
        result: None,
    });
    writer.push(Statement::Return { value: None });

    function.body = body;
    module.entry_points[0].function = function;
    Ok(Assembled { module, sites, saved_words })
}

fn write_block(writer: &mut Writer, registers: Registers, index: usize, block: FlatBlock) {
    let is_next = writer.test(registers.next, BinaryOperator::Equal, index as u32);
    let FlatBlock { imports, body, exports, jump, .. } = block;
    writer.when(is_next, |writer| {
        [imports, body, exports, jump].into_iter().for_each(|part| writer.block.extend_block(part))
    });
}

fn builtin_argument(writer: &mut Writer, builtin: BuiltIn, ty: Handle<Type>) -> Expr {
    let arguments = &mut writer.function.arguments;
    arguments.push(FunctionArgument {
        name: Some(format!("{builtin:?}")),
        ty,
        binding: Some(Binding::BuiltIn(builtin)),
    });
    let index = arguments.len() as u32 - 1;
    writer.emit(Expression::FunctionArgument(index))
}

impl Builtins {
    /// What the user's argument would be in a plain dispatch. A seed makes cores differ from workgroups.
    fn argument(
        &self,
        writer: &mut Writer,
        types: &UniqueArena<Type>,
        ty: Handle<Type>,
        binding: &Option<Binding>,
    ) -> Expr {
        let along_x = |writer: &mut Writer, x| {
            let zero = writer.number(0);
            writer.emit(Expression::Compose { ty: self.triple, components: vec![x, zero, zero] })
        };
        match (binding, &types[ty].inner) {
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)), _) => self.lane,
            (Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)), _) => self.local_id,
            (Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)), _) => self.counts,
            (Some(Binding::BuiltIn(BuiltIn::WorkGroupId)), _) => along_x(writer, self.core),
            (Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)), _) => {
                let x = writer.with_number(BinaryOperator::Multiply, self.core, self.workgroup_size[0]);
                let first = along_x(writer, x);
                writer.binary(BinaryOperator::Add, first, self.local_id)
            }
            (Some(Binding::BuiltIn(of_subgroups)), _) => builtin_argument(writer, *of_subgroups, self.word),
            (_, TypeInner::Struct { members, .. }) => {
                let components =
                    members.iter().map(|member| self.argument(writer, types, member.ty, &member.binding)).collect();
                writer.emit(Expression::Compose { ty, components })
            }
            _ => writer.emit(Expression::ZeroValue(ty)),
        }
    }
}
