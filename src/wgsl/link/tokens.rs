//! Just enough of WGSL's grammar to find the declarations of a file and the names in them. naga judges the rest.

use std::ops::Range;
use std::sync::Arc;

use super::place;
use crate::report::{Finding, FindingKind};
use crate::source::Source;

/// A name, a number, a string or one other character.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub(super) fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(super) fn refuse(&self, source: &Arc<Source>, message: String) -> Finding {
        Finding::new(FindingKind::Invalid, message).at(place(source, self.range().into()), "")
    }

    fn is_word(&self) -> bool {
        self.text.starts_with(|c: char| is_in_word(c) && !c.is_ascii_digit())
    }
}

/// Takes out a part of the text, and leaves the rest in its place.
pub(super) fn blank(text: &mut String, range: Range<usize>) {
    text.replace_range(range.clone(), &" ".repeat(range.len()));
}

fn ends_line(c: char) -> bool {
    matches!(c, '\n'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_blank(c: char) -> bool {
    ends_line(c) || matches!(c, ' ' | '\t' | '\u{200e}' | '\u{200f}')
}

pub(super) fn is_in_word(c: char) -> bool {
    c == '_' || c.is_ascii_alphanumeric() || !(c.is_ascii() || is_blank(c))
}

/// The length of the comment that `text` starts with. Such comments nest.
fn block_comment(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while at < text.len() {
        match text.as_bytes()[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] if depth == 1 => return at + 2,
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    text.len()
}

pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        let until = |end: fn(char) -> bool| rest.find(end).unwrap_or(rest.len());
        let (length, is_token) = match first {
            '/' if rest.starts_with("//") => (until(ends_line), false),
            '/' if rest.starts_with("/*") => (block_comment(rest), false),
            '"' => (rest[1..].find('"').map_or(1, |length| length + 2), true),
            _ if is_in_word(first) => (until(|c| !is_in_word(c)), true),
            _ => (first.len_utf8(), !is_blank(first)),
        };
        tokens.extend(is_token.then_some(Token { text: &rest[..length], start }));
        start += length;
    }
    tokens
}

/// A directive or a declaration at module scope, with its attributes. It has at least one token.
#[derive(Clone, Copy)]
pub(super) struct Item<'a>(pub &'a [Token<'a>]);

pub(super) fn items<'a>(tokens: &'a [Token<'a>]) -> Vec<Item<'a>> {
    let mut depth = 0usize;
    let is_last = |token: &Token| {
        match token.text {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && matches!(token.text, "}" | ";")
    };
    tokens.split_inclusive(is_last).map(Item).collect()
}

/// A name that is looked up in a scope or declared in one, with the tokens on either side.
pub(super) struct Mention<'a> {
    pub before: &'a str,
    pub name: Token<'a>,
    pub after: &'a str,
}

impl<'a> Item<'a> {
    pub(super) fn range(self) -> Range<usize> {
        self.0[0].start..self.0[self.0.len() - 1].range().end
    }

    pub(super) fn is_directive(self) -> bool {
        matches!(self.0[0].text, "enable" | "requires" | "diagnostic")
    }

    /// The keyword and the name of what it declares.
    pub(super) fn declares(self) -> Option<(&'a str, Token<'a>)> {
        let is_keyword = |token: &Token| matches!(token.text, "fn" | "var" | "const" | "override" | "struct" | "alias");
        let (keyword, rest) = self.0[self.0.iter().position(is_keyword)?..].split_first()?;
        let name = match rest.first()?.text {
            "<" => rest.iter().skip_while(|token| token.text != ">").nth(1)?,
            _ => &rest[0],
        };
        name.is_word().then_some((keyword.text, *name))
    }

    /// Leaves out the words that no declaration can shadow: members, attributes, and the likes of `@builtin(position)`.
    pub(super) fn mentions(self) -> Vec<Mention<'a>> {
        let text = |at: usize| self.0.get(at).map_or("", |token| token.text);
        let is_struct = matches!(self.declares(), Some(("struct", _)));
        let (mut mentions, mut in_attribute) = (Vec::new(), false);
        for (at, &name) in self.0.iter().enumerate() {
            let (before, after) = (at.checked_sub(1).map_or("", text), text(at + 1));
            in_attribute &= name.text != ")";
            in_attribute |= before == "@" && matches!(name.text, "builtin" | "interpolate" | "diagnostic");
            let is_member = before == "." || (is_struct && after == ":");
            if name.is_word() && before != "@" && !is_member && !in_attribute && !self.is_directive() {
                mentions.push(Mention { before, name, after });
            }
        }
        mentions
    }
}
