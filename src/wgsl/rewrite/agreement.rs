//! Shows FXC and Tint that all lanes reach the user's barriers, which they demand.
//!
//! They can see that in the plain kernel, but not once a loop's counter has been restored from a buffer, or `next` has
//! been set in a branch that only some lanes take. So a condition that decides whether a barrier is reached goes through
//! `coresync_agree`, whose result they know to be uniform. It is done only where our own analysis has found that all
//! lanes come and have the same value. A load from one address can still give them different ones, if something writes it
//! meanwhile. They then follow lane 0, and the host is told.
//!
//! It costs two barriers. A loop like `for (var step = 32u; step > 0u; step /= 2u)` is spared them.

use std::cell::RefCell;
use std::collections::HashMap;

use naga::{
    AddressSpace, Arena, BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Literal, Module, Scalar,
    Span, Statement, StorageAccess, SwitchValue,
};

use super::flatten::FlatBlock;
use super::runtime::Runtime;
use super::save_area::Saved;
use super::watch::Hooks;
use super::writer::{Expr, Local, Writer};
use crate::wgsl::calls::Calls;
use crate::wgsl::link::is_ours;
use crate::wgsl::operands::{blocks_of, contains, read_by_expression, root_of};
use crate::wgsl::uniformity::Together;

/// The most expressions that are followed to find that a condition needs no agreeing.
const MOST_FOLLOWED: usize = 64;

pub(super) struct Agreement<'a> {
    runtime: &'a Runtime,
    hooks: Option<&'a Hooks>,
    calls: &'a Calls,
    together: &'a Together,
    globals: Arena<GlobalVariable>,
    /// The barriers at which lanes of a kernel that is not checked may be found to differ.
    barriers: RefCell<Vec<Span>>,
    /// For each helper, the site of its first barrier: an index of those, or the detector's.
    sites: HashMap<Handle<Function>, u32>,
    /// For each block that has barriers and that lanes run only all together, the same.
    blocks: HashMap<usize, Option<u32>>,
}

impl<'a> Agreement<'a> {
    pub(super) fn new(
        module: &Module,
        runtime: &'a Runtime,
        hooks: Option<&'a Hooks>,
        calls: &'a Calls,
        together: &'a Together,
    ) -> Self {
        let globals = module.global_variables.clone();
        Self {
            runtime,
            hooks,
            calls,
            together,
            globals,
            barriers: RefCell::default(),
            sites: HashMap::new(),
            blocks: HashMap::new(),
        }
    }

    pub(super) fn add_to_helpers(&mut self, functions: &mut Arena<Function>) {
        for (handle, function) in functions.iter_mut().filter(|(_, function)| !is_ours(function.name.as_deref())) {
            let mut body = std::mem::take(&mut function.body);
            let site = self.first_site(function, body.span_iter());
            self.sites.extend(site.map(|site| (handle, site)));
            if self.calls.extent(&body).has_barriers {
                let writes = count_writes(function, [&body]);
                let mut pass = Pass { agreement: self, function, writes: &writes, next: None, counters: Vec::new() };
                pass.block(&mut body, Skipping::default(), site);
            }
            function.body = body;
        }
    }

    /// `next` is the variable that a block sets in place of a `return`.
    pub(super) fn add_to_blocks(
        &mut self,
        entry: &mut Function,
        blocks: &mut [FlatBlock],
        next: Local,
        saved: &[Saved],
    ) {
        let mut writes = count_writes(entry, blocks.iter().flat_map(FlatBlock::parts));
        for variable in saved {
            if let Expression::LocalVariable(restored) = variable.pointer {
                *writes.entry(restored).or_default() += 1;
            }
        }
        for (index, FlatBlock { body, .. }) in blocks.iter_mut().enumerate() {
            if body.span_iter().any(|(statement, &span)| self.calls.has_barriers(statement) && self.together.at(span)) {
                let site = self.first_site(entry, body.span_iter());
                let mut pass =
                    Pass { agreement: self, function: entry, writes: &writes, next: Some(next), counters: Vec::new() };
                pass.block(body, Skipping::default(), site);
                self.blocks.insert(index, site);
            }
        }
    }

    /// The condition under which a block is run. A lane that alone is at it must `stop`, or it would wait for ever.
    pub(super) fn on_block(
        &self,
        writer: &mut Writer,
        index: usize,
        is_next: Expr,
        stop: impl FnOnce(&mut Writer),
    ) -> Expr {
        let Some(&site) = self.blocks.get(&index) else { return is_next };
        let runs = self.on_condition(writer, is_next, site);
        let is_skipped = writer.not(runs);
        let is_stranded = writer.binary(BinaryOperator::And, is_next, is_skipped);
        writer.when(is_stranded, stop);
        runs
    }

    pub(super) fn into_barriers(self) -> Vec<Span> {
        self.barriers.into_inner()
    }

    /// The condition for leaving a loop over these blocks. A lane that is done waits for the others.
    pub(super) fn on_leaving(&self, writer: &mut Writer, indices: &[usize], is_done: Expr) -> Expr {
        if !indices.iter().any(|index| self.blocks.contains_key(index)) {
            return is_done;
        }
        let goes_on = writer.not(is_done);
        let any_goes_on = writer.call(self.runtime.any, vec![goes_on]);
        writer.not(any_goes_on)
    }

    fn on_condition(&self, writer: &mut Writer, condition: Expr, site: Option<u32>) -> Expr {
        let agreed = self.on_word(writer, condition, site);
        writer.with_number(BinaryOperator::NotEqual, agreed, 0)
    }

    /// In a checked kernel, a lane that differs miscounts a barrier, which the detector sees.
    fn on_word(&self, writer: &mut Writer, value: Expr, site: Option<u32>) -> Expr {
        let own = writer.emit(Expression::As { expr: value, target: Scalar::U32 });
        let agreed = writer.call(self.runtime.agree, vec![own]);
        if let Some(site) = site {
            let report = self.hooks.map_or(self.runtime.report_parting, |hooks| hooks.count_barrier);
            let (differs, site) = (writer.binary(BinaryOperator::NotEqual, own, agreed), writer.number(site));
            writer.when(differs, |writer| writer.perform(report, vec![site]));
        }
        agreed
    }

    fn first_site<'s>(
        &self,
        function: &Function,
        statements: impl IntoIterator<Item = (&'s Statement, &'s Span)>,
    ) -> Option<u32> {
        let count_barrier = self.hooks.map(|hooks| hooks.count_barrier);
        statements.into_iter().find_map(|(statement, &span)| match statement {
            Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } if count_barrier.is_none() => {
                let mut barriers = self.barriers.borrow_mut();
                barriers.push(span);
                Some(barriers.len() as u32 - 1)
            }
            Statement::Call { function: callee, arguments, .. } if Some(*callee) == count_barrier => {
                let Expression::Literal(Literal::U32(site)) = function.expressions[arguments[0]] else { return None };
                Some(site)
            }
            Statement::Call { function: callee, .. } => self.sites.get(callee).copied(),
            _ => blocks_of(statement).into_iter().find_map(|block| self.first_site(function, block.span_iter())),
        })
    }
}

/// For each local, the statements that may write it.
fn count_writes<'b>(function: &Function, blocks: impl IntoIterator<Item = &'b Block>) -> HashMap<Local, usize> {
    let (mut writes, mut open) = (HashMap::new(), Vec::from_iter(blocks));
    while let Some(block) = open.pop() {
        for statement in block.iter() {
            open.extend(blocks_of(statement));
            let pointers = match statement {
                Statement::Store { pointer, .. } => std::slice::from_ref(pointer),
                Statement::Call { arguments, .. } => arguments,
                _ => &[],
            };
            for &pointer in pointers {
                if let &Expression::LocalVariable(local) = root_of(&function.expressions, pointer) {
                    *writes.entry(local).or_default() += 1;
                }
            }
        }
    }
    writes
}

/// The jumps that would skip a barrier from here.
#[derive(Clone, Copy, Default)]
struct Skipping {
    on_break: bool,
    on_continue: bool,
    on_return: bool,
}

/// The work on one helper, or one block of the entry point.
struct Pass<'a> {
    agreement: &'a Agreement<'a>,
    function: &'a mut Function,
    writes: &'a HashMap<Local, usize>,
    next: Option<Local>,
    /// The variables of the loops around this point that any compiler sees to be uniform.
    counters: Vec<Local>,
}

impl Pass<'_> {
    /// `site` is that of a barrier nearby.
    fn block(&mut self, block: &mut Block, skipping: Skipping, site: Option<u32>) {
        // From the end: a jump also skips the rest of this block.
        let mut after = skipping;
        let mut decides = |statement: &Statement| {
            let skipping = self.decides(statement, after).then_some(after)?;
            after = Skipping { on_break: true, on_continue: true, on_return: true };
            Some(skipping)
        };
        let mut verdicts: Vec<_> = block.iter().rev().map(&mut decides).collect();

        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            if let Some(skipping) = verdicts.pop().flatten().filter(|_| self.agreement.together.at(span)) {
                let site = self.agreement.first_site(self.function, [(&statement, &span)]).or(site);
                self.statement(block, &mut statement, skipping, site);
            }
            block.push(statement, span);
        }
    }

    /// Whether the statement has a barrier, or a jump that skips one.
    fn decides(&self, statement: &Statement, skipping: Skipping) -> bool {
        let within = match *statement {
            Statement::Break => return skipping.on_break,
            Statement::Continue => return skipping.on_continue,
            Statement::Return { .. } => return skipping.on_return,
            Statement::Store { pointer, .. } => return skipping.on_return && self.is_next(pointer),
            Statement::Loop { .. } => Skipping { on_break: false, on_continue: false, ..skipping },
            Statement::Switch { .. } => Skipping { on_break: false, ..skipping },
            Statement::Block(_) | Statement::If { .. } => skipping,
            _ => return self.agreement.calls.has_barriers(statement),
        };
        blocks_of(statement).into_iter().flat_map(|block| block.iter()).any(|inner| self.decides(inner, within))
    }

    fn is_next(&self, pointer: Expr) -> bool {
        matches!(self.function.expressions[pointer], Expression::LocalVariable(local) if Some(local) == self.next)
    }

    /// `before` is the block so far, to which the statement will be appended.
    fn statement(&mut self, before: &mut Block, statement: &mut Statement, skipping: Skipping, site: Option<u32>) {
        match statement {
            Statement::Block(block) => self.block(block, skipping, site),
            Statement::If { condition, accept, reject } => {
                let is_jump = |it: &Statement| matches!(it, Statement::Break | Statement::Return { .. });
                self.condition(before, condition, accept.last().is_some_and(is_jump), site);
                self.block(accept, skipping, site);
                self.block(reject, skipping, site);
            }
            Statement::Switch { selector, cases } => {
                if !self.is_evident(*selector) {
                    let is_signed = cases.iter().any(|case| matches!(case.value, SwitchValue::I32(_)));
                    let mut writer = Writer { function: self.function, block: before };
                    let expr = self.agreement.on_word(&mut writer, *selector, site);
                    *selector =
                        if is_signed { writer.emit(Expression::As { expr, target: Scalar::I32 }) } else { expr };
                }
                for case in cases {
                    self.block(&mut case.body, Skipping { on_break: false, ..skipping }, site);
                }
            }
            Statement::Loop { body, continuing, break_if } => {
                let outer_counters = self.counters.len();
                self.find_counters(before, body, continuing);
                // To leave is to skip the later trips.
                let skipping = Skipping { on_break: true, on_continue: false, on_return: true };
                self.block(body, skipping, site);
                self.block(continuing, skipping, site);
                if let Some(condition) = break_if {
                    self.condition(continuing, condition, true, site);
                }
                self.counters.truncate(outer_counters);
            }
            _ => {}
        }
    }

    /// Mesa 22's spare lanes read zero, and must then leave a loop. So a condition that `leaves` is turned round.
    fn condition(&mut self, block: &mut Block, condition: &mut Expr, leaves: bool, site: Option<u32>) {
        if self.is_evident(*condition) {
            return;
        }
        let writer = &mut Writer { function: self.function, block };
        let turn = |writer: &mut Writer, value| if leaves { writer.not(value) } else { value };
        let own = turn(writer, *condition);
        let agreed = self.agreement.on_condition(writer, own, site);
        *condition = turn(writer, agreed);
    }

    /// Notes the variables that are set only before this loop and once on each trip, and only to evident values.
    fn find_counters(&mut self, before: &Block, body: &Block, continuing: &Block) {
        let may_skip_some = body.iter().any(|it| contains(it, &|inner| matches!(inner, Statement::Continue)));
        let on_each_trip = body.iter().filter(|_| !may_skip_some).chain(continuing.iter());
        let mut values: HashMap<Local, Vec<Expr>> = HashMap::new();
        for statement in before.iter().chain(on_each_trip) {
            if let &Statement::Store { pointer, value } = statement
                && let Expression::LocalVariable(local) = self.function.expressions[pointer]
            {
                values.entry(local).or_default().push(value);
            }
        }
        // In a fixed order, since one counter may be computed from another.
        let mut candidates: Vec<_> =
            values.into_iter().filter(|(local, all)| self.writes[local] == all.len()).collect();
        candidates.sort_unstable();
        for (local, values) in candidates {
            self.counters.push(local);
            if !values.into_iter().all(|value| self.is_evident(value)) {
                self.counters.pop();
            }
        }
    }

    /// Whether any compiler sees that all lanes have the same value.
    fn is_evident(&self, value: Expr) -> bool {
        use Expression as E;
        let mut open = vec![value];
        for _ in 0..MOST_FOLLOWED {
            let Some(value) = open.pop() else { return true };
            let expression = &self.function.expressions[value];
            let is_evident = match *expression {
                E::LocalVariable(local) => self.counters.contains(&local) || !self.writes.contains_key(&local),
                E::GlobalVariable(global) => match self.agreement.globals[global].space {
                    AddressSpace::Storage { access } => access == StorageAccess::LOAD,
                    space => matches!(space, AddressSpace::Uniform | AddressSpace::Immediate),
                },
                E::Literal(_) | E::Constant(_) | E::ZeroValue(_) | E::WorkGroupUniformLoadResult { .. } => true,
                E::Load { .. } | E::Access { .. } | E::AccessIndex { .. } | E::Swizzle { .. } => true,
                E::Unary { .. } | E::Binary { .. } | E::Select { .. } | E::Math { .. } | E::As { .. } => true,
                _ => false,
            };
            if !is_evident {
                return false;
            }
            open.extend(read_by_expression(expression));
        }
        false
    }
}
