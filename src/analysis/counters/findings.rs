//! The wording of findings about counters and asynchronous copies, other than hangs.

use crate::analysis::unpaired_record;
use crate::ir::{CounterIdx, Declarations, Model, OpId, ThreadIdx};
use crate::limits;
use crate::report::{Finding, FindingKind, Site};

fn counter_of(model: &Model, at: OpId) -> String {
    let op = model[at].action().counter_op().expect("the operation is on a counter");
    model.declarations.describe_counter(op.counter)
}

/// `add` takes its counter past the limit.
pub(crate) fn overflow(model: &Model, add: OpId) -> Finding {
    let (actor, counter) = (model.actor(add), counter_of(model, add));
    let message = format!("{actor} takes {counter} past its largest value, {}", limits::COUNTER_VALUE);
    Finding::new(FindingKind::Invalid, message)
        .at(model.site(add), "this adds too much")
        .with_help("count in larger units, or wait until some has been taken before adding more")
}

/// `copy` is the thread of an asynchronous copy.
pub(crate) fn unawaited_copy(model: &Model, copy: ThreadIdx) -> Finding {
    let add = OpId::new(copy, model.operations[copy].len() - 1);
    let message = format!("all threads can end before {} has landed", model.actor(add));
    let help = format!(
        "let some thread wait until {} has counted every copy; on hardware their buffers may be reused by then",
        counter_of(model, add)
    );
    Finding::new(FindingKind::UnawaitedCopy, message).at(model.site(OpId::new(copy, 0)), "started here").with_help(help)
}

/// For a counter that must end empty, and its last signal.
pub(crate) fn left_over(declarations: &Declarations, counter: CounterIdx, signaller: &str, site: Site) -> Finding {
    unpaired_record(declarations.terms.phrases(), signaller, &declarations.describe_counter(counter), "", site)
}
