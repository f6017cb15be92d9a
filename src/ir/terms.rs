//! The words in which findings speak. A front end whose users never wrote threads and notifies gives its own.

use super::{CoreEngine, CounterIdx, Declarations, Meeting, NotifyId, ThreadIdx};
use crate::source::Origin;

pub(crate) trait Terms: Send + Sync {
    fn phrases(&self) -> &'static Phrases {
        &Phrases::THREADS
    }

    /// A thread, while it is at the operation from `origin`.
    fn actor(&self, name: &str, _origin: Origin) -> String {
        format!("`{name}`")
    }

    /// The number by which the user knows the operation from `origin`, if any.
    fn number(&self, _origin: Origin) -> Option<u32> {
        None
    }

    /// Whether the user wrote the records and waits, so that a finding may count them and advise on them.
    fn shows_notifies(&self) -> bool {
        true
    }

    /// What a notify stands for, where the user did not write it.
    fn meaning(&self, _notify: NotifyId) -> Option<String> {
        None
    }
}

/// The terms of the model itself.
pub(super) struct PlainTerms;

impl Terms for PlainTerms {}

pub(crate) struct Phrases {
    /// What a thread is called.
    pub noun: &'static str,
    /// And each thing that it does.
    pub operation: &'static str,
    /// Of a wait for a notify.
    pub wait: WaitPhrases,
    /// Why a wait hangs that no thread would ever have released.
    pub no_recorder: &'static str,
    /// Says of a recorder, a notify and its owner that the record is left over.
    pub left_over: fn(&str, &str, &str) -> String,
    pub left_over_label: &'static str,
    pub left_over_help: &'static str,
    pub race_help: &'static str,
    pub uninitialised_help: &'static str,
    pub wrong_result_help: &'static str,
}

/// How a hang speaks of one kind of wait, between a waiter `a` and a provider `b`.
pub(crate) struct WaitPhrases {
    /// "`a` waits *for* ..."
    pub preposition: &'static str,
    /// "`b` finished *without recording it*", and the same where `b` did so before.
    pub without: &'static str,
    pub without_again: &'static str,
    /// "`b` *will never arrive*"
    pub never: &'static str,
    pub unmet_help: &'static str,
    /// "`a` waits for notify 0 *from* `b`"
    pub joint: &'static str,
    /// "`b` *last arrived* here" and "`b` would *arrive* here", where the user wrote such an operation.
    pub did: Option<&'static str>,
    pub would: Option<&'static str>,
    pub cycle_help: &'static str,
}

impl Phrases {
    pub(crate) const THREADS: Self = Self {
        noun: "thread",
        operation: "operation",
        wait: WaitPhrases {
            preposition: "for",
            without: "without recording it",
            without_again: "without recording it again",
            never: "will not record it again",
            unmet_help: "every wait needs a record of its own: add the missing record or remove a wait, or correct a thread or an index",
            joint: " from",
            did: Some("last recorded it"),
            would: Some("record"),
            cycle_help: "break the cycle: one of them must make its record ahead of the wait at which it stands",
        },
        no_recorder: "no thread records it",
        left_over: |recorder, notify, owner| format!("{recorder} recorded {notify} of {owner}, but no wait took it"),
        left_over_label: "this record is left over",
        left_over_help: "add the missing wait or remove the record; left set, it would release a later wait too early",
        race_help: "record after the first access and wait before the second, or put a barrier between them",
        uninitialised_help: "give the buffer an initial value or write it first; it reads as zero here, but not on hardware",
        wrong_result_help: "follow the chunk back from here: look for a wrong index, or an operand or an operation too many or too few",
    };
}

impl WaitPhrases {
    pub(crate) const BARRIER: Self = Self {
        preposition: "at",
        without: "without arriving",
        without_again: "without arriving",
        never: "will never arrive",
        unmet_help: "every member must reach the same number of barriers with this group",
        joint: " for",
        did: Some("last arrived"),
        would: Some("arrive"),
        cycle_help: "make the threads reach their barriers and waits in the same order",
    };

    pub(crate) const SENDRECV: Self = Self {
        without: "without answering",
        without_again: "without answering again",
        never: "will never answer",
        unmet_help: "both cores must call `sendrecv` equally often on each pipe, each with the other as both its ranks",
        did: Some("last answered"),
        would: Some("answer"),
        cycle_help: "make both cores reach their barriers and pipes in the same order",
        ..Self::BARRIER
    };

    pub(crate) const COUNTER: Self = Self {
        preposition: "for",
        without: "without adding to it",
        without_again: "without adding more",
        never: "will add no more",
        unmet_help: "add what is missing, or wait for less; `take` removes what it waits for, and `await` leaves it",
        joint: ", held up by",
        did: None,
        would: Some("change it"),
        cycle_help: "break the cycle: one of them must add ahead of the wait at which it stands, or wait for less, or the \
                     counter must start higher",
    };

    pub(crate) const LINK: Self = Self {
        preposition: "for",
        without: "without finishing it",
        without_again: "without finishing it",
        never: "will never finish it",
        unmet_help: "what a host waits for must be able to finish",
        joint: " of",
        did: None,
        would: None,
        cycle_help: "enqueue all that a thread needs before waiting for it to finish",
    };
}

impl Declarations {
    /// A thread as findings name it, while it is at the operation from `origin`.
    pub(crate) fn actor(&self, thread: ThreadIdx, origin: Origin) -> String {
        match self.threads[thread].starter {
            Some(starter) => format!("an async copy of {}", self.actor(starter, origin)),
            None => self.terms.actor(&self.threads[thread].name, origin),
        }
    }

    pub(crate) fn describe_counter(&self, counter: CounterIdx) -> String {
        let counter = &self.counters[counter];
        if counter.meaning.is_some() { counter.name.clone() } else { format!("counter `{}`", counter.name) }
    }

    pub(crate) fn describe_notify(&self, notify: NotifyId) -> String {
        self.terms.meaning(notify).unwrap_or_else(|| format!("notify {}", notify.index))
    }

    /// ``barrier `halves` on `tensor` (engine gpsimd)``.
    pub(crate) fn describe_barrier(&self, Meeting { group, data, engine, name }: &Meeting) -> String {
        if let Some(pipe) = self.groups.pipe(*group) {
            let ranks = name.as_ref().map_or(String::new(), |ranks| format!(" ({ranks})"));
            return format!("`sendrecv` of {} on pipe {pipe}{ranks}", self.buffers[*data].name);
        }
        let barrier = name.as_ref().map_or("the barrier".into(), |name| format!("barrier `{name}`"));
        let engine = if *engine == CoreEngine::Unknown { String::new() } else { format!(" (engine {engine})") };
        format!("{barrier} on `{}`{engine}", self.buffers[*data].name)
    }
}
