//! What is known of the lanes at one point of the kernel.

use naga::Span;

use super::taint::Cause;
use super::variables::Variables;

/// Why only some lanes are here.
#[derive(Clone, Copy)]
pub(super) struct Divergence {
    pub cause: Cause,
    pub split: Split,
    /// The condition or the jump.
    pub span: Span,
}

/// How the other lanes have left.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Split {
    Branch,
    LoopCondition,
    Break,
    Continue,
    HelperReturn,
    EntryReturn,
}

/// `None` where all lanes are together.
pub(super) type Control = Option<Divergence>;

#[derive(Clone, Default)]
pub(super) struct Lanes {
    pub variables: Variables,
    /// Others may have returned from the entry point.
    pub returned: Control,
}

/// `None` where no lane comes.
pub(super) type Flow = Option<Lanes>;

/// Returns whether that has added anything.
pub(super) fn merge(into: &mut Flow, from: Flow) -> bool {
    let Some(from) = from else { return false };
    let Some(into) = into else {
        *into = Some(from);
        return true;
    };
    let is_first_return = into.returned.is_none() && from.returned.is_some();
    into.returned = into.returned.or(from.returned);
    into.variables.merge(from.variables) || is_first_return
}

/// Notes that the lanes of `flow` go on without some that have returned.
pub(super) fn go_on_without(flow: &mut Flow, returned: Control) {
    if let Some(lanes) = flow {
        lanes.returned = lanes.returned.or(returned);
    }
}

/// Where a kind of jump leads: what its lanes bring, and whether they left others behind.
#[derive(Default)]
pub(super) struct Exit {
    pub flow: Flow,
    pub partial: Control,
}
