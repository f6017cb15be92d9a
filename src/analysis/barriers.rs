//! Members of a barrier that do not agree.

use crate::ir::{Meeting, Model, OpId};
use crate::report::{Finding, FindingKind};

pub(super) fn meeting(model: &Model, at: OpId) -> &Meeting {
    model[at].action().meeting().expect("all members of a barrier that opens stand at it")
}

/// If two arrivals that meet differ, what words the finding.
pub(super) fn mismatch(model: &Model, a: OpId, b: OpId) -> Option<impl FnOnce() -> Finding> {
    let [here, there] = [a, b].map(|at| meeting(model, at));
    ((here.data, &here.name) != (there.data, &there.name)).then_some(move || describe(model, a, b))
}

fn describe(model: &Model, a: OpId, b: OpId) -> Finding {
    let meetings = [a, b].map(|at| meeting(model, at));
    let [here, there] = meetings.map(|meeting| model.declarations.describe_barrier(meeting));
    let (difference, help) = match model.declarations.groups.pipe(meetings[0].group) {
        Some(_) => {
            ("tiles", "calls on a pipe meet by count: both cores must exchange the same tiles in the same order")
        }
        None => (
            if meetings[0].data == meetings[1].data { "names" } else { "data" },
            "barriers meet by count, not by name: make all members pass the same ones in the same order",
        ),
    };
    let message =
        format!("{} at {here} meets {} at {there}: the {difference} must agree", model.actor(a), model.actor(b));
    Finding::new(FindingKind::BarrierMismatch, message)
        .at(model.site(a), format!("{} arrives here", model.actor(a)))
        .at(model.site(b), format!("{} arrives here", model.actor(b)))
        .with_help(help)
}
