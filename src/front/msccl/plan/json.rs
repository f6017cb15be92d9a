//! JSON values that know where they stand in the file.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use json_event_parser::{JsonEvent, LowLevelJsonParser, LowLevelJsonParserResult};

use crate::limits;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::{Origin, Source};
use crate::wording::{counted, quoted};

/// A key or a value. Of a list or an object it spans only the opening bracket, and its members follow it.
struct Token {
    span: Range<u32>,
    /// The token after it and its members.
    next: u32,
}

pub(super) struct Document<'a> {
    source: &'a Arc<Source>,
    tokens: Vec<Token>,
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    document: &'a Document<'a>,
    index: usize,
    /// The key that it stands under, or its list does.
    key: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) struct Object<'a> {
    pub value: Value<'a>,
}

impl<'a> Document<'a> {
    pub(super) fn parse(source: &'a Arc<Source>) -> Result<Self> {
        let (mut document, text) = (Self { source, tokens: Vec::new() }, &source.text);
        let (mut parser, mut open, mut end) = (LowLevelJsonParser::new(), Vec::new(), 0);
        loop {
            let LowLevelJsonParserResult { consumed_bytes, event } = parser.parse_next(&text.as_bytes()[end..], true);
            let (before, tokens) = (end, document.tokens.len());
            end += consumed_bytes;
            let event = match event {
                None => return Ok(document),
                Some(Ok(event)) => event,
                Some(Err(error)) => {
                    let at = (error.location().start.offset as usize).min(text.trim_end().len());
                    let at = (0..=at).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
                    return Err(document.invalid(at..at, format!("the JSON is malformed: {}", error.message())).into());
                }
            };
            if matches!(event, JsonEvent::EndArray | JsonEvent::EndObject) {
                let opener: usize = open.pop().expect("the parser matches the brackets");
                document.tokens[opener].next = tokens as u32;
                continue;
            }
            let start = end - text[before..end].trim_start_matches([' ', '\t', '\n', ',', ':']).len();
            open.extend(matches!(event, JsonEvent::StartArray | JsonEvent::StartObject).then_some(tokens));
            for (count, limit, what) in [
                (open.len(), limits::NESTING, "levels of nesting"),
                (tokens + 1, limits::JSON_TOKENS, "keys and values"),
            ] {
                if count > limit {
                    return Err(document
                        .invalid(start..start, format!("the plan passes the limit of {limit} {what}"))
                        .into());
                }
            }
            document.tokens.push(Token { span: start as u32..end as u32, next: tokens as u32 + 1 });
        }
    }

    pub(super) fn root(&self) -> Value<'_> {
        Value { document: self, index: 0, key: None }
    }

    fn invalid(&self, span: Range<usize>, message: String) -> Finding {
        Finding::new(FindingKind::Invalid, message).at(Origin::text(span).place(Some(self.source)), "")
    }
}

impl<'a> Value<'a> {
    fn span(self) -> Range<usize> {
        let span = &self.document.tokens[self.index].span;
        span.start as usize..span.end as usize
    }

    fn raw(self) -> &'a str {
        &self.document.source.text[self.span()]
    }

    pub(super) fn origin(self) -> Origin {
        Origin::text(self.span())
    }

    pub(super) fn finding(self, message: impl Into<String>) -> Finding {
        self.document.invalid(self.span(), message.into())
    }

    pub(super) fn refuse(self, message: impl Into<String>) -> Error {
        self.finding(message).into()
    }

    fn name(self) -> String {
        self.key.map_or("the plan".to_owned(), |key| format!("`{key}`"))
    }

    fn is_not(self, expected: &str) -> Error {
        let found = match self.raw() {
            "[" => "a list".to_owned(),
            "{" => "an object".to_owned(),
            raw => quoted(raw),
        };
        self.refuse(format!("expected {expected} for {}, not {found}", self.name()))
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.raw().parse().map_err(|_| self.is_not("`true` or `false`"))
    }

    pub(super) fn text(self) -> Result<Cow<'a, str>> {
        let inside = self.raw().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let Some(plain) = inside.filter(|inside| !inside.contains('\\')) {
            return Ok(plain.into());
        }
        match LowLevelJsonParser::new().parse_next(self.raw().as_bytes(), true).event {
            Some(Ok(JsonEvent::String(text))) => Ok(text),
            _ => Err(self.is_not("a string")),
        }
    }

    pub(super) fn bytes(self) -> Result<u64> {
        self.raw().parse().map_err(|_| self.is_not("a whole number from 0 to 2^64 - 1"))
    }

    pub(super) fn number(self, range: RangeInclusive<u32>) -> Result<u32> {
        let number = self.raw().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| self.is_not(&format!("a whole number from {} to {}", range.start(), range.end())))
    }

    /// The index of one of `count` things. `of` says whose they are, and what they are called.
    pub(super) fn index(self, count: usize, of: impl FnOnce() -> (String, String)) -> Result<usize> {
        let index = self.number(0..=u32::MAX)? as usize;
        if index < count {
            return Ok(index);
        }
        let (owner, noun) = of();
        Err(self.refuse(format!("{index} is out of range for {}: {owner} has {}", self.name(), counted(count, &noun))))
    }

    /// Of an object, its keys and values in turn.
    fn members(self) -> impl Iterator<Item = Self> {
        let tokens = &self.document.tokens;
        let inside = move |index: usize| (index < tokens[self.index].next as usize).then_some(index);
        std::iter::successors(inside(self.index + 1), move |&index| inside(tokens[index].next as usize))
            .map(move |index| Self { index, ..self })
    }

    pub(super) fn list(self, most: usize) -> Result<Vec<Self>> {
        if self.raw() != "[" {
            return Err(self.is_not("a list"));
        }
        let members: Vec<_> = self.members().take(most + 1).collect();
        if members.len() > most {
            return Err(self.refuse(format!("{} passes the limit of {most} entries", self.name())));
        }
        Ok(members)
    }

    pub(super) fn object(self) -> Result<Object<'a>> {
        if self.raw() == "{" { Ok(Object { value: self }) } else { Err(self.is_not("an object")) }
    }
}

impl<'a> Object<'a> {
    /// Of a key that is given twice, the last counts, as in MSCCL++.
    pub(super) fn optional(self, key: &'static str) -> Option<Value<'a>> {
        let name = self.value.members().step_by(2).filter(|name| name.text().is_ok_and(|name| name == key)).last()?;
        Some(Value { index: name.index + 1, key: Some(key), ..name })
    }

    pub(super) fn get(self, key: &'static str) -> Result<Value<'a>> {
        self.optional(key).ok_or_else(|| self.value.refuse(format!("the key `{key}` is missing")))
    }

    /// Empty if the key is missing.
    pub(super) fn optional_list(self, key: &'static str, most: usize) -> Result<Vec<Value<'a>>> {
        self.optional(key).map_or(Ok(Vec::new()), |list| list.list(most))
    }
}
