//! Which of the entry point's built-in values differ between lanes.

use naga::{Binding, BuiltIn, Expression, Handle, Span, Type, TypeInner};

use super::leaves::Leaves;
use super::taint::{Cause, Taint};
use super::values::Value;
use crate::wgsl::link::Linked;

pub(super) fn arguments(linked: &Linked, leaves: &Leaves) -> Vec<Value> {
    let entry = linked.entry();
    let value = |(index, argument): (usize, &naga::FunctionArgument)| {
        let is_it =
            |expression: &Expression| matches!(*expression, Expression::FunctionArgument(at) if at as usize == index);
        let span =
            entry.expressions.fetch_if(is_it).map_or(Span::UNDEFINED, |handle| entry.expressions.get_span(handle));
        let cause = Cause { what: "this built-in differs between lanes", span };
        Value::from(input(linked, leaves, argument.ty, &argument.binding, cause))
    };
    entry.arguments.iter().enumerate().map(value).collect()
}

fn input(linked: &Linked, leaves: &Leaves, ty: Handle<Type>, binding: &Option<Binding>, cause: Cause) -> Taint {
    use BuiltIn as B;
    let mut taint = Taint::default();
    match (binding, &linked.module.types[ty].inner) {
        (Some(Binding::BuiltIn(B::WorkGroupId | B::NumWorkGroups | B::NumSubgroups | B::SubgroupSize)), _) => {}
        (Some(Binding::BuiltIn(B::LocalInvocationId | B::GlobalInvocationId)), _) => {
            for (axis, side) in (0..).zip(linked.module.entry_points[0].workgroup_size) {
                taint.add(axis, &Taint::all(1, (side > 1).then_some(cause)));
            }
        }
        (None, TypeInner::Struct { members, .. }) => {
            let mut first = 0;
            for member in members {
                taint.add(first, &input(linked, leaves, member.ty, &member.binding, cause));
                first += leaves.of_type(member.ty);
            }
        }
        _ => taint = Taint::all(leaves.of_type(ty), Some(cause)),
    }
    taint
}
