//! Compares what a launch left in the buffers with what the program expects.

use crate::ir::{Declarations, Expectation};
use crate::report::{Finding, FindingKind};
use crate::wording::counted;

/// `bytes` are the packed elements of the expectation's region.
pub(super) fn judge(
    declarations: &Declarations,
    Expectation { region, values, origin }: &Expectation,
    bytes: &[u8],
) -> Option<Finding> {
    let buffer = &declarations.buffers[region.buffer];
    let element_type = buffer.element_type;
    let pairs =
        (0..region.len as usize).map(|index| (index, element_type.read(bytes, index), values.at(element_type, index)));
    let mut wrong = pairs.filter(|&(_, found, expected)| !element_type.same_value(found, expected));
    let (index, found, expected) = wrong.next()?;
    let at = region.start + index as u32;
    let message = format!(
        "{} holds {}, but {} is expected ({} of {} wrong)",
        buffer.describe_range(at..at + 1),
        element_type.display(found),
        element_type.display(expected),
        wrong.count() + 1,
        counted(region.len, "element"),
    );
    let finding = Finding::new(FindingKind::WrongResult, message).at(declarations.place(*origin), "this does not hold");
    Some(finding.with_help("`check` finds races and uninitialised reads, the usual causes"))
}
