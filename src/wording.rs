//! Small pieces of English that messages share.

use std::fmt::Display;

/// `1 thread`, `3 threads`.
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match (count.try_into().unwrap_or(u64::MAX), noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) => format!("{count} {stem}ies"),
        (count, None) if noun.ends_with("ch") => format!("{count} {noun}es"),
        (count, None) => format!("{count} {noun}s"),
    }
}

/// `a`, `a and b`, `a, b, c and 5 more`.
pub(crate) fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 4;
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    let hidden = items.count();
    if hidden > 0 {
        shown[SHOWN - 1] = format!("{} more", hidden + 1);
    }
    match shown.split_last() {
        None => String::new(),
        Some((last, [])) => last.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// `128 MiB`, or `134217729 bytes (128.0 MiB)` where no unit divides it.
pub(crate) fn byte_size(bytes: u64) -> String {
    for (shift, unit) in [(30, "GiB"), (20, "MiB"), (10, "KiB")] {
        if bytes >> shift == 0 {
            continue;
        }
        return if bytes.trailing_zeros() >= shift {
            format!("{} {unit}", bytes >> shift)
        } else {
            format!("{bytes} bytes ({:.1} {unit})", bytes as f64 / (1u64 << shift) as f64)
        };
    }
    counted(bytes, "byte")
}

/// A user's word in backticks, cut short if it is very long.
pub(crate) fn quoted(word: &str) -> String {
    match word.char_indices().nth(80) {
        Some((cut, _)) => format!("`{}...`", &word[..cut]),
        None => format!("`{word}`"),
    }
}

/// The known name that `word` may be a misspelling of.
pub(crate) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let lower: String = word.to_lowercase().chars().take(80).collect();
    let (distance, name) =
        known.iter().map(|&name| (strsim::osa_distance(&lower, &name.to_lowercase()), name)).min()?;
    (distance <= (lower.len() / 3).max(2) && distance < lower.len().max(2)).then_some(name)
}

/// Says that `word` is no known `what`, and gives the nearest one, or all of a short list.
pub(crate) fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let problem = format!("unknown {what} {}", quoted(word));
    match nearest(word, &known) {
        Some(name) => format!("{problem}; did you mean `{name}`?"),
        None if (1..=16).contains(&known.len()) => {
            format!("{problem}; expected one of {}", known.join(", "))
        }
        None => problem,
    }
}

/// Escapes the characters that a terminal would act on or that XML forbids.
pub(crate) fn printable(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}
