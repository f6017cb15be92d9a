//! What holds at one point of the code, and how the ways through the code part and meet.

use std::rc::Rc;

use super::budget::{Budget, Result};
use super::tile::Tile;
use super::value::Value;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct State {
    /// Whether each lane may be here. The rest is what holds for a lane if it is.
    pub lanes: Rc<[bool]>,
    /// The private variables, and then the result and the locals of each function that is running.
    pub variables: Vec<Value>,
    pub tiles: Vec<Tile>,
}

/// `None` where no lane can be.
pub(super) type Flow = Option<State>;

impl State {
    pub(super) fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let lanes = self.lanes.clone();
        (0..lanes.len()).filter(move |&lane| lanes[lane])
    }

    /// The lanes in which `selector` may pass `test`.
    pub(super) fn only(&self, selector: &Value, test: impl Fn(i64) -> bool, budget: &Budget) -> Result<Flow> {
        budget.spend(selector.size() + self.variables.len() + self.tiles.len())?;
        let may_pass = |lane: usize| selector.in_lane(lane).is_none_or(&test);
        if !matches!(selector, Value::PerLane(_)) {
            return Ok(may_pass(0).then(|| self.clone()));
        }
        let lanes: Rc<[bool]> =
            self.lanes.iter().enumerate().map(|(lane, &is_here)| is_here && may_pass(lane)).collect();
        Ok(lanes.contains(&true).then(|| Self { lanes, ..self.clone() }))
    }

    /// The lanes for which `condition` may hold, and those for which it may not.
    pub(super) fn split(&self, condition: &Value, budget: &Budget) -> Result<(Flow, Flow)> {
        Ok((self.only(condition, |truth| truth != 0, budget)?, self.only(condition, |truth| truth == 0, budget)?))
    }

    pub(super) fn shares_a_lane_with(&self, other: &Self) -> bool {
        self.lanes().any(|lane| other.lanes[lane])
    }

    /// Keeps, for each lane, what holds on all of the ways that it may have come.
    pub(super) fn join(&mut self, other: &Self, budget: &Budget) -> Result {
        let (our_lanes, their_lanes, lanes) = (&self.lanes, &other.lanes, self.lanes.len());
        budget.spend(lanes + self.variables.len() + self.tiles.len())?;
        let join_scalars = |[ours, theirs]: [&Value; 2]| {
            if ours.is_shared_with(theirs) {
                return ours.clone();
            }
            Value::per_lane(lanes, |lane| match (our_lanes[lane], their_lanes[lane]) {
                (_, false) => ours.in_lane(lane),
                (false, true) => theirs.in_lane(lane),
                (true, true) => ours.in_lane(lane).filter(|&number| theirs.in_lane(lane) == Some(number)),
            })
        };
        for (ours, theirs) in self.variables.iter_mut().zip(&other.variables) {
            if !ours.is_shared_with(theirs) {
                budget.spend(lanes * ours.scalars().max(theirs.scalars()))?;
                *ours = Value::zip([ours, theirs], &join_scalars);
            }
        }
        for (ours, theirs) in self.tiles.iter_mut().zip(&other.tiles) {
            if !ours.is_shared_with(theirs) {
                budget.spend(ours.len())?;
                ours.join(our_lanes, theirs, their_lanes);
            }
        }
        self.lanes = our_lanes.iter().zip(their_lanes.iter()).map(|(ours, theirs)| ours | theirs).collect();
        Ok(())
    }
}

/// Adds one more way to those that meet in `all`.
pub(super) fn merge(all: &mut Flow, way: Flow, budget: &Budget) -> Result {
    match (all.as_mut(), way) {
        (Some(state), Some(way)) => state.join(&way, budget)?,
        (None, way) => *all = way,
        (_, None) => {}
    }
    Ok(())
}
