//! Keeps a function's `Emit` ranges right while naga resolves the overrides.
//!
//! That pass folds `let size = vec2(N, 8); size.y` to the earlier `8`, and maps only the two ends of a range. If
//! such an expression is at one end, the range then covers the wrong expressions.

use std::collections::HashSet;

use naga::{Arena, Block, Expression, Function, Handle, Module, Range, Span, Statement};

use crate::wgsl::operands::{blocks_of_mut, read_by_expression};

fn functions(module: &mut Module) -> impl Iterator<Item = &mut Function> {
    let entries = module.entry_points.iter_mut().map(|entry| &mut entry.function);
    module.functions.iter_mut().map(|(_, function)| function).chain(entries)
}

/// Calls `emit` in place of each expression of each `Emit`, in order.
pub(super) fn replace(block: &mut Block, emit: &mut impl FnMut(&mut Block, Handle<Expression>, Span)) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        if let Statement::Emit(range) = statement {
            range.for_each(|value| emit(block, value, span));
        } else {
            blocks_of_mut(&mut statement).into_iter().for_each(|inner| replace(inner, emit));
            block.push(statement, span);
        }
    }
}

pub(super) fn alone(block: &mut Block, value: Handle<Expression>, span: Span) {
    block.push(Statement::Emit(Range::new_from_bounds(value, value)), span);
}

/// Before the pass: a range for each expression.
pub(super) fn split(module: &mut Module) {
    for function in functions(module) {
        replace(&mut function.body, &mut alone);
    }
}

/// After the pass: each expression is emitted once, and neighbours share a range again.
pub(super) fn mend(module: &mut Module) {
    for Function { body, expressions, .. } in functions(module) {
        let mut emitted = HashSet::new();
        replace(body, &mut |block, value, span| emit_once(block, expressions, &mut emitted, value, span));
    }
}

fn emit_once(
    block: &mut Block,
    expressions: &Arena<Expression>,
    emitted: &mut HashSet<Handle<Expression>>,
    value: Handle<Expression>,
    span: Span,
) {
    if expressions[value].needs_pre_emit() || !emitted.insert(value) {
        return;
    }
    // Folding can give a matrix whose columns are new as well.
    for part in read_by_expression(&expressions[value]) {
        if matches!(expressions[part], Expression::Compose { .. } | Expression::Splat { .. }) {
            emit_once(block, expressions, emitted, part, span);
        }
    }
    if let Some(Statement::Emit(range)) = block.last_mut()
        && let Some((first, last)) = range.first_and_last()
        && last.index() + 1 == value.index()
    {
        *range = Range::new_from_bounds(first, value);
    } else {
        alone(block, value, span);
    }
}
