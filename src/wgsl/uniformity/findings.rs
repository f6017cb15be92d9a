//! Words the refusals and the warnings.
//!
//! Every help moves the call or the barrier to where all lanes come, so that following one never leads back to it.

use super::flow::{Divergence, Split};
use super::meetings::{Fault, Meeting};
use crate::report::{Finding, FindingKind};
use crate::wgsl::link::{Linked, place};

/// No way out once lanes have returned, since `workgroupUniformLoad` needs them all.
const SHARE: &str = "have one lane store it in a `var<workgroup>`, and let all read that with `workgroupUniformLoad`";

/// The error of a call or the warning of a barrier, if it has a fault.
pub(super) fn of(linked: &Linked, meeting: &Meeting) -> Option<Finding> {
    let (name, at) = (meeting.name, |span| place(&linked.source, span));
    let kind = if meeting.is_call { FindingKind::Invalid } else { FindingKind::NonUniformBarrier };
    let here = |message: String| Finding::new(kind, message).at(at(meeting.span), "called here");
    Some(match meeting.fault? {
        Fault::Partial(Divergence { cause, split, span }) => {
            let (problem, label) = how_lanes_part(name, split);
            let rule = if meeting.is_call { "a call" } else { "in WGSL a barrier" };
            let finding = here(format!("{problem}, but {rule} needs all lanes of the workgroup"))
                .at(at(span), label)
                .at(at(cause.span), cause.what)
                .with_help(how_to_gather(meeting, split));
            match (meeting.is_call, split) {
                (true, Split::HelperReturn) => finding.note("lanes may return early only from the entry point"),
                (true, _) => finding,
                (false, _) => finding.note("it may hang or give wrong results, and a browser refuses the shader"),
            }
        }
        Fault::Operand(cause) if meeting.is_call => {
            let help = "give all lanes the same value: compute it from `core_id()`, constants and loop counters";
            here(format!("an argument of `{name}` depends on the lane, but the call acts once for the workgroup"))
                .at(at(cause.span), cause.what)
                .with_help(if meeting.some_returned { help.to_owned() } else { format!("{help}, or {SHARE}") })
        }
        Fault::Operand(cause) => {
            here(format!("the pointer of `{name}` depends on the lane, but WGSL needs the same one in all lanes"))
                .at(at(cause.span), cause.what)
                .with_help("to give each lane its own element, call `workgroupBarrier()` and then read it as usual")
        }
    })
}

/// The start of the message, and the label of the place where they part.
fn how_lanes_part(name: &str, split: Split) -> (String, String) {
    let jump =
        |verb| (format!("some lanes {verb} early and never reach `{name}`"), format!("only some lanes {verb} here"));
    match split {
        Split::Branch | Split::LoopCondition => {
            (format!("reaching `{name}` depends on the lane"), "this condition depends on the lane".to_owned())
        }
        Split::Break => jump("break"),
        Split::Continue => jump("continue"),
        Split::HelperReturn | Split::EntryReturn => jump("return"),
    }
}

fn how_to_gather(meeting: &Meeting, split: Split) -> String {
    let guard = format!("put only the other work under the lane's condition, with `{}` outside it", meeting.name);
    let help = match split {
        Split::Branch if meeting.some_returned => guard,
        Split::Branch => format!("{guard}; to make one decision for the workgroup, {SHARE}"),
        Split::LoopCondition | Split::Break => format!("give all lanes the same number of trips, and {guard}"),
        Split::Continue => format!("take out the `continue`, and {guard}"),
        Split::HelperReturn | Split::EntryReturn => format!("take out the `return`, and {guard}"),
    };
    if meeting.some_returned && !meeting.is_call && split != Split::EntryReturn {
        return format!("{help}; no lane may return before it either");
    }
    help
}
