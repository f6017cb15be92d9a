//! Finds the workgroup variables, *tiles* for short, that are live across a call. The others need not be saved.
//!
//! Most tiles are filled again before they are read, but a piece at a time:
//!
//! ```wgsl
//! loop {
//!     tile[lane] = cells[first + lane];       // each lane has overwritten one element
//!     workgroupBarrier();                     // now all are overwritten, for every lane
//!     cells[first + lane] = tile[63u - lane];
//!     core_barrier();                         // what the tile holds is stale, and may be lost
//! }
//! ```
//!
//! To see that, the kernel is run by abstract interpretation, for all lanes of one workgroup at once. In each lane an
//! integer or a boolean is either known, because it comes from local ids and constants, or unknown. A lane goes both
//! ways at an unknown condition, and where the ways join it keeps only what holds on both. A loop is unrolled while
//! its conditions are known and it makes no call. The rest of its trips are covered by a fixed point.
//!
//! A call makes every element stale that may have been written. A store at a known index makes one fresh: for the
//! storing lane at once, and for all lanes at the next `workgroupBarrier`. A tile is live if a read may find a stale
//! element. An index that is unknown or out of range may mean any element of the tile, and overwrites none for sure.

mod arithmetic;
mod budget;
mod expressions;
mod layout;
mod memory;
mod state;
mod tile;
mod value;
mod walk;

use std::collections::HashSet;

use naga::{AddressSpace, GlobalVariable, Handle};

use self::budget::Budget;
use self::layout::Layout;
use self::walk::Walk;
use super::calls::Calls;
use super::link::Linked;
use super::uniformity::Uniformity;

type Globals = HashSet<Handle<GlobalVariable>>;

/// A larger workgroup or tile is beyond any GPU, and is not examined.
const MOST_LANES: u32 = 1024;
const MOST_ELEMENTS: u32 = 1 << 16;

/// How many trips of a loop each pass unrolls. Any pass is sound, and most tiles are settled by a cheap one.
const UNROLLED_TRIPS: [u32; 5] = [0, 8, 64, 512, 4096];

/// What all passes share.
struct Kernel<'a> {
    linked: &'a Linked,
    calls: &'a Calls,
    layout: Layout<'a>,
    lanes: usize,
    /// A barrier of WGSL that one lane reaches is reached by all.
    barriers_are_uniform: bool,
    lanes_return_early: bool,
    budget: Budget,
}

/// The user's workgroup variables in which a value from before a call may be read after it.
pub(super) fn live_workgroup_variables(
    linked: &Linked,
    calls: &Calls,
    uniformity: &Uniformity,
) -> HashSet<Handle<GlobalVariable>> {
    let tiles = linked.used_globals().filter(|(_, global, _)| global.space == AddressSpace::WorkGroup);
    let mut live: Globals = tiles.map(|(handle, ..)| handle).collect();
    if live.is_empty() || !calls.extent(&linked.entry().body).synchronises {
        return Globals::new();
    }
    let lanes = linked.module.entry_points[0].workgroup_size.into_iter().fold(1, u32::saturating_mul);
    if !(1..=MOST_LANES).contains(&lanes) {
        return live;
    }
    let kernel = Kernel {
        linked,
        calls,
        layout: Layout::new(&linked.module),
        lanes: lanes as usize,
        barriers_are_uniform: uniformity.warnings.is_empty(),
        lanes_return_early: uniformity.lanes_return_early,
        budget: Budget::new(),
    };

    for unrolled_trips in UNROLLED_TRIPS {
        let fits = |tile: &Handle<GlobalVariable>| {
            kernel.layout.elements(linked.module.global_variables[*tile].ty) <= MOST_ELEMENTS
        };
        let mut walk = Walk::new(&kernel, live.iter().copied().filter(fits).collect(), unrolled_trips);
        if walk.entry_point().is_ok() {
            live.retain(|tile| !walk.unrefuted.contains(tile));
        }
        if live.is_empty() || !walk.cut_a_loop_short {
            break;
        }
    }
    live
}
