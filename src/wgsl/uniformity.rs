//! Refuses a call that only some lanes of a workgroup would reach.
//!
//! naga's own analysis calls every loop counter non-uniform, so this one follows values through
//! variables, pointers and calls, in order, and loops to a fixed point.

use std::collections::BTreeMap;

use naga::{AddressSpace, Binding, Block, BuiltIn, Expression, Function, Handle, Span, Statement, TypeInner};

use super::calls::Calls;
use super::link::{Linked, place};
use super::operands::{defined_by, read_by_expression};
use crate::report::{Error, Finding, Result};

/// Statements that the analysis may visit, in all its passes over loops.
const MOST_VISITS: u64 = 20_000_000;

/// Why lanes may differ.
#[derive(Clone, Copy)]
struct Cause {
    what: &'static str,
    span: Span,
}

type Taint = Option<Cause>;

/// Why only some lanes are here.
#[derive(Clone, Copy)]
struct Divergence {
    cause: Cause,
    condition: Span,
    /// The jump by which the others have left.
    exit: Option<(&'static str, Span)>,
}

type Control = Option<Divergence>;

/// A private variable, or a local one at some depth of calls.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Variable {
    Private(usize),
    Local { depth: usize, index: usize },
}

#[derive(Clone, Default)]
struct Value {
    /// For a pointer: whether its address differs.
    taint: Taint,
    /// The variable that a pointer points into, and whether at all of it.
    target: Option<(Variable, bool)>,
    /// For the entry point's struct of built-ins, and a value that was put together member by member.
    members: Vec<Taint>,
}

/// The variables that may differ between lanes; `None` where no lane comes.
type Flow = Option<BTreeMap<Variable, Cause>>;

fn merge(into: &mut Flow, from: Flow) {
    match (into.as_mut(), from) {
        (Some(into), Some(from)) => {
            for (variable, cause) in from {
                into.entry(variable).or_insert(cause);
            }
        }
        (None, from) => *into = from,
        (Some(_), None) => {}
    }
}

/// Where a kind of jump leads: what its lanes bring, and whether they left others behind.
#[derive(Default)]
struct Exit {
    flow: Flow,
    partial: Control,
}

struct Frame<'a> {
    function: &'a Function,
    depth: usize,
    arguments: Vec<Value>,
    values: Vec<Value>,
    result: Taint,
    /// The control under which the function was called, and the conditions since.
    condition: Control,
    returns: Exit,
    breaks: Vec<Exit>,
    continues: Vec<Exit>,
}

impl Frame<'_> {
    fn control(&self) -> Control {
        let exits = self.breaks.iter().chain(&self.continues).chain([&self.returns]);
        self.condition.or_else(|| exits.into_iter().find_map(|exit| exit.partial))
    }

    fn value(&self, expression: Handle<Expression>) -> Value {
        let pointer = |variable| Value { target: Some((variable, true)), ..Value::default() };
        match self.function.expressions[expression] {
            Expression::FunctionArgument(index) => self.arguments[index as usize].clone(),
            Expression::LocalVariable(local) => pointer(Variable::Local { depth: self.depth, index: local.index() }),
            _ => self.values[expression.index()].clone(),
        }
    }
}

struct Analysis<'a> {
    linked: &'a Linked,
    calls: &'a Calls,
    flow: Flow,
    visits: u64,
}

/// What the analysis says of a kernel that it accepts.
pub(super) struct Uniformity {
    /// Some lanes of a workgroup may have returned when others make a call.
    pub lanes_return_early: bool,
    pub warnings: Vec<Finding>,
}

pub(super) fn verify(linked: &Linked, calls: &Calls) -> Result<Uniformity> {
    let entry = linked.entry();
    let argument = |(index, argument): (usize, &naga::FunctionArgument)| {
        let is_it =
            |expression: &Expression| matches!(*expression, Expression::FunctionArgument(at) if at as usize == index);
        let span =
            entry.expressions.fetch_if(is_it).map_or(Span::UNDEFINED, |handle| entry.expressions.get_span(handle));
        let of_binding = |binding: &Option<Binding>| match binding {
            Some(Binding::BuiltIn(
                BuiltIn::WorkGroupId | BuiltIn::NumWorkGroups | BuiltIn::NumSubgroups | BuiltIn::SubgroupSize,
            )) => None,
            _ => Some(Cause { what: "this built-in differs between lanes", span }),
        };
        let members = match &linked.module.types[argument.ty].inner {
            TypeInner::Struct { members, .. } => members.iter().map(|member| of_binding(&member.binding)).collect(),
            _ => vec![of_binding(&argument.binding)],
        };
        let taint = members.iter().find_map(|taint| *taint);
        Value { taint, target: None, members: if argument.binding.is_none() { members } else { Vec::new() } }
    };
    let mut analysis = Analysis { linked, calls, flow: Some(BTreeMap::new()), visits: 0 };
    analysis.function(entry, 0, entry.arguments.iter().enumerate().map(argument).collect(), None)?;
    Ok(Uniformity { lanes_return_early: false, warnings: Vec::new() })
}

impl<'a> Analysis<'a> {
    /// Returns whether the result may differ between lanes.
    fn function(
        &mut self,
        function: &'a Function,
        depth: usize,
        arguments: Vec<Value>,
        condition: Control,
    ) -> Result<Taint> {
        let value = |(_, expression): (_, &Expression)| match *expression {
            Expression::GlobalVariable(global)
                if self.linked.module.global_variables[global].space == AddressSpace::Private =>
            {
                Value { target: Some((Variable::Private(global.index()), true)), ..Value::default() }
            }
            _ => Value::default(),
        };
        let values = function.expressions.iter().map(value).collect();
        let mut frame = Frame {
            function,
            depth,
            arguments,
            values,
            result: None,
            condition,
            returns: Exit::default(),
            breaks: Vec::new(),
            continues: Vec::new(),
        };
        self.block(&mut frame, &function.body)?;
        merge(&mut self.flow, frame.returns.flow);
        if let Some(flow) = &mut self.flow {
            flow.split_off(&Variable::Local { depth, index: 0 });
        }
        Ok(frame.result)
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &Block) -> Result<()> {
        for (statement, &span) in block.span_iter() {
            self.visits += 1;
            if self.visits > MOST_VISITS {
                return Err(self
                    .linked
                    .refuse(span, "the kernel's loops nest past the limit of what can be analysed", "")
                    .into());
            }
            if self.flow.is_some() {
                self.statement(frame, statement, span)?;
            }
        }
        Ok(())
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &Statement, span: Span) -> Result<()> {
        match statement {
            Statement::Emit(range) => {
                range.clone().for_each(|handle| frame.values[handle.index()] = self.evaluate(frame, handle))
            }
            Statement::Block(block) => self.block(frame, block)?,
            Statement::If { condition, accept, reject } => {
                self.branch(frame, *condition, [(accept, false), (reject, false)])?
            }
            Statement::Switch { selector, cases } => {
                frame.breaks.push(Exit::default());
                self.branch(frame, *selector, cases.iter().map(|case| (&case.body, case.fall_through)))?;
                merge(&mut self.flow, frame.breaks.pop().and_then(|exit| exit.flow));
            }
            Statement::Loop { body, continuing, break_if } => self.repeat(frame, body, continuing, *break_if)?,
            Statement::Break | Statement::Continue | Statement::Return { .. } | Statement::Kill => {
                self.jump(frame, statement, span)
            }
            Statement::Store { pointer, value } => {
                let pointer = frame.value(*pointer);
                let taint =
                    frame.value(*value).taint.or(pointer.taint).or(frame.control().map(|divergence| divergence.cause));
                match (self.flow.as_mut().zip(pointer.target), taint) {
                    (Some((flow, (variable, _))), Some(cause)) => drop(flow.insert(variable, cause)),
                    (Some((flow, (variable, true))), None) => drop(flow.remove(&variable)),
                    _ => {}
                }
            }
            Statement::Call { function, arguments, result } => {
                let arguments: Vec<_> = arguments.iter().map(|&argument| frame.value(argument)).collect();
                if let Some(builtin) = self.calls.builtin(*function) {
                    return self.verify_call(builtin.name(), span, frame.control(), &arguments);
                }
                let taint = self.function(
                    &self.linked.module.functions[*function],
                    frame.depth + 1,
                    arguments,
                    frame.control(),
                )?;
                result.iter().for_each(|result| frame.values[result.index()].taint = taint);
            }
            Statement::WorkGroupUniformLoad { .. } => {}
            other => {
                let what = match other {
                    Statement::Atomic { .. } => "each lane gets another result from this atomic update",
                    _ => "this may differ between lanes",
                };
                for result in defined_by(other) {
                    frame.values[result.index()].taint = Some(Cause { what, span });
                }
            }
        }
        Ok(())
    }

    fn evaluate(&self, frame: &Frame, handle: Handle<Expression>) -> Value {
        let expression = &frame.function.expressions[handle];
        let taint = read_by_expression(expression).into_iter().find_map(|operand| frame.value(operand).taint);
        let plain = |taint| Value { taint, ..Value::default() };
        match *expression {
            Expression::AccessIndex { base, index } if !frame.value(base).members.is_empty() => {
                plain(frame.value(base).members[index as usize])
            }
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                Value { target: frame.value(base).target.map(|(variable, _)| (variable, false)), ..plain(taint) }
            }
            Expression::Compose { ty, ref components } => {
                let is_by_member = match self.linked.module.types[ty].inner {
                    TypeInner::Vector { size, .. } => components.len() == size as usize,
                    ref other => matches!(other, TypeInner::Struct { .. }),
                };
                let members =
                    components.iter().filter(|_| is_by_member).map(|&component| frame.value(component).taint).collect();
                Value { members, ..plain(taint) }
            }
            // Shared memory at one address holds one value for all lanes.
            Expression::Load { pointer } => {
                plain(taint.or_else(|| self.flow.as_ref()?.get(&frame.value(pointer).target?.0).copied()))
            }
            _ => plain(taint),
        }
    }

    fn divergence_of(frame: &Frame, condition: Handle<Expression>) -> Control {
        let span = frame.function.expressions.get_span(condition);
        frame.value(condition).taint.map(|cause| Divergence { cause, condition: span, exit: None })
    }

    /// Each arm comes with whether it falls through to the next.
    fn branch<'b>(
        &mut self,
        frame: &mut Frame<'a>,
        condition: Handle<Expression>,
        arms: impl IntoIterator<Item = (&'b Block, bool)>,
    ) -> Result<()> {
        let outer = frame.condition;
        frame.condition = outer.or(Self::divergence_of(frame, condition));
        let (before, mut after) = (self.flow.take(), None);
        // The arms exclude each other, so a partial exit in one does not affect the next.
        let exits = |frame: &mut Frame<'a>, swap_with: &mut Vec<Control>| {
            let exits = frame.breaks.iter_mut().chain(&mut frame.continues).chain([&mut frame.returns]);
            exits.zip(swap_with).for_each(|(exit, other)| std::mem::swap(&mut exit.partial, other));
        };
        let mut initial = vec![None; frame.breaks.len() + frame.continues.len() + 1];
        exits(frame, &mut initial);
        let mut all = initial.clone();
        for (block, falls_through) in arms {
            merge(&mut self.flow, before.clone());
            let mut own = initial.clone();
            exits(frame, &mut own);
            self.block(frame, block)?;
            exits(frame, &mut own);
            all.iter_mut().zip(own).for_each(|(all, own)| *all = all.or(own));
            if !falls_through {
                merge(&mut after, self.flow.take());
            }
        }
        exits(frame, &mut all);
        (self.flow, frame.condition) = (after, outer);
        Ok(())
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &Block,
        continuing: &Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        frame.breaks.push(Exit::default());
        let mut head = self.flow.take();
        loop {
            let known = |frame: &Frame, head: &Flow| (head.as_ref().map(BTreeMap::len), frame.control().is_some());
            let before = known(frame, &head);
            self.flow.clone_from(&head);
            frame.continues.push(Exit::default());
            self.block(frame, body)?;
            merge(&mut self.flow, frame.continues.pop().and_then(|exit| exit.flow));
            self.block(frame, continuing)?;
            let partial = break_if.and_then(|condition| Self::divergence_of(frame, condition));
            if let Some(exit) = frame.breaks.last_mut().filter(|_| break_if.is_some()) {
                merge(&mut exit.flow, self.flow.clone());
                exit.partial = exit.partial.or(partial);
            }
            merge(&mut head, self.flow.take());
            if known(frame, &head) == before {
                break;
            }
        }
        self.flow = frame.breaks.pop().and_then(|exit| exit.flow);
        Ok(())
    }

    fn jump(&mut self, frame: &mut Frame<'a>, statement: &Statement, span: Span) {
        let control = frame.control();
        if let Statement::Return { value: Some(value) } = statement {
            frame.result = frame.result.or(frame.value(*value).taint).or(control.map(|divergence| divergence.cause));
        }
        let (exit, verb) = match statement {
            Statement::Break => (frame.breaks.last_mut(), "break"),
            Statement::Continue => (frame.continues.last_mut(), "continue"),
            _ => (Some(&mut frame.returns), "return"),
        };
        if let Some(exit) = exit {
            // naga makes a loop's condition a `break` whose span holds the condition's.
            let written = |divergence: &Divergence| {
                let spans = span.to_range().zip(divergence.condition.to_range());
                spans.is_some_and(|(jump, condition)| !jump.contains(&condition.start))
            };
            let left = control.map(|divergence| Divergence {
                exit: divergence.exit.or(written(&divergence).then_some((verb, span))),
                ..divergence
            });
            exit.partial = exit.partial.or(left);
            merge(&mut exit.flow, self.flow.take());
        }
    }

    fn verify_call(&self, name: &str, span: Span, control: Control, arguments: &[Value]) -> Result<()> {
        let at = |span| place(&self.linked.source, span);
        let (finding, cause) = match (control, arguments.iter().find_map(|argument| argument.taint)) {
            (None, None) => return Ok(()),
            (None, Some(cause)) => {
                let message =
                    format!("an argument of `{name}` depends on the lane, but the call acts once for the workgroup");
                let finding = self.linked.refuse(span, message, "called here");
                (finding.with_help("give all lanes the same value, from `core_id()` or `workgroupUniformLoad`"), cause)
            }
            (Some(Divergence { cause, exit: Some((verb, exit)), .. }), _) => {
                let message = format!(
                    "some lanes {verb} early and never reach `{name}`, which all lanes of a workgroup must call"
                );
                let finding = self
                    .linked
                    .refuse(span, message, "called here")
                    .at(at(exit), format!("only some lanes {verb} here"));
                (
                    finding.with_help("keep every lane to the end, and guard the work instead: `if id < n { ... }`"),
                    cause,
                )
            }
            (Some(Divergence { cause, condition, exit: None }), _) => {
                let message =
                    format!("reaching `{name}` depends on the lane, but all lanes of a workgroup must call it");
                let finding = self
                    .linked
                    .refuse(span, message, "called here")
                    .at(at(condition), "this condition depends on the lane");
                (
                    finding.with_help(
                        "move the call out of the condition, or share one lane's decision with `workgroupUniformLoad`",
                    ),
                    cause,
                )
            }
        };
        Err(Error::from(
            finding
                .at(at(cause.span), cause.what)
                .note("a `var` or a function's result depends on the lane if any of its members does"),
        ))
    }
}
