//! The words of one statement, after its expressions have been replaced.

use std::ops::Range;
use std::str::FromStr;

use super::expression::is_identifier;
use super::number::Number;
use super::outline::Mistake;
use crate::limits;
use crate::wording::{quoted, unknown};

pub(super) type Parsed<T> = Result<T, Mistake>;

#[derive(Clone)]
pub(super) struct Words<'a> {
    rest: &'a str,
    /// The options seen so far, as bits of their indices.
    seen: u32,
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    /// `=` is a word of its own, and spaces within square brackets or quotes end none.
    fn next(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let (mut in_brackets, mut in_quotes) = (false, false);
        let ends_word = |c: char| {
            in_brackets = (in_brackets || c == '[') && c != ']';
            in_quotes ^= c == '"';
            !in_quotes && (c == '=' || (c.is_whitespace() && !in_brackets))
        };
        let end = if text.starts_with('=') { 1 } else { text.find(ends_word).unwrap_or(text.len()) };
        let word;
        (word, self.rest) = text.split_at(end);
        (!word.is_empty()).then_some(word)
    }
}

impl<'a> Words<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text, seen: 0 }
    }

    pub(super) fn peek(&self) -> Option<&'a str> {
        self.clone().next()
    }

    pub(super) fn next_if(&mut self, wanted: impl FnOnce(&str) -> bool) -> Option<&'a str> {
        let mut after = self.clone();
        let word = after.next().filter(|word| wanted(word))?;
        *self = after;
        Some(word)
    }

    pub(super) fn word(&mut self, what: &str) -> Parsed<&'a str> {
        self.next().ok_or_else(|| Mistake::of_form(format!("{what} is missing")))
    }

    pub(super) fn exactly(&mut self, expected: &str) -> Parsed<()> {
        match self.next() {
            Some(word) if word.eq_ignore_ascii_case(expected) => Ok(()),
            Some(word) => Err(Mistake::of_form(format!("expected `{expected}`, found {}", quoted(word)))),
            None => Err(Mistake::of_form(format!("`{expected}` is missing"))),
        }
    }

    pub(super) fn name(&mut self, what: &str) -> Parsed<&'a str> {
        let name = self.word(what)?;
        let valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if !valid {
            let rule = "a name starts with a letter or `_` and goes on with letters, digits, `_`, `.` or `-`";
            return Err(Mistake::of_form(format!("{} cannot be {what}: {rule}", quoted(name))));
        }
        Ok(name)
    }

    /// The name of a constant or a loop variable, which expressions must be able to tell from a sum.
    pub(super) fn identifier(&mut self) -> Parsed<&'a str> {
        let name = self.name("the name")?;
        if !is_identifier(name) {
            return Err(format!("{} cannot be used in an expression; leave out `.` and `-`", quoted(name)).into());
        }
        Ok(name)
    }

    pub(super) fn integer<T: Integer>(&mut self, what: &str) -> Parsed<T> {
        integer(self.word(what)?, what)
    }

    /// A counter's value, or an amount of it.
    pub(super) fn amount(&mut self, what: &str) -> Parsed<u32> {
        let word = self.word(what)?;
        word.parse().map_err(|_| {
            let (most, hint) = (limits::COUNTER_VALUE, braces_hint(word));
            Mistake::of_form(format!("{what} must be a whole number from 0 to {most}, not {}{hint}", quoted(word)))
        })
    }

    pub(super) fn number(&mut self, what: &str) -> Parsed<Number> {
        let word = self.word(what)?;
        Number::parse(word).map_err(|cause| Mistake::of_form(cause + braces_hint(word)))
    }

    /// The condition of an `if`, which takes the rest of the line. Any whole number but 0 is true.
    pub(super) fn condition(&mut self) -> Parsed<bool> {
        let text = std::mem::take(&mut self.rest).trim();
        if text.is_empty() || text.parse::<f64>().is_ok() {
            return integer(text, "the condition").map(|value: i64| value != 0);
        }
        Err(Mistake::of_form(format!("all of the condition goes in one pair of braces, but found {}", quoted(text))))
    }

    /// `FROM..TO`, which takes the rest of the line.
    pub(super) fn bounds(&mut self) -> Parsed<Range<i64>> {
        let text = std::mem::take(&mut self.rest).trim();
        let not_a_range = || Mistake::of_form(format!("expected FROM..TO, found {}", quoted(text)));
        let (from, to) = text.split_once("..").ok_or_else(not_a_range)?;
        Ok(integer(from, "the loop's start")?..integer(to, "the loop's end")?)
    }

    /// A buffer's name and, unless it is all of it, the elements.
    pub(super) fn range(&mut self, what: &str) -> Parsed<(&'a str, Option<Range<u64>>)> {
        let word = self.word(what)?;
        let Some((name, inside)) = word.split_once('[') else {
            return Ok((word, None));
        };
        let malformed = || format!("{} is not a range; write `x`, `x[3]` or `x[2..6]`", quoted(word));
        let inside = inside.strip_suffix(']').filter(|inside| !inside.contains([':', ','])).ok_or_else(malformed)?;
        // Setting up a search for `..` would cost more than all the rest.
        let bounds = inside.split_once('.').and_then(|(from, rest)| Some((from, rest.strip_prefix('.')?)));
        let elements = match bounds {
            Some((from, to)) => integer(from, "the range's start")?..integer(to, "the range's end")?,
            None => {
                let index: u64 = integer(inside, "the index")?;
                index..index.checked_add(1).ok_or_else(|| format!("{} is out of range", quoted(word)))?
            }
        };
        Ok((name, Some(elements)))
    }

    /// The next option, as it is spelt in `known`; `None` at the end of the line.
    pub(super) fn option(&mut self, known: &[&'static str]) -> Parsed<Option<&'static str>> {
        let Some(word) = self.next() else {
            return Ok(None);
        };
        let index = known.iter().position(|option| option.eq_ignore_ascii_case(word));
        let index = index.ok_or_else(|| Mistake::of_form(unknown("option", word, known.iter().copied())))?;
        if self.seen & 1 << index != 0 {
            return Err(format!("`{}` is given twice", known[index]).into());
        }
        self.seen |= 1 << index;
        Ok(Some(known[index]))
    }

    pub(super) fn finish(&mut self) -> Parsed<()> {
        self.next().map_or(Ok(()), |word| Err(Mistake::of_form(format!("unexpected {}", quoted(word)))))
    }
}

pub(super) trait Integer: FromStr {
    const RANGE: &str;
}

impl Integer for u32 {
    const RANGE: &str = "a whole number from 0 to 4294967295";
}

impl Integer for u64 {
    const RANGE: &str = "a whole number from 0 to 2^64 - 1";
}

impl Integer for i64 {
    const RANGE: &str = "a whole number that fits 64 bits";
}

fn braces_hint(word: &str) -> &'static str {
    if is_identifier(word) { "; a constant or loop variable goes in braces" } else { "" }
}

fn integer<T: Integer>(word: &str, what: &str) -> Parsed<T> {
    let word = word.trim();
    word.parse().map_err(|_| {
        if word.is_empty() {
            return Mistake::of_form(format!("{what} is missing"));
        }
        let hint = braces_hint(word);
        Mistake::of_form(format!("{what} must be {}, not {}{hint}", T::RANGE, quoted(word)))
    })
}
