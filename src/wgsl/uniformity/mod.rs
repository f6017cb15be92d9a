//! Finds what only some lanes of a workgroup would reach: a call is refused, and a barrier of WGSL gets a warning.
//!
//! naga's own analysis calls every loop counter non-uniform, so this one follows values through
//! variables, pointers and calls, in order, and loops to a fixed point.
//!
//! A lane that returns from the entry point takes no further part. From there on "all lanes" means those that
//! remain, which is enough for a call. WGSL's barriers need every lane.

mod findings;
mod flow;
mod frame;
mod inputs;
mod leaves;
mod meetings;
mod taint;
mod together;
mod values;
mod variables;
mod varying;
mod walk;

pub(super) use self::together::Together;
pub(super) use self::varying::Varying;
use self::walk::Loads;
use super::calls::Calls;
use super::link::Linked;
use crate::report::{Finding, Result};

/// What the analysis says of a kernel that it accepts.
#[derive(Default)]
pub(super) struct Uniformity {
    /// Some lanes of a workgroup may have returned when others make a call.
    pub lanes_return_early: bool,
    /// Some may come to another call than the rest, if only by a race.
    pub lanes_may_part: bool,
    pub varying: Varying,
    pub together: Together,
    pub warnings: Vec<Finding>,
}

pub(super) fn verify(linked: &Linked, calls: &Calls) -> Result<Uniformity> {
    // A single lane has no other to differ from.
    if linked.module.entry_points[0].workgroup_size == [1; 3] {
        return Ok(Uniformity { together: Together::of_one_lane(), ..Uniformity::default() });
    }
    let (meetings, _) = walk::entry_point(linked, calls, Loads::Agree)?;
    if let Some(refusal) = meetings.calls().find_map(|call| findings::of(linked, call)) {
        return Err(refusal.into());
    }
    // The runtime leaves work out only where no race could make the lanes disagree.
    let (lanes_may_part, varying) =
        match meetings.calls().next().map(|_| walk::entry_point(linked, calls, Loads::MayRace)) {
            None => Default::default(),
            Some(Ok((meetings, varying))) => {
                (meetings.calls().any(|call| call.some_returned || call.fault.is_some()), varying)
            }
            Some(Err(_)) => (true, Varying::default()),
        };
    let lanes_return_early = meetings.calls().any(|call| call.some_returned);
    let warnings = meetings.barriers().filter_map(|barrier| findings::of(linked, barrier)).collect();
    Ok(Uniformity { lanes_return_early, lanes_may_part, varying, together: meetings.together, warnings })
}
