//! The numbers that a statement gives for a buffer's elements.

use std::sync::Arc;

use super::number::decimal;
use super::words::{Parsed, Words};
use crate::ir::{ElementType, Values};
use crate::wording::{counted, quoted};

/// VALUES as a statement gives them.
pub(super) struct Given {
    pub values: Values,
    /// The type in which each number is written; empty if that is always the buffer's.
    pub written_as: Vec<ElementType>,
}

/// Reads VALUES, up to `within` or the end of the line.
pub(super) fn values(words: &mut Words, element_type: ElementType, len: u32) -> Parsed<Given> {
    let first = words.word("the value after `=`")?;
    if first.eq_ignore_ascii_case("iota") {
        return Ok(Given { values: Values::Iota, written_as: Vec::new() });
    }
    let (mut bytes, mut written_as) = (Vec::new(), Vec::new());
    let rest = std::iter::from_fn(|| words.next_if(|word| !word.eq_ignore_ascii_case("within")));
    for word in std::iter::once(first).chain(rest) {
        let (bits, written) = element(word, element_type).map_err(|cause| explain(word, cause))?;
        element_type.append(&mut bytes, bits);
        written_as.push(written);
    }
    let values = match written_as.len() {
        1 => Values::Each(element_type.read(&bytes, 0)),
        count if count == len as usize => Values::List(Arc::new(bytes)),
        count => {
            let elements = counted(len, "element");
            return Err(format!("{count} values are given for {elements}; give one, or one for each").into());
        }
    };
    if written_as.iter().all(|&written| written == element_type) {
        written_as = Vec::new();
    }
    Ok(Given { values, written_as })
}

/// Adds what a word that is no value was probably meant to be.
fn explain(word: &str, cause: String) -> String {
    let resembles = |keyword| strsim::osa_distance(word.get(..12).unwrap_or(word), keyword) <= 2;
    if word.eq_ignore_ascii_case("private") {
        "`private` must come before `=`".to_owned()
    } else if word.eq_ignore_ascii_case("within") {
        "the value after `=` is missing".to_owned()
    } else if word.contains(',') {
        format!("{cause}; put spaces between values, and `.` before decimals")
    } else if let Some(keyword) = ["iota", "within"].into_iter().find(|keyword| resembles(keyword)) {
        format!("{cause}; did you mean `{keyword}`?")
    } else {
        cause
    }
}

/// The bits of one element, and the type in which it is written: a WGSL suffix chooses that in a `u32` buffer.
pub(super) fn element(word: &str, element_type: ElementType) -> Result<(u32, ElementType), String> {
    let Some(number) = word.strip_suffix(['f', 'i', 'u', 'h']).filter(|number| decimal(number).is_some()) else {
        let bits = element_type.parse(word).map_err(|cause| cause + &suffix_hint(word, element_type))?;
        return Ok((bits, element_type));
    };
    if element_type != ElementType::U32 {
        let rule = "a number with a suffix stands for its bits, and only in a u32 buffer";
        return Err(format!(
            "{} cannot be in a buffer of {element_type}: {rule}; write {}",
            quoted(word),
            quoted(number)
        ));
    }
    let written = match &word[number.len()..] {
        "f" => ElementType::F32,
        "i" => ElementType::I32,
        "u" => ElementType::U32,
        _ => return Err(format!("{} is only half of a u32; the suffixes are `f`, `i` and `u`", quoted(word))),
    };
    Ok((written.parse(number)?, written))
}

/// For a number that does not fit a `u32`, but would with a suffix.
fn suffix_hint(word: &str, element_type: ElementType) -> String {
    let (suffix, meant) =
        if word.contains(['.', 'e', 'E']) { ('f', ElementType::F32) } else { ('i', ElementType::I32) };
    if element_type != ElementType::U32 || meant.parse(word).is_err() {
        return String::new();
    }
    format!("; for the bits of an {meant}, add its suffix: {}", quoted(&format!("{word}{suffix}")))
}

/// Reads the number after `within`.
pub(super) fn tolerance(words: &mut Words) -> Parsed<f64> {
    let word = words.word("the tolerance")?;
    let refusal = || format!("the tolerance must be a finite decimal number, 0 or more, not {}", quoted(word));
    // `abs` turns -0 into 0.
    Ok(decimal(word).filter(|&tolerance| tolerance >= 0.0).ok_or_else(refusal)?.abs())
}
