//! Parses a user's text with the runtime after it.
//!
//! The text is edited first, where naga would refuse it or it would clash with the runtime. Every edit keeps its
//! length, so a span of the module is a span of the user's file.

use std::sync::Arc;

use naga::Module;

use super::shadowing::StandIns;
use super::tokens::{blank, items, tokens};
use super::{PREFIX, compile_error, directives, is_reserved, stubs};
use crate::report::{Finding, Result};
use crate::source::Source;
use crate::wording::quoted;

/// The module has the user's own names, and the runtime's built-ins in place of any that the user declares.
pub(super) fn parse(source: &Arc<Source>, runtime: &str) -> Result<Module> {
    let (user_tokens, runtime_tokens) = (tokens(&source.text), tokens(runtime));
    if let Some(name) = user_tokens.iter().find(|token| is_reserved(token.text)) {
        let message = format!("the name {} is reserved, like all that start with `{PREFIX}`", quoted(name.text));
        return Err(name.refuse(source, message).with_help("choose another name").into());
    }
    let (user_items, runtime_items) = (items(&user_tokens), items(&runtime_tokens));
    let mut text = source.text.clone();
    directives::drop_subgroups(source, &user_items, &mut text)?;
    let mut stand_ins = StandIns::new(source, &user_items, &runtime_items)?;

    let mut module = parse_text(source, &stand_ins.applied(&text, &user_items), runtime, &stand_ins)?;

    // So far the user's calls go to the user's own built-ins, so that a wrong signature is reported as that.
    let stubs = stubs::find(&user_items, &runtime_items, runtime);
    if !stubs.is_empty() {
        for stub in &stubs {
            stub.verify(source, &module, &stand_ins)?;
        }
        stubs.iter().for_each(|stub| stand_ins.remove(stub.name.text));
        text = stand_ins.applied(&text, &user_items);
        stubs.iter().for_each(|stub| blank(&mut text, stub.item.range()));
        module = parse_text(source, &text, runtime, &stand_ins)?;
    }
    stand_ins.restore_in(&mut module);
    Ok(module)
}

fn parse_text(source: &Arc<Source>, text: &str, runtime: &str, stand_ins: &StandIns) -> Result<Module> {
    naga::front::wgsl::parse_str(&format!("{text}\n{runtime}")).map_err(|error| {
        let labels: Vec<_> = error.labels().map(|(span, label)| (span, stand_ins.restored(label))).collect();
        let labels = labels.iter().map(|(span, label)| (*span, label.as_str()));
        let finding = compile_error(source, stand_ins.restored(error.message()), labels);
        error.notes().map(|note| stand_ins.restored(note)).fold(finding, Finding::note).into()
    })
}
