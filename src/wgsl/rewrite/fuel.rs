//! Counts the user's loop trips, so that a core yields at its next call before a dispatch grows long.

use naga::{Arena, BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Statement};

use super::flatten::FlatBlock;
use super::writer::Writer;
use crate::wgsl::calls::Calls;
use crate::wgsl::link::{Linked, is_ours};
use crate::wgsl::operands::blocks_of_mut;

/// Above the budget, and far from wrapping.
const MOST_FOR_A_TRIP: u64 = 1 << 13;
/// The runtime's loops that a call goes through, and the one around it.
const TRIPS_OF_A_CALL: u64 = 4;

pub(super) struct Fuel<'a> {
    calls: &'a Calls,
    counter: Handle<GlobalVariable>,
    trips_of_a_pass: u64,
}

impl<'a> Fuel<'a> {
    pub(super) fn new(linked: &Linked, calls: &'a Calls, counter: Handle<GlobalVariable>) -> Self {
        let trips_of_a_pass = TRIPS_OF_A_CALL + calls.extent(&linked.entry().body).loops;
        Self { calls, counter, trips_of_a_pass }
    }

    pub(super) fn charge_helpers(&self, functions: &mut Arena<Function>) {
        for (_, function) in functions.iter_mut() {
            if !is_ours(function.name.as_deref()) {
                let mut body = std::mem::take(&mut function.body);
                self.charge_loops(function, &mut body);
                function.body = body;
            }
        }
    }

    pub(super) fn charge_blocks(&self, function: &mut Function, blocks: &mut [FlatBlock]) {
        blocks.iter_mut().for_each(|block| self.charge_loops(function, &mut block.body));
    }

    /// Pays for one pass over the blocks, and the call that follows.
    pub(super) fn charge_pass(&self, writer: &mut Writer) {
        self.charge(writer, self.trips_of_a_pass);
    }

    /// Each trip pays for itself and for the loops within it, which lavapipe enters even under an empty mask.
    fn charge_loops(&self, function: &mut Function, block: &mut Block) {
        for statement in block.iter_mut() {
            blocks_of_mut(statement).into_iter().for_each(|inner| self.charge_loops(function, inner));
            if let Statement::Loop { body, continuing, .. } = statement {
                let mut charged = Block::new();
                let trips = 1 + self.calls.extent(body).loops + self.calls.extent(continuing).loops;
                self.charge(&mut Writer { function, block: &mut charged }, trips);
                charged.append(body);
                *body = charged;
            }
        }
    }

    fn charge(&self, writer: &mut Writer, trips: u64) {
        let pointer = writer.emit(Expression::GlobalVariable(self.counter));
        let so_far = writer.emit(Expression::Load { pointer });
        let value = writer.with_number(BinaryOperator::Add, so_far, trips.min(MOST_FOR_A_TRIP) as u32);
        writer.push(Statement::Store { pointer, value });
    }
}
