//! Counts the user's loop trips, so that a core yields at its next call before a dispatch grows long.

use naga::{BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Statement};

use super::writer::Writer;
use crate::wgsl::calls::Calls;
use crate::wgsl::operands::blocks_of_mut;

/// Above the budget, and far from wrapping.
const MOST_FOR_A_TRIP: u64 = 1 << 13;

pub(super) fn charge(writer: &mut Writer, counter: Handle<GlobalVariable>, trips: u64) {
    let pointer = writer.emit(Expression::GlobalVariable(counter));
    let so_far = writer.emit(Expression::Load { pointer });
    let value = writer.with_number(BinaryOperator::Add, so_far, trips.min(MOST_FOR_A_TRIP) as u32);
    writer.push(Statement::Store { pointer, value });
}

/// Each trip pays for itself and for the loops within it, which lavapipe enters even under an empty mask.
pub(super) fn charge_loops(function: &mut Function, block: &mut Block, calls: &Calls, counter: Handle<GlobalVariable>) {
    for statement in block.iter_mut() {
        blocks_of_mut(statement).into_iter().for_each(|inner| charge_loops(function, inner, calls, counter));
        if let Statement::Loop { body, continuing, .. } = statement {
            let mut charged = Block::new();
            let trips = 1 + calls.extent(body).loops + calls.extent(continuing).loops;
            charge(&mut Writer { function, block: &mut charged }, counter, trips);
            charged.append(body);
            *body = charged;
        }
    }
}
