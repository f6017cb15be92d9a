//! One pass over the kernel's statements, with its calls followed.

use std::collections::HashMap;

use naga::valid::FunctionInfo;
use naga::{
    AddressSpace, Barrier, Block, Expression, Function, GlobalVariable, Handle, Statement, SwitchCase, SwitchValue,
};

use super::budget::Result;
use super::state::{Flow, State, merge};
use super::tile::Tile;
use super::value::{Root, Value};
use super::{Globals, Kernel};
use crate::wgsl::operands::of_statement;

type Expr = Handle<Expression>;

/// A loop that touches no tile is unrolled only this far, in case it computes a size or an index.
const TRIPS_WITHOUT_A_TILE: u32 = 16;

pub(super) struct Walk<'a> {
    pub kernel: &'a Kernel<'a>,
    /// The tiles in which no read has found a stale element so far.
    pub unrefuted: Globals,
    /// The globals that are followed.
    pub roots: HashMap<Handle<GlobalVariable>, Root>,
    /// A pass that unrolls more trips would know more.
    pub cut_a_loop_short: bool,
    /// How often the walk has come to a load or a store of an unrefuted tile.
    pub accesses_passed: u64,
    unrolled_trips: u32,
    /// How often the walk has come to a barrier of the cores, a record or a wait.
    calls_passed: u64,
}

/// A function that is running.
pub(super) struct Frame<'a> {
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
    pub arguments: Vec<Value>,
    /// Each expression as last emitted. It is in scope only for lanes that came that way, so these need no join.
    pub values: Vec<Option<Value>>,
    /// The variable of the state that takes the result. The locals follow it.
    pub result: usize,
    /// The lanes that wait at the target of each kind of jump.
    broken: Flow,
    continued: Flow,
    returned: Flow,
}

impl<'a> Walk<'a> {
    pub(super) fn new(kernel: &'a Kernel<'a>, tiles: Globals, unrolled_trips: u32) -> Self {
        Self {
            kernel,
            unrefuted: tiles,
            roots: HashMap::new(),
            cut_a_loop_short: false,
            accesses_passed: 0,
            unrolled_trips,
            calls_passed: 0,
        }
    }

    pub(super) fn entry_point(&mut self) -> Result {
        let Kernel { linked, layout, budget, lanes, lanes_return_early, .. } = self.kernel;
        let mut state = State { lanes: vec![true; *lanes].into(), variables: Vec::new(), tiles: Vec::new() };
        for (handle, global, _) in linked.used_globals() {
            if self.unrefuted.contains(&handle) {
                let elements = layout.elements(global.ty) as usize;
                budget.spend(elements)?;
                self.roots.insert(handle, Root::Tile(handle, state.tiles.len()));
                // The writes of a lane that returns early are on no way that leads to a call, so all are assumed.
                state.tiles.push(Tile::new(elements, *lanes_return_early));
            } else if global.space == AddressSpace::Private {
                self.roots.insert(handle, Root::Variable(state.variables.len()));
                state.variables.push(global.init.map_or_else(|| Ok(self.zero(global.ty)), |init| self.constant(init))?);
            }
        }
        let entry = linked.entry();
        let arguments = entry.arguments.iter().map(|argument| self.input(argument.ty, &argument.binding)).collect();
        self.function(entry, linked.info.get_entry_point(0), arguments, state).map(drop)
    }

    /// Gives the state after the function, and its result.
    fn function(
        &mut self,
        function: &Function,
        info: &FunctionInfo,
        arguments: Vec<Value>,
        mut state: State,
    ) -> Result<(Flow, Value)> {
        let budget = &self.kernel.budget;
        budget.spend(function.expressions.len())?;
        let (values, result) = (vec![None; function.expressions.len()], state.variables.len());
        let mut frame =
            Frame { function, info, arguments, values, result, broken: None, continued: None, returned: None };
        state.variables.push(Value::Unknown);
        for (_, local) in function.local_variables.iter() {
            let first = local.init.map_or_else(|| Ok(self.zero(local.ty)), |init| self.value(&frame, init))?;
            budget.spend(first.size())?;
            state.variables.push(first);
        }
        let mut after = self.block(&mut frame, &function.body, Some(state))?;
        merge(&mut after, frame.returned, budget)?;
        let value = after.as_mut().and_then(|state| state.variables.drain(result..).next());
        Ok((after, value.unwrap_or(Value::Unknown)))
    }

    fn block(&mut self, frame: &mut Frame, block: &Block, mut flow: Flow) -> Result<Flow> {
        for statement in block.iter() {
            let Some(state) = flow else { break };
            self.kernel.budget.spend(1)?;
            flow = self.statement(frame, statement, state)?;
        }
        Ok(flow)
    }

    fn statement(&mut self, frame: &mut Frame, statement: &Statement, mut state: State) -> Result<Flow> {
        let budget = &self.kernel.budget;
        match *statement {
            Statement::Block(ref block) => return self.block(frame, block, Some(state)),
            Statement::If { condition, ref accept, ref reject } => {
                let (accepted, rejected) = state.split(&self.value(frame, condition)?, budget)?;
                let mut after = self.block(frame, accept, accepted)?;
                merge(&mut after, self.block(frame, reject, rejected)?, budget)?;
                return Ok(after);
            }
            Statement::Switch { selector, ref cases } => return self.switch(frame, selector, cases, &state),
            Statement::Loop { ref body, ref continuing, break_if } => {
                return self.repeat(frame, body, continuing, break_if, state);
            }
            Statement::Break => return merge(&mut frame.broken, Some(state), budget).map(|()| None),
            Statement::Continue => return merge(&mut frame.continued, Some(state), budget).map(|()| None),
            Statement::Return { value } => {
                state.variables[frame.result] = value.map_or(Ok(Value::Unknown), |value| self.value(frame, value))?;
                return merge(&mut frame.returned, Some(state), budget).map(|()| None);
            }
            Statement::Call { function, ref arguments, result } => {
                return self.call(frame, function, arguments, result, state);
            }
            Statement::Emit(ref range) => {
                for handle in range.clone() {
                    budget.spend(1)?;
                    frame.values[handle.index()] = Some(self.evaluate(frame, &state, handle)?);
                }
            }
            Statement::Store { pointer, value } => {
                self.store(&mut state, &self.value(frame, pointer)?, self.value(frame, value)?)?;
            }
            Statement::Atomic { pointer, .. } => {
                let pointer = self.value(frame, pointer)?;
                self.load(&state, &pointer)?;
                self.store(&mut state, &pointer, Value::Unknown)?;
            }
            Statement::ControlBarrier(Barrier::WORK_GROUP) => self.workgroup_barrier(&mut state)?,
            Statement::WorkGroupUniformLoad { pointer, .. } => {
                self.workgroup_barrier(&mut state)?;
                self.load(&state, &self.value(frame, pointer)?)?;
            }
            // Anything may happen to memory that another kind of statement points at.
            _ => {
                for &mut operand in of_statement(&mut statement.clone()).0 {
                    let operand = self.value(frame, operand)?;
                    self.refute(&operand)?;
                    if let Value::Pointer(Root::Variable(slot), _) = operand {
                        state.variables[slot] = Value::Unknown;
                    }
                }
            }
        }
        Ok(Some(state))
    }

    fn call(
        &mut self,
        frame: &mut Frame,
        callee: Handle<Function>,
        arguments: &[Expr],
        result: Option<Expr>,
        mut state: State,
    ) -> Result<Flow> {
        let Kernel { linked, calls, .. } = self.kernel;
        let function = &linked.module.functions[callee];
        if calls.builtin(callee).is_some() {
            self.calls_passed += 1;
            self.change_tiles(&mut state, Tile::pass_call)?;
            return Ok(Some(state));
        }
        let arguments = arguments.iter().map(|&argument| self.value(frame, argument)).collect::<Result<_>>()?;
        let (after, value) = self.function(function, &linked.info[callee], arguments, state)?;
        if let Some(result) = result {
            frame.values[result.index()] = Some(value);
        }
        Ok(after)
    }

    fn switch(&mut self, frame: &mut Frame, selector: Expr, cases: &[SwitchCase], state: &State) -> Result<Flow> {
        let (budget, selector) = (&self.kernel.budget, self.value(frame, selector)?);
        let label = |case: &SwitchCase| match case.value {
            SwitchValue::I32(number) => Some(i64::from(number)),
            SwitchValue::U32(number) => Some(i64::from(number)),
            SwitchValue::Default => None,
        };
        let outer_broken = frame.broken.take();
        let mut falling: Flow = None;
        for case in cases {
            let selects = |number: i64| match label(case) {
                Some(label) => label == number,
                None => cases.iter().all(|other| label(other) != Some(number)),
            };
            // For the default's search of the labels.
            budget.spend(selector.size())?;
            merge(&mut falling, state.only(&selector, selects, budget)?, budget)?;
            falling = self.block(frame, &case.body, falling)?;
            if !case.fall_through {
                merge(&mut frame.broken, falling.take(), budget)?;
            }
        }
        merge(&mut falling, std::mem::replace(&mut frame.broken, outer_broken), budget)?;
        Ok(falling)
    }

    fn repeat(
        &mut self,
        frame: &mut Frame,
        body: &Block,
        continuing: &Block,
        break_if: Option<Expr>,
        mut start: State,
    ) -> Result<Flow> {
        let budget = &self.kernel.budget;
        let outer = (frame.broken.take(), frame.continued.take());
        let (calls_before, accesses_before) = (self.calls_passed, self.accesses_passed);
        let (mut after, mut unrolls): (Flow, bool) = (None, true);
        for trip in 0.. {
            budget.spend(self.kernel.lanes + start.variables.len() + start.tiles.len())?;
            let mut next = self.block(frame, body, Some(start.clone()))?;
            merge(&mut next, frame.continued.take(), budget)?;
            next = self.block(frame, continuing, next)?;
            let mut left = frame.broken.take();
            if let (Some(condition), Some(state)) = (break_if, &next) {
                let (leaving, staying) = state.split(&self.value(frame, condition)?, budget)?;
                merge(&mut left, leaving, budget)?;
                next = staying;
            }
            let is_undecided =
                left.as_ref().zip(next.as_ref()).is_some_and(|(left, next)| left.shares_a_lane_with(next));
            merge(&mut after, left, budget)?;
            let Some(next) = next else { break };

            // A time loop is not unrolled even if its length is known: its trips are many, and alike.
            unrolls &= !is_undecided && self.calls_passed == calls_before;
            unrolls &= trip < TRIPS_WITHOUT_A_TILE || self.accesses_passed > accesses_before;
            if unrolls && trip < self.unrolled_trips {
                start = next;
                continue;
            }
            self.cut_a_loop_short |= std::mem::take(&mut unrolls);
            // From here on `start` stands for all later trips, once another adds nothing to it.
            let before = start.clone();
            start.join(&next, budget)?;
            if start == before {
                break;
            }
        }
        (frame.broken, frame.continued) = outer;
        Ok(after)
    }
}
