//! What can be said of a program with no device: time, hangs, order, races, and the picture of them.

// A new action must not pass the lints until every match has said what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod barriers;
mod clock;
mod counters;
mod explore;
mod hang;
mod notifies;
mod order;
mod provenance;
mod races;
mod search;
mod standstill;
mod state;
mod timeline;
mod trace;
mod walk;

pub(crate) use clock::{Clock, Ending, Stall};
pub(crate) use counters::{Waiters, overflow};
pub(crate) use explore::{Walked, walk, walk_in_order};
pub(crate) use hang::{Need, Snapshot, Standing, ThreadView};
pub(crate) use notifies::{lost_operation, lost_record, unpaired_record};
pub(crate) use provenance::{Exhausted, Piece, Provenance, Term};
pub(crate) use standstill::{Progress, Standstill};
pub(crate) use timeline::{draw_timeline, trace_events};
pub(crate) use trace::{Touch, Trace};
pub(crate) use walk::Event;
