//! Makes a kernel resumable.
//!
//! Functions that synchronise are inlined, and the control flow around their calls is cut into numbered
//! blocks. The new entry point runs blocks until it comes to a call, makes the call in one place, and then
//! either goes on or saves what is live. All other code keeps its shape.

mod assemble;
mod flatten;
mod fuel;
mod lending;
mod liveness;
mod order;
mod spill;
mod values;
mod writer;

use std::sync::Arc;

use naga::valid::GlobalUse;
use naga::{AddressSpace, ImageClass, Module, ResourceBinding, StorageAccess, TypeInner};

use super::calls::{Builtin, Calls};
use super::link::{self, Linked, link, place};
use super::uniformity;
use crate::report::{Error, Result};
use crate::source::{Place, Source};
use crate::wgsl::{Settings, make_coherent};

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

/// What the host must know of a rewritten kernel.
pub(crate) struct Interface {
    pub entry_point: String,
    /// Signals count at once. Some kernels cannot have that, although the device would allow it.
    pub same_dispatch: bool,
    pub notifies: u32,
    pub resources: Vec<Resource>,
    /// In group 0.
    pub state_binding: u32,
    /// For each core.
    pub saved_words: u64,
    /// By the number of the block that follows the site.
    pub sites: Vec<CallSite>,
}

/// naga and the passes recurse as deep as the source nests, which a caller's stack may not allow.
const STACK_BYTES: usize = 256 << 20;

/// `runtime` is the WGSL of the built-ins.
pub(crate) fn rewrite(source: &Arc<Source>, settings: &Settings, runtime: &str) -> Result<(Module, Interface)> {
    let failed = |cause: &str| Error::invalid(format!("{} could not be compiled: {cause}", source.name));
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || run_passes(source, settings, runtime));
        worker
            .map_err(|error| Error::OutOfMemory(format!("no thread could be started to compile the kernel: {error}")))?
            .join()
            .map_err(|_| failed("the shader compiler failed"))?
    })
}

fn run_passes(source: &Arc<Source>, settings: &Settings, runtime: &str) -> Result<(Module, Interface)> {
    let linked = link(source, settings, runtime)?;
    if settings.same_dispatch && writes_a_texture(&linked) {
        // Nothing makes a texture coherent within a dispatch.
        return run_passes(source, &Settings { same_dispatch: false, ..settings.clone() }, runtime);
    }
    if let Some((handle, ..)) = linked.used_globals().find(|(_, global, _)| global.space == AddressSpace::Immediate) {
        let span = linked.module.global_variables.get_span(handle);
        return Err(linked.refuse(span, "a kernel cannot have immediates; use a uniform buffer", "").into());
    }
    let calls = Calls::new(&linked)?;
    uniformity::verify(&linked, &calls)?;
    let assemble::Assembled { mut module, sites, saved_words } = assemble::assemble(&linked, &calls)?;

    lending::lend_parts_by_copy(&mut module);

    let resources = resources(&linked);
    let is_free =
        |&binding: &u32| resources.iter().all(|resource| resource.binding != ResourceBinding { group: 0, binding });
    let state_binding = (0..).find(is_free).unwrap_or_default();
    if let Some(state) = linked.global("coresync_state") {
        module.global_variables[state].binding = Some(ResourceBinding { group: 0, binding: state_binding });
    }
    if settings.same_dispatch {
        make_coherent(&mut module);
    }
    link::validate(&module).map_err(|error| {
        let cause = link::with_causes(error.as_inner());
        Error::invalid(format!("{}: the rewritten kernel is invalid, which is a bug in coresync: {cause}", source.name))
    })?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);

    let entry_point = module.entry_points[0].name.clone();
    let interface = Interface {
        entry_point,
        same_dispatch: settings.same_dispatch,
        notifies: settings.notifies,
        resources,
        state_binding,
        saved_words,
        sites,
    };
    Ok((module, interface))
}

impl Linked {
    /// The globals that the user's entry point uses, and how.
    fn used_globals(
        &self,
    ) -> impl Iterator<Item = (naga::Handle<naga::GlobalVariable>, &naga::GlobalVariable, GlobalUse)> {
        let info = self.info.get_entry_point(0);
        let globals = self.module.global_variables.iter().map(|(handle, global)| (handle, global, info[handle]));
        globals.filter(|(.., usage)| !usage.is_empty())
    }
}

fn writes_a_texture(linked: &Linked) -> bool {
    linked.used_globals().any(|(_, global, _)| match linked.module.types[global.ty].inner {
        TypeInner::Image { class: ImageClass::Storage { access, .. }, .. } => access != StorageAccess::LOAD,
        _ => false,
    })
}

fn resources(linked: &Linked) -> Vec<Resource> {
    let module = &linked.module;
    let resource = |(handle, global, _): (_, &naga::GlobalVariable, _)| {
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
