//! Draws the selected lanes and steps.

use std::collections::BTreeMap;

use super::layout::{CHARACTER, Card, Layout, MARGIN, ROW, TOP, follows_a_gap, width, wrap};
use super::routes::{Arrow, Bar, Cell};
use super::selection::Selection;
use super::steps::{State, Steps};
use super::title;
use super::waits::Unmet;
use crate::report::{Report, Severity};
use crate::wording::{counted, printable};

const NARROWEST: usize = 680;
/// Of the text below the lanes.
const LINE: usize = 18;
const LONGEST_LINE: usize = 140;

const ERROR: &str = "#c62828";
const WARNING: &str = "#b26a00";
/// An arrow has the colour of the lane that it leaves. Those of a cycle have one colour.
const ARROWS: [&str; 6] = ["#1d63d1", "#00875a", "#c77700", "#a83aa8", "#0097b2", "#4a4a4a"];

const CYCLES: [&str; 4] = [ERROR, "#6a1b9a", "#795500", "#00565e"];

const STYLE: &str = "text{font-size:11px;font-family:ui-monospace,'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2933}\
    .middle{text-anchor:middle}.strong{font-weight:bold}.faint{fill:#5f6b7a}.inverse{fill:#fff;font-weight:bold}\
    .lane{stroke:#d3d9e0}.box{stroke:#8793a1}.data{fill:#eef1f4}.signal{fill:#dbeafe}.barrier{fill:#e6dcfa}\
    .delay{fill:#fdf3d0}.blocked{stroke:#c62828;stroke-dasharray:5 3;fill:#fdecec}\
    .unreached{fill:#fff;stroke-dasharray:2 3}.bar{stroke:#7a4fd0;stroke-width:5;fill:none}\
    .arrow{stroke-width:1.5;fill:none;stroke-linejoin:round}.halo{stroke:#fff;stroke-width:6;fill:none}\
    .cycle{stroke-width:2.5}.unmet{stroke-width:2;stroke-dasharray:6 3}";

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

struct Picture<'a> {
    steps: &'a Steps<'a>,
    selection: &'a Selection,
    layout: &'a Layout,
    width: usize,
    body: String,
}

pub(super) fn draw(steps: &Steps, selection: &Selection, report: &Report) -> String {
    let layout = &Layout::new(steps, selection);
    let heading = width(&printable(title(steps.model))) * CHARACTER + 2 * MARGIN;
    let width = layout.columns.end.max(heading).max(NARROWEST);
    let mut picture = Picture { steps, selection, layout, width, body: String::new() };
    picture.frame();
    layout.routes.bars.iter().for_each(|bar| picture.bar(bar));
    layout.routes.arrows.iter().for_each(|arrow| picture.arrow(arrow));
    selection.cycles.iter().zip(CYCLES.iter().cycle()).for_each(|(cycle, colour)| picture.close(cycle, colour));
    layout.cards.iter().for_each(|card| picture.card(card));
    let height = picture.findings(report);

    let head = |colour: &str| {
        format!(
            "<marker id=\"head{}\" markerUnits=\"userSpaceOnUse\" markerWidth=\"9\" markerHeight=\"8\" refX=\"8\" \
             refY=\"4\" orient=\"auto\"><path d=\"M0 0L9 4L0 8z\" fill=\"{colour}\"/></marker>",
            &colour[1..]
        )
    };
    let (heads, body) = (ARROWS.into_iter().chain(CYCLES).map(head).collect::<String>(), picture.body);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\">\n\
         <style>{STYLE}</style>\n<defs>{heads}</defs>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}

impl Picture<'_> {
    fn text(&mut self, x: usize, y: usize, class: &str, text: &str) {
        self.body += &format!("<text x=\"{x}\" y=\"{y}\" class=\"{class}\">{}</text>\n", escape(text));
    }

    /// One of `count` rows that are centred on a lane.
    fn baseline(&self, lane: usize, row: usize, count: usize) -> usize {
        self.layout.lanes.middle(lane) + 10 + row * ROW - count * ROW / 2
    }

    fn rectangle(&mut self, Cell { lane, column }: Cell, attributes: &str) {
        let (across, down) = (&self.layout.columns.boxes[column], &self.layout.lanes.boxes[lane]);
        let (x, y, width, height) = (across.start, down.start, across.len(), down.len());
        self.body +=
            &format!("<rect {attributes} x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"5\"/>\n");
    }

    fn frame(&mut self) {
        let (Selection { threads, steps, total_steps, .. }, layout) = (self.selection, self.layout);
        self.text(MARGIN, 22, "strong", title(self.steps.model));
        let noun = if self.steps.model.user_threads() == self.steps.model.operations.len() { "thread" } else { "lane" };
        let (mut axis, total_threads) =
            ("Axis: logical steps, not time.".to_owned(), self.steps.model.operations.len());
        if (threads.len(), steps.len()) != (total_threads, *total_steps) {
            let (all_threads, all_steps) = (counted(total_threads, noun), counted(*total_steps, "step"));
            axis += &format!(" Showing {} of {all_threads} and {} of {all_steps}.", threads.len(), steps.len());
        }
        self.text(MARGIN, 40, "faint", &axis);
        for (column, step) in steps.iter().enumerate() {
            self.text(layout.columns.middle(column), TOP, "middle faint", &step.to_string());
            if follows_a_gap(steps, column) {
                self.text(layout.columns.boxes[column].start - 20, TOP, "middle faint", "\u{2026}");
            }
        }
        for (lane, name) in layout.names.iter().enumerate() {
            for (row, text) in name.iter().enumerate() {
                self.text(MARGIN, self.baseline(lane, row, name.len()), "strong", text);
            }
            let left = MARGIN + 6 + name.iter().map(|row| width(row)).max().unwrap_or(0) * CHARACTER;
            let (right, y) = (self.width - MARGIN, layout.lanes.middle(lane));
            self.body += &format!("<line class=\"lane\" x1=\"{left}\" y1=\"{y}\" x2=\"{right}\" y2=\"{y}\"/>\n");
        }
    }

    fn bar(&mut self, bar: &Bar) {
        let Layout { columns, lanes, .. } = self.layout;
        let x = bar.gutter_track.map_or(columns.middle(bar.column), |track| columns.track(bar.column, track));
        // Below the middle, where arrows leave.
        let level = |lane: usize| lanes.middle(lane) + 10;
        let mut path = format!("M{x} {}V{}", level(bar.lanes[0]) - 2, level(bar.lanes[bar.lanes.len() - 1]) + 2);
        for &lane in bar.lanes.iter().filter(|_| bar.gutter_track.is_some()) {
            path += &format!("M{x} {}H{}", level(lane), columns.boxes[bar.column].start);
        }
        self.body += &format!("<path class=\"bar\" d=\"{path}\"/>\n");
    }

    fn pointer(&mut self, class: &str, colour: &str, path: &str) {
        let head = &colour[1..];
        self.body +=
            &format!("<path class=\"{class}\" stroke=\"{colour}\" marker-end=\"url(#head{head})\" d=\"{path}\"/>\n");
    }

    fn arrow(&mut self, arrow: &Arrow) {
        let (Layout { columns, lanes, .. }, Arrow { from, to, .. }) = (self.layout, arrow);
        let (x, y) = (columns.boxes[from.column].end, lanes.middle(from.lane));
        let gutter = columns.track(from.column + 1, arrow.gutter_track);
        let channel = lanes.track(arrow.channel, arrow.channel_track);
        let target = &lanes.boxes[to.lane];
        // Arrows from above and from below enter apart, since they may come along the same channel.
        let (inset, edge) = if arrow.channel == to.lane { (16, target.start) } else { (32, target.end) };
        let path = format!("M{x} {y}H{gutter}V{channel}H{}V{edge}", columns.boxes[to.column].start + inset);
        // A gap in the arrow beneath shows which way each goes at a crossing.
        self.body += &format!("<path class=\"halo\" d=\"{path}\"/>\n");
        match arrow.cycle {
            Some(cycle) => self.pointer("arrow cycle unmet", CYCLES[cycle % CYCLES.len()], &path),
            None => self.pointer("arrow", ARROWS[from.lane % ARROWS.len()], &path),
        }
    }

    /// The rest of a cycle: along a lane, from the stuck operation to the one that it holds up.
    fn close(&mut self, cycle: &[Unmet], colour: &str) {
        let Layout { columns, lanes, .. } = self.layout;
        for link in cycle {
            let ends = [self.steps.stop(link.provider.thread), link.provider];
            if let [Some(from), Some(to)] = ends.map(|at| Cell::of(self.steps, self.selection, at)) {
                let (left, right) = (columns.boxes[from.column].end, columns.boxes[to.column].start);
                self.pointer("arrow cycle", colour, &format!("M{left} {}H{right}", lanes.middle(from.lane)));
            }
        }
    }

    fn card(&mut self, Card { at, cell, caption, rows }: &Card) {
        let class = match self.steps.state(*at) {
            State::Done => caption.class,
            State::Blocked => "blocked",
            State::NotRun => "unreached",
        };
        let place = caption.place.as_ref().map_or(String::new(), |place| format!(" (line {})", place.line()));
        self.body += &format!("<g><title>{}</title>", escape(&(caption.phrase() + &place)));
        self.rectangle(*cell, &format!("class=\"box {class}\""));
        for (row, (class, text)) in rows.iter().enumerate() {
            self.text(self.layout.columns.middle(cell.column), self.baseline(cell.lane, row, rows.len()), class, text);
        }
        self.body += "</g>\n";
    }

    fn badge(&mut self, x: usize, y: usize, colour: &str, number: usize) {
        self.body += &format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"8\" fill=\"{colour}\"/>\n");
        self.text(x, y + 4, "middle inverse", &number.to_string());
    }

    /// Writes from `y` down, and returns where the next paragraph starts.
    fn paragraph(&mut self, x: usize, mut y: usize, class: &str, text: &str) -> usize {
        for line in wrap(text, ((self.width - x - MARGIN) / CHARACTER).min(LONGEST_LINE)) {
            self.text(x, y, class, &line);
            y += LINE;
        }
        y + 4
    }

    /// Marks the findings, lists them below the lanes, and returns the picture's height.
    fn findings(&mut self, report: &Report) -> usize {
        let (steps, selection, Layout { columns, lanes, routes, .. }) = (self.steps, self.selection, self.layout);
        let mut y = lanes.end + 12;
        let mut badges: BTreeMap<Cell, usize> = BTreeMap::new();
        for (number, (finding, marked)) in (1..).zip(report.findings().iter().zip(&selection.marks)) {
            let colour = if finding.severity() == Severity::Error { ERROR } else { WARNING };
            for cell in marked.iter().filter_map(|&at| Cell::of(steps, selection, at)) {
                let earlier = badges.entry(cell).or_default();
                if *earlier == 0 {
                    self.rectangle(cell, &format!("fill=\"none\" stroke=\"{colour}\" stroke-width=\"2\""));
                }
                let (x, y) = (columns.boxes[cell.column].end - 18 * *earlier, lanes.boxes[cell.lane].start - 2);
                self.badge(x, y, colour, number);
                *earlier += 1;
            }
            self.badge(MARGIN + 8, y - 4, colour, number);
            y = self.paragraph(MARGIN + 24, y, "", &format!("{}: {}", finding.kind(), finding.message()));
        }
        let more = report.findings().len() - selection.marks.len();
        if report.findings().is_empty() {
            y = self.paragraph(MARGIN, y, "faint", "No findings.");
        } else if more > 0 {
            y = self.paragraph(MARGIN, y, "faint", &format!("\u{2026} and {}", counted(more, "more finding")));
        }
        if !selection.cycles.is_empty() {
            let mut key =
                "In a cycle, a bold arrow leads from a stuck operation to one that it holds up, and a dashed \
                           arrow is the signal that this one would give."
                    .to_owned();
            let drawn = routes.arrows.iter().filter(|arrow| arrow.cycle.is_some()).count();
            let all: usize = selection.cycles.iter().map(Vec::len).sum();
            if drawn < all {
                key += &format!(" Showing {drawn} of {all} such signals.");
            }
            y = self.paragraph(MARGIN, y, "faint", &key);
        }
        y - 6
    }
}
