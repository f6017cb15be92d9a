//! Draws the selected lanes and steps.

use std::collections::BTreeMap;

use super::Trace;
use super::selection::Selection;
use crate::ir::{Action, CoreEngine, Meeting, OpId, Region};
use crate::report::{Report, Severity};
use crate::wording::{counted, printable};

const MARGIN: usize = 16;
const TOP: usize = 78;
const LANE: usize = 90;
const BOX_WIDTH: usize = 138;
const BOX_HEIGHT: usize = 58;
const COLUMN: usize = BOX_WIDTH + 34;
/// Added where steps are left out.
const GAP: usize = 26;
const LINE: usize = 18;
/// Of the 11-pixel monospace font, rounded up.
const CHARACTER: usize = 7;

const STYLE: &str = "text{font:11px ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2933}\
    .middle{text-anchor:middle}.strong{font-weight:bold}.faint{fill:#5f6b7a}.inverse{fill:#fff;font-weight:bold}\
    .lane{stroke:#d3d9e0}.box{stroke:#8793a1}.data{fill:#eef1f4}.signal{fill:#dbeafe}.barrier{fill:#e6dcfa}\
    .delay{fill:#fdf3d0}.blocked{stroke:#c62828;stroke-dasharray:5 3;fill:#fdecec}\
    .unreached{fill:#fff;stroke-dasharray:2 3}.bar{stroke:#7a4fd0;stroke-width:6}\
    .arrow{stroke:#1d63d1;stroke-width:1.5;fill:none;marker-end:url(#head)}";

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn clip(text: &str, most: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= most { text } else { text.chars().take(most - 1).chain(['\u{2026}']).collect() }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => *line += &format!("{word} "),
            _ => lines.push(format!("{} ", clip(word, width))),
        }
    }
    lines
}

struct Picture<'a> {
    trace: &'a Trace<'a>,
    selection: &'a Selection,
    /// The left edge of each selected step.
    columns: Vec<usize>,
    width: usize,
    body: String,
}

pub(super) fn draw(trace: &Trace, selection: &Selection, report: &Report) -> String {
    let names = selection
        .threads
        .iter()
        .map(|&thread| clip(&trace.model.declarations.threads[thread].name, 24).chars().count());
    let mut right = 2 * MARGIN + names.max().unwrap_or(0) * CHARACTER;
    let mut columns = Vec::new();
    for (index, &step) in selection.steps.iter().enumerate() {
        right += if follows_a_gap(&selection.steps, index, step) { GAP } else { 0 };
        columns.push(right);
        right += COLUMN;
    }
    let mut picture = Picture { trace, selection, columns, width: (right + MARGIN).max(680), body: String::new() };
    picture.frame();
    picture.links();
    picture.operations();
    let height = picture.findings(report);
    let Picture { width, body, .. } = picture;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>{STYLE}</style>\n\
         <defs><marker id=\"head\" markerWidth=\"7\" markerHeight=\"6\" refX=\"6\" refY=\"3\" orient=\"auto\">\
         <path d=\"M0 0L7 3L0 6z\" fill=\"#1d63d1\"/></marker></defs>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

fn follows_a_gap(steps: &[usize], index: usize, step: usize) -> bool {
    step != index.checked_sub(1).map_or(0, |before| steps[before] + 1)
}

fn lane_middle(lane: usize) -> usize {
    TOP + lane * LANE + BOX_HEIGHT / 2
}

impl Picture<'_> {
    fn text(&mut self, x: usize, y: usize, class: &str, text: &str) {
        self.body += &format!("<text x=\"{x}\" y=\"{y}\" class=\"{class}\">{}</text>\n", escape(text));
    }

    fn line(&mut self, class: &str, (x1, y1): (usize, usize), (x2, y2): (usize, usize)) {
        self.body += &format!("<line class=\"{class}\" x1=\"{x1}\" y1=\"{y1}\" x2=\"{x2}\" y2=\"{y2}\"/>\n");
    }

    /// The middle of the left edge of an operation's box, if it is in the picture.
    fn anchor(&self, event: OpId) -> Option<(usize, usize)> {
        let column = self.selection.steps.binary_search(&self.trace.step(event)).ok()?;
        Some((self.columns[column], lane_middle(self.selection.threads.binary_search(&event.thread).ok()?)))
    }

    fn events(&self) -> Vec<(OpId, (usize, usize))> {
        let Selection { threads, steps, .. } = self.selection;
        let all = threads
            .iter()
            .flat_map(|&thread| steps.iter().filter_map(move |&step| self.trace.operation_at(thread, step)));
        all.filter_map(|event| Some((event, self.anchor(event)?))).collect()
    }

    fn frame(&mut self) {
        let (Selection { threads, steps, total_steps, .. }, declarations) =
            (self.selection, &self.trace.model.declarations);
        let title = declarations.source.as_ref().map_or("program", |source| &source.name);
        let title = title.rsplit(['/', '\\']).next().unwrap_or(title);
        self.text(MARGIN, 22, "strong", &clip(title, 90));
        let mut axis = "Axis: logical steps, not time.".to_owned();
        if (threads.len(), steps.len()) != (declarations.threads.len(), *total_steps) {
            let (all_threads, all_steps) =
                (counted(declarations.threads.len(), "thread"), counted(*total_steps, "step"));
            axis += &format!(" Showing {} of {all_threads} and {} of {all_steps}.", threads.len(), steps.len());
        }
        self.text(MARGIN, 40, "faint", &axis);
        for (index, &step) in steps.iter().enumerate() {
            let x = self.columns[index];
            self.text(x + BOX_WIDTH / 2, TOP - 12, "middle faint", &step.to_string());
            if follows_a_gap(steps, index, step) {
                self.text(x - (GAP + COLUMN - BOX_WIDTH) / 2, TOP - 12, "middle faint", "\u{2026}");
            }
        }
        for (lane, &thread) in threads.iter().enumerate() {
            let (name, y) = (clip(&declarations.threads[thread].name, 24), lane_middle(lane));
            self.text(MARGIN, y + 4, "strong", &name);
            self.line("lane", (MARGIN + 6 + name.chars().count() * CHARACTER, y), (self.width - MARGIN, y));
        }
    }

    /// Arrows and barriers, which the boxes then cover.
    fn links(&mut self) {
        let mut barriers = BTreeMap::new();
        for (event, (x, y)) in self.events() {
            if let Some((from_x, from_y)) = self.trace.signals.get(&event).and_then(|&record| self.anchor(record)) {
                let from_x = from_x + BOX_WIDTH;
                let path = if from_y == y {
                    format!("M{from_x} {y}H{x}")
                } else {
                    // Through the space between lanes, to the near edge of the wait.
                    let beside = |y: usize, by: usize| if from_y < y { y - by } else { y + by };
                    let (between, edge) = (beside(y, BOX_HEIGHT / 2 + 13), beside(y, BOX_HEIGHT / 2));
                    // Neighbouring lanes get different tracks, so that their arrows do not merge.
                    let track = 6 + from_y / LANE % 6 * 4;
                    format!("M{from_x} {from_y}h{track}V{between}H{}V{edge}", x + 20)
                };
                self.body += &format!("<path class=\"arrow\" d=\"{path}\"/>\n");
            }
            if let Some(meeting) =
                self.trace.model[event].action().meeting().filter(|_| self.trace.progress(event).is_lt())
            {
                barriers.entry((x, meeting.group)).or_insert((y, y)).1 = y;
            }
        }
        for ((x, _), (top, bottom)) in barriers {
            self.line("bar", (x + BOX_WIDTH / 2, top), (x + BOX_WIDTH / 2, bottom));
        }
    }

    fn operations(&mut self) {
        let model = self.trace.model;
        for (event, (x, y)) in self.events() {
            let operation = &model[event];
            let (class, verb, object) = self.caption(operation.action());
            let (class, remark) = match self.trace.progress(event) {
                std::cmp::Ordering::Less => (class, ""),
                std::cmp::Ordering::Equal if class == "delay" => ("blocked", ", asleep"),
                std::cmp::Ordering::Equal => ("blocked", ", stuck"),
                std::cmp::Ordering::Greater => ("unreached", ", not run"),
            };
            let line = model
                .declarations
                .place(operation.origin)
                .map_or(String::new(), |place| format!("line {}", place.line()));
            let verb = match model.declarations.terms.number(operation.origin) {
                Some(number) => format!("{number}: {verb}"),
                None => verb,
            };
            self.body += &format!(
                "<g><title>{}</title><rect class=\"box {class}\" x=\"{x}\" y=\"{}\" width=\"{BOX_WIDTH}\" height=\"{BOX_HEIGHT}\" rx=\"5\"/>\n",
                escape(&format!("{verb} {} ({line})", object.replace('\n', " "))),
                y - BOX_HEIGHT / 2
            );
            let footer = line + remark;
            let middle = object.splitn(2, '\n').filter(|row| !row.is_empty()).map(|row| ("middle", row));
            let rows: Vec<_> =
                [("middle strong", &*verb)].into_iter().chain(middle).chain([("middle faint", &*footer)]).collect();
            for (row, (class, text)) in rows.iter().enumerate() {
                self.text(x + BOX_WIDTH / 2, y + 10 + row * 13 - rows.len() * 13 / 2, class, &clip(text, 20));
            }
            self.body += "</g>\n";
        }
    }

    /// A box's class, its verb, and one or two rows for its operands.
    fn caption(&self, action: &Action) -> (&'static str, String, String) {
        let declarations = &self.trace.model.declarations;
        let range = |region: Region| declarations.buffers[region.buffer].abbreviate(region.range());
        let data = |verb: &str, dst, src: Option<Region>| {
            let from = src.map_or(String::new(), |src| format!("\n\u{2190} {}", range(src)));
            ("data", verb.to_owned(), format!("{}{from}", range(dst)))
        };
        match action {
            Action::Fill { dst, .. } => data("fill", *dst, None),
            Action::Copy { dst, src } => data("copy", *dst, Some(*src)),
            Action::Reduce { operator, dst, src } => data(&format!("reduce {operator}"), *dst, Some(*src)),
            Action::Release(_) | Action::Acquire(_) => ("data", "host order".to_owned(), String::new()),
            Action::Record(notify) => {
                let is_implied = declarations.terms.meaning(*notify).is_some();
                let verb = if is_implied { "release".to_owned() } else { format!("record {}", notify.index) };
                ("signal", verb, declarations.threads[notify.owner].name.clone())
            }
            Action::Wait { notify, timeout_ms } => match declarations.terms.meaning(*notify) {
                Some(meaning) => {
                    let rows: Vec<_> = wrap(meaning, 21).iter().take(2).map(|row| row.trim().to_owned()).collect();
                    ("signal", "wait".to_owned(), rows.join("\n"))
                }
                None if *timeout_ms == 0 => ("signal", format!("wait {}", notify.index), String::new()),
                None => ("signal", format!("wait {}", notify.index), format!("{timeout_ms} ms")),
            },
            Action::Barrier(Meeting { data, engine, name, .. }) => {
                let verb =
                    if *engine == CoreEngine::Unknown { "barrier".to_owned() } else { format!("barrier {engine}") };
                let data = &declarations.buffers[*data].name;
                ("barrier", verb, name.as_ref().map_or(data.clone(), |name| format!("{name}: {data}")))
            }
            Action::Delay { ms } => ("delay", "delay".to_owned(), format!("{ms} ms")),
        }
    }

    fn badge(&mut self, x: usize, y: usize, colour: &str, number: usize) {
        self.body += &format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"8\" fill=\"{colour}\"/>\n");
        self.text(x, y + 4, "middle inverse", &number.to_string());
    }

    /// Marks the findings, lists them below the lanes, and returns the picture's height.
    fn findings(&mut self, report: &Report) -> usize {
        let mut y = TOP + self.selection.threads.len() * LANE;
        let mut badges: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (number, (finding, events)) in (1..).zip(report.findings().iter().zip(&self.selection.marks)) {
            let colour = if finding.severity() == Severity::Error { "#c62828" } else { "#b26a00" };
            for (x, middle) in events.iter().filter_map(|&event| self.anchor(event)).collect::<Vec<_>>() {
                let (top, here) = (middle - BOX_HEIGHT / 2, badges.entry((x, middle)).or_default());
                if here.is_empty() {
                    self.body += &format!(
                        "<rect x=\"{x}\" y=\"{top}\" width=\"{BOX_WIDTH}\" height=\"{BOX_HEIGHT}\" rx=\"5\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\"/>\n"
                    );
                }
                if !here.contains(&number) {
                    self.badge(x + BOX_WIDTH - 18 * here.len(), top - 2, colour, number);
                    here.push(number);
                }
            }
            self.badge(MARGIN + 8, y - 4, colour, number);
            for line in
                wrap(&format!("{}: {}", finding.kind(), finding.message()), (self.width - 3 * MARGIN - 8) / CHARACTER)
            {
                self.text(MARGIN + 24, y, "", &line);
                y += LINE;
            }
            y += 4;
        }
        match report.findings().len() - self.selection.marks.len() {
            0 if report.findings().is_empty() => self.text(MARGIN, y, "faint", "No findings."),
            0 => y -= LINE,
            more => self.text(MARGIN, y, "faint", &format!("\u{2026} and {}", counted(more, "more finding"))),
        }
        y + MARGIN
    }
}
