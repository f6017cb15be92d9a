//! What threads that hang at counters need, and who could still give it.

use foldhash::HashMap;

use super::{Need, Standing, ThreadView};
use crate::analysis::Standstill;
use crate::ir::{Action, CounterIdx, CounterOp, OpId, PerThread, Signal, ThreadIdx, Verb, WaitPhrases};
use crate::report::Site;
use crate::wording::listed;

/// The most threads that a need names. Thousands may wait, each for its own value, and thousands could add.
const NAMED: usize = 8;

/// What one thread has yet to do to a counter.
struct Remainder {
    /// Its first operations that may raise the counter, and lower it.
    raises: Option<OpId>,
    lowers: Option<OpId>,
    added: u64,
    highest_set: Option<u32>,
}

/// The past and the future of one counter.
#[derive(Default)]
struct Ledger {
    added: u64,
    taken: u64,
    /// Of each thread that has one, its last signal, and its last set.
    last_signals: Vec<OpId>,
    last_sets: Vec<OpId>,
    /// The takes after which their thread has not changed the counter.
    held: Vec<OpId>,
    remainders: Vec<(ThreadIdx, Remainder)>,
}

/// The operation on a counter that an action is, or leads to.
fn effect(action: &Action) -> Option<CounterOp> {
    if let Action::Start { counter, .. } = *action {
        Some(CounterOp::new(Verb::Add, counter, 1))
    } else {
        action.counter_op()
    }
}

fn keep_last(list: &mut Vec<OpId>, at: OpId) {
    list.pop_if(|last| last.thread == at.thread);
    list.push(at);
}

impl Ledger {
    fn done(&mut self, at: OpId, op: CounterOp) {
        self.held.pop_if(|last| last.thread == at.thread);
        self.held.extend((op.verb == Verb::Take).then_some(at));
        match op.verb {
            Verb::Add => {
                self.added += u64::from(op.amount);
                keep_last(&mut self.last_signals, at);
            }
            Verb::Take => self.taken += u64::from(op.amount),
            Verb::Set => keep_last(&mut self.last_sets, at),
            Verb::AwaitAtLeast | Verb::AwaitExactly => {}
        }
    }

    fn ahead(&mut self, at: OpId, op: CounterOp) {
        let known = self.remainders.pop_if(|(thread, _)| *thread == at.thread).map(|(_, known)| known);
        let mut own = known.unwrap_or(Remainder { raises: None, lowers: None, added: 0, highest_set: None });
        own.raises = own.raises.or(op.may_raise().then_some(at));
        own.lowers = own.lowers.or((op.verb != Verb::Add).then_some(at));
        own.added += if op.verb == Verb::Add { op.amount.into() } else { 0 };
        own.highest_set = own.highest_set.max((op.verb == Verb::Set).then_some(op.amount));
        self.remainders.push((at.thread, own));
    }
}

/// A counter's ledger, and what every need of it uses.
struct Account {
    ledger: Ledger,
    /// The most that it could come to hold.
    most: u64,
    /// Sleepers first, and last those that wait for this counter themselves.
    raisers: Vec<OpId>,
    lowerers: Vec<OpId>,
    could_add: String,
    /// The waiter that wants the least, of those that want more than there is.
    first_in_line: Option<(u32, ThreadIdx)>,
}

pub(crate) struct CounterNeeds<'a> {
    standstill: &'a Standstill<'a>,
    threads: &'a PerThread<ThreadView>,
    accounts: HashMap<CounterIdx, Account>,
}

impl<'a> CounterNeeds<'a> {
    pub(crate) fn new(standstill: &'a Standstill<'a>, threads: &'a PerThread<ThreadView>) -> Self {
        let waits = standstill.threads.iter_enumerated();
        let waits: Vec<_> =
            waits.filter_map(|(thread, own)| Some((thread, own.left.first()?.action().counter_op()?))).collect();
        let mut ledgers: HashMap<_, _> = waits.iter().map(|(_, op)| (op.counter, Ledger::default())).collect();
        for (thread, progress) in standstill.threads.iter_enumerated().filter(|_| !waits.is_empty()) {
            for (position, operation) in progress.done.iter().chain(progress.left).enumerate() {
                let Some(op) = effect(operation.action()).filter(|op| op.changes()) else { continue };
                let (Some(ledger), at) = (ledgers.get_mut(&op.counter), OpId::new(thread, position)) else { continue };
                if position < progress.done.len() { ledger.done(at, op) } else { ledger.ahead(at, op) }
            }
        }
        let mut needs = Self { standstill, threads, accounts: HashMap::default() };
        needs.accounts =
            ledgers.into_iter().map(|(counter, ledger)| (counter, needs.account(counter, ledger))).collect();
        for (thread, op) in waits.into_iter().filter(|(_, op)| op.amount > standstill.counters[op.counter]) {
            let first = &mut needs.accounts.get_mut(&op.counter).expect("every wait has one").first_in_line;
            *first = Some(first.unwrap_or((op.amount, thread)).min((op.amount, thread)));
        }
        needs
    }

    fn account(&self, counter: CounterIdx, ledger: Ledger) -> Account {
        let remainders = || ledger.remainders.iter().map(|(_, own)| own);
        let first_few = |which: fn(&Remainder) -> Option<OpId>| {
            let mut all: Vec<_> = remainders().filter_map(which).collect();
            all.sort_by_key(|at| {
                let awaited = self.standstill.threads[at.thread].left[0].action().awaits();
                let is_asleep = matches!(self.threads[at.thread].standing, Standing::Asleep { .. });
                (!is_asleep, awaited == Some(Signal::Counter(counter)))
            });
            all.truncate(NAMED);
            all
        };
        let start = remainders().filter_map(|own| own.highest_set).fold(self.standstill.counters[counter], u32::max);
        let adders = ledger.remainders.iter().filter(|(_, own)| own.added > 0);
        Account {
            most: u64::from(start) + remainders().map(|own| own.added).sum::<u64>(),
            raisers: first_few(|own| own.raises),
            lowerers: first_few(|own| own.lowers),
            could_add: listed(
                adders.map(|(thread, own)| format!("{} could add {}", self.threads[*thread].name, own.added)),
            ),
            first_in_line: None,
            ledger,
        }
    }

    /// `waiters` all stand at the same wait for a counter.
    pub(crate) fn need(&self, waiters: Vec<ThreadIdx>) -> Need {
        let op = self.standstill.threads[waiters[0]].left[0].action().counter_op().expect("they wait for a counter");
        let (declarations, value) = (self.standstill.declarations, self.standstill.counters[op.counter]);
        let (account, declared) = (&self.accounts[&op.counter], &declarations.counters[op.counter]);
        let mut need = match &declared.meaning {
            Some(meaning) => Need::new(&declarations.terms.phrases().wait, meaning.clone(), waiters),
            None => {
                let goal = if op.verb == Verb::AwaitExactly { "be exactly" } else { "reach" };
                let what = format!("counter `{}` to {goal} {} (it is {value})", declared.name, op.amount);
                Need::new(&WaitPhrases::COUNTER, what, waiters)
            }
        };
        let is_too_high = value > op.amount;
        let providers = match account.first_in_line {
            _ if is_too_high => &account.lowerers[..],
            // The counter must get to that one's value first.
            Some((least, first)) if least < op.amount && account.raisers.iter().any(|at| at.thread == first) => {
                need.providers = vec![(first, Site::default())];
                return need;
            }
            _ if account.most < op.amount.into() => &[],
            _ => &account.raisers,
        };
        // That the waiters would change it later is no cause, if it has been overshot or somebody holds it.
        let is_up_to_them = providers.iter().all(|at| need.waiters.binary_search(&at.thread).is_ok());
        // A copy's landing gives nothing back.
        let gives_back = |at: &OpId| {
            let own = &self.standstill.threads[at.thread];
            own.left[at.position as usize - own.done.len()].action().counter_op().is_some()
        };
        let is_held = !account.ledger.held.is_empty() && providers.iter().any(gives_back);
        let has_other_cause = declared.meaning.is_none() && (is_too_high || is_held);
        need.providers = self.standstill.sites(if is_up_to_them && has_other_cause { &[] } else { providers });
        match &declared.meaning {
            Some(_) => self.count_signals(op, &mut need),
            None => self.explain(op, &mut need),
        }
        need
    }

    /// For a counter that the user did not write.
    fn count_signals(&self, op: CounterOp, need: &mut Need) {
        let Account { ledger, most, .. } = &self.accounts[&op.counter];
        need.otherwise = match ledger.taken + most {
            0 => self.standstill.declarations.terms.phrases().no_recorder.to_owned(),
            given => format!("it needs {} in all, and only {given} can come", ledger.taken + u64::from(op.amount)),
        };
        if need.providers.is_empty() {
            // Those at a barrier have provided it on the line at which they wait.
            let others = ledger.last_signals.iter().filter(|at| need.waiters.binary_search(&at.thread).is_err());
            let others: Vec<_> = others.copied().take(NAMED).collect();
            self.label(need, &others, "last provided it");
        }
    }

    fn explain(&self, op: CounterOp, need: &mut Need) {
        let Account { ledger, most, could_add, .. } = &self.accounts[&op.counter];
        let (declared, value) =
            (&self.standstill.declarations.counters[op.counter], self.standstill.counters[op.counter]);
        let (Ledger { added, taken, .. }, name) = (ledger, &declared.name);
        let was_set = if ledger.last_sets.is_empty() { "" } else { ", and it has been set" };
        need.notes.push(format!(
            "`{name}` started at {}; {added} has been added to it and {taken} taken{was_set}",
            declared.initial
        ));
        need.otherwise = if value > op.amount {
            need.help = Some(
                "an exact wait misses a value that does not stay: wait for at least that value, or let nothing add until it has passed",
            );
            "it is past that value, and no other thread lowers it".to_owned()
        } else if need.providers.is_empty() && *most >= op.amount.into() {
            need.help = Some("give back what was taken: each `take` of a lock or a credit needs its `add`");
            self.label(need, &ledger.held, "last took from it");
            "only threads that wait for it could still add".to_owned()
        } else if *most == u64::from(value) {
            "no thread can add to it any more".to_owned()
        } else {
            format!("it can come to {most} at most")
        };
        if value < op.amount && !could_add.is_empty() {
            need.notes.push(format!("of what is still to run, {could_add} to `{name}`"));
        }
        let would_suffice = u64::from(declared.initial) + added >= taken + u64::from(op.amount);
        if value < op.amount && would_suffice && *added > 0 && !ledger.last_sets.is_empty() {
            need.help = Some(
                "add what is missing, or wait for less; if the `set` has wiped out an early `add`, then `take` what was \
                 awaited instead, or wait for a running total",
            );
        }
        if need.providers.is_empty() {
            self.label(need, &ledger.last_sets, "last set it");
            self.label(need, &ledger.last_signals, "last added to it");
        }
    }

    fn label(&self, need: &mut Need, operations: &[OpId], did: &str) {
        let label = |&at: &OpId| (self.standstill.site(at), format!("{} {did} here", self.standstill.actor(at)));
        need.labels.extend(operations.iter().take(NAMED).map(label));
    }
}

/// What tells the needs of waiters apart.
pub(crate) fn need_key(signal: Signal, action: &Action) -> (Signal, Option<(u32, bool)>) {
    (signal, action.counter_op().map(|op| (op.amount, op.verb == Verb::AwaitExactly)))
}
