//! Sizes the columns and lanes to fit their text and their arrows, so that nothing has to be cut.

use std::ops::Range;

use super::caption::Caption;
use super::routes::{Cell, Routes, Tracks};
use super::selection::Selection;
use super::steps::Steps;
use crate::ir::OpId;
use crate::wording::printable;

pub(super) const MARGIN: usize = 16;
/// Where the first channel starts.
pub(super) const TOP: usize = 66;
/// Of the 11-pixel monospace font, rounded up.
pub(super) const CHARACTER: usize = 7;
pub(super) const ROW: usize = 13;
/// Characters in a row of a box. Only a word of more than `LONGEST_WORD` is broken.
const ROW_WIDTH: usize = 22;
const LONGEST_WORD: usize = 48;
const NARROWEST_BOX: usize = 90;
const PADDING: usize = 8;
/// Between two tracks, and between a box and the nearest.
const TRACK: usize = 8;
const CLEARANCE: usize = 16;
/// Added where steps are left out.
const GAP: usize = 22;

/// In characters. East Asian scripts and emoji take two.
pub(super) fn width(text: &str) -> usize {
    text.chars().map(|c| if matches!(c, '\u{1100}'..='\u{11ff}' | '\u{2e80}'..) { 2 } else { 1 }).sum()
}

/// Breaks a text into rows between its words. A number stays with the word before it.
pub(super) fn wrap(text: &str, most: usize) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        let is_a_number = word.starts_with(|c: char| c.is_ascii_digit());
        let room = if is_a_number { most + 4 } else { most };
        match rows.last_mut() {
            Some(row) if width(row) + width(word) < room || width(row) == 1 && width(word) <= LONGEST_WORD => {
                *row += &format!(" {word}");
            }
            _ => rows.extend(pieces(word, most.max(LONGEST_WORD))),
        }
    }
    rows
}

/// Breaks a word that is too long for any row, and keeps its index whole.
fn pieces(word: &str, most: usize) -> Vec<String> {
    if width(word) <= most {
        return vec![word.to_owned()];
    }
    let (name, index) = word.split_at(word.rfind('[').unwrap_or(word.len()));
    let mut pieces = Vec::new();
    for part in [name, index] {
        let characters: Vec<_> = part.chars().collect();
        let in_a_row = most * characters.len() / width(part).max(1);
        pieces.extend(characters.chunks(in_a_row.max(1)).map(String::from_iter));
    }
    pieces
}

/// An operation's box.
pub(super) struct Card {
    pub at: OpId,
    pub cell: Cell,
    pub caption: Caption,
    /// Each with its class.
    pub rows: Vec<(&'static str, String)>,
}

impl Card {
    fn new(steps: &Steps, at: OpId, cell: Cell) -> Self {
        let caption = Caption::of(steps, at);
        let mut rows = vec![("middle strong", caption.verb.clone())];
        rows.extend(caption.operands.iter().flat_map(|operand| wrap(operand, ROW_WIDTH)).map(|row| ("middle", row)));
        let line = caption.place.as_ref().map(|place| format!("line {}", place.line()));
        let footer: Vec<_> = line.as_deref().into_iter().chain(caption.remark).collect();
        rows.extend((!footer.is_empty()).then(|| ("middle faint", footer.join(" \u{b7} "))));
        Self { at, cell, caption, rows }
    }
}

/// The columns and their gutters, or the lanes and their channels, in pixels.
pub(super) struct Axis {
    pub boxes: Vec<Range<usize>>,
    /// The start of each space before a box, and of the one after the last.
    spaces: Vec<usize>,
    pub end: usize,
}

impl Axis {
    /// Each of `sizes` is that of a box, and of the room to leave before it.
    fn new(start: usize, sizes: &[(usize, usize)], tracks: &[Tracks]) -> Self {
        let mut axis = Self { boxes: Vec::new(), spaces: Vec::new(), end: start };
        for (index, tracks) in tracks.iter().enumerate() {
            axis.spaces.push(axis.end);
            axis.end += match tracks.count() {
                0 => CLEARANCE + TRACK,
                count => 2 * CLEARANCE + (count - 1) * TRACK,
            };
            if let Some(&(size, before)) = sizes.get(index) {
                axis.boxes.push(axis.end + before..axis.end + before + size);
                axis.end += before + size;
            }
        }
        axis
    }

    pub(super) fn middle(&self, index: usize) -> usize {
        self.boxes[index].start.midpoint(self.boxes[index].end)
    }

    pub(super) fn track(&self, space: usize, track: usize) -> usize {
        self.spaces[space] + CLEARANCE + track * TRACK
    }
}

pub(super) struct Layout {
    pub cards: Vec<Card>,
    /// The rows of each lane's name.
    pub names: Vec<Vec<String>>,
    pub routes: Routes,
    pub columns: Axis,
    pub lanes: Axis,
}

impl Layout {
    pub(super) fn new(steps: &Steps, selection: &Selection) -> Self {
        let mut shown = Vec::new();
        for (lane, &thread) in selection.threads.iter().enumerate() {
            for (column, &step) in selection.steps.iter().enumerate() {
                shown.extend(steps.operation_at(thread, step).map(|at| (at, Cell { lane, column })));
            }
        }
        let routes = Routes::plan(steps, selection, &shown);
        let cards: Vec<_> = shown.into_iter().map(|(at, cell)| Card::new(steps, at, cell)).collect();
        let threads = &steps.model.declarations.threads;
        let names: Vec<_> = selection.threads.iter().map(|&thread| wrap(&threads[thread].name, ROW_WIDTH)).collect();

        let gap = |column| if follows_a_gap(&selection.steps, column) { GAP } else { 0 };
        let mut widths: Vec<_> = (0..selection.steps.len()).map(|column| (NARROWEST_BOX, gap(column))).collect();
        let height_of = |rows: usize| rows * ROW + 2 * PADDING;
        let mut heights: Vec<_> = names.iter().map(|rows| (height_of(rows.len()), 0)).collect();
        for Card { cell, rows, .. } in &cards {
            let widest = rows.iter().map(|(_, row)| width(row)).max().unwrap_or(0);
            widths[cell.column].0 = widths[cell.column].0.max(widest * CHARACTER + 2 * PADDING);
            heights[cell.lane].0 = heights[cell.lane].0.max(height_of(rows.len()));
        }
        let left = MARGIN + names.iter().flatten().map(|row| width(row)).max().unwrap_or(0) * CHARACTER;
        let (columns, lanes) = (Axis::new(left, &widths, &routes.gutters), Axis::new(TOP, &heights, &routes.channels));
        Self { cards, names, routes, columns, lanes }
    }
}

/// Whether steps are left out before a column.
pub(super) fn follows_a_gap(steps: &[usize], column: usize) -> bool {
    steps[column] != column.checked_sub(1).map_or(0, |before| steps[before] + 1)
}
