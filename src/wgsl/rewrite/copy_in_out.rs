//! Passes `&array[i]` to a helper by copying the element in and out.
//!
//! naga accepts a pointer to a part of a variable as an argument, but its SPIR-V back end panics on it.
//! The copy is exact, since WGSL lets no other pointer alias one that is written.

use naga::{
    AddressSpace, Arena, Block, Expression, Function, GlobalVariable, Handle, Module, Span, Statement, Type, TypeInner,
};

use super::writer::{Writer, declare};
use crate::wgsl::operands::blocks_of_mut;

/// For each function and each of its parameters, what that points at.
type Pointees = Vec<Vec<Option<(Handle<Type>, AddressSpace)>>>;

pub(super) fn pass_parts_by_copy(module: &mut Module) {
    let pointee = |argument: &naga::FunctionArgument| match module.types[argument.ty].inner {
        TypeInner::Pointer { base, space: space @ (AddressSpace::Function | AddressSpace::Private) } => {
            Some((base, space))
        }
        _ => None,
    };
    let pointees =
        module.functions.iter().map(|(_, function)| function.arguments.iter().map(pointee).collect()).collect();
    let entry_points = module.entry_points.iter_mut().map(|entry| &mut entry.function);
    for function in module.functions.iter_mut().map(|(_, function)| function).chain(entry_points) {
        let mut body = std::mem::take(&mut function.body);
        rewrite_calls(function, &mut body, &pointees, &mut module.global_variables);
        function.body = body;
    }
}

fn rewrite_calls(function: &mut Function, block: &mut Block, pointees: &Pointees, globals: &mut Arena<GlobalVariable>) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks_of_mut(&mut statement).into_iter().for_each(|inner| rewrite_calls(function, inner, pointees, globals));
        let mut writer = Writer { function, block };
        let mut copied = Vec::new();
        if let Statement::Call { function: callee, arguments, .. } = &mut statement {
            for (argument, pointee) in arguments.iter_mut().zip(&pointees[callee.index()]) {
                let is_part = matches!(
                    writer.function.expressions[*argument],
                    Expression::Access { .. } | Expression::AccessIndex { .. }
                );
                let Some((ty, space)) = pointee.filter(|_| is_part) else { continue };
                let stand_in = match space {
                    AddressSpace::Function => Expression::LocalVariable(declare(writer.function, "part", ty)),
                    _ => {
                        let (name, memory_decorations) = (Some("part".to_owned()), Default::default());
                        let global = GlobalVariable { name, space, binding: None, ty, init: None, memory_decorations };
                        Expression::GlobalVariable(globals.append(global, Span::UNDEFINED))
                    }
                };
                let (pointer, value) = (writer.emit(stand_in), writer.emit(Expression::Load { pointer: *argument }));
                writer.push(Statement::Store { pointer, value });
                copied.push((std::mem::replace(argument, pointer), pointer));
            }
        }
        writer.block.push(statement, span);
        for (part, stand_in) in copied {
            let value = writer.emit(Expression::Load { pointer: stand_in });
            writer.push(Statement::Store { pointer: part, value });
        }
    }
}
