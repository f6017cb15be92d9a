//! Splits a file into statements and the loops around them.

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
    Thread,
    Kernel,
    Expect,
    Fill,
    Copy,
    Reduce,
    Record,
    Wait,
    Barrier,
    Delay,
    Const,
    For,
    Repeat,
    End,
}

/// Each keyword with the form of its statement.
const FORMS: [(Keyword, &str); 16] = [
    (Keyword::Profile, "profile NAME [server S] [lnc N]"),
    (Keyword::Buffer, "buffer NAME TYPE COUNT [private THREAD] [= VALUES]"),
    (Keyword::Thread, "thread NAME [notifies N] [engine cpu-ts|aicpu-ts]"),
    (Keyword::Kernel, "kernel PATH cores X [Y [Z]] [notifies N] [entry NAME]"),
    (Keyword::Expect, "expect RANGE = VALUES [within TOLERANCE]"),
    (Keyword::Fill, "fill RANGE NUMBER"),
    (Keyword::Copy, "copy DST SRC"),
    (Keyword::Reduce, "reduce sum|prod|max|min DST SRC"),
    (Keyword::Record, "record THREAD INDEX"),
    (Keyword::Wait, "wait INDEX [timeout MS]"),
    (Keyword::Barrier, "barrier BUFFER [cores THREAD...] [engine E] [name NAME]"),
    (Keyword::Delay, "delay MS"),
    (Keyword::Const, "const NAME = NUMBER"),
    (Keyword::For, "for NAME in FROM..TO"),
    (Keyword::Repeat, "repeat N"),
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
    /// The statements of a loop.
    pub body: Vec<Statement<'a>>,
}

impl Statement<'_> {
    pub(super) fn is_loop(&self) -> bool {
        matches!(self.keyword, Keyword::For | Keyword::Repeat)
    }

    pub(super) fn origin(&self) -> Origin {
        Origin::text(self.span.clone())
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
            let word = first_word(text);
            let Some(&(keyword, _)) = FORMS.iter().find(|(_, form)| starts_with_word(form, word)) else {
                return Err(refuse(unknown("statement", word, FORMS.map(|(_, form)| first_word(form)))));
            };
            let mut statement = Statement { keyword, rest: &text[word.len()..], span: span.clone(), body: Vec::new() };
            if statement.is_loop() {
                if open.len() == limits::NESTING {
                    return Err(refuse(format!("loops pass the nesting limit of {}", limits::NESTING)));
                }
                open.push(statement);
                continue;
            }
            if keyword == Keyword::End {
                if !statement.rest.is_empty() {
                    return Err(refuse(format!("unexpected {} after `end`", quoted(statement.rest.trim()))));
                }
                let stray = "this `end` closes no `for` or `repeat`; a thread ends at the next `thread`";
                statement = open.pop().ok_or_else(|| refuse(stray.to_owned()))?;
            }
            open.last_mut().map_or(&mut outline.statements, |outer| &mut outer.body).push(statement);
        }
        match open.pop() {
            Some(unclosed) => Err(outline.finding(unclosed.span, "this loop has no `end`".to_owned()).into()),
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
