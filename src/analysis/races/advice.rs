//! The fix for a race: one that the profile allows, and that the threads do not have already.

use super::conflicts::Use;
use crate::ir::{CounterIdx, Model, OpId, Operation, Signal};

/// How far from an access the advice looks for signals. A thousand races must not each scan a whole thread.
const NEARBY: usize = 1024;

/// If `is_across_iterations`, the first of `uses` is in the earlier one. Otherwise either may be meant to be first.
pub(super) fn for_race(model: &Model, uses: [Use; 2], buffer: &str, is_across_iterations: bool) -> String {
    let declarations = &model.declarations;
    let (profile, usual) = (declarations.profile, declarations.terms.phrases().race_help);
    if !declarations.terms.shows_notifies() {
        return usual.to_owned();
    }
    let thread = |one: Use| &declarations.threads[one.operation.thread];
    if uses.iter().any(|&one| thread(one).is_host) {
        return "before the host's access, synchronize that thread or one that waits for it; or enqueue its work later"
            .to_owned();
    }

    let [first, second] = uses;
    // What a copy waits for, its starter does.
    let [first_start, second_start] =
        uses.map(|one| Use { operation: model.start_of(one.operation.thread).unwrap_or(one.operation), ..one });
    let advice = match is_across_iterations {
        true => with_counters(model, first, second_start),
        false => with_counters(model, first, second).or_else(|| with_counters(model, second, first)),
    };
    if let Some(advice) = advice {
        return advice;
    }
    let [a, b] = [first_start, second_start].map(|one| model.actor(one.operation));
    if !declarations.counters.is_empty() && uses.iter().all(|&one| thread(one).notifies == 0) {
        return match is_across_iterations {
            true => format!("hand `{buffer}` back in each iteration: {a} adds to a counter after it {}, and {b} waits for that", first.verb()),
            false => "add to a counter after the first access and wait for it before the second, or put a barrier between them".to_owned(),
        };
    }
    let can_wait = |one: Use| profile.allow_wait(thread(one).engine, 0).is_ok();
    let has_barriers = profile.allow_barrier(2).is_ok();
    if !has_barriers && !can_wait(second) && (is_across_iterations || !can_wait(first)) {
        return match profile.allow_notifies() {
            Ok(()) => {
                format!("on `{profile}` only an `aicpu-ts` thread may wait: make {b} one, to wait for a record of {a}")
            }
            Err(_) => {
                format!("on `{profile}` nothing orders two threads: use one for both accesses, or separate elements")
            }
        };
    }
    if is_across_iterations {
        let barrier = format!("add a barrier on `{buffer}` at the end of each iteration, after {a} {}", first.verb());
        let credit = format!(
            "{a} records a credit after it {}, and {b} waits for that before it {} again",
            first.verb(),
            second.verb()
        );
        return wrong_record(model, first, second).unwrap_or(match (can_wait(second), has_barriers) {
            (false, _) => barrier,
            (true, false) => format!("hand `{buffer}` back in each iteration: {credit}"),
            (true, true) => format!("hand `{buffer}` back in each iteration: {credit}; or {barrier}"),
        });
    }
    if let Some(advice) = wrong_record(model, first, second).or_else(|| wrong_record(model, second, first)) {
        return advice;
    }
    match (uses.map(can_wait), has_barriers) {
        ([true, true], true) if uses.iter().any(|&one| meets_without(model, one, uses)) => {
            format!("a barrier orders only its members: put one with both {a} and {b} between the two accesses")
        }
        ([true, true], true) => usual.to_owned(),
        (_, true) => format!("both cores must pass a barrier on `{buffer}` after the one access and before the other"),
        ([true, true], false) => "record after the first access and wait before the second".to_owned(),
        ([first_can, _], false) => {
            let (recorder, waiter) = if first_can { (b, a) } else { (a, b) };
            format!(
                "on `{profile}` only {waiter} may wait: let it wait for a record that {recorder} makes after its access"
            )
        }
    }
}

/// The operations before `at` and those after it, the nearest first.
fn around(model: &Model, at: OpId) -> [Vec<(OpId, &Operation)>; 2] {
    let (own, position) = (&model.operations[at.thread], at.position as usize);
    let with_id = |position| (OpId::new(at.thread, position), &own[position]);
    [
        (0..position).rev().take(NEARBY).map(with_id).collect(),
        (position + 1..own.len()).take(NEARBY).map(with_id).collect(),
    ]
}

/// For an asynchronous copy, or for threads that do signal after `first` and wait for that counter before `second`.
fn with_counters(model: &Model, first: Use, second: Use) -> Option<String> {
    let ([_, after], [before, _]) = (around(model, first.operation), around(model, second.operation));
    let waited = |counter: CounterIdx| {
        before.iter().find(|(_, operation)| operation.action().awaits() == Some(Signal::Counter(counter)))
    };
    let mut signals =
        after.iter().filter_map(|(_, operation)| operation.action().counter_op().filter(|op| op.may_raise()));
    let is_async = |one: Use| model.start_of(one.operation.thread).is_some();
    let (a, b) = (model.actor(first.operation), model.actor(second.operation));
    let signal = if is_async(first) {
        signals.next()?
    } else {
        signals.take(8).find(|op| !is_async(second) && waited(op.counter).is_some())?
    };
    let counter = model.declarations.describe_counter(signal.counter);
    let lower = match model.declarations.counters[signal.counter].initial {
        0 => String::new(),
        initial => format!("start it lower than {initial}, "),
    };
    Some(match (waited(signal.counter), is_async(first)) {
        (Some(&(wait, _)), true) => format!(
            "the wait for {counter}{} can pass before this copy has landed, since copies land in any order: wait for all that \
             have been started, or give this one a counter of its own",
            on_line(model, wait)
        ),
        (Some(&(wait, _)), false) => format!(
            "the wait of {b} for {counter}{} can pass without the signal that follows the access of {a}: {lower}wait for more, or use \
             a counter for each signaller and each meaning; or, if {b} is to go first, let {a} wait for it",
            on_line(model, wait)
        ),
        (None, _) => format!(
            "a copy may land at any time after its start: wait for {counter} before the other access, or before the signal \
             that allows it; or, if that access is to go first, start the copy after it"
        ),
    })
}

fn on_line(model: &Model, at: OpId) -> String {
    model.place(at).map_or(String::new(), |place| format!(" on line {}", place.line()))
}

/// For threads that do record after `first` and wait for it. As they race, the wait is late, or takes another record.
fn wrong_record(model: &Model, first: Use, second: Use) -> Option<String> {
    let ([_, after], [before, later]) = (around(model, first.operation), around(model, second.operation));
    let is_for_second =
        |signal: &Signal| matches!(signal, Signal::Notify(notify) if notify.owner == second.operation.thread);
    let (record, signal) =
        after.iter().find_map(|(at, operation)| Some((*at, operation.action().signals().filter(is_for_second)?)))?;
    let line = |at| on_line(model, at);
    let (a, b) = (model.actor(first.operation), model.actor(second.operation));
    let waits_for_it = |(_, operation): &&(OpId, &Operation)| operation.action().awaits() == Some(signal);
    let Some(&(wait, _)) = before.iter().find(waits_for_it) else {
        // A reader's record is a credit, whose wait does belong after the write.
        let &(late, _) = later.iter().find(waits_for_it).filter(|_| first.writes)?;
        return Some(format!(
            "the record of {a}{} follows its access, but so does the wait of {b}{}: move that wait before the access",
            line(record),
            line(late)
        ));
    };
    Some(format!(
        "the wait of {b}{} takes an earlier record than the one{} that follows the access of {a}: look for a record \
         too many or a wait too few, or, if {b} is to go first, let {a} wait for a credit from it",
        line(wait),
        line(record),
    ))
}

/// Whether the barrier next to `one`, on either side, leaves out a thread of `uses`.
fn meets_without(model: &Model, one: Use, uses: [Use; 2]) -> bool {
    around(model, one.operation).iter().any(|side| {
        side.iter().find_map(|(_, operation)| operation.action().meeting()).is_some_and(|meeting| {
            let members = &model.declarations.groups[meeting.group];
            uses.iter().any(|one| members.binary_search(&one.operation.thread).is_err())
        })
    })
}
