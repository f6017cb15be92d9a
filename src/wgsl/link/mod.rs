//! Parses a kernel together with the built-ins, and resolves its overrides.

mod directives;
mod emits;
mod lets;
mod overrides;
mod parse;
mod shadowing;
mod stubs;
mod tokens;

use std::sync::Arc;

use naga::valid::{Capabilities, FunctionInfo, GlobalUse, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{Function, GlobalVariable, Handle, Module, ShaderStage, Span, WithSpan};

use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::{Origin, Place, Source};
use crate::wgsl::layout::{CORE_NOTIFIES, NOTIFY_WORDS};
use crate::wording::{listed, unknown};

/// How the runtime's names start, in some letter case.
const PREFIX: &str = "coresync_";
/// How the names of the runtime's own entry points start.
const ANCHOR: &str = "coresync_anchor";

/// What a kernel is compiled for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub notifies: u32,
    /// The device would let a signal from another workgroup count at once.
    pub same_dispatch: bool,
    pub entry_point: Option<String>,
    pub constants: Vec<(String, f64)>,
    /// The constants are an offer, of which the kernel takes those that it has overrides for.
    pub ignore_unknown_constants: bool,
    /// Otherwise an integer override drops the fraction of its value, as in WebGPU.
    pub refuse_fractions: bool,
    /// Nothing can write the uniforms and the read-only buffers during a launch.
    pub inputs_are_fixed: bool,
    pub form: Form,
    pub waves: Option<Waves>,
    /// The state is alone in this bind group. Otherwise it shares group 0.
    pub state_group: Option<u32>,
    pub reader: Reader,
    /// Words of the state between the cores' records and their saved values.
    pub reserved_words: u32,
}

/// Who gets the rewritten kernel. FXC and Tint refuse a barrier unless they can tell that all lanes reach it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reader {
    /// A compiler that takes the kernel's word for it.
    #[default]
    Trusting,
    /// One for HLSL. wgpu does not say whether that is FXC.
    Hlsl,
    /// One for WGSL, such as Tint.
    #[cfg(feature = "expand")]
    Wgsl,
}

/// Which runtime a kernel gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// Every core is dispatched in every round, and tests what it waits for.
    #[default]
    General,
    /// The same, but a round has only the cores that have been woken. It needs `waves`.
    Worklist,
    /// Each round ends at a barrier. It has no notifies, no waves and no seed.
    Lean,
}

/// A grid that is not dispatched as it is, but as several dispatches of at most `size` workgroups along x.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Waves {
    pub grid: [u32; 3],
    pub size: u32,
}

/// A valid module with no overrides, whose only entry point is the user's.
pub(super) struct Linked {
    pub source: Arc<Source>,
    pub module: Module,
    pub info: ModuleInfo,
    pub inputs_are_fixed: bool,
}

/// The words of a core's record: whole cache lines.
pub(crate) fn core_words(notifies: u32) -> u32 {
    (CORE_NOTIFIES + notifies * NOTIFY_WORDS).next_multiple_of(16)
}

/// Whether a name is one of the runtime's.
pub(super) fn is_ours(name: Option<&str>) -> bool {
    name.is_some_and(|name| name.starts_with(PREFIX))
}

/// Whether a user may not have this name.
fn is_reserved(name: &str) -> bool {
    name.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}

/// The place of a span, unless it lies in the appended built-ins.
pub(super) fn place(source: &Arc<Source>, span: Span) -> Option<Place> {
    let range = span.to_range().filter(|range| range.start < source.text.len())?;
    Origin::text(range.start..range.end.min(source.text.len())).place(Some(source))
}

pub(super) fn validate(module: &Module) -> Result<ModuleInfo, Box<WithSpan<ValidationError>>> {
    Validator::new(ValidationFlags::all(), Capabilities::all()).validate(module)
}

/// An error's message with those of all its causes.
pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn compile_error<'a>(source: &Arc<Source>, message: String, labels: impl Iterator<Item = (Span, &'a str)>) -> Finding {
    let mut labels: Vec<_> = labels.filter_map(|(span, text)| Some((place(source, span)?, text))).collect();
    // The narrowest is the most telling: naga also labels the whole function.
    labels.sort_by_key(|(place, _)| if let Place::Text(_, span) = place { span.len() } else { 0 });
    if labels.is_empty() {
        let end = source.text.trim_end().len();
        let finding = Finding::new(
            FindingKind::Invalid,
            "the kernel does not end properly: is a bracket or a comment left open?",
        );
        return finding
            .at(Origin::text(end..end).place(Some(source)), "")
            .note(format!("in the built-ins that follow it: {message}"));
    }
    let is_whole_function = |text: &str| text.starts_with("naga::ir::Function");
    let label = |finding: Finding, (place, text): (Place, &str)| match finding.labels() {
        [_, ..] if is_whole_function(text) => finding,
        _ => finding.at(Some(place), if text.starts_with("naga::") { "" } else { text }),
    };
    labels.into_iter().fold(Finding::new(FindingKind::Invalid, message), label)
}

fn validation_error(source: &Arc<Source>, error: &WithSpan<ValidationError>) -> Error {
    const SIGNATURES: [&str; 3] =
        ["core_barrier()", "notify_record(core: u32, index: u32)", "notify_wait(index: u32, timeout_ms: u32)"];
    if error.spans().next().is_none() {
        return Error::invalid(format!("{}: {}", source.name, with_causes(error.as_inner())));
    }
    let finding =
        compile_error(source, with_causes(error.as_inner()), error.spans().map(|(span, text)| (*span, text.as_str())));
    // naga knows a callee only by its number.
    let texts: Vec<_> = error.spans().filter_map(|(span, _)| source.text.get(span.to_range()?)).collect();
    let is_called = |signature: &&str| {
        signature.split_inclusive('(').next().is_some_and(|name| texts.iter().any(|text| text.starts_with(name)))
    };
    match SIGNATURES.into_iter().find(is_called) {
        Some(signature) => finding.with_help(format!("the built-in is `fn {signature}`")).into(),
        None => finding.into(),
    }
}

/// `runtime` is the WGSL of the built-ins.
pub(super) fn link(source: &Arc<Source>, settings: &Settings, runtime: &str) -> Result<Linked> {
    let whole_file = |message: String| Error::invalid(format!("{}: {message}", source.name));
    let mut module = parse::parse(source, runtime)?;

    let compute = module
        .entry_points
        .iter()
        .filter(|entry| entry.stage == ShaderStage::Compute && !entry.name.starts_with(ANCHOR));
    let names: Vec<_> = compute.map(|entry| entry.name.clone()).collect();
    let chosen = match (&settings.entry_point, &names[..]) {
        (Some(name), _) if names.contains(name) => name,
        (Some(name), _) => return Err(whole_file(unknown("entry point", name, names.iter().map(String::as_str)))),
        (None, [only]) => only,
        (None, []) => return Err(whole_file("the kernel has no `@compute` entry point".to_owned())),
        (None, _) => {
            let how = "choose one with `entry NAME` on the `kernel` line, or with `KernelOptions::entry_point`";
            return Err(whole_file(format!("there are several entry points, {}; {how}", listed(&names))));
        }
    };
    module.entry_points.retain(|entry| entry.name == *chosen || entry.name.starts_with(ANCHOR));
    // naga makes a nameless override of `array<f32, N + 2>`, and panics on a named one that follows it.
    for (handle, declared) in module.overrides.iter_mut() {
        declared.name.get_or_insert_with(|| format!("CORESYNC_LENGTH_{}", handle.index()));
    }
    let info = validate(&module).map_err(|error| validation_error(source, &error))?;

    let mut constants = overrides::values(source, &module, settings)?;
    let waves = settings.waves.unwrap_or(Waves { grid: [0; 3], size: 0 });
    let own = [
        ("CORESYNC_NEXT_DISPATCH", u32::from(!settings.same_dispatch)),
        ("CORESYNC_WORKLIST", u32::from(settings.form == Form::Worklist)),
        ("CORESYNC_NOTIFIES", settings.notifies),
        ("CORESYNC_CORE_WORDS", core_words(settings.notifies)),
        ("CORESYNC_RESERVED_WORDS", settings.reserved_words),
        ("CORESYNC_WAVE", waves.size),
        ("CORESYNC_GRID_X", waves.grid[0]),
        ("CORESYNC_GRID_Y", waves.grid[1]),
        ("CORESYNC_GRID_Z", waves.grid[2]),
    ];
    if settings.form != Form::Lean {
        constants.extend(own.map(|(name, value)| (name.to_owned(), value.into())));
    }
    lets::fold(&mut module, &info);
    emits::split(&mut module);
    let info = validate(&module).map_err(|error| validation_error(source, &error))?;
    let resolved = naga::back::pipeline_constants::process_overrides(&module, &info, None, &constants);
    let mut module = resolved.map_err(|error| overrides::error(source, &module, settings, error))?.0.into_owned();
    module.entry_points.retain(|entry| !entry.name.starts_with(ANCHOR));
    emits::mend(&mut module);
    let info = validate(&module).map_err(|error| validation_error(source, &error))?;
    Ok(Linked { source: source.clone(), module, info, inputs_are_fixed: settings.inputs_are_fixed })
}

impl Linked {
    pub(super) fn entry(&self) -> &Function {
        &self.module.entry_points[0].function
    }

    /// The entry point, and the functions that it or the runtime calls: resolving the overrides drops the rest.
    pub(super) fn functions(&self) -> impl Iterator<Item = (&Function, &FunctionInfo)> {
        let helpers = self.module.functions.iter().map(|(handle, function)| (function, &self.info[handle]));
        helpers.chain([(self.entry(), self.info.get_entry_point(0))])
    }

    /// The user's globals that the entry point uses, and how.
    pub(super) fn used_globals(&self) -> impl Iterator<Item = (Handle<GlobalVariable>, &GlobalVariable, GlobalUse)> {
        let info = self.info.get_entry_point(0);
        let globals = self.module.global_variables.iter().map(|(handle, global)| (handle, global, info[handle]));
        globals.filter(|(_, global, usage)| !usage.is_empty() && !is_ours(global.name.as_deref()))
    }

    pub(super) fn refuse(&self, span: Span, message: impl Into<String>, label: &str) -> Finding {
        Finding::new(FindingKind::Invalid, message).at(place(&self.source, span), label)
    }

    /// A function of the runtime. It is gone if nothing calls it.
    pub(super) fn function(&self, name: &str) -> Option<Handle<Function>> {
        self.module.functions.fetch_if(|function| function.name.as_deref() == Some(name))
    }

    pub(super) fn global(&self, name: &str) -> Option<Handle<GlobalVariable>> {
        self.module.global_variables.fetch_if(|global| global.name.as_deref() == Some(name))
    }
}
