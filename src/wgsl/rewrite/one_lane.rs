//! FXC refuses to synchronise a workgroup of one lane wherever it cannot follow the control flow.
//!
//! One lane has no other to wait for, so its barriers become fences.

use naga::{Arena, Barrier, Block, Expression, Module, Range, Statement};

use crate::wgsl::operands::blocks_of_mut;

pub(super) fn keep_only_fences(module: &mut Module) {
    let helpers = module.functions.iter_mut().map(|(_, function)| function);
    for function in helpers.chain([&mut module.entry_points[0].function]) {
        in_block(&mut function.body, &mut function.expressions);
    }
}

fn in_block(block: &mut Block, expressions: &mut Arena<Expression>) {
    for statement in block.iter_mut() {
        *statement = match *statement {
            Statement::ControlBarrier(barrier) if barrier != Barrier::SUB_GROUP => Statement::MemoryBarrier(barrier),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                expressions[result] = Expression::Load { pointer };
                Statement::Emit(Range::new_from_bounds(result, result))
            }
            _ => {
                blocks_of_mut(statement).into_iter().for_each(|inner| in_block(inner, expressions));
                continue;
            }
        };
    }
}
