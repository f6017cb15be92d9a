//! Findings about a schedule speak of ranks, thread blocks, steps and messages, not of the notifies behind them.

use super::Algorithm;
use crate::ir::{NotifyId, PerThread, Phrases, Terms, WaitPhrases};
use crate::source::Origin;

const PHRASES: Phrases = Phrases {
    noun: "tb",
    operation: "step",
    wait: WaitPhrases {
        preposition: "for",
        without: "without providing it",
        without_again: "without providing it",
        never: "will never provide it",
        unmet_help: "pair every send with a receive on the same peers and channel, and every dependency with a `hasdep` step",
        joint: ", held up by",
        did: None,
        would: None,
        cycle_help: "reorder the steps or split the thread block, so that one side receives before it sends",
    },
    no_recorder: "no step provides it",
    left_over: |sender, _, _| format!("{sender} sends a message that is never received"),
    left_over_label: "sent here",
    left_over_help: "add the missing receive on the same peers and channel, or remove the send",
    race_help: "make the later step depend on the earlier one, with `depid`, `deps` and `hasdep`",
    uninitialised_help: "receive or copy into these chunks first; on hardware they hold anything",
    wrong_result_help: "follow the chunk back from here: look for a wrong offset or step type, or a step too many or too few",
};

/// What a wait for a notify is for. A check makes thousands, and words only those that a finding names.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Room {
        to: u32,
        channel: u32,
    },
    Message {
        from: u32,
        channel: u32,
    },
    Step {
        block: u32,
        position: u32,
    },
    /// A dependency that no step provides.
    NoStep {
        block: u32,
        number: u32,
    },
}

pub(super) struct ScheduleTerms {
    /// Where each step starts in the file, sorted, and its position in its thread block.
    steps: Vec<(u32, u32)>,
    notify_meanings: PerThread<Vec<Meaning>>,
}

fn start_of(origin: Origin) -> Option<u32> {
    if let Origin::Text { start, .. } = origin { Some(start) } else { None }
}

impl ScheduleTerms {
    pub(super) fn new(schedule: &Algorithm, notify_meanings: PerThread<Vec<Meaning>>) -> Self {
        let steps = schedule.blocks().flat_map(|block| &block.steps);
        let mut steps: Vec<_> = steps.filter_map(|step| Some((start_of(step.origin)?, step.position))).collect();
        steps.sort_unstable();
        Self { steps, notify_meanings }
    }
}

impl Terms for ScheduleTerms {
    fn phrases(&self) -> &'static Phrases {
        &PHRASES
    }

    fn actor(&self, name: &str, origin: Origin) -> String {
        self.number(origin).map_or_else(|| name.to_owned(), |number| format!("{name} step {number}"))
    }

    fn number(&self, origin: Origin) -> Option<u32> {
        let index = self.steps.binary_search_by_key(&start_of(origin)?, |&(start, _)| start).ok()?;
        Some(self.steps[index].1)
    }

    fn shows_notifies(&self) -> bool {
        false
    }

    fn meaning(&self, notify: NotifyId) -> Option<String> {
        Some(match self.notify_meanings[notify.owner][notify.index as usize] {
            Meaning::Room { to, channel } => format!("room in the full FIFO to rank {to} on channel {channel}"),
            Meaning::Message { from, channel } => format!("a message from rank {from} on channel {channel}"),
            Meaning::Step { block, position } => format!("tb {block} to finish step {position}"),
            Meaning::NoStep { block, number } => {
                format!("tb {block} to finish a `hasdep` step with number {number} or higher")
            }
        })
    }
}
