//! What the host must know of a rewritten kernel.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, GlobalVariable, ImageClass, Module, ResourceBinding, StorageAccess, TypeInner};

use super::runtime::Runtime;
use crate::report::Finding;
use crate::source::Place;
use crate::wgsl::calls::Builtin;
use crate::wgsl::layout::LEAN_SITE_MASK;
use crate::wgsl::link::{Form, Linked, Waves, place};

pub(crate) struct Interface {
    pub entry_point: String,
    /// Signals count at once. Some kernels cannot have that, although the device would allow it.
    pub same_dispatch: bool,
    /// Its accesses go to the race detector.
    pub is_watched: bool,
    pub form: Form,
    pub notifies: u32,
    pub waves: Option<Waves>,
    pub reserved_words: u32,
    pub resources: Vec<Resource>,
    /// What the pipeline binds. It lacks a resource whose value is never used.
    pub layout: Vec<ResourceBinding>,
    pub state_binding: ResourceBinding,
    /// The variable in the `immediate` address space: its size in bytes, and its place.
    pub immediates: Option<(u32, Option<Place>)>,
    /// For each core: in all, and by variable with the largest first.
    pub saved_words: u64,
    pub saved_variables: Vec<(String, u64)>,
    /// By the number of the block that follows the site.
    pub sites: Vec<CallSite>,
    /// WGSL's own, by the number that `coresync_report_parting` gives.
    pub barriers: Vec<Option<Place>>,
    /// What is wrong with the kernel, although it can run.
    pub warnings: Vec<Finding>,
}

impl Interface {
    pub(crate) fn uses_notifies(&self) -> bool {
        self.sites.iter().any(|site| matches!(site.builtin, Some(Builtin::Record | Builtin::Wait)))
    }

    pub(crate) fn allows_the_lean_form(&self) -> bool {
        !self.uses_notifies() && self.sites.len() <= LEAN_SITE_MASK as usize
    }
}

/// A variable that the user must bind.
pub(crate) struct Resource {
    pub name: String,
    pub binding: ResourceBinding,
    pub space: AddressSpace,
    /// It is declared as something that the kernel can write.
    pub is_writable: bool,
    /// Its size, with one element of a runtime-sized array.
    pub least_bytes: u64,
    pub place: Option<Place>,
}

/// A call of a built-in, or without one a return.
#[derive(Clone, Default)]
pub(crate) struct CallSite {
    pub builtin: Option<Builtin>,
    pub place: Option<Place>,
}

pub(super) fn resources(linked: &Linked) -> Vec<Resource> {
    let module = &linked.module;
    let resource = |(handle, global, _): (_, &GlobalVariable, _)| {
        Some(Resource {
            name: global.name.clone().unwrap_or_default(),
            binding: global.binding?,
            space: global.space,
            is_writable: match (global.space, &module.types[global.ty].inner) {
                (AddressSpace::Storage { access }, _)
                | (_, &TypeInner::Image { class: ImageClass::Storage { access, .. }, .. }) => {
                    access != StorageAccess::LOAD
                }
                _ => false,
            },
            least_bytes: module.types[global.ty].inner.size(module.to_ctx()).into(),
            place: place(&linked.source, module.global_variables.get_span(handle)),
        })
    };
    linked.used_globals().filter_map(resource).collect()
}

pub(super) fn immediates(linked: &Linked) -> Option<(u32, Option<Place>)> {
    let module = &linked.module;
    let (handle, global, _) = linked.used_globals().find(|(_, global, _)| global.space == AddressSpace::Immediate)?;
    let bytes = module.types[global.ty].inner.size(module.to_ctx()).next_multiple_of(4);
    Some((bytes, place(&linked.source, module.global_variables.get_span(handle))))
}

/// Gives the runtime's state the first free binding of its group, and returns that.
pub(super) fn bind_state(
    module: &mut Module,
    runtime: &Runtime,
    group: Option<u32>,
    resources: &[Resource],
) -> ResourceBinding {
    let mut free = ResourceBinding { group: group.unwrap_or(0), binding: 0 };
    while resources.iter().any(|resource| resource.binding == free) {
        free.binding += 1;
    }
    module.global_variables[runtime.state].binding = Some(free);
    free
}

/// The bindings that wgpu will give the pipeline of `module`.
pub(super) fn layout(module: &Module, info: &ModuleInfo) -> Vec<ResourceBinding> {
    let used = module.global_variables.iter().filter(|&(handle, _)| !info.get_entry_point(0)[handle].is_empty());
    used.filter_map(|(_, global)| global.binding).collect()
}
