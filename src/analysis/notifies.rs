//! The wording of findings about records.

use crate::ir::{Action, Declarations, Model, OpId, Operation, Phrases, Signal};
use crate::report::{Finding, FindingKind, Site};
use crate::source::Origin;

/// The finding for the record `at`, which is `operation`.
pub(crate) fn lost_operation(declarations: &Declarations, at: OpId, operation: &Operation, certain: bool) -> Finding {
    let Some(Signal::Notify(notify)) = operation.action().signals() else { unreachable!("only a record can be lost") };
    let site = Site { mark: Some(at.into()), ..declarations.site(operation.origin) };
    let (recorder, owner) =
        (declarations.actor(at.thread, operation.origin), declarations.actor(notify.owner, Origin::Unknown));
    let finding = lost_record(&recorder, &declarations.describe_notify(notify), &owner, site, certain);
    match declarations.profile.allow_wait(declarations.threads[at.thread].engine, 0) {
        Ok(_) => finding,
        Err(_) => {
            finding.with_help("a notify is one bit, and this thread may not wait for a credit: use another index")
        }
    }
}

/// `certain` where the record did meet a set notify, rather than may in some interleaving.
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

pub(crate) fn unpaired_record(phrases: &Phrases, recorder: &str, notify: &str, owner: &str, site: Site) -> Finding {
    Finding::new(FindingKind::UnpairedRecord, (phrases.left_over)(recorder, notify, owner))
        .at(site, phrases.left_over_label)
        .with_help(phrases.left_over_help)
}

/// `wait` is the one that took the `earlier` record in this walk, if any has.
pub(super) fn may_be_lost(model: &Model, record: OpId, earlier: OpId, wait: Option<OpId>) -> Finding {
    let line = |at| model.place(at).map(|place| (place.line(), place.file().to_owned()));
    let place = if line(earlier) == line(record) { "on this line too" } else { "here" };
    let mut finding = lost_operation(&model.declarations, record, &model[record], false)
        .at(model.site(earlier), format!("{} recorded it {place}", model.actor(earlier)));
    if waits_between(model, earlier, record) {
        finding = finding.with_help(
            "a notify is one bit, and the wait between these records does not show that the first was taken: it must \
             take a credit that the owner records after its own wait. Or use another index",
        );
    }
    match wait {
        Some(wait) => finding.at(model.site(wait), "this wait may not have taken that one yet"),
        None => finding,
    }
}

/// Whether one thread makes both records, and waits shortly before the second.
fn waits_between(model: &Model, earlier: OpId, record: OpId) -> bool {
    const NEARBY: usize = 1024;
    earlier.thread == record.thread && {
        let between = &model.operations[record.thread][earlier.position as usize..record.position as usize];
        between.iter().rev().take(NEARBY).any(|operation| matches!(operation.action(), Action::Wait { .. }))
    }
}
