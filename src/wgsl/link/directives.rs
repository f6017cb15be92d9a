//! Takes out `enable subgroups`, which WGSL asks for. naga refuses it, and has the functions without it.

use std::sync::Arc;

use super::tokens::{Item, blank};
use crate::report::Result;
use crate::source::Source;

pub(super) fn drop_subgroups(source: &Arc<Source>, items: &[Item], text: &mut String) -> Result<()> {
    let directives = items.iter().take_while(|item| item.is_directive());
    for item in directives.filter(|item| item.0[0].text == "enable") {
        let mut has_dropped = false;
        for (at, name) in item.0.iter().enumerate().filter(|(_, token)| token.text == "subgroups") {
            match item.0.get(at + 1) {
                Some(comma) if comma.text == "," => blank(text, name.start..comma.range().end),
                Some(end) if end.text == ";" => blank(text, name.range()),
                _ => return Err(name.refuse(source, "expected `;` or `,` after `subgroups`".to_owned()).into()),
            }
            has_dropped = true;
        }
        if has_dropped && item.0[1..].iter().all(|token| matches!(token.text, "subgroups" | "," | ";")) {
            blank(text, item.range());
        }
    }
    Ok(())
}
