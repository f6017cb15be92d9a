//! Makes a kernel resumable.
//!
//! Functions that synchronise are inlined, and the control flow around their calls is cut into numbered
//! blocks. The new entry point runs blocks until it comes to a call, makes the call in one place, and then
//! either goes on or saves what is live. All other code keeps its shape.

mod agreement;
mod assemble;
mod continuing;
mod copy_in_out;
mod flatten;
mod fuel;
mod fxc;
mod handoff;
mod indexed_stores;
mod interface;
mod liveness;
mod matrices;
mod order;
mod prologue;
mod runtime;
mod save_area;
mod spare_lanes;
mod spill;
#[cfg(feature = "expand")]
mod text;
mod unsupported;
mod values;
mod watch;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use naga::valid::ModuleInfo;
use naga::{GlobalVariable, Handle, Module};

use self::agreement::Agreement;
use self::assemble::Parts;
use self::fuel::Fuel;
pub(crate) use self::interface::{Interface, Resource};
use self::runtime::{OfForm, Runtime};
use self::save_area::SaveArea;
#[cfg(feature = "expand")]
pub(crate) use self::text::as_text;
use self::watch::Hooks;
#[cfg(test)]
pub(crate) use self::watch::MemoryMap;
pub(crate) use self::watch::{AccessSite, BoundBytes, Fence, IndexSite, MeetingSite, Plan, Target, Use, WatchedSite};
use super::calls::Calls;
use super::link::{self, Linked, link};
use super::tiles::live_workgroup_variables;
use super::uniformity::{self, Uniformity};
use crate::report::{Error, Result};
use crate::source::Source;
use crate::wgsl::{Form, Reader, Settings, Shaders, Waves, make_coherent};

/// naga and the passes recurse as deep as the source nests, which a caller's stack may not allow.
const STACK_BYTES: usize = 256 << 20;

pub(crate) fn rewrite(source: &Arc<Source>, settings: &Settings, shaders: &Shaders) -> Result<(Module, Interface)> {
    let runtime = if settings.form == Form::Lean { &shaders.lean_runtime } else { &shaders.kernel_runtime };
    on_a_large_stack(source, || {
        let (linked, same_dispatch) = link_for_its_handoff(source, settings, runtime)?;
        let analysis = analyse(&linked, &Calls::new(&linked)?)?;
        make_resumable(&linked, &Settings { same_dispatch, ..settings.clone() }, analysis, None)
    })
}

/// As [`rewrite`], with every access watched.
pub(crate) fn rewrite_watched(
    source: &Arc<Source>,
    settings: &Settings,
    shaders: &Shaders,
    target: &Target,
) -> Result<((Module, Interface), Plan)> {
    on_a_large_stack(source, || {
        // The detector's constants depend on the kernel, so that is linked once to plan them.
        let draft = link(source, settings, &shaders.kernel_runtime)?;
        let map = Plan::new(&draft, &Calls::new(&draft)?, target).map;
        let settings = Settings {
            same_dispatch: false,
            waves: Some(Waves { grid: target.grid, size: map.wave }),
            reserved_words: map.end - target.room.start as u32,
            ..settings.clone()
        };
        let mut linked =
            link(source, &settings, &[&shaders.kernel_runtime, &*map.declarations(), &shaders.watch].concat())?;
        let calls = Calls::new(&linked)?;
        let analysis = analyse(&linked, &calls)?;
        let plan = Plan::new(&linked, &calls, target);
        let mut module = watch::instrument(&linked, &plan)?;
        // The user's code now uses the state, so their bindings must not clash.
        interface::bind_state(
            &mut module,
            &Runtime::find(&linked, settings.form)?,
            None,
            &interface::resources(&linked),
        );
        (linked.info, linked.module) = (validate(source, &module)?, module);
        Ok((make_resumable(&linked, &settings, analysis, Some(&Hooks::find(&linked)?))?, plan))
    })
}

fn on_a_large_stack<T: Send>(source: &Source, passes: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, passes);
        worker
            .map_err(|error| Error::OutOfMemory(format!("no thread could be started to compile the kernel: {error}")))?
            .join()
            .map_err(|_| Error::invalid(format!("{} could not be compiled: the shader compiler failed", source.name)))?
    })
}

/// What is known of the user's own code, before the race detector adds to it.
struct Analysis {
    uniformity: Uniformity,
    live_tiles: HashSet<Handle<GlobalVariable>>,
}

fn analyse(linked: &Linked, calls: &Calls) -> Result<Analysis> {
    unsupported::refuse(linked, calls)?;
    let uniformity = uniformity::verify(linked, calls)?;
    Ok(Analysis { live_tiles: live_workgroup_variables(linked, calls, &uniformity), uniformity })
}

fn make_resumable(
    linked: &Linked,
    settings: &Settings,
    Analysis { uniformity, live_tiles }: Analysis,
    hooks: Option<&Hooks>,
) -> Result<(Module, Interface)> {
    let Uniformity { lanes_return_early, lanes_may_part, varying, together, warnings } = uniformity;
    let (source, same_dispatch) = (&linked.source, settings.same_dispatch);
    let (runtime, calls) = (Runtime::find(linked, settings.form)?, Calls::new(linked)?);
    let mut module = linked.module.clone();
    let mut entry = prologue::prologue(linked, &runtime, hooks, &mut module.types);
    let builtins = entry.builtins;
    let mut flat = flatten::flatten(linked, &calls, &varying, &mut module.types, &mut entry);
    let order = order::order(&flat.blocks);
    let returned = lanes_return_early.then(|| entry.registers.kind());
    let saved = liveness::saved_variables(
        linked,
        (&varying, &live_tiles),
        &module.types,
        &entry.function,
        &flat,
        &order.blocks,
        returned,
    );
    let is_one_lane_in_hlsl = settings.reader == Reader::Hlsl && module.entry_points[0].workgroup_size == [1; 3];
    let agreement = (settings.reader != Reader::Trusting && !is_one_lane_in_hlsl).then(|| {
        let mut agreement = Agreement::new(&module, &runtime, hooks, &calls, &together);
        agreement.add_to_helpers(&mut module.functions);
        agreement.add_to_blocks(&mut entry.function, &mut flat.blocks, entry.registers.next, &saved);
        agreement
    });
    let mut save_area = SaveArea::new(&mut module, &runtime, builtins, saved);
    if settings.form == Form::Lean && !lanes_return_early {
        save_area.deal_uniform_values();
    }
    let fuel = match runtime.own {
        OfForm::General { trips, .. } => Some(Fuel::new(linked, &calls, trips)),
        OfForm::Lean { .. } => None,
    };
    if let Some(fuel) = &fuel {
        fuel.charge_helpers(&mut module.functions);
        fuel.charge_blocks(&mut entry.function, &mut flat.blocks);
    }
    let parts = Parts {
        runtime: &runtime,
        hooks,
        calls: &calls,
        blocks: &flat.blocks,
        order: &order,
        save_area: &save_area,
        fuel: fuel.as_ref(),
        lanes_return_early,
        lanes_may_part,
        agreement: agreement.as_ref(),
    };
    module.entry_points[0].function = assemble::assemble(entry, &parts);

    let has_agreements = agreement.is_some();
    let barriers = agreement.map(Agreement::into_barriers).unwrap_or_default();

    // Fit it to its bindings.
    let resources = interface::resources(linked);
    let state_binding = interface::bind_state(&mut module, &runtime, settings.state_group, &resources);
    if same_dispatch {
        make_coherent(&mut module);
    }

    // Work round the faults of drivers and of naga's writers.
    if is_one_lane_in_hlsl {
        fxc::keep_only_fences(&mut module);
    } else if settings.reader == Reader::Hlsl {
        fxc::pin_barriers(&mut module, runtime.pin);
    }
    if has_agreements {
        runtime::put_the_runtime_first(&mut module);
    }
    spare_lanes::stop_on_entry(&mut module.entry_points[0], builtins.dispatched);
    copy_in_out::pass_parts_by_copy(&mut module);
    if settings.reader == Reader::Hlsl {
        fxc::part_arms(&mut module);
        let info = validate(source, &module)?;
        indexed_stores::switch_on_indices(&mut module, &info);
    }
    let info = validate(source, &module)?;
    matrices::keep_a_type(&mut module, &info);
    continuing::carry_values(&mut module, &info);

    validate(source, &module)?;
    naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
    let interface = Interface {
        entry_point: module.entry_points[0].name.clone(),
        same_dispatch,
        is_watched: hooks.is_some(),
        form: settings.form,
        notifies: settings.notifies,
        waves: settings.waves,
        reserved_words: settings.reserved_words,
        resources,
        layout: interface::layout(&module, &validate(source, &module)?),
        state_binding,
        immediates: interface::immediates(linked),
        saved_words: save_area.words(),
        saved_variables: save_area.contents(),
        sites: flat.blocks.into_iter().map(|block| block.site).collect(),
        barriers: barriers.into_iter().map(|span| crate::wgsl::link::place(source, span)).collect(),
        warnings,
    };
    Ok((module, interface))
}

/// Also returns whether signals count at once. That is an override of the runtime, so a kernel that turns out
/// not to allow it is linked again.
fn link_for_its_handoff(source: &Arc<Source>, settings: &Settings, runtime: &str) -> Result<(Linked, bool)> {
    let linked = link(source, settings, runtime)?;
    if settings.same_dispatch && handoff::needs_next_dispatch(&linked) {
        let settings = Settings { same_dispatch: false, ..settings.clone() };
        return Ok((link(source, &settings, runtime)?, false));
    }
    Ok((linked, settings.same_dispatch))
}

fn validate(source: &Source, module: &Module) -> Result<ModuleInfo> {
    link::validate(module).map_err(|error| {
        let cause = link::with_causes(error.as_inner());
        Error::invalid(format!("{}: the rewritten kernel is invalid, which is a bug in coresync: {cause}", source.name))
    })
}
