//! All that is decided about one checked kernel, and how to read what its detector writes.

use std::ops::Range;

use super::cells::Cells;
use super::memory_map::{Demand, MemoryMap};
use super::outline::{Fence, Outline};
use super::survey::{AccessSite, BoundBytes, Survey, WatchedSite};
use crate::report::Finding;
use crate::source::Place;
use crate::wgsl::Builtin;
use crate::wgsl::calls::Calls;
use crate::wgsl::layout::FOREIGN;
use crate::wgsl::link::Linked;

/// The launch that a kernel is to be watched in.
pub(crate) struct Target {
    pub grid: [u32; 3],
    pub bound: Vec<BoundBytes>,
    pub most_in_a_wave: u32,
    /// The words of the state that the detector may have.
    pub room: Range<u64>,
}

pub(crate) struct Plan {
    pub map: MemoryMap,
    /// What is not followed, as `not-explored` findings.
    pub gaps: Vec<Finding>,
    pub(super) survey: Survey,
    pub(super) cells: Cells,
    outline: Outline,
    /// The start of each shadow of storage, in ascending order, and its region.
    in_storage: Vec<(u32, usize)>,
}

impl Plan {
    pub(in crate::wgsl) fn new(linked: &Linked, calls: &Calls, target: &Target) -> Self {
        let cells = Cells::new(&linked.module);
        let mut survey = Survey::new(linked, calls, &cells, &target.bound);
        let demand = Demand {
            cores: target.grid.into_iter().product(),
            lanes: linked.module.entry_points[0].workgroup_size.into_iter().product(),
            most_in_a_wave: target.most_in_a_wave,
            uses_notifies: [Builtin::Record, Builtin::Wait].iter().any(|call| linked.function(call.name()).is_some()),
            room: target.room.clone(),
        };
        let (map, mut gaps) = MemoryMap::new(&survey, &demand);
        gaps.append(&mut survey.gaps);
        let storage = (0..survey.regions.len()).filter(|&region| !survey.regions[region].in_workgroup);
        let mut in_storage: Vec<_> =
            storage.filter_map(|region| Some((map.of_region[region]?.start, region))).collect();
        in_storage.sort_unstable();
        Self { outline: Outline::new(linked, calls, &survey), map, gaps, survey, cells, in_storage }
    }

    pub(crate) fn site(&self, site: usize) -> Option<&WatchedSite> {
        self.survey.sites.get(site)
    }

    pub(crate) fn access_site(&self, site: usize) -> Option<&AccessSite> {
        if let WatchedSite::Access(access) = self.site(site)? { Some(access) } else { None }
    }

    pub(crate) fn has_subgroup_barriers(&self) -> bool {
        self.survey.has_subgroup_barriers
    }

    /// The core and the lane in a token.
    pub(crate) fn invocation(&self, token: u32) -> (u32, u32) {
        let who = (token & !FOREIGN) >> self.map.site_bits;
        (who >> self.map.lane_bits, who % (1 << self.map.lane_bits))
    }

    /// The site in a token that was found in the shadow of the variable that `beside` accesses.
    pub(crate) fn site_beside(&self, beside: &AccessSite, token: u32) -> Option<usize> {
        self.site_in(beside.region, token)
    }

    /// The site in a token for the cell of storage whose shadow is at `address`.
    pub(crate) fn site_at(&self, address: u32, token: u32) -> Option<usize> {
        let index = self.in_storage.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        self.site_in(self.in_storage[index].1, token)
    }

    fn site_in(&self, region: usize, token: u32) -> Option<usize> {
        let number = token % (1 << self.map.site_bits);
        self.survey.regions[region].sites.get(number.checked_sub(1)? as usize).copied()
    }

    /// The cell whose shadow is at `address`, as WGSL would name it.
    pub(crate) fn cell_name(&self, site: &AccessSite, address: u32) -> Option<String> {
        let shadow = self.map.of_region[site.region]?;
        let cell = address.checked_sub(shadow.start)? / shadow.stride;
        Some(site.variable.clone() + &self.cells.path(self.survey.regions[site.region].ty, cell.into()))
    }

    pub(crate) fn has_a_return_before(&self, site: usize) -> bool {
        self.outline.has_a_return_before(site)
    }

    /// A barrier of the kind `wrong` that stands between two sites, where one of the kind `right` is needed.
    pub(crate) fn barrier_between(&self, [a, b]: [usize; 2], wrong: Fence, right: Fence) -> Option<&Place> {
        self.outline.between(a, b, wrong, right).or_else(|| self.outline.between(b, a, wrong, right))
    }
}
