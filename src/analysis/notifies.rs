//! The wording of findings about records.

use crate::ir::{Action, Declarations, Operation};
use crate::report::{Finding, FindingKind, Site};
use crate::source::Origin;

/// The finding for `record`, which `thread` has at `position`; `None` if it is no record.
pub(crate) fn lost_operation(
    declarations: &Declarations,
    (thread, position): (usize, usize),
    record: &Operation,
    certain: bool,
) -> Option<Finding> {
    let Action::Record { thread: owner, index } = record.action else {
        return None;
    };
    let site = Site { place: declarations.place(record.origin), event: Some((thread, position)) };
    let notify = declarations.describe_notify(owner as usize, index);
    let owner = declarations.actor(owner as usize, Origin::Unknown);
    Some(lost_record(&declarations.actor(thread, record.origin), &notify, &owner, site, certain))
}

/// `certain` where the record did meet a set notify, rather than may in some schedule.
pub(crate) fn lost_record(recorder: &str, notify: &str, owner: &str, site: Site, certain: bool) -> Finding {
    let message = if certain {
        format!("{recorder} recorded {notify} of {owner} while it was still set, so the record was lost")
    } else {
        format!(
            "{recorder} can record {notify} of {owner} while it is still set: nothing orders this record \
             after a wait that takes the one before it"
        )
    };
    Finding::new(FindingKind::LostRecord, message)
        .at(site, if certain { "this record was lost" } else { "this record can be lost" })
        .with_help(
            "a notify is one bit: wait for a credit from its owner before recording it again, or use another index",
        )
}

pub(crate) fn unpaired_record(recorder: &str, notify: &str, owner: &str, site: Site) -> Finding {
    let message = format!("{recorder} recorded {notify} of {owner}, but no wait took it");
    Finding::new(FindingKind::UnpairedRecord, message)
        .at(site, "this record is left over")
        .with_help("add the missing wait or remove the record; left set, it would release a later wait too early")
}
