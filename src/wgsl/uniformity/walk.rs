//! Follows the lanes through the statements of the entry point, and into each function that it calls.

use std::collections::HashMap;

use naga::valid::FunctionInfo;
use naga::{Barrier, Block, Expression, Function, Handle, Span, Statement};

use super::flow::{Control, Divergence, Exit, Flow, Lanes, Split, go_on_without, merge};
use super::frame::{ENTRY, Frame};
use super::inputs;
use super::leaves::Leaves;
use super::meetings::{Fault, Meeting, Meetings};
use super::taint::{Cause, Taint};
use super::values::{Value, Values};
use super::variables::Variable;
use super::varying::Varying;
use crate::report::Result;
use crate::wgsl::calls::Calls;
use crate::wgsl::link::Linked;
use crate::wgsl::operands::defined_by;

/// Statements and expressions that the analysis may visit, in all its passes over loops.
const MOST_VISITS: usize = 20_000_000;

/// What is assumed of lanes that load from one address of memory that the kernel can write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loads {
    Agree,
    MayRace,
}

struct Walk<'a> {
    loads: Loads,
    /// The calls in progress, each with its first local.
    stack: Vec<(&'a Function, Variable)>,
    varying: Varying,
    linked: &'a Linked,
    calls: &'a Calls,
    leaves: &'a Leaves<'a>,
    flow: Flow,
    visits: usize,
    positions: HashMap<(usize, *const Statement), usize>,
    /// By position: the last visit's flow at the head of a loop, and whether lanes left that loop apart.
    loops: HashMap<usize, (Flow, Control)>,
    meetings: Meetings,
}

pub(super) fn entry_point(linked: &Linked, calls: &Calls, loads: Loads) -> Result<(Meetings, Varying)> {
    let leaves = &Leaves::new(&linked.module.types);
    let mut walk = Walk {
        loads,
        stack: Vec::new(),
        varying: Varying::default(),
        linked,
        calls,
        leaves,
        flow: Some(Lanes::default()),
        visits: 0,
        positions: HashMap::new(),
        loops: HashMap::new(),
        meetings: Meetings::default(),
    };
    walk.varying.globals = vec![false; linked.module.global_variables.len()];
    let entry = (linked.entry(), linked.info.get_entry_point(0));
    walk.function(entry, ENTRY, linked.module.global_variables.len(), &inputs::arguments(linked, leaves), None)?;
    Ok((walk.meetings, walk.varying))
}

impl<'a> Walk<'a> {
    /// Numbers a call or a loop of the kernel with its calls written out.
    fn position(&mut self, frame: &Frame, statement: &Statement) -> usize {
        let next = ENTRY + 1 + self.positions.len();
        *self.positions.entry((frame.position, statement)).or_insert(next)
    }

    /// Returns the taint of the result.
    fn function(
        &mut self,
        (function, info): (&'a Function, &'a FunctionInfo),
        position: usize,
        first_local: Variable,
        arguments: &[Value],
        condition: Control,
    ) -> Result<Taint> {
        self.visits += function.expressions.len();
        let values =
            Values::new(&self.linked.module, self.leaves, (function, info), first_local, arguments, self.loads);
        let mut frame = Frame::new(function, position, first_local, values, condition);
        self.stack.push((function, first_local));
        self.block(&mut frame, &function.body)?;
        self.stack.pop();
        if self.loads == Loads::MayRace {
            // Taints only grow from pass to pass, so the last has them all.
            for ((value, _), varies) in function.expressions.iter().zip(&mut self.varying.of(function).values) {
                *varies |= frame.values.cause(value).is_some();
            }
        }
        merge(&mut self.flow, frame.returns.flow);
        if let Some(lanes) = &mut self.flow {
            frame.locals.for_each(|local| lanes.variables.set(local, Taint::default()));
        }
        Ok(frame.result)
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &Block) -> Result<()> {
        for (statement, &span) in block.span_iter() {
            self.visits += if let Statement::Emit(range) = statement { range.clone().count() } else { 1 };
            if self.visits > MOST_VISITS {
                let message =
                    "following the values through the kernel's loops and calls passes the limit of the analysis";
                return Err(self.linked.refuse(span, message, "it stopped here").into());
            }
            self.statement(frame, statement, span)?;
        }
        Ok(())
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &Statement, span: Span) -> Result<()> {
        self.note_company(frame, statement, span);
        let Some(lanes) = &mut self.flow else { return Ok(()) };
        match *statement {
            Statement::Emit(ref range) => range.clone().for_each(|handle| frame.values.evaluate(handle, lanes)),
            Statement::Store { pointer, value } => {
                frame.values.store(pointer, value, frame.control().map(|divergence| divergence.cause), lanes)
            }
            Statement::Block(ref block) => self.block(frame, block)?,
            Statement::If { condition, ref accept, ref reject } => {
                let divergence = self.divergence(frame, condition, span);
                // The other arm of an `if` that returns is no different from the code after it.
                let mut arms = [(accept, reject), (reject, accept)].into_iter();
                match arms.find(|(arm, _)| self.only_returns(arm)) {
                    Some((leaving, staying)) => {
                        self.branch(frame, divergence, [(leaving, false), (&Block::new(), false)])?;
                        self.block(frame, staying)?
                    }
                    None => self.branch(frame, divergence, [(accept, false), (reject, false)])?,
                }
            }
            Statement::Switch { selector, ref cases } => {
                let divergence = self.divergence(frame, selector, span);
                frame.breaks.push(Exit::default());
                self.branch(frame, divergence, cases.iter().map(|case| (&case.body, case.fall_through)))?;
                merge(&mut self.flow, frame.breaks.pop().and_then(|exit| exit.flow));
            }
            Statement::Loop { ref body, ref continuing, break_if } => {
                let position = self.position(frame, statement);
                self.repeat(frame, position, body, continuing, break_if)?;
                let (head, left_apart) = &self.loops[&position];
                let returned = head.as_ref().and_then(|lanes| lanes.returned);
                self.meetings.together.note(span, left_apart.or(returned).or(frame.control()).is_none());
            }
            Statement::Break | Statement::Continue => self.jump(frame, statement, span),
            Statement::Return { value } => self.leave(frame, value, span),
            Statement::Call { function, ref arguments, result } => {
                let arguments: Vec<_> = arguments.iter().map(|&argument| frame.values.get(argument).clone()).collect();
                if let Some(builtin) = self.calls.builtin(function) {
                    let operand = arguments.iter().find_map(|argument| argument.taint.cause());
                    self.meet(frame, builtin.name(), true, span, operand);
                    self.note_varying_variables();
                    return Ok(());
                }
                let callee = (&self.linked.module.functions[function], &self.linked.info[function]);
                let position = self.position(frame, statement);
                let taint = self.function(callee, position, frame.locals.end, &arguments, frame.control())?;
                if let Some(result) = result {
                    frame.values.set(result, taint);
                }
            }
            Statement::ControlBarrier(barrier) => match barrier {
                Barrier::WORK_GROUP => self.meet(frame, "workgroupBarrier", false, span, None),
                Barrier::STORAGE => self.meet(frame, "storageBarrier", false, span, None),
                Barrier::TEXTURE => self.meet(frame, "textureBarrier", false, span, None),
                _ => {}
            },
            Statement::WorkGroupUniformLoad { pointer, result } => {
                let address = frame.values.cause(pointer);
                self.meet(frame, "workgroupUniformLoad", false, span, address);
                frame.values.set(result, frame.values.throughout(result, address));
            }
            ref other => {
                let what = match other {
                    Statement::Atomic { .. } => "each lane gets another result from this atomic update",
                    _ => "this may differ between lanes",
                };
                for result in defined_by(other) {
                    frame.values.set(result, frame.values.throughout(result, Some(Cause { what, span })));
                }
            }
        }
        Ok(())
    }

    fn note_company(&mut self, frame: &Frame, statement: &Statement, span: Span) {
        let decider = match *statement {
            Statement::If { condition: decider, .. } | Statement::Switch { selector: decider, .. } => Some(decider),
            Statement::Block(_) | Statement::Loop { .. } | Statement::Call { .. } => None,
            Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. } => None,
            _ => return,
        };
        if let Some(lanes) = &self.flow {
            let all_come = lanes.returned.is_none() && frame.control().is_none();
            let agree = decider.and_then(|decider| frame.values.cause(decider)).is_none();
            self.meetings.together.note(span, all_come && agree);
        }
    }

    fn note_varying_variables(&mut self) {
        let Some(lanes) = self.flow.as_ref().filter(|_| self.loads == Loads::MayRace) else { return };
        lanes.variables.for_each_tainted(&mut |variable| {
            self.visits += 1;
            match self.stack.iter().rfind(|&&(_, first)| first <= variable) {
                Some(&(function, first)) => self.varying.of(function).locals[variable - first] = true,
                None => self.varying.globals[variable] = true,
            }
        });
    }

    /// Whether an arm makes no call, and ends with a `return` of the user's rather than one that naga has added.
    fn only_returns(&self, arm: &Block) -> bool {
        let is_written_return = |(last, &span): (&Statement, &Span)| {
            matches!(last, Statement::Return { .. }) && self.text(span).starts_with("return")
        };
        arm.span_iter().last().is_some_and(is_written_return) && !self.calls.extent(arm).synchronises
    }

    fn text(&self, span: Span) -> &str {
        span.to_range().and_then(|range| self.linked.source.text.get(range)).unwrap_or_default()
    }

    /// How the condition of the `if` or `switch` at `statement` parts the lanes.
    fn divergence(&self, frame: &Frame, condition: Handle<Expression>, statement: Span) -> Control {
        let cause = frame.values.cause(condition)?;
        let mut span = frame.function.expressions.get_span(condition);
        // A condition that is only a name has the span of its declaration.
        if let Some(range) = statement.to_range()
            && !span.to_range().is_some_and(|condition| range.contains(&condition.start))
        {
            let head = self.text(statement).split(['{', '\n']).next().unwrap_or_default().trim_end();
            span = Span::from(range.start..range.start + head.len());
        }
        Some(Divergence { cause, split: Split::Branch, span })
    }

    /// Each arm comes with whether it falls through to the next.
    fn branch<'b>(
        &mut self,
        frame: &mut Frame<'a>,
        divergence: Control,
        arms: impl IntoIterator<Item = (&'b Block, bool)>,
    ) -> Result<()> {
        let (outer, earlier_return) = (frame.condition, frame.early_return.take());
        frame.condition = outer.or(divergence);
        let lanes_part = frame.control().is_some();
        let (before, mut after) = (self.flow.take(), None);
        let initial = frame.partial_exits();
        let mut all = initial.clone();
        for (block, falls_through) in arms {
            merge(&mut self.flow, before.clone());
            // The arms exclude each other, so a partial exit in one does not affect the next.
            frame.set_partial_exits(&initial);
            self.block(frame, block)?;
            all.iter_mut().zip(frame.partial_exits()).for_each(|(all, own)| *all = all.or(own));
            if !falls_through {
                merge(&mut after, self.flow.take());
            }
        }
        frame.set_partial_exits(&all);
        if lanes_part {
            // Some lanes may have returned in one arm while the rest took another.
            go_on_without(&mut after, frame.early_return);
            frame.tell_lanes_ahead(frame.early_return);
        }
        (self.flow, frame.condition, frame.early_return) = (after, outer, earlier_return.or(frame.early_return));
        Ok(())
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        position: usize,
        body: &Block,
        continuing: &Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        // Starting afresh on each pass over an outer loop would double the work with every level.
        let (mut head, partial) = self.loops.remove(&position).unwrap_or_default();
        merge(&mut head, self.flow.take());
        frame.breaks.push(Exit { flow: None, partial });
        loop {
            let were_apart = frame.control().is_some();
            self.flow.clone_from(&head);
            frame.continues.push(Exit::default());
            self.block(frame, body)?;
            merge(&mut self.flow, frame.continues.pop().and_then(|exit| exit.flow));
            self.block(frame, continuing)?;
            if self.flow.is_none() {
                // No lane makes a second trip.
                break;
            }
            if let Some((condition, exit)) = break_if.zip(frame.breaks.last_mut()) {
                let (span, cause) = (frame.function.expressions.get_span(condition), frame.values.cause(condition));
                exit.partial =
                    exit.partial.or(cause.map(|cause| Divergence { cause, split: Split::LoopCondition, span }));
                merge(&mut exit.flow, self.flow.clone());
            }
            let has_grown = merge(&mut head, self.flow.take());
            if !has_grown && frame.control().is_some() == were_apart {
                break;
            }
        }
        let exit = frame.breaks.pop().unwrap_or_default();
        self.loops.insert(position, (head, exit.partial));
        self.flow = exit.flow;
        Ok(())
    }

    /// A `break` or a `continue`.
    fn jump(&mut self, frame: &mut Frame<'a>, statement: &Statement, span: Span) {
        let control = frame.control();
        let (exit, split) = match statement {
            Statement::Continue => (frame.continues.last_mut(), Split::Continue),
            _ if self.text(span).trim_end_matches(';').trim_end() == "break" => (frame.breaks.last_mut(), Split::Break),
            // naga makes a `break` of the condition of a `for` or a `while`.
            _ => (frame.breaks.last_mut(), Split::LoopCondition),
        };
        let left = control.map(|divergence| match divergence.split {
            Split::Branch => Divergence { split, span, ..divergence },
            _ => divergence,
        });
        if let Some(exit) = exit {
            exit.partial = exit.partial.or(left);
            merge(&mut exit.flow, self.flow.take());
        }
    }

    /// A `return`.
    fn leave(&mut self, frame: &mut Frame<'a>, value: Option<Handle<Expression>>, span: Span) {
        let (control, flow) = (frame.control(), self.flow.take());
        let left = |split| control.map(|divergence| Divergence { split, span, ..divergence });
        if frame.position == ENTRY {
            frame.early_return = frame.early_return.or(left(Split::EntryReturn));
            return frame.tell_lanes_ahead(left(Split::EntryReturn));
        }
        if let Some(value) = value {
            frame.result.add(0, &frame.values.get(value).taint);
            frame.result.add(0, &frame.values.throughout(value, control.map(|divergence| divergence.cause)));
        }
        frame.returns.partial = frame.returns.partial.or(left(Split::HelperReturn));
        merge(&mut frame.returns.flow, flow);
    }

    /// A call or a barrier. `operand` is why lanes may give it different operands.
    fn meet(&mut self, frame: &Frame, name: &'static str, is_call: bool, span: Span, operand: Option<Cause>) {
        let returned = self.flow.as_ref().and_then(|lanes| lanes.returned);
        // A call needs only the lanes that remain.
        let absent = frame.control().or(returned.filter(|_| !is_call));
        let fault = absent.map(Fault::Partial).or(operand.map(Fault::Operand));
        self.meetings.note(Meeting { name, is_call, span, some_returned: returned.is_some(), fault });
    }
}
