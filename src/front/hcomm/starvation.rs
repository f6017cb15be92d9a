//! Busy threads hold the clock still. So where only unrelated ones are busy, real time passes for a thread's timers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::state::State;
use crate::ir::ThreadIdx;

/// Before time starts to pass, since the host may be about to enqueue the record on a busy thread.
const GRACE: Duration = Duration::from_millis(500);
/// The most that one batch counts for: the driver may have been compiling.
const LONGEST_STEP: Duration = Duration::from_millis(100);

/// For how long a thread has been synchronized at one operation while others ran.
#[derive(Default)]
pub(super) struct Starvation {
    length: Duration,
    /// The part of that, beyond the grace, which has been dealt with.
    used: Duration,
    next_look: Option<Instant>,
    /// When time last passed for its timer, so that two synchronizes do not both count it.
    last_passed: Option<Instant>,
}

impl State {
    /// A synchronize of `thread` has waited for `elapsed` more. Returns whether that has rung a timer.
    pub(super) fn relieve(&mut self, thread: ThreadIdx, elapsed: Duration) -> bool {
        let (now, own) = (Instant::now(), &mut self.backlog.queues[thread].starvation);
        own.length += elapsed.min(LONGEST_STEP);
        if own.length <= GRACE || own.next_look.is_some_and(|next| now < next) {
            return false;
        }
        let mut step = own.length - GRACE - std::mem::replace(&mut own.used, own.length - GRACE);
        let peers = self.peers_at_rest(thread);
        // Looking costs as much as there are peers, so it gets a twentieth of the time.
        self.backlog.queues[thread].starvation.next_look = Some(now + now.elapsed() * 20);
        let peers = peers.unwrap_or_default();
        let timers = peers.iter().filter_map(|&peer| Some((self.clock.time_left(peer)?, peer)));
        let Some(((left, is_timeout), first)) = timers.min() else { return false };

        for &peer in &peers {
            let last = self.backlog.queues[peer].starvation.last_passed.replace(now);
            step = last.map_or(step, |last| step.min(now - last));
        }
        peers.iter().for_each(|&peer| self.clock.pass_for(peer, step.min(left)));
        if step < left {
            return false;
        }
        match self.clock.cancel(first) {
            Some(ms) if is_timeout => self.time_out(vec![(first, ms)]),
            _ => self.wake(first),
        }
        self.settle();
        true
    }

    /// The thread and all that it may come to wait for, whose timers must keep in step. `None` if one of them can run.
    fn peers_at_rest(&self, thread: ThreadIdx) -> Option<HashSet<ThreadIdx>> {
        let (mut open, mut found, mut groups) = (vec![thread], HashSet::new(), HashSet::new());
        while let Some(peer) = open.pop() {
            if found.insert(peer) {
                self.backlog.is_at_rest(peer).then_some(())?;
                let notifies = self.backlog.notifies_of(peer).map(|(_, notify)| notify);
                open.extend(notifies.flat_map(|notify| notify.recorders.keys().chain(notify.last_records.keys())));
                let new_groups = self.backlog.queues[peer].groups.iter().filter(|&&group| groups.insert(group));
                open.extend(new_groups.flat_map(|&group| &self.declarations.groups[group]));
            }
        }
        Some(found)
    }
}
