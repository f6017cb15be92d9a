//! What the pictures call an operation.

use super::steps::{State, Steps};
use crate::ir::{Action, CoreEngine, CounterOp, Declarations, Meeting, OpId, Region, TensorOp, ThreadIdx, Verb};
use crate::source::Place;

pub(super) struct Caption {
    /// `data`, `signal`, `barrier` or `delay`.
    pub class: &'static str,
    pub verb: String,
    pub operands: Vec<String>,
    pub place: Option<Place>,
    /// For an operation that did not complete.
    pub remark: Option<&'static str>,
}

impl Caption {
    pub(super) fn of(steps: &Steps, at: OpId) -> Self {
        let (declarations, operation) = (&steps.model.declarations, &steps.model[at]);
        let (class, verb, operands) = words(declarations, at.thread, operation.action());
        let verb = match declarations.terms.number(operation.origin) {
            Some(number) => format!("{number}: {verb}"),
            None => verb,
        };
        let remark = match steps.state(at) {
            State::Done => None,
            State::Blocked if operation.action().awaits().is_none() => Some("asleep"),
            State::Blocked => Some("stuck"),
            State::NotRun => Some("not run"),
        };
        Self { class, verb, operands, place: declarations.place(operation.origin), remark }
    }

    /// The verb and its operands on one line.
    pub(super) fn phrase(&self) -> String {
        self.operands.iter().fold(self.verb.clone(), |phrase, operand| phrase + " " + operand)
    }
}

fn words(declarations: &Declarations, thread: ThreadIdx, action: &Action) -> (&'static str, String, Vec<String>) {
    let range = |region: &Region| {
        let buffer = &declarations.buffers[region.buffer];
        let elements = buffer.abbreviate(region.range());
        match (buffer.rank, declarations.threads[thread].rank) {
            (Some(peer), Some(own)) if peer != own => format!("rank {peer} {elements}"),
            _ => elements,
        }
    };
    let transfer = |dst, src| vec![range(dst), format!("\u{2190} {}", range(src))];
    match action {
        Action::Fill { dst, .. } => ("data", "fill".to_owned(), vec![range(dst)]),
        Action::Read { src } => ("data", "read".to_owned(), vec![range(src)]),
        Action::Copy { dst, src } => ("data", "copy".to_owned(), transfer(dst, src)),
        Action::Reduce { operator, dst, src } => ("data", format!("reduce {operator}"), transfer(dst, src)),
        Action::Tensor(op) => tensor_words(declarations, op),
        Action::Release(_) | Action::Acquire(_) => ("data", "host order".to_owned(), Vec::new()),
        Action::Record(notify) => {
            let is_implied = declarations.terms.meaning(*notify).is_some();
            let verb = if is_implied { "release".to_owned() } else { format!("record {}", notify.index) };
            ("signal", verb, vec![declarations.threads[notify.owner].name.clone()])
        }
        Action::Wait { notify, timeout_ms } => match declarations.terms.meaning(*notify) {
            Some(meaning) => ("signal", "wait".to_owned(), vec![format!("for {meaning}")]),
            None if *timeout_ms == 0 => ("signal", format!("wait {}", notify.index), Vec::new()),
            None => ("signal", format!("wait {}", notify.index), vec![format!("timeout {timeout_ms} ms")]),
        },
        Action::Barrier(Meeting { group, data, engine, name }) => {
            if let Some(pipe) = declarations.groups.pipe(*group) {
                return ("barrier", "sendrecv".to_owned(), vec![format!("pipe {pipe}")]);
            }
            let verb = if *engine == CoreEngine::Unknown { "barrier".to_owned() } else { format!("barrier {engine}") };
            let data = &declarations.buffers[*data].name;
            ("barrier", verb, vec![name.as_ref().map_or(data.clone(), |name| format!("{name}: {data}"))])
        }
        Action::Count(op) => counter_words(declarations, *op),
        Action::Start { counter, .. } => {
            ("signal", "start copy".to_owned(), vec![format!("async {}", declarations.counters[*counter].name)])
        }
        Action::Delay { ms } => ("delay", "delay".to_owned(), vec![format!("{ms} ms")]),
    }
}

fn counter_words(declarations: &Declarations, op: CounterOp) -> (&'static str, String, Vec<String>) {
    let (counter, amount) = (&declarations.counters[op.counter], op.amount);
    let (verb, operand) = match (&counter.meaning, op.verb) {
        (Some(_), verb) => {
            let verb = format!(
                "{}{}",
                if op.is_relaxed { "relaxed " } else { "" },
                if verb.blocks() { "wait" } else { "signal" }
            );
            (verb, counter.name.clone())
        }
        (None, Verb::Add) => (format!("add {amount}"), format!("to {}", counter.name)),
        (None, Verb::Take) => (format!("take {amount}"), format!("from {}", counter.name)),
        (None, Verb::Set) => ("set".to_owned(), format!("{} = {amount}", counter.name)),
        (None, Verb::AwaitAtLeast) => ("await".to_owned(), format!("{} \u{2265} {amount}", counter.name)),
        (None, Verb::AwaitExactly) => ("await".to_owned(), format!("{} = {amount}", counter.name)),
    };
    let timeout = (op.timeout_ms > 0).then(|| format!("timeout {} ms", op.timeout_ms));
    ("signal", verb, [operand].into_iter().chain(timeout).collect())
}

/// Each operand is shown as the box around it.
fn tensor_words(declarations: &Declarations, op: &TensorOp) -> (&'static str, String, Vec<String>) {
    let verb = match op {
        TensorOp::Fill { .. } => "fill".to_owned(),
        TensorOp::Copy { .. } => "copy".to_owned(),
        TensorOp::Reduce { operator, .. } => format!("reduce {operator}"),
        TensorOp::Evaluated { name, .. } => name.clone(),
    };
    let accesses = op.accesses();
    let operand = |writes| {
        let footprint = accesses.iter().find(|access| access.writes == writes)?.footprint;
        let buffer = &declarations.buffers[footprint.buffer];
        let (bytes, size) = (footprint.hull(), buffer.element_type.size() as i64);
        Some(buffer.abbreviate((bytes.start / size) as u32..(bytes.end / size) as u32))
    };
    ("data", verb, operand(true).into_iter().chain(operand(false).map(|src| format!("\u{2190} {src}"))).collect())
}
