//! Cuts the control flow around the calls of built-ins into numbered blocks.
//!
//! A statement is cut if it synchronises or jumps out of itself. A loop that does not synchronise is
//! always kept whole, since its lanes may leave at different times.

use std::collections::{HashMap, HashSet};

use naga::valid::FunctionInfo;
use naga::{BinaryOperator, Block, Expression, Function, Handle, Span, Statement, SwitchCase, Type, UniqueArena};

use super::interface::CallSite;
use super::prologue::{Entry, Registers};
use super::values::Value;
use super::writer::{Expr, Local, Writer, declare};
use crate::wgsl::Builtin;
use crate::wgsl::calls::Calls;
use crate::wgsl::layout::{BARRIER, RECORD, RETURN, WAIT};
use crate::wgsl::link::{Linked, place};
use crate::wgsl::operands::{blocks_of, contains, of_statement};
use crate::wgsl::uniformity::Varying;

/// The value of `next` when a call is to be made.
pub(super) const AT_A_CALL: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    Forward,
    /// To the start of a loop.
    Back,
    /// Past a call, perhaps in another dispatch.
    Resume,
}

#[derive(Default)]
pub(super) struct FlatBlock {
    /// Values from other blocks, then the user's statements, then values for other blocks, then the jump.
    pub imports: Block,
    pub body: Block,
    pub exports: Block,
    pub jump: Block,
    pub successors: Vec<(usize, Edge)>,
    /// The call that this block follows.
    pub site: CallSite,
}

impl FlatBlock {
    pub(super) fn parts(&self) -> [&Block; 4] {
        [&self.imports, &self.body, &self.exports, &self.jump]
    }
}

/// One inlined call of a function, or the entry point.
pub(super) struct Instance<'a> {
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
    pub arguments: Vec<Value>,
    pub locals: Vec<Local>,
}

/// Where the jumps of a cut statement lead.
#[derive(Clone, Copy)]
struct Targets {
    instance: usize,
    on_break: usize,
    on_continue: usize,
    /// In an inlined function: the block after the call, and the variable for its result.
    on_return: Option<(usize, Option<Local>)>,
}

pub(super) struct Flattener<'a> {
    pub linked: &'a Linked,
    pub calls: &'a Calls,
    pub varying: &'a Varying,
    pub types: &'a mut UniqueArena<Type>,
    pub function: &'a mut Function,
    pub registers: Registers,
    /// The entry point's arguments, and what `core_id` and `core_count` return. In scope everywhere.
    pub entry_arguments: &'a [Expr],
    pub constants: HashMap<Handle<Function>, Expr>,
    pub instances: Vec<Instance<'a>>,
    pub blocks: Vec<FlatBlock>,
    pub current: usize,
    /// The block that computes each value, and its expression there.
    pub definitions: HashMap<Value, (usize, Expr)>,
    /// The variables that carry values between blocks.
    pub carriers: HashMap<Expr, Local>,
    pub uniform_locals: HashSet<Local>,
    /// The members that blocks have taken out of their structs and arrays for other blocks.
    pub members: HashMap<(Expr, u32), Expr>,
    /// The values that the current block has imported.
    pub imported: HashMap<Value, Expr>,
}

/// Whether a jump leads out of the statement.
fn jumps_out(statement: &Statement, in_loop: bool, in_switch: bool) -> bool {
    let (in_loop, in_switch) = match statement {
        Statement::Break => return !in_loop && !in_switch,
        Statement::Continue => return !in_loop,
        Statement::Return { .. } => return true,
        Statement::Loop { .. } => (true, in_switch),
        Statement::Switch { .. } => (in_loop, true),
        _ => (in_loop, in_switch),
    };
    blocks_of(statement).into_iter().flat_map(|block| block.iter()).any(|inner| jumps_out(inner, in_loop, in_switch))
}

fn returns(statement: &Statement) -> bool {
    contains(statement, &|inner| matches!(inner, Statement::Return { .. }))
}

/// The user's entry point, cut into blocks. Block 0 is its start.
pub(super) struct Flattened {
    pub blocks: Vec<FlatBlock>,
    /// The variables that are the same in all lanes that make a call.
    pub uniform_locals: HashSet<Local>,
}

pub(super) fn flatten(
    linked: &Linked,
    calls: &Calls,
    varying: &Varying,
    types: &mut UniqueArena<Type>,
    entry: &mut Entry,
) -> Flattened {
    let constants = [("core_id", entry.builtins.core), ("core_count", entry.builtins.cores)];
    let mut flattener = Flattener {
        linked,
        calls,
        varying,
        types,
        function: &mut entry.function,
        registers: entry.registers,
        entry_arguments: &entry.arguments,
        constants: constants.into_iter().filter_map(|(name, value)| Some((linked.function(name)?, value))).collect(),
        instances: Vec::new(),
        blocks: vec![FlatBlock::default()],
        current: 0,
        definitions: HashMap::new(),
        carriers: HashMap::new(),
        uniform_locals: HashSet::new(),
        members: HashMap::new(),
        imported: HashMap::new(),
    };
    let instance = flattener.instantiate(linked.entry(), linked.info.get_entry_point(0), Vec::new());
    let targets = Targets { instance, on_break: 0, on_continue: 0, on_return: None };
    flattener.cut_block(&linked.entry().body, targets);
    flattener.cut(&Statement::Return { value: None }, Span::UNDEFINED, targets);
    Flattened { blocks: flattener.blocks, uniform_locals: flattener.uniform_locals }
}

impl<'a> Flattener<'a> {
    fn new_block(&mut self) -> usize {
        self.blocks.push(FlatBlock::default());
        self.blocks.len() - 1
    }

    fn enter(&mut self, block: usize) {
        self.current = block;
        self.imported.clear();
    }

    fn body(&mut self) -> Writer<'_> {
        Writer { function: self.function, block: &mut self.blocks[self.current].body }
    }

    /// Notes an edge from the current block, and returns the statement that takes it.
    fn goto(&mut self, target: usize, edge: Edge) -> Block {
        self.blocks[self.current].successors.push((target, edge));
        let next = self.registers.next;
        self.body().nested(|writer| writer.set_number(next, target as u32))
    }

    /// Ends the current block with a jump, and goes on in `then`.
    fn jump(&mut self, target: usize, edge: Edge, then: usize) {
        self.blocks[self.current].jump = self.goto(target, edge);
        self.enter(then);
    }

    fn fork(&mut self, condition: Expr, accept: (usize, Edge), reject: (usize, Edge)) {
        let (accept, reject) = (self.goto(accept.0, accept.1), self.goto(reject.0, reject.1));
        self.blocks[self.current].jump.push(Statement::If { condition, accept, reject }, Span::UNDEFINED);
    }

    fn instantiate(&mut self, function: &'a Function, info: &'a FunctionInfo, arguments: Vec<Value>) -> usize {
        let instance = self.instances.len();
        let declare = |(_, local): (_, &naga::LocalVariable)| {
            declare(self.function, local.name.as_deref().unwrap_or("local"), local.ty)
        };
        let locals: Vec<_> = function.local_variables.iter().map(declare).collect();
        self.instances.push(Instance { function, info, arguments, locals: locals.clone() });
        for ((original, declared), local) in function.local_variables.iter().zip(locals) {
            self.uniform_locals.extend((!self.varying.has_local(function, original)).then_some(local));
            let initial = match declared.init {
                Some(init) => self.value((instance, init)),
                None => self.body().emit(Expression::ZeroValue(declared.ty)),
            };
            // A variable of the entry point that still has its first value then needs no saving.
            match instance {
                0 => self.function.local_variables[local].init = declared.init.map(|_| initial),
                _ => self.body().set(local, initial),
            }
        }
        instance
    }

    fn cut_block(&mut self, block: &Block, targets: Targets) {
        block.span_iter().for_each(|(statement, &span)| self.cut(statement, span, targets))
    }

    fn cut(&mut self, statement: &Statement, span: Span, targets: Targets) {
        let synchronises = self.calls.synchronises(statement);
        let of = |expression: &Expr| (targets.instance, *expression);
        match statement {
            _ if !synchronises && !jumps_out(statement, false, false) => {
                let mut kept = Block::new();
                self.keep(&mut kept, statement, span, targets, 0);
                self.blocks[self.current].body.extend_block(kept);
            }
            Statement::Block(block) => self.cut_block(block, targets),
            Statement::If { condition, accept, reject } => {
                let condition = self.value(of(condition));
                let [first, second, after] = [(); 3].map(|()| self.new_block());
                self.fork(condition, (first, Edge::Forward), (second, Edge::Forward));
                self.enter(first);
                self.cut_block(accept, targets);
                self.jump(after, Edge::Forward, second);
                self.cut_block(reject, targets);
                self.jump(after, Edge::Forward, after);
            }
            Statement::Switch { selector, cases } => self.cut_switch(of(selector), cases, targets),
            Statement::Loop { body, continuing, break_if } if synchronises => {
                let [head, on_continue, on_break] = [(); 3].map(|()| self.new_block());
                let inner = Targets { on_break, on_continue, ..targets };
                self.jump(head, Edge::Forward, head);
                self.cut_block(body, inner);
                self.jump(on_continue, Edge::Forward, on_continue);
                self.cut_block(continuing, inner);
                match break_if.as_ref().map(|condition| self.value(of(condition))) {
                    Some(condition) => self.fork(condition, (on_break, Edge::Forward), (head, Edge::Back)),
                    None => self.jump(head, Edge::Back, on_break),
                }
                self.enter(on_break);
            }
            Statement::Loop { .. } => {
                // It has a `return`, which sets `next` to something else and breaks out.
                let after = self.new_block();
                let mut kept = self.goto(after, Edge::Forward);
                self.keep(&mut kept, statement, span, targets, after);
                self.blocks[self.current].body.extend_block(kept);
                self.enter(after);
            }
            Statement::Call { function, arguments, result } => match self.calls.builtin(*function) {
                Some(builtin) => {
                    let arguments = arguments.iter().map(|argument| self.value(of(argument))).collect::<Vec<_>>();
                    let after = self.call_site(self.current, Some(builtin), &arguments, span);
                    self.blocks[self.current].successors.push((after, Edge::Resume));
                    self.enter(after);
                }
                None => self.inline(*function, arguments.iter().map(of).collect(), result.as_ref().map(of)),
            },
            jump => {
                self.blocks[self.current].jump = match jump {
                    Statement::Break => self.goto(targets.on_break, Edge::Forward),
                    Statement::Continue => self.goto(targets.on_continue, Edge::Forward),
                    _ => self.leave_function(jump, span, targets),
                };
                let unreachable = self.new_block();
                self.enter(unreachable);
            }
        }
    }

    fn cut_switch(&mut self, selector: Value, cases: &[SwitchCase], targets: Targets) {
        let selector = self.value(selector);
        let starts: Vec<_> = (0..=cases.len()).map(|_| self.new_block()).collect();
        let after = starts[cases.len()];
        let arm = |(case, &start): (&SwitchCase, _)| SwitchCase {
            value: case.value,
            body: self.goto(start, Edge::Forward),
            fall_through: false,
        };
        let arms = cases.iter().zip(&starts).map(arm).collect();
        self.blocks[self.current].jump.push(Statement::Switch { selector, cases: arms }, Span::UNDEFINED);
        self.enter(starts[0]);
        for (case, &next) in cases.iter().zip(&starts[1..]) {
            self.cut_block(&case.body, Targets { on_break: after, ..targets });
            self.jump(if case.fall_through { next } else { after }, Edge::Forward, next);
        }
    }

    fn inline(&mut self, function: Handle<Function>, arguments: Vec<Value>, result: Option<Value>) {
        let (linked, after) = (self.linked, self.new_block());
        let callee = &linked.module.functions[function];
        let name = format!("result_of_{}", callee.name.as_deref().unwrap_or_default());
        let variable = callee.result.as_ref().map(|result| declare(self.function, &name, result.ty));
        let instance = self.instantiate(callee, &linked.info[function], arguments);
        self.cut_block(
            &callee.body,
            Targets { instance, on_break: 0, on_continue: 0, on_return: Some((after, variable)) },
        );
        self.jump(after, Edge::Forward, after);
        if let Some((result, variable)) = result.zip(variable) {
            let value = self.body().get(variable);
            self.definitions.insert(result, (after, value));
        }
    }

    /// Ends `block` with a call of a built-in, or with the kernel's return. Returns the site.
    fn call_site(&mut self, block: usize, builtin: Option<Builtin>, arguments: &[Expr], span: Span) -> usize {
        let site = self.new_block();
        self.blocks[site].site = CallSite { builtin, place: place(&self.linked.source, span) };
        let kind = match builtin {
            Some(Builtin::Barrier) => BARRIER,
            Some(Builtin::Record) => RECORD,
            Some(Builtin::Wait) => WAIT,
            None => RETURN,
        };
        let Registers { next, call } = self.registers;
        let mut writer = Writer { function: self.function, block: &mut self.blocks[block].jump };
        writer.set_number(next, AT_A_CALL);
        writer.set_number(call[0], site as u32);
        writer.set_number(call[1], kind);
        call[2..].iter().zip(arguments).for_each(|(&register, &argument)| writer.set(register, argument));
        site
    }

    /// The statements that stand for a `return`.
    fn leave_function(&mut self, statement: &Statement, span: Span, targets: Targets) -> Block {
        let Some((after, variable)) = targets.on_return else {
            let exit = self.new_block();
            self.call_site(exit, None, &[], span);
            return self.goto(exit, Edge::Forward);
        };
        let mut block = self.goto(after, Edge::Forward);
        if let (Statement::Return { value: Some(value) }, Some(variable)) = (statement, variable) {
            let value = self.value((targets.instance, *value));
            Writer { function: self.function, block: &mut block }.set(variable, value);
        }
        block
    }

    /// Copies a statement into `out`. Where it has a `return`, `after` is the block that follows otherwise.
    fn keep(&mut self, out: &mut Block, statement: &Statement, span: Span, targets: Targets, after: usize) {
        let of = |expression: &Expr| (targets.instance, *expression);
        let keep_block = |this: &mut Self, block: &Block| {
            let mut kept = Block::new();
            for (inner, &span) in block.span_iter() {
                this.keep(&mut kept, inner, span, targets, after);
                if matches!(inner, Statement::Loop { .. } | Statement::Switch { .. }) && returns(inner) {
                    let mut writer = Writer { function: this.function, block: &mut kept };
                    let has_returned = writer.test(this.registers.next, BinaryOperator::NotEqual, after as u32);
                    writer.break_when(has_returned);
                }
            }
            kept
        };
        let copy = match statement {
            Statement::Emit(range) => {
                return range.clone().for_each(|expression| self.define(out, of(&expression)));
            }
            Statement::Call { function, .. } if self.constants.contains_key(function) => return,
            Statement::Block(block) => Statement::Block(keep_block(self, block)),
            Statement::If { condition, accept, reject } => Statement::If {
                condition: self.value(of(condition)),
                accept: keep_block(self, accept),
                reject: keep_block(self, reject),
            },
            Statement::Switch { selector, cases } => {
                let selector = self.value(of(selector));
                let case = |case: &SwitchCase| SwitchCase { body: keep_block(self, &case.body), ..*case };
                Statement::Switch { selector, cases: cases.iter().map(case).collect() }
            }
            Statement::Loop { body, continuing, break_if } => Statement::Loop {
                body: keep_block(self, body),
                continuing: keep_block(self, continuing),
                break_if: break_if.as_ref().map(|condition| self.value(of(condition))),
            },
            Statement::Break | Statement::Continue => statement.clone(),
            Statement::Return { .. } => {
                out.extend_block(self.leave_function(statement, span, targets));
                Statement::Break
            }
            simple => {
                let mut copy = simple.clone();
                let (operands, result) = of_statement(&mut copy);
                for operand in operands {
                    *operand = self.value(of(operand));
                }
                if let Some(result) = result {
                    *result = self.define_result(of(result));
                }
                copy
            }
        };
        out.push(copy, span);
    }
}
