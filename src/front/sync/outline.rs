//! Splits a file into statements and the loops and conditions around them.

use std::ops::Range;
use std::sync::Arc;

use crate::limits;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::{Origin, Source};
use crate::wording::{quoted, unknown};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keyword {
    Profile,
    Buffer,
    Counter,
    Thread,
    Kernel,
    Expect,
    Fill,
    Copy,
    Reduce,
    Record,
    Wait,
    Barrier,
    Add,
    Await,
    Take,
    Set,
    Delay,
    Const,
    For,
    Repeat,
    If,
    Else,
    End,
}

/// A set of keywords.
#[derive(Clone, Copy, Default)]
pub(super) struct Keywords(u32);

impl Keywords {
    pub(super) fn matching(wanted: impl Fn(Keyword) -> bool) -> Self {
        FORMS.iter().map(|&(keyword, _)| keyword).filter(|&keyword| wanted(keyword)).fold(Self(0), Self::with)
    }

    pub(super) fn with(self, keyword: Keyword) -> Self {
        Self(self.0 | 1 << keyword as u32)
    }

    pub(super) fn has(self, keyword: Keyword) -> bool {
        self.meets(Self(0).with(keyword))
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Each keyword with the form of its statement.
const FORMS: [(Keyword, &str); 23] = [
    (Keyword::Profile, "profile NAME [server S] [lnc N]"),
    (Keyword::Buffer, "buffer NAME TYPE COUNT [private THREAD] [= VALUES]"),
    (Keyword::Counter, "counter NAME [= N]"),
    (Keyword::Thread, "thread NAME [notifies N] [engine cpu-ts|aicpu-ts]"),
    (Keyword::Kernel, "kernel PATH cores X [Y [Z]] [notifies N] [entry NAME]"),
    (Keyword::Expect, "expect RANGE = VALUES [within TOLERANCE]"),
    (Keyword::Fill, "fill RANGE NUMBER"),
    (Keyword::Copy, "copy DST SRC [async COUNTER]"),
    (Keyword::Reduce, "reduce sum|prod|max|min DST SRC"),
    (Keyword::Record, "record THREAD INDEX"),
    (Keyword::Wait, "wait INDEX [timeout MS]"),
    (Keyword::Barrier, "barrier BUFFER [cores THREAD...] [engine E] [name NAME]"),
    (Keyword::Add, "add COUNTER N"),
    (Keyword::Await, "await COUNTER N [exactly] [timeout MS]"),
    (Keyword::Take, "take COUNTER N [timeout MS]"),
    (Keyword::Set, "set COUNTER N"),
    (Keyword::Delay, "delay MS"),
    (Keyword::Const, "const NAME = NUMBER"),
    (Keyword::For, "for NAME in FROM..TO"),
    (Keyword::Repeat, "repeat N"),
    (Keyword::If, "if {EXPRESSION}"),
    (Keyword::Else, "else"),
    (Keyword::End, "end"),
];

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

pub(super) struct Statement<'a> {
    pub keyword: Keyword,
    /// All after the keyword, without the comment.
    pub rest: &'a str,
    pub span: Range<usize>,
    /// The statements of a loop, or of both branches of an `if`.
    pub body: Vec<Statement<'a>>,
    /// Where in `body` the branch after `else` starts.
    else_at: Option<u32>,
    /// The keywords in `body`, at any depth.
    pub holds: Keywords,
}

impl Statement<'_> {
    pub(super) fn is_loop(&self) -> bool {
        matches!(self.keyword, Keyword::For | Keyword::Repeat)
    }

    pub(super) fn is_block(&self) -> bool {
        self.is_loop() || self.keyword == Keyword::If
    }

    /// The statements of an `if` that count when its condition has this value.
    pub(super) fn branch(&self, condition: bool) -> &[Self] {
        let (then, otherwise) = self.body.split_at(self.else_at.map_or(self.body.len(), |at| at as usize));
        if condition { then } else { otherwise }
    }

    fn push(&mut self, inner: Self) {
        self.holds = Keywords(self.holds.0 | inner.holds.0).with(inner.keyword);
        self.body.push(inner);
    }
}

/// Starts the second branch of `open`, the innermost block. `rest` is what follows the `else`.
fn start_else(open: Option<&mut Statement>, rest: &str) -> Result<(), String> {
    if first_word(rest).eq_ignore_ascii_case("if") {
        return Err("there is no `else if`; put the `if` on the next line, with an `end` of its own".to_owned());
    }
    if !rest.is_empty() {
        return Err(format!("unexpected {} after `else`", quoted(rest.trim())));
    }
    match open {
        None => Err("this `else` belongs to no `if`".to_owned()),
        Some(open) if open.is_loop() => {
            Err("this `else` is in a loop that has no `end` yet, not in an `if`".to_owned())
        }
        Some(open) => match open.else_at.replace(open.body.len() as u32) {
            Some(_) => Err("this `if` already has an `else`".to_owned()),
            None => Ok(()),
        },
    }
}

pub(super) struct Outline<'a> {
    pub source: &'a Arc<Source>,
    pub statements: Vec<Statement<'a>>,
}

impl<'a> Outline<'a> {
    pub(super) fn parse(source: &'a Arc<Source>) -> Result<Self> {
        let mut outline = Self { source, statements: Vec::new() };
        let mut open: Vec<Statement> = Vec::new();
        let (mut offset, mut count) = (0, 0);
        for line in source.text.split_inclusive('\n') {
            // A byte-order mark turns up inside files that were joined from two.
            let code = line.split('#').next().unwrap_or_default().trim_end();
            let text = code.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let span = offset + code.len() - text.len()..offset + code.len();
            offset += line.len();
            if text.is_empty() {
                continue;
            }
            let refuse = |message| Error::from(outline.finding(span.clone(), message));
            count += 1;
            if count > limits::STATEMENTS {
                return Err(refuse(format!("the file passes the limit of {} statements", limits::STATEMENTS)));
            }
            // No space is needed in `if{N > 1}`.
            let word = first_word(text);
            let word = word
                .split_once('{')
                .map(|(head, _)| head)
                .filter(|head| head.eq_ignore_ascii_case("if"))
                .unwrap_or(word);
            let Some(&(keyword, _)) = FORMS.iter().find(|(_, form)| starts_with_word(form, word)) else {
                return Err(refuse(unknown("statement", word, FORMS.map(|(_, form)| first_word(form)))));
            };
            let rest = &text[word.len()..];
            if keyword == Keyword::Else {
                start_else(open.last_mut(), rest).map_err(refuse)?;
                continue;
            }
            let (body, else_at, holds) = Default::default();
            let mut statement = Statement { keyword, rest, span: span.clone(), body, else_at, holds };
            if statement.is_block() {
                if open.len() == limits::NESTING {
                    return Err(refuse(format!("loops and conditions pass the nesting limit of {}", limits::NESTING)));
                }
                open.push(statement);
                continue;
            }
            if keyword == Keyword::End {
                if !statement.rest.is_empty() {
                    return Err(refuse(format!("unexpected {} after `end`", quoted(statement.rest.trim()))));
                }
                let stray = "this `end` closes no `for`, `repeat` or `if`; a thread ends at the next `thread`";
                statement = open.pop().ok_or_else(|| refuse(stray.to_owned()))?;
            }
            match open.last_mut() {
                Some(outer) => outer.push(statement),
                None => outline.statements.push(statement),
            }
        }
        match open.pop() {
            Some(unclosed) => {
                let what = if unclosed.is_loop() { "loop" } else { "`if`" };
                Err(outline.finding(unclosed.span, format!("this {what} has no `end`")).into())
            }
            None => Ok(outline),
        }
    }

    fn finding(&self, span: Range<usize>, message: String) -> Finding {
        Finding::new(FindingKind::Invalid, message).at(Origin::text(span).place(Some(self.source)), "")
    }

    /// `bindings` says which trip of its loops the statement is in.
    pub(super) fn refuse(&self, statement: &Statement, mistake: Mistake, bindings: &str) -> Error {
        let mut finding = self.finding(statement.span.clone(), mistake.message);
        if !bindings.is_empty() {
            finding = finding.note(format!("with {bindings}"));
        }
        match FORMS.iter().find(|(keyword, _)| *keyword == statement.keyword) {
            Some((_, form)) if mistake.of_form => finding.with_help(format!("the form is `{form}`")).into(),
            _ => finding.into(),
        }
    }
}

fn starts_with_word(form: &str, word: &str) -> bool {
    form.split_at_checked(word.len())
        .is_some_and(|(head, rest)| head.eq_ignore_ascii_case(word) && (rest.is_empty() || rest.starts_with(' ')))
}

/// What is wrong with one statement.
pub(super) struct Mistake {
    message: String,
    /// Its words are not in the statement's form, so the form is worth showing.
    of_form: bool,
}

impl Mistake {
    pub(super) fn of_form(message: String) -> Self {
        Self { message, of_form: true }
    }
}

impl From<String> for Mistake {
    fn from(message: String) -> Self {
        Self { message, of_form: false }
    }
}
