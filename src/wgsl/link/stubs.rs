//! A user's own declarations of the five built-ins, which make the file plain WGSL too. The runtime's replace them.

use std::sync::Arc;

use naga::{Block, Function, Module, Span, Statement, TypeInner};

use super::shadowing::StandIns;
use super::tokens::{Item, Token};
use super::{is_reserved, place};
use crate::report::Result;
use crate::source::Source;

pub(super) struct Stub<'a> {
    pub item: Item<'a>,
    pub name: Token<'a>,
    /// As the runtime declares it.
    signature: &'a str,
}

pub(super) fn find<'a>(user: &[Item<'a>], runtime: &[Item<'a>], runtime_text: &'a str) -> Vec<Stub<'a>> {
    let built_in = |item: &Item<'a>| match item.declares()? {
        ("fn", name) if !is_reserved(name.text) => Some((name.text, runtime_text[item.range()].split('{').next()?)),
        _ => None,
    };
    let built_ins: Vec<_> = runtime.iter().filter_map(built_in).collect();
    let stub = |&item: &Item<'a>| {
        let (_, name) = item.declares()?;
        let (_, signature) = built_ins.iter().find(|(built_in, _)| *built_in == name.text)?;
        Some(Stub { item, name, signature: signature.trim_end() })
    };
    user.iter().filter_map(stub).collect()
}

impl Stub<'_> {
    /// `module` has the stub under its stand-in, beside the runtime's function.
    pub(super) fn verify(&self, source: &Arc<Source>, module: &Module, stand_ins: &StandIns) -> Result<()> {
        let (name, signature) = (self.name.text, self.signature);
        let function = |name| module.functions.iter().map(|(_, it)| it).find(|it| it.name.as_deref() == name);
        let (own, real) = (function(stand_ins.get(name)), function(Some(name)));
        let Some((own, _)) = own.zip(real).filter(|(own, real)| types(module, own) == types(module, real)) else {
            let message = format!("`{name}` is a built-in of coresync, and can be declared only as `{signature}`");
            let help = "give it that signature or take it out; if it is something else, choose another name";
            return Err(self.name.refuse(source, message).with_help(help).into());
        };
        let Some(work) = first_work(&own.body) else { return Ok(()) };
        let message = format!("coresync replaces `{name}` by its own, so the work in this body would never be done");
        let help =
            "leave only WGSL's barriers or a plain `return`; to keep the work, move it to a function of another name";
        Err(self.name.refuse(source, message).at(place(source, work), "this would be dropped").with_help(help).into())
    }
}

/// Those of the arguments, and that of the result. An alias is what it stands for.
fn types<'a>(module: &'a Module, function: &Function) -> (Vec<&'a TypeInner>, Option<&'a TypeInner>) {
    let arguments = function.arguments.iter().map(|argument| &module.types[argument.ty].inner);
    (arguments.collect(), function.result.as_ref().map(|result| &module.types[result.ty].inner))
}

/// The first statement that is more than a barrier or the computing of a result.
fn first_work(block: &Block) -> Option<Span> {
    block.span_iter().find_map(|(statement, &span)| match statement {
        Statement::Emit(_) | Statement::ControlBarrier(_) | Statement::Return { .. } => None,
        Statement::Block(inner) => first_work(inner),
        _ => Some(span),
    })
}
