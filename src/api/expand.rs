//! A rewritten kernel as WGSL, for reading and for other tools.

use std::sync::Arc;

use naga::back::wgsl;
use naga::proc::IndexableLength;
use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{ArraySize, Handle, Module, Type, TypeInner};

use crate::exec::{KernelOptions, record_words, settings_of};
use crate::gpu::Handoff;
use crate::ir::{Declarations, Profile, Program};
use crate::report::{Error, Result};
use crate::source::Source;
use crate::wgsl::layout::*;
use crate::wgsl::{Form, Interface, Settings, Shaders, rewrite};
use crate::wording::{byte_size, printable};

/// The WGSL that coresync runs in place of a kernel, with its overrides resolved. It needs no GPU.
///
/// With [`Handoff::SameDispatch`] that is the general form. Otherwise it is the lean form, unless the kernel has
/// notifies. A comment at the top says what is saved at a wait, and how to launch it without coresync.
///
/// ```
/// let source = "@compute @workgroup_size(64) fn main() { core_barrier(); }";
/// let expanded = coresync::expand("wait.wgsl", source, &coresync::KernelOptions::new())?;
/// assert!(expanded.contains("the lean form") && !expanded.contains("core_barrier();"));
/// # Ok::<(), coresync::Error>(())
/// ```
pub fn expand(name: &str, wgsl: &str, options: &KernelOptions) -> Result<String> {
    expand_source(&Source::from_text(name, wgsl)?, options.settings.clone(), options.handoff)
}

impl Program {
    /// [`expand`] for the kernel of a `.sync` file, with its constants, notifies and entry point.
    pub fn expand(&self, handoff: Handoff) -> Result<String> {
        let kernel =
            self.0.kernel.as_ref().ok_or_else(|| Error::invalid("the program has threads, and no kernel to expand"))?;
        expand_source(&kernel.source, settings_of(kernel), handoff)
    }
}

fn expand_source(source: &Arc<Source>, settings: Settings, handoff: Handoff) -> Result<String> {
    Declarations::new(Profile::Generic, None).allow_cores(1, settings.notifies).map_err(Error::invalid)?;
    let shaders = Shaders::default();
    let settings = Settings { same_dispatch: handoff == Handoff::SameDispatch, proves_uniformity: true, ..settings };
    let (mut module, mut interface) = rewrite(source, &settings, &shaders)?;
    if !interface.same_dispatch && interface.allows_the_lean_form() {
        (module, interface) =
            rewrite(source, &Settings { form: Form::Lean, same_dispatch: false, ..settings }, &shaders)?;
    }
    fix_array_lengths(&mut module);
    let refuse =
        |cause: &dyn std::error::Error| Error::invalid(format!("{} cannot be written as WGSL: {cause}", source.name));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(&module)
        .map_err(|error| refuse(&error))?;
    let text = std::panic::catch_unwind(|| wgsl::write_string(&module, &info, wgsl::WriterFlags::empty()))
        .map_err(|_| Error::invalid(format!("{} cannot be written as WGSL: naga's writer failed", source.name)))?
        .map_err(|error| refuse(&error))?;
    let comment: String = preface(&source.name, &interface)
        .iter()
        .map(|line| format!("// {line}").trim_end().to_owned() + "\n")
        .collect();
    Ok(comment + "\n" + &text)
}

/// naga writes an array that an override sizes without its element type.
fn fix_array_lengths(module: &mut Module) {
    let fixed = |(handle, ty): (Handle<Type>, &Type)| {
        let TypeInner::Array { base, size: size @ ArraySize::Pending(_), stride } = ty.inner else { return None };
        let Ok(IndexableLength::Known(length)) = size.resolve(module.to_ctx()) else { return None };
        let inner = TypeInner::Array { base, size: ArraySize::Constant(length.try_into().ok()?), stride };
        // The arena holds no type twice, and an array's name is not written.
        Some((handle, Type { name: Some(format!("coresync_array_{}", handle.index())), inner }))
    };
    for (handle, ty) in module.types.iter().filter_map(fixed).collect::<Vec<_>>() {
        module.types.replace(handle, ty);
    }
    naga::compact::compact(module, naga::compact::KeepUnused::No);
}

fn preface(name: &str, interface: &Interface) -> Vec<String> {
    let is_lean = interface.form == Form::Lean;
    let form = match (is_lean, interface.same_dispatch) {
        (true, _) => "the lean form",
        (false, true) => "the general form, `same-dispatch`",
        (false, false) => "the general form, `next-dispatch`",
    };
    // Any line break in a name would end the comment.
    let name = printable(name).replace(['\u{2028}', '\u{2029}'], " ");
    let mut lines =
        vec![format!("{name}, rewritten by coresync {} in {form}.", env!("CARGO_PKG_VERSION")), String::new()];
    lines.push(format!("Each core saves {} at a wait.", byte_size(interface.saved_words * 4)));
    lines.extend(interface.saved_variables.iter().map(|(name, words)| format!("    {name}: {}", byte_size(words * 4))));
    lines.push(String::new());

    let fixed = record_words(interface.form, interface.notifies, 0);
    let each = record_words(interface.form, interface.notifies, 1) - fixed + interface.saved_words;
    let naga::ResourceBinding { group, binding } = interface.state_binding;
    lines.push(format!(
        "To launch it, bind a state of {fixed} + {each} * cores words at group {group}, binding {binding}."
    ));
    lines.push(format!("It starts as zeros, with {CANARY_LENGTH} in word {CANARY_TRIPS}. Each round is one dispatch of the kernel's grid."));
    lines.extend(match is_lean {
        true => [
            format!("Words {LEAN_ENDED} and {} start as {LEAN_GOING:#x}; either changes once a core has returned.", LEAN_ENDED + 1),
            "Pad the state, and bind an even number of words in rounds 0, 2, 4 and so on, and an odd one in the others.".to_owned(),
        ],
        false => [
            format!("Word {FINISHED} counts the cores that have returned."),
            format!("If word {BUSY_AFTER} is less than the number of rounds so far, no core can go on."),
        ],
    });
    lines.push(format!(
        "Word {CUT_SHORT} is not zero if the driver has cut a loop short. This layout may change in any release."
    ));
    lines
}
