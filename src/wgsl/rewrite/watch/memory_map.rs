//! Shares out the detector's part of the state binding, and the bits of its tokens.

use std::ops::Range;

use super::survey::{Region, Survey, WatchedSite, gap};
use crate::report::Finding;
use crate::wgsl::layout::{HIT_WORDS, MOST_HITS};
use crate::wording::byte_size;

/// For the shadows of workgroup memory, of which each workgroup of a wave has one.
const TILE_BUDGET: u64 = 4 << 20;
/// Beyond this, two pairs of sites may share a bit, and only one be listed.
const MOST_LISTED_WORDS: u64 = 1 << 20;
const LEAST_LOG_WORDS: u64 = 4 << 20;
/// Enough for a core to read and to write every cell, several times over.
const LOG_WORDS_FOR_A_CELL: u64 = 16;
/// After the log, for the entries that do not fit.
const SPARE_WORDS: u64 = 5;
/// The first words of a tile, in which lanes compare the arguments of a call.
pub(super) const ARGUMENT_WORDS: u32 = 2;
const MOST_ROUND_BITS: u32 = 8;
/// Rounds give way so that intervals have this many bits.
const INTERVAL_BITS: u32 = 16;

/// Where the shadow of a region starts, and its words for each cell. In a tile for workgroup memory.
#[derive(Clone, Copy)]
pub(super) struct Shadow {
    pub start: u32,
    pub stride: u32,
}

/// What the memory must be shared out for.
pub(super) struct Demand {
    pub cores: u32,
    pub lanes: u32,
    pub most_in_a_wave: u32,
    pub uses_notifies: bool,
    /// The words of the state that are free.
    pub room: Range<u64>,
}

/// All ranges are words of the state.
#[derive(Default)]
pub(crate) struct MemoryMap {
    pub hit_list: Range<u32>,
    /// A bit for each pair of sites that has been listed.
    pub listed: Range<u32>,
    pub tiles: Range<u32>,
    pub shadows: Range<u32>,
    /// Empty unless the kernel uses notifies.
    pub log: Range<u32>,
    pub end: u32,
    pub wave: u32,
    /// After this many rounds the shadows must be wiped.
    pub round_tags: u32,
    pub(super) site_bits: u32,
    pub(super) lane_bits: u32,
    core_bits: u32,
    tile_words: u32,
    sites: u32,
    /// The sites whose counts the lanes compare, in the words after the arguments.
    barriers: Vec<usize>,
    has_storage_barriers: bool,
    /// By region. `None` for one that cannot be watched.
    pub(super) of_region: Vec<Option<Shadow>>,
}

fn bits_for(count: u32) -> u32 {
    count.next_power_of_two().trailing_zeros()
}

impl MemoryMap {
    /// Also returns what has to be left out. If not even the list of hits fits, `end` is past the room.
    pub(super) fn new(survey: &Survey, demand: &Demand) -> (Self, Vec<Finding>) {
        let mut map = Self {
            end: demand.room.start as u32,
            lane_bits: bits_for(demand.lanes),
            core_bits: bits_for(demand.cores),
            sites: survey.sites.len() as u32,
            has_storage_barriers: survey.has_storage_barriers,
            of_region: vec![None; survey.regions.len()],
            ..Self::default()
        };
        let most_site_bits = 31u32.saturating_sub(map.core_bits + map.lane_bits);
        let site_bits = |region: &Region| bits_for(region.sites.len() as u32 + 1);
        map.site_bits = survey.regions.iter().map(site_bits).filter(|&bits| bits <= most_site_bits).max().unwrap_or(0);
        let for_intervals = if survey.has_storage_barriers { INTERVAL_BITS.max(map.core_bits) } else { map.core_bits };
        map.round_tags = 1 << 31u32.saturating_sub(for_intervals + map.lane_bits + map.site_bits).min(MOST_ROUND_BITS);

        map.hit_list = map.take((MOST_HITS * HIT_WORDS).into());
        map.listed = map.take(((u64::from(map.sites) * 2) << map.site_bits).div_ceil(32).clamp(1, MOST_LISTED_WORDS));
        let mut gaps = Vec::new();
        let mut leave_out = |region: &Region, cause: String| {
            gaps.push(gap(format!("races in `{}` were not looked for: {cause}", region.name), region.place.clone()));
        };
        // The small ones first, so that one large buffer does not crowd them out.
        let mut regions: Vec<_> = survey.regions.iter().enumerate().collect();
        regions.sort_by_key(|(_, region)| region.cells);
        regions.retain(|(_, region)| {
            let fits = site_bits(region) <= most_site_bits;
            if !fits {
                let (sites, cores, lanes) = (region.sites.len(), demand.cores, demand.lanes);
                leave_out(
                    region,
                    format!(
                        "{sites} accesses in the source, by {cores} cores of {lanes} lanes, are too many to tell apart"
                    ),
                );
            }
            fits
        });
        let (in_workgroup, in_storage): (Vec<_>, Vec<_>) =
            regions.into_iter().partition(|(_, region)| region.in_workgroup);
        map.place_meetings(survey);
        map.place_tiles(&in_workgroup, demand);

        let logs = demand.uses_notifies;
        let least_log = if logs { LEAST_LOG_WORDS.min(map.left(demand) / 4) } else { 0 };
        let (first, mut cells) = (map.end, 0);
        for (index, region) in in_storage {
            let stride = pair_words(region) * (1 + u32::from(survey.has_storage_barriers)) + u32::from(logs);
            let (needed, left) = (region.cells * u64::from(stride), map.left(demand).saturating_sub(least_log));
            if needed > left {
                let (needed, left) = (byte_size(needed * 4), byte_size(left * 4));
                leave_out(
                    region,
                    format!(
                        "watching it takes {needed}, but the adapter can bind only {left} more; check a smaller buffer"
                    ),
                );
                continue;
            }
            map.of_region[index] = Some(Shadow { start: map.take(needed).start, stride });
            cells += region.cells;
        }
        map.shadows = first..map.end;
        if logs {
            let wanted = (cells * LOG_WORDS_FOR_A_CELL + u64::from(demand.cores) * 10).max(LEAST_LOG_WORDS);
            map.log = map.take(wanted.min(map.left(demand).saturating_sub(SPARE_WORDS)).max(SPARE_WORDS));
            map.take(SPARE_WORDS);
        }
        (map, gaps)
    }

    fn place_meetings(&mut self, survey: &Survey) {
        for (index, site) in survey.sites.iter().enumerate() {
            if let WatchedSite::Meeting(meeting) = site {
                self.barriers.extend((!meeting.is_call).then_some(index));
                self.tile_words = ARGUMENT_WORDS + self.barriers.len() as u32;
            }
        }
    }

    fn place_tiles(&mut self, regions: &[(usize, &Region)], demand: &Demand) {
        for &(index, region) in regions {
            self.of_region[index] = Some(Shadow { start: self.tile_words, stride: pair_words(region) });
            self.tile_words += region.cells as u32 * pair_words(region);
        }
        let affordable = TILE_BUDGET.min(self.left(demand) / 4).checked_div(self.tile_words.into()).unwrap_or(u64::MAX);
        self.wave = affordable.min(demand.cores.min(demand.most_in_a_wave).into()).max(1) as u32;
        self.tiles = self.take(u64::from(self.wave) * u64::from(self.tile_words));
    }

    fn left(&self, demand: &Demand) -> u64 {
        demand.room.end.saturating_sub(self.end.into())
    }

    fn take(&mut self, words: u64) -> Range<u32> {
        let start = self.end;
        self.end += words as u32;
        start..self.end
    }

    /// The declarations that `watch.wgsl` needs.
    pub(crate) fn declarations(&self) -> String {
        let numbers = [
            ("SITES", self.sites.max(1)),
            ("SITE_BITS", self.site_bits),
            ("LANE_BITS", self.lane_bits),
            ("CORE_BITS", self.core_bits),
            ("ROUND_TAGS", self.round_tags.max(1)),
            ("HIT_LIST", self.hit_list.start),
            ("LISTED", self.listed.start),
            ("LISTED_WORDS", self.listed.len().max(1) as u32),
            ("TILES", self.tiles.start),
            ("TILE_WORDS", self.tile_words),
            ("LOG", self.log.start),
            ("LOG_WORDS", self.log.len() as u32),
        ];
        let numbers = numbers.map(|(name, value)| format!("const CORESYNC_{name} = {value}u;\n")).concat();
        // Written out, because an index that is not constant doubles the time that lavapipe takes to compile.
        let pick = |site| {
            let hit = format!("coresync_hits[{site}]");
            format!("next = select(next, vec3({site}u, {hit}), ({hit}.y != 0u) & (first <= {site}u));\n")
        };
        let compare = |(word, site)| format!("coresync_compare({site}u, {word}u, coresync_hits[{site}].x);\n");
        format!(
            "{numbers}const CORESYNC_HAS_STORAGE_BARRIERS = {};
            fn coresync_next_hit(first: u32) -> vec3u {{ var next = vec3(0u); {} return next; }}
            fn coresync_compare_barriers() {{ {} }}\n",
            self.has_storage_barriers,
            (0..self.sites).rev().map(pick).collect::<String>(),
            (ARGUMENT_WORDS..).zip(&self.barriers).map(compare).collect::<String>(),
        )
    }
}

/// The words of one detector for each cell.
fn pair_words(region: &Region) -> u32 {
    if region.has_atomics { 4 } else { 2 }
}
