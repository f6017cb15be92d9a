//! What the host must know of a rewritten kernel.

use naga::valid::ModuleInfo;
use naga::{AddressSpace, GlobalVariable, Module, ResourceBinding};

use super::runtime::Runtime;
use crate::report::Finding;
use crate::source::Place;
use crate::wgsl::calls::Builtin;
use crate::wgsl::link::{Linked, Waves, place};

pub(crate) struct Interface {
    pub entry_point: String,
    /// Signals count at once. Some kernels cannot have that, although the device would allow it.
    pub same_dispatch: bool,
    /// Its accesses go to the race detector.
    pub is_watched: bool,
    pub notifies: u32,
    pub waves: Option<Waves>,
    pub reserved_words: u32,
    pub resources: Vec<Resource>,
    /// What the pipeline binds. It lacks a resource whose value is never used.
    pub layout: Vec<ResourceBinding>,
    /// In group 0.
    pub state_binding: u32,
    /// For each core.
    pub saved_words: u64,
    /// By the number of the block that follows the site.
    pub sites: Vec<CallSite>,
    /// What is wrong with the kernel, although it can run.
    pub warnings: Vec<Finding>,
}

/// A variable that the user must bind.
pub(crate) struct Resource {
    pub name: String,
    pub binding: ResourceBinding,
    pub space: AddressSpace,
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
            least_bytes: module.types[global.ty].inner.size(module.to_ctx()).into(),
            place: place(&linked.source, module.global_variables.get_span(handle)),
        })
    };
    linked.used_globals().filter_map(resource).collect()
}

/// Gives the runtime's state the first free binding of group 0, and returns that.
pub(super) fn bind_state(module: &mut Module, runtime: &Runtime, resources: &[Resource]) -> u32 {
    let mut free = ResourceBinding { group: 0, binding: 0 };
    while resources.iter().any(|resource| resource.binding == free) {
        free.binding += 1;
    }
    module.global_variables[runtime.state].binding = Some(free);
    free.binding
}

/// The bindings that wgpu will give the pipeline of `module`.
pub(super) fn layout(module: &Module, info: &ModuleInfo) -> Vec<ResourceBinding> {
    let used = module.global_variables.iter().filter(|&(handle, _)| !info.get_entry_point(0)[handle].is_empty());
    used.filter_map(|(_, global)| global.binding).collect()
}
