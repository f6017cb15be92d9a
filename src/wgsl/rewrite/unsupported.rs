//! Refuses what a resumable kernel cannot have.

use naga::valid::FunctionInfo;
use naga::{Block, Function, Module, Span, Statement, TypeInner};

use crate::report::Result;
use crate::wgsl::calls::Calls;
use crate::wgsl::link::Linked;
use crate::wgsl::operands::blocks_of;

pub(super) fn refuse(linked: &Linked, calls: &Calls) -> Result<()> {
    let module = &linked.module;
    for (handle, global, _) in linked.used_globals() {
        if is_opaque(module, &module.types[global.ty].inner) {
            let message = "a ray query or a cooperative matrix cannot be kept across a wait; make this a local variable of a helper";
            return Err(linked.refuse(module.global_variables.get_span(handle), message, "").into());
        }
    }
    for (function, info) in linked.functions() {
        let is_flattened = std::ptr::eq(function, linked.entry()) || calls.extent(&function.body).synchronises;
        if is_flattened && let Some(span) = first_opaque(module, function, info).or(first_print(&function.body)) {
            let message =
                "ray queries, cooperative matrices and debug printing work only in functions that do not synchronise";
            return Err(linked.refuse(span, message, "").with_help("move this into a helper function").into());
        }
    }
    Ok(())
}

/// It has no words that could be saved.
fn is_opaque(module: &Module, inner: &TypeInner) -> bool {
    match inner {
        TypeInner::CooperativeMatrix { .. } | TypeInner::RayQuery { .. } | TypeInner::HitObject => true,
        TypeInner::Array { base, .. } | TypeInner::Pointer { base, .. } => {
            is_opaque(module, &module.types[*base].inner)
        }
        TypeInner::Struct { members, .. } => {
            members.iter().any(|member| is_opaque(module, &module.types[member.ty].inner))
        }
        _ => false,
    }
}

fn first_opaque(module: &Module, function: &Function, info: &FunctionInfo) -> Option<Span> {
    let Function { local_variables, expressions, .. } = function;
    if let Some(local) = local_variables.fetch_if(|local| is_opaque(module, &module.types[local.ty].inner)) {
        return Some(local_variables.get_span(local));
    }
    let mut handles = expressions.iter().map(|(handle, _)| handle);
    let found = handles.find(|&handle| is_opaque(module, info[handle].ty.inner_with(&module.types)))?;
    Some(expressions.get_span(found))
}

fn first_print(block: &Block) -> Option<Span> {
    block.span_iter().find_map(|(statement, &span)| match statement {
        Statement::DebugPrintf { .. } => Some(span),
        _ => blocks_of(statement).into_iter().find_map(first_print),
    })
}
