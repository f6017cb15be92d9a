//! Lets a user declare a name that the runtime needs, such as `select`.
//!
//! WGSL has one scope for the whole module, and no way to reach a built-in that is shadowed. So the user's name
//! has a stand-in of the same length while the text is parsed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use naga::{Function, Module, Type};

use super::tokens::{Item, Mention, is_in_word};
use crate::report::Result;
use crate::source::Source;

/// The stand-in of each name that has one.
pub(super) struct StandIns<'a>(HashMap<&'a str, String>);

/// The names that the runtime declares at module scope or looks up there.
fn needed_by<'a>(runtime: &[Item<'a>]) -> HashSet<&'a str> {
    let mut needed = HashSet::new();
    for item in runtime {
        let mentions = item.mentions();
        let is_declared =
            |mention: &&Mention| matches!(mention.before, "let" | "var" | "const") || mention.after == ":";
        let locals: HashSet<_> = mentions.iter().filter(is_declared).map(|mention| mention.name.text).collect();
        let outer = mentions.iter().filter(|mention| mention.after == "(" || !locals.contains(mention.name.text));
        needed.extend(outer.map(|mention| mention.name.text));
        needed.extend(item.declares().map(|(_, name)| name.text));
    }
    // A keyword is no name, and naga says so.
    needed.retain(|word| !naga::keywords::wgsl::RESERVED.contains(word));
    needed
}

/// Names of this length that WGSL gives no meaning: a capital, then digits.
fn candidates(length: usize) -> impl Iterator<Item = String> {
    let digits = length - 1;
    let names = (0u32..).flat_map(move |number| ('A'..='Z').map(move |capital| format!("{capital}{number:0digits$}")));
    names.take_while(move |name| name.len() == length)
}

impl<'a> StandIns<'a> {
    pub(super) fn new(source: &Arc<Source>, user: &[Item<'a>], runtime: &[Item<'a>]) -> Result<Self> {
        let needed = needed_by(runtime);
        let taken: HashSet<_> = user.iter().chain(runtime).flat_map(|item| item.0).map(|token| token.text).collect();
        let mut stand_ins = HashMap::new();
        for (_, name) in user.iter().filter_map(|item| item.declares()) {
            if !needed.contains(name.text) || stand_ins.contains_key(name.text) {
                continue;
            }
            let is_free = |new: &String| !taken.contains(new.as_str()) && !stand_ins.values().any(|old| old == new);
            let Some(stand_in) = candidates(name.text.len()).find(is_free) else {
                let message = format!("coresync needs WGSL's own `{}`; choose another name", name.text);
                return Err(name.refuse(source, message).into());
            };
            stand_ins.insert(name.text, stand_in);
        }
        Ok(Self(stand_ins))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// A local of the same name is renamed too, so it shadows what it did before.
    pub(super) fn applied(&self, text: &str, user: &[Item]) -> String {
        let mut text = text.to_owned();
        for Mention { name, .. } in user.iter().flat_map(|item| item.mentions()) {
            if let Some(stand_in) = self.get(name.text) {
                text.replace_range(name.range(), stand_in);
            }
        }
        text
    }

    fn original<'b>(&'b self, word: &'b str) -> &'b str {
        self.0.iter().find(|(_, stand_in)| *stand_in == word).map_or(word, |(name, _)| name)
    }

    /// A message or a name, with the user's own words.
    pub(super) fn restored(&self, text: &str) -> String {
        let pieces = text.split_inclusive(|c| !is_in_word(c)).flat_map(|piece| {
            let (word, separator) = piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len());
            [self.original(word), separator]
        });
        pieces.collect()
    }

    pub(super) fn restore_in(&self, module: &mut Module) {
        if self.0.is_empty() {
            return;
        }
        let of_globals = module.global_variables.iter_mut().map(|(_, global)| &mut global.name);
        let of_constants = module.constants.iter_mut().map(|(_, constant)| &mut constant.name);
        let of_overrides = module.overrides.iter_mut().map(|(_, declared)| &mut declared.name);
        of_globals.chain(of_constants).chain(of_overrides).flatten().for_each(|name| *name = self.restored(name));
        module.functions.iter_mut().for_each(|(_, function)| self.restore_in_function(function));
        for entry in &mut module.entry_points {
            entry.name = self.restored(&entry.name);
            self.restore_in_function(&mut entry.function);
        }
        let named = module.types.iter().filter_map(|(handle, ty)| {
            Some((handle, Type { name: Some(self.restored(ty.name.as_ref()?)), inner: ty.inner.clone() }))
        });
        for (handle, ty) in named.collect::<Vec<_>>() {
            // The arena holds no type twice.
            if module.types.get(&ty).is_none() {
                module.types.replace(handle, ty);
            }
        }
    }

    fn restore_in_function(&self, function: &mut Function) {
        let of_arguments = function.arguments.iter_mut().map(|argument| &mut argument.name);
        let of_locals = function.local_variables.iter_mut().map(|(_, local)| &mut local.name);
        let names = of_arguments.chain(of_locals).chain([&mut function.name]).flatten();
        names.chain(function.named_expressions.values_mut()).for_each(|name| *name = self.restored(name));
    }
}
