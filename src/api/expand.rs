//! A rewritten kernel as WGSL, for reading and for other tools.

use std::sync::Arc;

use crate::exec::{KernelOptions, record_words, settings_of};
use crate::gpu::Handoff;
use crate::ir::{Declarations, Profile, Program};
use crate::report::{Error, Result};
use crate::source::Source;
use crate::wgsl::layout::*;
use crate::wgsl::{Form, Interface, Reader, Settings, Shaders, as_text, rewrite};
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
    let settings = Settings { same_dispatch: handoff == Handoff::SameDispatch, reader: Reader::Wgsl, ..settings };
    let (mut module, mut interface) = rewrite(source, &settings, &shaders)?;
    if !interface.same_dispatch && interface.allows_the_lean_form() {
        (module, interface) =
            rewrite(source, &Settings { form: Form::Lean, same_dispatch: false, ..settings }, &shaders)?;
    }
    let (text, entry_point) = as_text(module)
        .map_err(|cause| Error::invalid(format!("{} cannot be written as WGSL: {cause}", source.name)))?;
    let comment: String = preface(&source.name, &Interface { entry_point, ..interface })
        .iter()
        .map(|line| format!("// {line}").trim_end().to_owned() + "\n")
        .collect();
    Ok(comment + "\n" + &text)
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
        "To launch `{}`, bind a state of {fixed} + {each} * cores words at group {group}, binding {binding}.",
        interface.entry_point
    ));
    lines.push(format!("It starts as zeros, with {CANARY_LENGTH} in word {CANARY_TRIPS}. Each round is one dispatch of the kernel's grid."));
    let barriers: Vec<_> = (0..).zip(&interface.sites).filter_map(|(at, site)| site.builtin.map(|_| at)).collect();
    lines.extend(match is_lean {
        true => vec![
            format!("Words {LEAN_ENDED} and {} start as {LEAN_GOING:#x}; one changes in the round in which a core first returns.", LEAN_ENDED + 1),
            format!("That round, r from 0, leaves a core's site in word {LEAN_RECORDS} + {LEAN_RECORD_WORDS} * core + (r + 1) % 2, masked by {LEAN_SITE_MASK:#x}."),
            format!("A core whose site is then one of the barriers {barriers:?} is in a deadlock."),
            "Pad the state, and bind an even number of words in rounds 0, 2, 4 and so on, and an odd one in the others.".to_owned(),
        ],
        false => vec![
            format!("Word {FINISHED} counts the cores that have returned."),
            format!("If word {BUSY_AFTER} is less than the number of rounds so far, no core can go on."),
        ],
    });
    lines.push(format!(
        "Word {CUT_SHORT} is not zero if the driver has cut a loop short. This layout may change in any release."
    ));
    lines
}
