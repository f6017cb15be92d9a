//! Findings as a compiler shows them.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Finding, Label, Severity};
use crate::source::{Place, Source};
use crate::wording::{counted, printable};

const SHOWN_OF_A_KIND: usize = 3;

pub(super) fn render(findings: &[Finding], coloured: bool) -> String {
    let renderer = if coloured { Renderer::styled() } else { Renderer::plain() }.term_width(160);
    let mut blocks = Vec::new();
    for alike in findings.chunk_by(|a, b| a.kind() == b.kind()) {
        let (shown, hidden) = alike.split_at(alike.len().min(SHOWN_OF_A_KIND));
        blocks.extend(shown.iter().map(|finding| renderer.render(&[group(finding)])));
        if let Some(first) = hidden.first() {
            blocks.push(format!("... and {} of kind `{}`", counted(hidden.len(), "more finding"), first.kind()));
        }
    }
    blocks.join("\n\n")
}

fn group(finding: &Finding) -> Group<'static> {
    let level = match finding.severity() {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let mut group = Group::with_title(level.primary_title(printable(finding.message())).id(finding.kind().name()));

    let mut files = Vec::new();
    for label in finding.labels() {
        if !files.contains(&label.file()) {
            files.push(label.file());
        }
    }
    for (index, file) in files.into_iter().enumerate() {
        let labels: Vec<_> = finding.labels().iter().filter(|label| label.file() == file).collect();
        match snippet(&labels, index == 0) {
            Some(snippet) => group = group.element(snippet),
            None => {
                for label in labels {
                    group = group.element(Origin::path(printable(file)).line(label.line() as usize));
                    if !label.text.is_empty() {
                        group = group.element(Level::NOTE.message(printable(&label.text)));
                    }
                }
            }
        }
    }

    let again = (finding.occurrences > 1)
        .then(|| format!("the same lines have this fault {}", counted(finding.occurrences - 1, "more time")));
    let notes = finding.notes().iter().chain(&again).map(|note| Level::NOTE.message(printable(note)));
    group.elements(notes).elements(finding.help().map(|help| Level::HELP.message(printable(help))))
}

/// The lines of one file. `None` for a caller's file that is not at hand.
fn snippet(labels: &[&Label], primary: bool) -> Option<Snippet<'static, annotate_snippets::Annotation<'static>>> {
    let source = match &labels.first()?.place {
        Place::Text(source, _) => source.clone(),
        Place::Call { file, .. } => Source::read(file.as_ref()).ok()?,
    };
    let spans: Vec<_> = labels.iter().map(|label| span_in(&source, &label.place)).collect::<Option<_>>()?;
    let first_line = source.line_of(spans.iter().map(|span| span.start).min()?);
    let start = source.line_span(first_line)?.start;
    let end = source.line_span(source.line_of(spans.iter().map(|span| span.end).max()?))?.end;

    // The renderer replaces the ASCII controls but not these. The stand-in is as long, so spans hold.
    let text = source.text[start..end].replace(|c| matches!(c, '\u{80}'..='\u{9f}'), "\u{b7}");
    let annotations = labels.iter().zip(spans).enumerate().map(|(index, (label, span))| {
        let kind = if primary && index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let text = Some(printable(&label.text)).filter(|text| !text.is_empty());
        kind.span(span.start - start..span.end - start).label(text)
    });
    Some(Snippet::source(text).path(printable(&source.name)).line_start(first_line as usize).annotations(annotations))
}

fn span_in(source: &Arc<Source>, place: &Place) -> Option<Range<usize>> {
    let span = match place {
        Place::Text(_, span) => span.clone(),
        &Place::Call { line, column, .. } => {
            let line = source.line_span(line)?;
            let text = source.text[line.clone()].trim_end();
            let indent = match column.checked_sub(1) {
                Some(before) => text.char_indices().nth(before.into())?.0,
                None => text.len() - text.trim_start().len(),
            };
            line.start + indent..line.start + text.len()
        }
    };
    source.text.get(span.clone()).map(|_| span)
}

#[cfg(test)]
mod tests {
    use crate::report::{Finding, FindingKind, Report};
    use crate::source::Origin;

    #[test]
    fn a_call_site_with_no_column_marks_its_whole_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ring.c");
        std::fs::write(&path, "void step(void) {\r\n    wait(0);\r\n}\r\n").unwrap();
        let origin = Origin::Call { file: path.display().to_string().leak(), line: 2, column: 0 };
        let report = Report::from_iter([Finding::new(FindingKind::Deadlock, "stuck").at(origin.place(None), "here")]);
        assert!(report.to_string().contains("2 |     wait(0);\n  |     ^^^^^^^^ here"), "{report}");
        assert_eq!(report.findings()[0].labels()[0].column(), 1);
    }
}
