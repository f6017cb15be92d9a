//! Puts the blocks together into the new entry point:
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
//! `next` comes from `workgroupUniformLoad`, so control flow stays uniform across a resumption. A lane that
//! has returned early runs no block, but still takes part in the calls and in saving.
//!
//! The lean form has no loop, since every call ends the dispatch: it restores, runs the blocks and saves.

use naga::{Barrier, BinaryOperator, Block, Function, Handle, Statement};

use super::agreement::Agreement;
use super::flatten::{AT_A_CALL, FlatBlock};
use super::fuel::Fuel;
use super::order::Order;
use super::prologue::{Builtins, Entry, Registers};
use super::runtime::{OfForm, Runtime};
use super::save_area::SaveArea;
use super::watch::Hooks;
use super::writer::{Expr, Writer};
use crate::wgsl::calls::Calls;
use crate::wgsl::layout::{GO, RETURN, SAVE};

pub(super) struct Parts<'a> {
    pub runtime: &'a Runtime,
    /// If the kernel is checked.
    pub hooks: Option<&'a Hooks>,
    pub calls: &'a Calls,
    pub blocks: &'a [FlatBlock],
    pub order: &'a Order,
    pub save_area: &'a SaveArea,
    /// In the general form.
    pub fuel: Option<&'a Fuel<'a>>,
    pub lanes_return_early: bool,
    pub lanes_may_part: bool,
    /// If the compiler must be shown that all lanes reach the user's barriers.
    pub agreement: Option<&'a Agreement<'a>>,
}

pub(super) fn assemble(entry: Entry, parts: &Parts) -> Function {
    let Entry { mut function, registers, builtins, start, .. } = entry;
    let mut body = std::mem::take(&mut function.body);
    let mut writer = Writer { function: &mut function, block: &mut body };
    if parts.agreement.is_some() {
        writer.perform(parts.runtime.prepare, vec![builtins.lane, builtins.dispatched]);
    }
    match parts.runtime.own {
        OfForm::General { .. } => parts.general(&mut writer, registers, builtins, start),
        OfForm::Lean { vote, .. } => parts.lean(&mut writer, registers, builtins.lane, start, vote),
    }
    function.body = body;
    function
}

impl Parts<'_> {
    fn general(&self, writer: &mut Writer, registers: Registers, builtins: Builtins, start: Expr) {
        let runs = writer.with_number(BinaryOperator::GreaterEqual, start, GO);
        writer.when(runs, |writer| {
            self.restore(writer, start);
            writer.set(registers.next, start);
            if let Some(hooks) = self.hooks {
                writer.perform(hooks.begin, vec![builtins.lane, builtins.workgroup]);
            }
            writer.repeat(|writer| {
                self.run_to_a_call(writer, registers);
                self.call_or_stop(writer, registers, builtins.lane);
            });
            let suspends = writer.test(registers.next, BinaryOperator::GreaterEqual, SAVE);
            writer.when(suspends, |writer| self.save(writer, registers, builtins.lane));
            if let Some(hooks) = self.hooks {
                writer.perform(hooks.end, vec![builtins.lane]);
            }
        });
        writer.perform(self.runtime.leave, vec![builtins.lane, runs]);
    }

    /// A core that is not to run goes through the same code, and finds no block. A condition around it all would cost
    /// lavapipe a twentieth of a small kernel's time.
    fn lean(&self, writer: &mut Writer, registers: Registers, lane: Expr, start: Expr, vote: Handle<Function>) {
        let runs = writer.with_number(BinaryOperator::GreaterEqual, start, GO);
        self.restore(writer, start);
        let nowhere = writer.number(AT_A_CALL.wrapping_add(GO));
        let next = writer.select(runs, start, nowhere);
        writer.set(registers.next, next);
        self.run_to_a_call(writer, registers);

        let arguments = registers.call[..2].iter().map(|&register| writer.get(register)).collect();
        let mut call = writer.call(self.runtime.call, arguments);
        if self.lanes_may_part {
            let lanes_return_early = writer.boolean(self.lanes_return_early);
            call = writer.call(vote, vec![lane, call, lanes_return_early]);
        } else if self.save_area.has_workgroup_memory() {
            // A vote has this barrier too.
            writer.push(Statement::ControlBarrier(Barrier::WORK_GROUP));
        }
        writer.when(runs, |writer| self.save(writer, registers, lane));

        let [address, word] = self.save_area.deal(writer);
        let has_loops = self.calls.extent(writer.block).loops > 0;
        let has_loops = writer.boolean(has_loops);
        writer.perform(self.runtime.leave, vec![lane, runs, call, address, word, has_loops]);
        if self.save_area.lanes() == 1 {
            let second_lane = writer.number(1);
            writer.perform(self.runtime.leave, vec![second_lane, runs, call, address, word, has_loops]);
        }
    }

    fn restore(&self, writer: &mut Writer, start: Expr) {
        let resumes = writer.with_number(BinaryOperator::Greater, start, GO);
        self.save_area.restore_when(writer, resumes);
    }

    fn save(&self, writer: &mut Writer, registers: Registers, lane: Expr) {
        // A first lane that has returned lacks the values. The lanes that remain all store the same ones.
        let speaks = match self.lanes_return_early {
            true => writer.test(registers.kind(), BinaryOperator::NotEqual, RETURN),
            false => writer.with_number(BinaryOperator::Equal, lane, 0),
        };
        self.save_area.save(writer, speaks);
    }

    fn run_to_a_call(&self, writer: &mut Writer, registers: Registers) {
        let site = writer.test(registers.next, BinaryOperator::Subtract, GO);
        writer.set(registers.next, site);
        if self.lanes_return_early {
            let has_returned = writer.test(registers.kind(), BinaryOperator::Equal, RETURN);
            writer.when(has_returned, |writer| {
                writer.set_number(registers.next, AT_A_CALL);
                // So the core's return has the site of its last lanes.
                writer.set_number(registers.call[0], 0);
            });
        }
        if !self.order.has_cycle {
            return self.pass_over(writer, registers, &self.order.blocks);
        }
        // Lanes that have returned make fewer passes than the rest, and Mesa 22 counts a barrier even in a block that
        // no lane runs. So the blocks up to the last barrier, which all lanes run together, get a loop of their own.
        let (together, rest) = match self.lanes_return_early {
            true => self.order.split_after_barriers(self.blocks, self.calls),
            false => (Vec::new(), self.order.blocks.clone()),
        };
        if !together.is_empty() {
            writer.repeat(|writer| {
                self.pass_over(writer, registers, &together);
                let mut has_left = writer.boolean(true);
                for &index in &together {
                    let is_elsewhere = writer.test(registers.next, BinaryOperator::NotEqual, index as u32);
                    has_left = writer.binary(BinaryOperator::And, has_left, is_elsewhere);
                }
                self.leave_when(writer, &together, has_left);
            });
        }
        writer.repeat(|writer| {
            self.pass_over(writer, registers, &rest);
            let is_at_a_call = writer.test(registers.next, BinaryOperator::Equal, AT_A_CALL);
            self.leave_when(writer, &rest, is_at_a_call);
        });
    }

    /// Ends a loop over these blocks.
    fn leave_when(&self, writer: &mut Writer, indices: &[usize], is_done: Expr) {
        let is_done = self.agreement.map_or(is_done, |agreement| agreement.on_leaving(writer, indices, is_done));
        writer.break_when(is_done);
    }

    fn pass_over(&self, writer: &mut Writer, registers: Registers, indices: &[usize]) {
        self.fuel.iter().for_each(|fuel| fuel.charge_pass(writer));
        for &index in indices {
            let is_next = writer.test(registers.next, BinaryOperator::Equal, index as u32);
            let stop = |writer: &mut Writer| {
                writer.set_number(registers.next, AT_A_CALL);
                writer.set_number(registers.call[0], 0);
                writer.set_number(registers.kind(), RETURN);
            };
            let is_next = self.agreement.map_or(is_next, |agreement| agreement.on_block(writer, index, is_next, stop));
            let mut accept = Block::new();
            self.blocks[index].parts().into_iter().for_each(|part| accept.extend_block(part.clone()));
            writer.push(Statement::If { condition: is_next, accept, reject: Block::new() });
        }
    }

    /// Makes the call that the registers describe, and leaves the loop unless the answer has GO.
    fn call_or_stop(&self, writer: &mut Writer, registers: Registers, lane: Expr) {
        let mut arguments = vec![lane];
        arguments.extend(registers.call.map(|register| writer.get(register)));
        arguments.push(writer.boolean(self.lanes_return_early));
        let answer = writer.call(self.runtime.call, arguments);
        writer.set(registers.next, answer);
        let stops = writer.with_number(BinaryOperator::Less, answer, GO);
        writer.break_when(stops);
    }
}
