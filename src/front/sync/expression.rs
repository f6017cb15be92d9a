//! The integer expressions between braces.

use std::fmt::Write;

use foldhash::HashMap;

use super::number::Number;
use crate::limits;
use crate::wording::{quoted, unknown};

/// The constants and loop variables in scope.
pub(super) type Scope = HashMap<String, Number>;

/// The binary operators and how tightly they bind, as in Rust. One that starts another comes after it.
const OPERATORS: [(&str, u8); 15] = [
    ("*", 7),
    ("/", 7),
    ("%", 7),
    ("+", 6),
    ("-", 6),
    ("<<", 5),
    ("^", 4),
    ("==", COMPARISON),
    ("!=", COMPARISON),
    ("<=", COMPARISON),
    (">=", COMPARISON),
    ("<", COMPARISON),
    (">", COMPARISON),
    ("&&", 2),
    ("||", 1),
];
const COMPARISON: u8 = 3;

/// Writes `text` to `out` with the value of each `{EXPRESSION}` in its place.
pub(super) fn substitute(mut text: &str, scope: &Scope, out: &mut String) -> Result<(), String> {
    out.clear();
    while let Some(open) = text.find(['{', '}']) {
        let inside = text[open..].strip_prefix('{').ok_or("this `}` closes no `{`")?;
        let (expression, after) = inside.split_once('}').ok_or("a `{` is not closed")?;
        let value = evaluate(expression, scope)
            .map_err(|cause| format!("in {}: {cause}", quoted(&format!("{{{expression}}}"))))?;
        out.push_str(&text[..open]);
        // Writing to a string cannot fail.
        let _ = write!(out, "{value}");
        text = after;
    }
    out.push_str(text);
    Ok(())
}

/// A name that stands alone may be a float's. All arithmetic is on integers.
fn evaluate(expression: &str, scope: &Scope) -> Result<Number, String> {
    match scope.get(expression.trim()) {
        Some(value) => Ok(value.clone()),
        None => Parser { rest: expression, scope, depth: 0, is_skipping: false }.whole().map(Number::from),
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
    /// The left side of a `&&` or `||` has decided it, so the right side is only read, and may divide by zero.
    is_skipping: bool,
}

impl Parser<'_> {
    fn whole(&mut self) -> Result<i64, String> {
        let value = self.binary(0)?;
        if self.rest.trim().is_empty() { Ok(value) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> String {
        let operators = OPERATORS.map(|(operator, _)| operator).join(" ");
        format!("unexpected {}; the operators are {operators} !", quoted(self.rest.trim()))
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    /// The next operator, if it binds more tightly than `floor`.
    fn operator(&mut self, floor: u8) -> Option<(&'static str, u8)> {
        self.rest = self.rest.trim_start();
        // There is no `>>`, and it must not pass for `>`.
        if self.rest.is_empty() || self.rest.starts_with(">>") {
            return None;
        }
        let found = OPERATORS.iter().find(|(operator, _)| self.rest.starts_with(operator));
        found.copied().filter(|&(operator, tightness)| tightness > floor && self.eat(operator))
    }

    /// Precedence climbing: reads operands joined by operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Result<i64, String> {
        let mut left = self.operand()?;
        let mut has_compared = false;
        while let Some((operator, tightness)) = self.operator(floor) {
            if tightness == COMPARISON && std::mem::replace(&mut has_compared, true) {
                return Err("comparisons do not chain; write `a < b && b < c`".to_owned());
            }
            let was_skipping = self.is_skipping;
            self.is_skipping |= matches!((operator, left != 0), ("&&", false) | ("||", true));
            let right = self.binary(tightness)?;
            self.is_skipping = was_skipping;
            left = self.apply(operator, left, right)?;
        }
        Ok(left)
    }

    fn apply(&self, operator: &str, left: i64, right: i64) -> Result<i64, String> {
        if self.is_skipping { Ok(0) } else { apply(operator, left, right) }
    }

    fn close_bracket(&mut self) -> Result<(), String> {
        match self.eat(")") {
            true => Ok(()),
            false if self.rest.is_empty() => Err("a `(` is not closed".to_owned()),
            false => Err(self.unexpected()),
        }
    }

    /// Reads the arguments of a function, after its `(`.
    fn call(&mut self, name: &str) -> Result<i64, String> {
        let function = match &*name.to_ascii_lowercase() {
            "min" => i64::min,
            "max" => i64::max,
            _ => return Err(unknown("function", name, ["min", "max"])),
        };
        let takes_two = || format!("`{name}` takes two values: `{name}(a, b)`");
        let first = self.binary(0)?;
        if !self.eat(",") {
            return Err(takes_two());
        }
        let second = self.binary(0)?;
        if self.eat(",") {
            return Err(takes_two());
        }
        self.close_bracket().map(|()| function(first, second))
    }

    fn operand(&mut self) -> Result<i64, String> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            return Err(format!("brackets and signs pass the nesting limit of {}", limits::NESTING));
        }
        let value = if self.eat("-") {
            let value = self.operand()?;
            self.apply("-", 0, value)?
        } else if self.eat("!") {
            (self.operand()? == 0).into()
        } else if self.eat("+") {
            self.operand()?
        } else if self.eat("(") {
            let value = self.binary(0)?;
            self.close_bracket()?;
            value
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
        // Only the bracket makes a function, so a constant may be called `min`.
        if self.eat("(") {
            return self.call(word);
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
        "^" => Some(left ^ right),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "&&" => Some((left != 0 && right != 0).into()),
        "||" => Some((left != 0 || right != 0).into()),
        _ => unreachable!("every operator has a meaning"),
    };
    value.ok_or_else(|| format!("{left} {operator} {right} overflows 64 bits"))
}
