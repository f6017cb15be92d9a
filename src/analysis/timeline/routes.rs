//! Gives every arrow a way of its own between the boxes, as a channel router does for wires.
//!
//! *Gutter* n is the space left of column n, and *channel* n the space above lane n. Both are divided into *tracks*.
//! An arrow leaves its box to the right, follows a gutter up or down, and then a channel to the near edge of its
//! target. Two arrows share a track only where their stretches of it are apart, so they may cross but never merge.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::selection::Selection;
use super::steps::Steps;
use crate::ir::OpId;

/// The place of a box.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell {
    pub lane: usize,
    pub column: usize,
}

impl Cell {
    /// `None` if the operation is not in the picture.
    pub(super) fn of(steps: &Steps, selection: &Selection, at: OpId) -> Option<Self> {
        let lane = selection.threads.binary_search(&at.thread).ok()?;
        Some(Self { lane, column: selection.steps.binary_search(&steps.step(at)).ok()? })
    }
}

pub(super) struct Arrow {
    pub from: Cell,
    pub to: Cell,
    /// For a signal that is never given, which of the selected cycles it is part of.
    pub cycle: Option<usize>,
    /// In the gutter right of `from`.
    pub gutter_track: usize,
    pub channel: usize,
    pub channel_track: usize,
}

/// A barrier that opened.
pub(super) struct Bar {
    pub column: usize,
    /// Ascending.
    pub lanes: Vec<usize>,
    /// Where other lanes lie between its own, it passes them in the gutter on its left.
    pub gutter_track: Option<usize>,
}

/// The stretches that are taken on each track of a gutter or a channel.
#[derive(Clone, Default)]
pub(super) struct Tracks(Vec<Vec<RangeInclusive<usize>>>);

impl Tracks {
    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    fn take(&mut self, from: usize, to: usize) -> usize {
        let (low, high) = (from.min(to), from.max(to));
        let is_apart = |taken: &RangeInclusive<usize>| *taken.end() < low || high < *taken.start();
        let track = self.0.iter().position(|track| track.iter().all(is_apart)).unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(track + 1), Vec::new());
        self.0[track].push(low..=high);
        track
    }
}

pub(super) struct Routes {
    pub arrows: Vec<Arrow>,
    pub bars: Vec<Bar>,
    pub gutters: Vec<Tracks>,
    pub channels: Vec<Tracks>,
}

impl Routes {
    pub(super) fn plan(steps: &Steps, selection: &Selection, shown: &[(OpId, Cell)]) -> Self {
        let mut routes = Self {
            arrows: Vec::new(),
            bars: Vec::new(),
            gutters: vec![Tracks::default(); selection.steps.len() + 1],
            channels: vec![Tracks::default(); selection.threads.len() + 1],
        };
        let cell = |at| Cell::of(steps, selection, at);
        let mut arrows = Vec::new();
        let mut barriers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &(at, to) in shown {
            if let Some(signal) = steps.signal(at) {
                arrows.extend(cell(signal).map(|from| (from, to, None)));
            } else if let Some(last_arrival) = steps.released_by(at) {
                barriers.entry((to.column, last_arrival)).or_default().push(to.lane);
            }
        }
        for (cycle, links) in selection.cycles.iter().enumerate() {
            arrows.extend(links.iter().filter_map(|link| Some((cell(link.provider)?, cell(link.wait)?, Some(cycle)))));
        }
        // Short arrows get the inner tracks, and so need not cross the long ones to reach them.
        arrows.sort_by_key(|(from, to, _)| from.lane.abs_diff(to.lane));
        arrows.into_iter().for_each(|(from, to, cycle)| routes.add_arrow(from, to, cycle));
        for ((column, _), lanes) in barriers {
            let (top, bottom) = (lanes[0], lanes[lanes.len() - 1]);
            let passes_others = bottom - top >= lanes.len();
            let gutter_track = passes_others.then(|| routes.gutters[column].take(2 * top + 1, 2 * bottom + 1));
            routes.bars.push(Bar { column, lanes, gutter_track });
        }
        routes
    }

    /// Along a track, gutter or channel n is at 2n, and column or lane n at 2n + 1.
    fn add_arrow(&mut self, from: Cell, to: Cell, cycle: Option<usize>) {
        let (gutter, channel) = (from.column + 1, if from.lane > to.lane { to.lane + 1 } else { to.lane });
        let gutter_track = self.gutters[gutter].take(2 * from.lane + 1, 2 * channel);
        let channel_track = self.channels[channel].take(2 * gutter, 2 * to.column + 1);
        self.arrows.push(Arrow { from, to, cycle, gutter_track, channel, channel_track });
    }
}
