//! Which kernels cannot hand over within a dispatch, whatever the device allows.

use naga::{ImageClass, StorageAccess, TypeInner};

use super::matrices;
use crate::wgsl::link::Linked;

pub(super) fn needs_next_dispatch(linked: &Linked) -> bool {
    // Cooperative matrices need SPIR-V's Vulkan memory model, where `Coherent` is invalid.
    writes_a_texture(linked) || matrices::are_used(linked)
}

/// Nothing makes a texture coherent within a dispatch.
fn writes_a_texture(linked: &Linked) -> bool {
    linked.used_globals().any(|(_, global, _)| match linked.module.types[global.ty].inner {
        TypeInner::Image { class: ImageClass::Storage { access, .. }, .. } => access != StorageAccess::LOAD,
        _ => false,
    })
}
