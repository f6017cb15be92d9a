//! Turns a store such as `vector[i] = x` into a `switch` of stores at fixed indices.
//!
//! FXC cannot compute such a place in a vector, a matrix or a struct's array. It takes one in a plain kernel by
//! unrolling the loop that counts `i`, which it no longer can once that loop is cut at a call.

use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    AddressSpace, ArraySize, Block, Expression, Function, Module, Scalar, Statement, SwitchCase, SwitchValue, Type,
    TypeInner, UniqueArena,
};

use super::writer::{Expr, Writer};
use crate::wgsl::operands::blocks_of_mut;

/// A store to one of more places is left alone, since DXC would pay for them too.
const MOST_CASES: u32 = 32;

/// From a pointer to one of its parts.
#[derive(Clone, Copy)]
enum Step {
    Fixed(u32),
    Computed(Expr),
    /// It needs a case for each of so many parts.
    Switched(Expr, u32),
}

pub(super) fn switch_on_indices(module: &mut Module, info: &ModuleInfo) {
    let helpers = module.functions.iter_mut().map(|(handle, function)| (function, &info[handle]));
    for (function, info) in helpers.chain([(&mut module.entry_points[0].function, info.get_entry_point(0))]) {
        let mut body = std::mem::take(&mut function.body);
        in_block(function, info, &module.types, &mut body);
        function.body = body;
    }
}

fn in_block(function: &mut Function, info: &FunctionInfo, types: &UniqueArena<Type>, block: &mut Block) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks_of_mut(&mut statement).into_iter().for_each(|inner| in_block(function, info, types, inner));
        if let Statement::Store { pointer, value } = statement
            && let Some((root, steps)) = path_to(pointer, function, info, types)
        {
            store(&mut Writer { function, block }, root, &steps, value);
        } else {
            block.push(statement, span);
        }
    }
}

/// The variable and the steps from it, if any of those is to be switched on.
fn path_to(
    pointer: Expr,
    function: &Function,
    info: &FunctionInfo,
    types: &UniqueArena<Type>,
) -> Option<(Expr, Vec<Step>)> {
    let space = info[pointer].ty.inner_with(types).pointer_space()?;
    if !matches!(space, AddressSpace::Function | AddressSpace::Private) {
        return None;
    }
    let (mut root, mut accesses) = (pointer, Vec::new());
    while let Expression::Access { base, .. } | Expression::AccessIndex { base, .. } = function.expressions[root] {
        accesses.push(&function.expressions[root]);
        root = base;
    }
    let pointee = |pointer: Expr| info[pointer].ty.inner_with(types).pointer_base_type();
    // FXC keeps the members of such a variable in registers.
    let is_struct = matches!(pointee(root)?.inner_with(types), TypeInner::Struct { .. });
    let step = |access: &Expression| match *access {
        Expression::Access { base, index } => Some(match *pointee(base)?.inner_with(types) {
            TypeInner::Vector { size, .. } | TypeInner::Matrix { columns: size, .. } => {
                Step::Switched(index, size.into())
            }
            TypeInner::Array { size: ArraySize::Constant(len), .. } if is_struct => Step::Switched(index, len.get()),
            _ => Step::Computed(index),
        }),
        Expression::AccessIndex { index, .. } => Some(Step::Fixed(index)),
        _ => None,
    };
    let steps: Vec<_> = accesses.into_iter().rev().map(step).collect::<Option<_>>()?;
    let counts = steps.iter().filter_map(|step| if let Step::Switched(_, count) = step { Some(*count) } else { None });
    (counts.reduce(u32::saturating_mul)? <= MOST_CASES).then_some((root, steps))
}

fn store(writer: &mut Writer, base: Expr, steps: &[Step], value: Expr) {
    let Some((&first, rest)) = steps.split_first() else {
        return writer.push(Statement::Store { pointer: base, value });
    };
    let go_on = |writer: &mut Writer, part| {
        let part = writer.emit(part);
        store(writer, part, rest, value);
    };
    match first {
        Step::Fixed(index) => go_on(writer, Expression::AccessIndex { base, index }),
        Step::Computed(index) => go_on(writer, Expression::Access { base, index }),
        Step::Switched(index, count) => {
            let selector = writer.emit(Expression::As { expr: index, target: Scalar::U32 });
            let case = |index| SwitchCase {
                // naga too clamps an index that is out of range.
                value: if index + 1 < count { SwitchValue::U32(index) } else { SwitchValue::Default },
                body: writer.nested(|writer| go_on(writer, Expression::AccessIndex { base, index })),
                fall_through: false,
            };
            let cases = (0..count).map(case).collect();
            writer.push(Statement::Switch { selector, cases });
        }
    }
}
