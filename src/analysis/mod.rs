//! What can be said of a program with no device: time, hangs, order, races, and the picture of them.

mod accesses;
mod clock;
mod conflicts;
mod hang;
mod notifies;
mod order;
mod provenance;
mod standstill;
mod timeline;
mod walk;

pub(crate) use clock::{Alarm, Clock};
pub(crate) use hang::{Need, NeedKind, Snapshot, Standing, ThreadView};
pub(crate) use notifies::{lost_operation, lost_record, unpaired_record};
pub(crate) use provenance::{Provenance, Term};
pub(crate) use standstill::{Progress, Standstill};
pub(crate) use timeline::Trace;
pub(crate) use walk::{Event, walk};
