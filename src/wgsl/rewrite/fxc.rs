//! Works round faults in what FXC does with barriers and branches.

use naga::{Barrier, Block, Expression, Function, Handle, Module, Range, Span, Statement};

use super::writer::Writer;
use crate::wgsl::link::is_ours;
use crate::wgsl::operands::{blocks_of_mut, contains, functions_mut, root_of};

/// FXC refuses the runtime's barriers in a workgroup of one lane. That lane has no other to wait for.
pub(super) fn keep_only_fences(module: &mut Module) {
    for function in functions_mut(module) {
        replace_statements(function, &|writer, statement| match statement {
            Statement::ControlBarrier(barrier) if barrier != Barrier::SUB_GROUP => Statement::MemoryBarrier(barrier),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                writer.function.expressions[result] = Expression::Load { pointer };
                Statement::Emit(Range::new_from_bounds(result, result))
            }
            other => other,
        });
    }
}

/// FXC drops a workgroup barrier unless the accesses just before it conflict with those just after it. So of
/// `write a; barrier; write b; barrier; read a` it drops both, and the rewrite brings about such runs. `pin` has a store
/// that is never made, and so gives each barrier a conflict of its own.
pub(super) fn pin_barriers(module: &mut Module, pin: Handle<Function>) {
    let pin = || Statement::Call { function: pin, arguments: Vec::new(), result: None };
    let pinned = |barrier| Statement::Block(Block::from_vec(vec![pin(), Statement::ControlBarrier(barrier), pin()]));
    for function in functions_mut(module).filter(|function| !is_ours(function.name.as_deref())) {
        replace_statements(function, &|writer, statement| match statement {
            Statement::ControlBarrier(barrier) if barrier.contains(Barrier::WORK_GROUP) => pinned(barrier),
            // Its own two cannot be pinned. Nor can it be taken apart: FXC trusts no other load of an atomic.
            Statement::WorkGroupUniformLoad { .. } => {
                writer.push(pinned(Barrier::WORK_GROUP));
                writer.push(statement);
                pinned(Barrier::WORK_GROUP)
            }
            other => other,
        });
    }
}

/// Within a loop, FXC joins the stores that both arms of an `if` make to one address, and moves them past the arms'
/// loads. The general form puts all code in a loop, so each such `if` becomes two.
pub(super) fn part_arms(module: &mut Module) {
    for function in functions_mut(module).filter(|function| !is_ours(function.name.as_deref())) {
        replace_statements(function, &|writer, statement| match statement {
            Statement::If { condition, accept, reject }
                if may_store(writer.function, &accept) && may_store(writer.function, &reject) =>
            {
                writer.push(Statement::If { condition, accept, reject: Block::new() });
                let condition = writer.not(condition);
                Statement::If { condition, accept: reject, reject: Block::new() }
            }
            other => other,
        });
        // A compiler may no longer see that one of two arms returns.
        if let Some(result) = &function.result
            && !matches!(function.body.last(), Some(Statement::Return { .. }))
        {
            let value = Some(function.expressions.append(Expression::ZeroValue(result.ty), Span::UNDEFINED));
            function.body.push(Statement::Return { value }, Span::UNDEFINED);
        }
    }
}

/// To anything but a local variable.
fn may_store(function: &Function, block: &Block) -> bool {
    let stores = |statement: &Statement| match *statement {
        Statement::Store { pointer, .. } => {
            !matches!(root_of(&function.expressions, pointer), Expression::LocalVariable(_))
        }
        _ => matches!(statement, Statement::Call { .. } | Statement::ImageStore { .. }),
    };
    block.iter().any(|statement| contains(statement, &stores))
}

/// `replace` may also write statements to go before the one that it returns.
fn replace_statements(function: &mut Function, replace: &impl Fn(&mut Writer, Statement) -> Statement) {
    let mut body = std::mem::take(&mut function.body);
    in_block(function, &mut body, replace);
    function.body = body;
}

fn in_block(function: &mut Function, block: &mut Block, replace: &impl Fn(&mut Writer, Statement) -> Statement) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks_of_mut(&mut statement).into_iter().for_each(|inner| in_block(function, inner, replace));
        let replacement = replace(&mut Writer { function, block }, statement);
        block.push(replacement, span);
    }
}
