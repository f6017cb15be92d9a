//! One interleaving, as the threads that take its steps: told in words, or run again for a picture.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::analysis::Event;
use crate::analysis::state::State;
use crate::ir::{Action, CounterIdx, Model, OpId, ThreadIdx, Verb};

/// The most operations that a finding tells.
const TOLD: usize = 12;

/// Gives the events of an interleaving that starts with `steps` and goes on to its end, each segment just before the step that follows it.
pub(crate) fn replay(model: &Model, steps: &[ThreadIdx], observe: &mut dyn FnMut(Event)) {
    let (mut state, mut records) = (State::new(model), HashMap::default());
    let run_segment = |state: &State, thread, observe: &mut dyn FnMut(Event)| {
        state.span(thread).for_each(|position| observe(Event::Ran(OpId { thread, position })));
    };
    let mut step = |state: &mut State, thread| {
        let (at, action) = state.next(thread).expect("the thread can step");
        let group = state.group(thread);
        group.unwrap_or(&[thread]).iter().for_each(|&mover| run_segment(state, mover, observe));
        if let Action::Record(notify) = *action {
            records.insert(notify, at);
        }
        observe(match (group, action) {
            (Some(members), _) => Event::Met(members),
            (None, Action::Wait { notify, .. }) => Event::Took { wait: at, signal: records[notify] },
            (None, Action::Count(_)) => Event::Counted { at, follows: &|_| false },
            (None, _) => Event::Ran(at),
        });
        state.step(thread, &mut Vec::new());
        state.commit();
    };
    steps.iter().for_each(|&thread| step(&mut state, thread));
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for thread in model.operations.keys() {
            while state.can_step(thread) {
                step(&mut state, thread);
                has_moved = true;
            }
        }
    }
    model.operations.keys().for_each(|thread| run_segment(&state, thread, observe));
}

/// Notes that list the last operations on the `contested` counters, in their order.
pub(super) fn tell(model: &Model, steps: &[ThreadIdx], is_contested: impl Fn(CounterIdx) -> bool) -> Vec<String> {
    let (mut state, mut last, mut count) = (State::new(model), VecDeque::new(), 0);
    for &thread in steps {
        let next = state.next(thread).and_then(|(at, action)| Some((at, action.counter_op()?)));
        state.step(thread, &mut Vec::new());
        state.commit();
        if let Some((at, op)) = next.filter(|(_, op)| is_contested(op.counter)) {
            count += 1;
            last.push_back((count, at, op, state.value(op.counter)));
            last.drain(..last.len().saturating_sub(TOLD));
        }
    }
    let heading = match count {
        0 => return Vec::new(),
        1..=TOLD => "it happens in this interleaving:".to_owned(),
        _ => format!("it happens in an interleaving that ends like this, after {} earlier steps:", count - TOLD),
    };
    let lines = last.into_iter().map(|(number, at, op, value)| {
        let (counter, amount, site) = (model.declarations.describe_counter(op.counter), op.amount, model.site(at));
        let does = match op.verb {
            Verb::Add => format!("adds {amount} to {counter}, making {value}"),
            Verb::Set => format!("sets {counter} to {amount}"),
            Verb::Take => format!("takes {amount} from {counter}, leaving {value}"),
            Verb::AwaitAtLeast | Verb::AwaitExactly => format!("passes its wait for {counter}, at {value}"),
        };
        let place = site.place.as_ref().map(|place| format!("line {}", place.line()));
        let place: Vec<_> = place.into_iter().chain(site.loop_values()).collect();
        format!("{number}. {} {does} ({})", model.actor(at), place.join(", "))
    });
    [heading].into_iter().chain(lines).collect()
}
