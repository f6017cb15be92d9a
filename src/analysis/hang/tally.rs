//! Counts the records and the waits of the notifies at which threads hang.

use foldhash::HashMap;

use crate::analysis::Progress;
use crate::ir::{Declarations, NotifyId, PerThread, Signal};
use crate::source::Origin;
use crate::wording::counted;

/// The operations that count.
#[derive(Clone, Copy)]
pub(crate) enum Counted {
    All,
    /// For streams, which do not keep what has run. Each wait that has run took a record, so the difference holds.
    Left,
}

/// The counts of one notify.
pub(crate) struct Tally {
    pub waits: u64,
    pub records: u64,
    /// ``notify 0 of `a` has 3 waits but 2 records``.
    pub text: String,
}

impl Tally {
    /// A tally for each of `notifies`, which have different owners.
    pub(crate) fn of_each(
        notifies: &[NotifyId],
        declarations: &Declarations,
        threads: &PerThread<Progress>,
        counted: Counted,
    ) -> HashMap<NotifyId, Self> {
        let slots = notifies.iter().enumerate();
        let slots: HashMap<_, _> =
            slots.flat_map(|(slot, &notify)| alike(declarations, notify).map(move |one| (one, slot))).collect();
        let slot_of = |signal| match signal {
            Some(Signal::Notify(notify)) => slots.get(&notify).copied(),
            Some(Signal::Arrival(_) | Signal::Link(_) | Signal::Counter(_)) | None => None,
        };
        let mut counts = vec![(0, 0); notifies.len()];
        for &Progress { done, left } in threads {
            let done = if let Counted::All = counted { done } else { &[] };
            for action in done.iter().chain(left).map(|operation| operation.action()) {
                if let Some(slot) = slot_of(action.awaits()) {
                    counts[slot].0 += 1;
                }
                if let Some(slot) = slot_of(action.signals()) {
                    counts[slot].1 += 1;
                }
            }
        }
        let tally = |(&notify, (waits, records))| {
            (notify, Self { waits, records, text: describe(declarations, notify, waits, records, counted) })
        };
        notifies.iter().zip(counts).map(tally).collect()
    }

    pub(super) fn differs(&self) -> bool {
        self.waits != self.records
    }
}

/// The notifies that are one thing to the user, as the slots of a FIFO are.
fn alike(declarations: &Declarations, notify: NotifyId) -> impl Iterator<Item = NotifyId> {
    let meaning = declarations.terms.meaning(notify);
    let indices = match meaning {
        Some(_) => 0..declarations.threads[notify.owner].notifies,
        None => notify.index..notify.index + 1,
    };
    indices
        .map(move |index| NotifyId { index, ..notify })
        .filter(move |&one| declarations.terms.meaning(one) == meaning)
}

fn describe(declarations: &Declarations, notify: NotifyId, waits: u64, records: u64, scope: Counted) -> String {
    let owner = declarations.actor(notify.owner, Origin::Unknown);
    let (what, joint) = (declarations.describe_notify(notify), if waits == records { "and" } else { "but" });
    if !declarations.terms.shows_notifies() {
        let [waits, records] = [waits, records].map(|count| counted(count, "time"));
        return format!("{owner} waits {waits} for {what}, {joint} that is provided {records}");
    }
    let left = if let Counted::Left = scope { " still to run" } else { "" };
    format!("{what} of {owner} has {} {joint} {}{left}", counted(waits, "wait"), counted(records, "record"))
}
