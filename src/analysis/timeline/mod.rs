//! Pictures of a program: a close-up in SVG, and all of it as a trace for Perfetto.

mod caption;
mod counters;
mod layout;
mod perfetto;
mod routes;
mod selection;
mod steps;
mod svg;
mod waits;

use std::fmt::Display;

use self::steps::Steps;
use crate::ir::Model;
use crate::report::Report;

/// Draws the part of a program that matters, with the findings of its report marked.
pub(crate) fn draw_timeline(model: &Model, report: &Report) -> String {
    let steps = Steps::of(model);
    svg::draw(&steps, &selection::select(&steps, report), report)
}

/// The whole program in Chrome's trace event format. The text is made as it is written.
pub(crate) fn trace_events<'a>(model: &'a Model, report: &'a Report) -> impl Display + 'a {
    perfetto::TraceEvents { steps: Steps::of(model), report }
}

/// The program's file, without its folder.
fn title(model: &Model) -> &str {
    let path = model.declarations.source.as_ref().map_or("program", |source| &source.name);
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
