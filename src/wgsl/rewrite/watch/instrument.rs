//! Adds the calls of the detector to the user's functions.

use std::cell::Cell;

use naga::{Barrier, BinaryOperator, Block, Expression, Function, Handle, Module, Scalar, Span, Statement};

use super::access::{Access, Code, FunctionId, Index, Length, Step};
use super::memory_map::ARGUMENT_WORDS;
use super::plan::Plan;
use super::survey::{SiteKey, functions};
use crate::report::Result;
use crate::wgsl::layout::IN_WORKGROUP;
use crate::wgsl::link::Linked;
use crate::wgsl::operands::blocks_of_mut;
use crate::wgsl::rewrite::runtime::{function_named, put_the_runtime_first};
use crate::wgsl::rewrite::writer::{Expr, Writer};

/// An access to more cells is watched in a loop, which is less code but counts against Mesa 22's trips.
const UNROLLED_CELLS: u32 = 4;
/// The cells of larger accesses that are written out all the same, in the whole kernel.
const SPARE_CELLS: u32 = 64;

/// The parts of `watch.wgsl` that the new entry point calls.
pub(in crate::wgsl::rewrite) struct Hooks {
    pub log_is_crowded: Handle<Function>,
    pub begin: Handle<Function>,
    pub end: Handle<Function>,
    pub count_barrier: Handle<Function>,
}

impl Hooks {
    pub(in crate::wgsl::rewrite) fn find(linked: &Linked) -> Result<Self> {
        Ok(Self {
            log_is_crowded: function_named(linked, "coresync_log_is_crowded")?,
            begin: function_named(linked, "coresync_watch_begin")?,
            end: function_named(linked, "coresync_watch_end")?,
            count_barrier: function_named(linked, "coresync_count_barrier")?,
        })
    }
}

struct Probes {
    watch: Handle<Function>,
    watch_many: Handle<Function>,
    is_within: Handle<Function>,
    pass_barrier: Handle<Function>,
    count_barrier: Handle<Function>,
    compare: Handle<Function>,
}

pub(in crate::wgsl::rewrite) fn instrument(linked: &Linked, plan: &Plan) -> Result<Module> {
    let probes = Probes {
        watch: function_named(linked, "coresync_watch")?,
        watch_many: function_named(linked, "coresync_watch_many")?,
        is_within: function_named(linked, "coresync_is_within")?,
        pass_barrier: function_named(linked, "coresync_pass_barrier")?,
        count_barrier: function_named(linked, "coresync_count_barrier")?,
        compare: function_named(linked, "coresync_compare")?,
    };
    let (mut module, spare_cells) = (linked.module.clone(), Cell::new(SPARE_CELLS));
    for (id, code) in functions(linked) {
        let function = id.map_or(&mut module.entry_points[0].function, |helper| &mut module.functions[helper]);
        let mut body = std::mem::take(&mut function.body);
        Instrumenter { plan, probes: &probes, spare_cells: &spare_cells, id, code }.block(function, &mut body);
        function.body = body;
    }
    put_the_runtime_first(&mut module);
    Ok(module)
}

struct Instrumenter<'a> {
    plan: &'a Plan,
    probes: &'a Probes,
    spare_cells: &'a Cell<u32>,
    id: FunctionId,
    code: Code<'a>,
}

impl Instrumenter<'_> {
    fn block(&self, function: &mut Function, block: &mut Block) {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            blocks_of_mut(&mut statement).into_iter().for_each(|inner| self.block(function, inner));
            let (accesses, writer) = (self.code.accesses(&statement, span), &mut Writer { function, block });
            self.meet(writer, &statement, span);
            if let (Statement::Store { .. } | Statement::Atomic { result: None, .. }, &[access]) =
                (&statement, &accesses[..])
            {
                // OpenGL does not check bounds, and a stray write can crash a software driver.
                self.probe(writer, access, Some((statement, span)));
            } else {
                // After the statement, all that its probes need is in scope.
                writer.block.push(statement, span);
                accesses.into_iter().for_each(|access| self.probe(writer, access, None));
            }
        }
    }

    /// What goes before a barrier or a call.
    fn meet(&self, writer: &mut Writer, statement: &Statement, span: Span) {
        let site = self.plan.survey.site_of.get(&SiteKey::of_meeting(span)).map(|&site| site as u32);
        let passed = match (statement, site) {
            (&Statement::ControlBarrier(barrier), _) => barrier,
            (Statement::WorkGroupUniformLoad { .. }, _) => Barrier::WORK_GROUP,
            (Statement::Call { arguments, .. }, Some(site)) => {
                for (word, &argument) in (0..ARGUMENT_WORDS).zip(arguments) {
                    let operands = vec![writer.number(site), writer.number(word), argument];
                    writer.perform(self.probes.compare, operands);
                }
                return;
            }
            _ => return,
        };
        let counts = [Barrier::STORAGE, Barrier::WORK_GROUP].map(|kind| writer.number(passed.contains(kind).into()));
        writer.perform(self.probes.pass_barrier, counts.into());
        if let Some(site) = site {
            let site = writer.number(site);
            writer.perform(self.probes.count_barrier, vec![site]);
        }
    }

    /// `write` is the access's own statement, if that is to run only with its indices in range.
    fn probe(&self, writer: &mut Writer, access: Access, write: Option<(Statement, Span)>) {
        let steps = self.code.steps(access.target);
        let tests: Vec<_> = steps.iter().filter_map(|step| self.test_index(writer, step)).collect();
        let site = self.plan.survey.site_of.get(&SiteKey::of(self.id, access));
        if site.is_none() && write.is_none() {
            return;
        }
        let in_range = |writer: &mut Writer| {
            write.into_iter().for_each(|(statement, span)| writer.block.push(statement, span));
            site.into_iter().for_each(|&site| self.watch(writer, site, access, &steps));
        };
        // An access that is out of range has no cell.
        match tests.into_iter().reduce(|all, next| writer.binary(BinaryOperator::And, all, next)) {
            Some(is_within) => writer.when(is_within, in_range),
            None => in_range(writer),
        }
    }

    fn test_index(&self, writer: &mut Writer, step: &Step) -> Option<Expr> {
        let length = match step.length? {
            Length::Fixed(length) => writer.number(length),
            Length::Of(array) => writer.emit(Expression::ArrayLength(array)),
        };
        let site = writer.number(self.plan.survey.site_of[&SiteKey::Index(self.id, step.result)] as u32);
        let index = unsigned(writer, step.index);
        Some(writer.call(self.probes.is_within, vec![site, index, length]))
    }

    fn watch(&self, writer: &mut Writer, site: usize, access: Access, steps: &[Step]) {
        let Plan { cells, map, .. } = self.plan;
        let Some(watched) = self.plan.access_site(site) else { return };
        let Some(shadow) = map.of_region[watched.region] else { return };
        // An address that wraps belongs to an index that is out of range.
        let words = |cells: u64| (cells as u32).wrapping_mul(shadow.stride);
        let mut first = writer.number(shadow.start);
        for (whole, index) in steps.iter().filter_map(|step| Some((step.whole?, step.index))) {
            let offset = match index {
                Index::Fixed(index) => writer.number(words(cells.start_of(whole, index))),
                Index::Computed { .. } => {
                    let index = unsigned(writer, index);
                    writer.with_number(BinaryOperator::Multiply, index, words(cells.start_of(whole, 1)))
                }
            };
            first = writer.binary(BinaryOperator::Add, first, offset);
        }

        let kind = watched.usage.bits() + u32::from(watched.in_workgroup) * IN_WORKGROUP;
        let head = [site as u32, watched.number, kind].map(|number| writer.number(number));
        match self.code.pointee(access.target).map_or(1, |ty| cells.of(ty) as u32) {
            count if count <= UNROLLED_CELLS || self.can_spare(count) => (0..count).for_each(|cell| {
                let at = writer.with_number(BinaryOperator::Add, first, cell * shadow.stride);
                writer.perform(self.probes.watch, [&head[..], &[at]].concat());
            }),
            count => {
                let extent = [first, writer.number(count), writer.number(shadow.stride)];
                writer.perform(self.probes.watch_many, [head, extent].concat());
            }
        }
    }

    fn can_spare(&self, cells: u32) -> bool {
        self.spare_cells.get().checked_sub(cells).map(|left| self.spare_cells.set(left)).is_some()
    }
}

/// A negative index becomes a large one.
fn unsigned(writer: &mut Writer, index: Index) -> Expr {
    match index {
        Index::Fixed(index) => writer.number(index),
        Index::Computed { value, .. } => writer.emit(Expression::As { expr: value, target: Scalar::U32 }),
    }
}
