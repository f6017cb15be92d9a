//! The integer expressions between braces.

use std::collections::HashMap;
use std::fmt::Write;

use super::number::Number;
use crate::limits;
use crate::wording::{quoted, unknown};

/// The constants and loop variables in scope.
pub(super) type Scope = HashMap<String, Number>;

/// From the loosest to the tightest, as in C and Rust.
const LEVELS: [&[&str]; 4] = [&["^"], &["<<"], &["+", "-"], &["*", "/", "%"]];

/// Writes `text` to `out` with the value of each `{EXPRESSION}` in its place.
pub(super) fn substitute(mut text: &str, scope: &Scope, out: &mut String) -> Result<(), String> {
    out.clear();
    while let Some(open) = text.find(['{', '}']) {
        let inside = text[open..].strip_prefix('{').ok_or("this `}` closes no `{`")?;
        let (expression, after) = inside.split_once('}').ok_or("a `{` is not closed")?;
        let value = evaluate(expression, scope)
            .map_err(|cause| format!("in {}: {cause}", quoted(&format!("{{{expression}}}"))))?;
        // Writing to a string cannot fail.
        let _ = write!(out, "{}{value}", &text[..open]);
        text = after;
    }
    out.push_str(text);
    Ok(())
}

/// A name that stands alone may be a float's. All arithmetic is on integers.
fn evaluate(expression: &str, scope: &Scope) -> Result<Number, String> {
    match scope.get(expression.trim()) {
        Some(value) => Ok(value.clone()),
        None => Parser { rest: expression, scope, depth: 0 }.whole().map(Number::from),
    }
}

pub(super) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word_character)
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

struct Parser<'a> {
    rest: &'a str,
    scope: &'a Scope,
    depth: usize,
}

impl Parser<'_> {
    fn whole(&mut self) -> Result<i64, String> {
        let value = self.level(0)?;
        match self.rest.trim() {
            "" => Ok(value),
            rest => Err(format!("unexpected {}; the operators are + - * / % ^ <<", quoted(rest))),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn level(&mut self, level: usize) -> Result<i64, String> {
        let Some(operators) = LEVELS.get(level) else {
            return self.operand();
        };
        let mut left = self.level(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = apply(operator, left, self.level(level + 1)?)?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<i64, String> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            return Err(format!("brackets and signs pass the nesting limit of {}", limits::NESTING));
        }
        let value = if self.eat("-") {
            apply("-", 0, self.operand()?)?
        } else if self.eat("+") {
            self.operand()?
        } else if self.eat("(") {
            let value = self.level(0)?;
            self.eat(")").then_some(value).ok_or("a `(` is not closed")?
        } else {
            self.word()?
        };
        self.depth -= 1;
        Ok(value)
    }

    fn word(&mut self) -> Result<i64, String> {
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_word_character(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        if word.is_empty() {
            return Err(match rest.trim() {
                "" => "a value is missing".to_owned(),
                rest => format!("expected a value, found {}", quoted(rest)),
            });
        }
        if !is_identifier(word) {
            if rest.starts_with('.') && !rest.starts_with("..") {
                return Err("arithmetic is on integers; write a float without braces".to_owned());
            }
            return word.parse().map_err(|_| format!("{} is not a 64-bit decimal integer", quoted(word)));
        }
        let value = self.scope.get(word).ok_or_else(|| {
            let mut known: Vec<_> = self.scope.keys().map(String::as_str).collect();
            known.sort_unstable();
            unknown("constant or loop variable", word, known)
        })?;
        value.as_integer().ok_or_else(|| {
            format!("`{word}` is the float {value}, but arithmetic is on integers; a float stands alone: `{{{word}}}`")
        })
    }
}

fn apply(operator: &str, left: i64, right: i64) -> Result<i64, String> {
    let value = match operator {
        "/" | "%" if right == 0 => return Err("division by zero".to_owned()),
        "<<" if right < 0 => return Err(format!("a shift by {right}, which is negative")),
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div_euclid(right),
        "%" => left.checked_rem_euclid(right),
        "<<" => i64::try_from(i128::from(left) << right.min(64)).ok(),
        _ => Some(left ^ right),
    };
    value.ok_or_else(|| format!("{left} {operator} {right} overflows 64 bits"))
}
