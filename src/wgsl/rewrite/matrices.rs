//! Cooperative matrices, which switch naga's SPIR-V to the Vulkan memory model. Nothing else does.

use naga::proc::TypeResolution;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{Function, Module, Type, TypeInner, UniqueArena};

use super::writer::{declare, type_handle};
use crate::wgsl::link::Linked;

fn is_matrix(inner: &TypeInner) -> bool {
    matches!(inner, TypeInner::CooperativeMatrix { .. })
}

/// The type of some matrix that the function computes, which need not be among the module's types.
fn computed_in<'a>(
    function: &Function,
    info: &'a FunctionInfo,
    types: &UniqueArena<Type>,
) -> Option<&'a TypeResolution> {
    function.expressions.iter().map(|(handle, _)| &info[handle].ty).find(|ty| is_matrix(ty.inner_with(types)))
}

pub(super) fn are_used(linked: &Linked) -> bool {
    let types = &linked.module.types;
    types.iter().any(|(_, ty)| is_matrix(&ty.inner))
        || linked.functions().any(|(function, info)| computed_in(function, info, types).is_some())
}

/// naga declares the extension and the memory model only for a matrix among the module's types, and compaction
/// drops a type that only expressions have. An unused variable keeps it.
pub(super) fn keep_a_type(module: &mut Module, info: &ModuleInfo) {
    for (handle, function) in module.functions.iter_mut() {
        if let Some(ty) = computed_in(function, &info[handle], &module.types) {
            declare(function, "matrix", type_handle(&mut module.types, ty));
        }
    }
}
