//! Compares what a launch left in the buffers with what the program expects.

use crate::ir::{ElementType, Expectation, Model};
use crate::report::{Finding, FindingKind};
use crate::wording::counted;

/// `bytes` are the packed elements of the expectation's region.
pub(super) fn judge(
    model: &Model,
    Expectation { region, values, origin, tolerance, written_as }: &Expectation,
    bytes: &[u8],
) -> Option<Finding> {
    let declarations = &model.declarations;
    let buffer = &declarations.buffers[region.buffer];
    let element_type = buffer.element_type;
    let type_at = |index: usize| *written_as.get(index).or(written_as.first()).unwrap_or(&element_type);
    let pairs =
        (0..region.len as usize).map(|index| (index, element_type.read(bytes, index), values.at(element_type, index)));
    let mut wrong = pairs.filter(|&(index, found, expected)| match *tolerance {
        Some(tolerance) => !type_at(index).within(tolerance, found, expected),
        None => !element_type.same_value(found, expected),
    });
    let (index, found, expected) = wrong.next()?;
    let show = |bits| match type_at(index) {
        ElementType::F32 if element_type == ElementType::U32 => ElementType::F32.display(bits) + "f",
        ElementType::I32 if element_type == ElementType::U32 => ElementType::I32.display(bits) + "i",
        _ => element_type.display(bits),
    };
    let at = region.start + index as u32;
    let message = format!(
        "{} holds {}, but {} is expected{} ({} of {} wrong)",
        buffer.describe_range(at..at + 1),
        show(found),
        show(expected),
        // `Debug` writes `1e-9` where `Display` writes every zero.
        tolerance.map_or(String::new(), |tolerance| format!(" within {tolerance:?}")).trim_end_matches(".0"),
        wrong.count() + 1,
        counted(region.len, "element"),
    );
    let finding = Finding::new(FindingKind::WrongResult, message).at(declarations.site(*origin), "this does not hold");
    Some(finding.with_help(match model.kernel {
        Some(_) => {
            "`check` finds races. If it finds none, a barrier may be missing between atomics, which never race; \
             with no `expect`, `run --seed 1 --repeat 20` shows whether the result depends on order"
        }
        None if !declarations.terms.shows_notifies() => "`check` names the term that is missing, or the race",
        None => "`check` finds races and uninitialised reads, the usual causes",
    }))
}
