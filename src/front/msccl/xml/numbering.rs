//! A thread block's steps as the runtimes hold them: a `nop` is only a dependency of the step after it, and
//! neighbouring `re` steps are one.

use std::collections::HashMap;
use std::ops::Range;

use super::{Algorithm, Area, Block, Step};
use crate::report::{Finding, FindingKind};
use crate::source::Origin;

/// The `re` of a thread block with this ordinal ends its fusion.
const FUSION_LIMIT: u32 = 16;

const NOP_RULE: &str =
    "in the runtimes a `nop` takes a step number only if it has a dependency, and its `hasdep` is dropped";
const FUSION_RULE: &str = "the runtimes fuse neighbouring `re` steps from one buffer onto one destination";

/// Where the runtimes do something else than the file seems to say.
pub(super) struct Surprise {
    rank: u32,
    step: Origin,
    cause: Origin,
    kind: SurpriseKind,
}

enum SurpriseKind {
    /// The step is fused with `cause`, and takes its `cnt`. That gains or loses these chunks.
    Recounted { written: u32, taken: u32, output_chunks: Range<u32> },
    /// The step is fused across the `nop` at `cause`, and does not wait for it.
    Hoisted,
    /// The step waits, and the `nop` at `cause` keeps it waiting for longer.
    Renumbered { drops_hasdep: bool },
}

impl Surprise {
    fn recounted_chunks(&self) -> Option<&Range<u32>> {
        if let SurpriseKind::Recounted { output_chunks, .. } = &self.kind { Some(output_chunks) } else { None }
    }
}

/// Rewrites every thread block, so that a step's index is its number.
pub(super) fn number_steps(schedule: &mut Algorithm) {
    for (rank, own) in (0..).zip(&mut schedule.ranks) {
        let mut surprise = |step, cause, kind| schedule.surprises.push(Surprise { rank, step, cause, kind });
        let written: HashMap<_, _> =
            own.blocks.iter_mut().map(|block| (block.id, fuse(block, &mut surprise))).collect();
        for step in own.blocks.iter().flat_map(|block| &block.steps) {
            let nop = step.dependency.and_then(|(id, number)| written.get(&id)?.nop_that_delays(number));
            if let Some((cause, drops_hasdep)) = nop {
                surprise(step.origin, cause, SurpriseKind::Renumbered { drops_hasdep });
            }
        }
    }
    schedule.surprises.sort_by_key(|surprise| surprise.recounted_chunks().is_none());
}

/// What numbering has changed for those that depend on a thread block.
#[derive(Default)]
struct Written {
    /// Each step that was written with `hasdep`: its position, its place, and its number unless it is a `nop`.
    marked: Vec<(u32, Origin, Option<u32>)>,
    /// Each `nop` that took no number where it stands, with its position.
    skipped: Vec<(u32, Origin)>,
}

impl Written {
    /// The `nop` for which `deps` misses the step at that position, and whether it is that step itself.
    fn nop_that_delays(&self, deps: u32) -> Option<(Origin, bool)> {
        let &(position, origin, number) = self.marked.get(self.marked.partition_point(|marked| marked.0 < deps))?;
        match number {
            None => Some((origin, true)),
            Some(number) if number < deps => {
                let before = &self.skipped[..self.skipped.partition_point(|skipped| skipped.0 < position)];
                before.last().map(|&(_, nop)| (nop, false))
            }
            Some(_) => None,
        }
    }
}

fn fuse(block: &mut Block, surprise: &mut impl FnMut(Origin, Origin, SurpriseKind)) -> Written {
    let mut written = Written::default();
    let mut steps: Vec<Step> = Vec::with_capacity(block.steps.len());
    // Dependencies wait here for the next step that is not fused. After the last step nothing waits for them.
    let mut nops: Vec<Step> = Vec::new();
    let (mut first_fused, mut is_open, mut reductions) = (0, false, 0);
    for mut step in std::mem::take(&mut block.steps) {
        if step.is_nop() {
            if std::mem::take(&mut step.has_dependants) {
                written.marked.push((step.position, step.origin, None));
            }
            match step.dependency {
                Some(_) => nops.push(step),
                None => written.skipped.push((step.position, step.origin)),
            }
            continue;
        }
        if !(is_open && steps.last().is_some_and(|last| step.continues(last))) {
            take_last_count(&mut steps[first_fused..], surprise);
            steps.append(&mut nops);
            first_fused = steps.len();
        } else if let Some(nop) = nops.last() {
            surprise(step.origin, nop.origin, SurpriseKind::Hoisted);
            written.skipped.push((step.position - 1, nop.origin));
        }
        reductions += u32::from(step.accumulates);
        is_open = step.accumulates && !step.has_dependants && reductions != FUSION_LIMIT;
        if step.has_dependants {
            written.marked.push((step.position, step.origin, Some(steps.len() as u32)));
        }
        steps.push(step);
    }
    take_last_count(&mut steps[first_fused..], surprise);
    block.steps = steps;
    written
}

fn take_last_count(fused: &mut [Step], surprise: &mut impl FnMut(Origin, Origin, SurpriseKind)) {
    let Some((last, earlier)) = fused.split_last_mut() else { return };
    for step in earlier.iter_mut().filter(|step| step.count != last.count) {
        let (written, taken) = (std::mem::replace(&mut step.count, last.count), last.count);
        let output_chunks = match step.dst.filter(|dst| dst.area != Area::Scratch) {
            Some(dst) => dst.offset.saturating_add(written.min(taken))..dst.offset.saturating_add(written.max(taken)),
            None => 0..0,
        };
        surprise(step.origin, last.origin, SurpriseKind::Recounted { written, taken, output_chunks });
    }
}

impl Step {
    pub(super) fn is_nop(&self) -> bool {
        self.src.is_none() && self.dst.is_none()
    }

    /// Whether it is fused with the `re` before it.
    fn continues(&self, last: &Self) -> bool {
        let source = |step: &Self| step.src.map(|src| src.area);
        self.accumulates && self.dependency.is_none() && self.dst == last.dst && source(self) == source(last)
    }
}

impl Algorithm {
    /// The fused step that is likeliest to have spoilt an output chunk, if fusion has changed any step's `cnt`.
    pub(super) fn recounted_step(&self, rank: u32, chunk: Option<u32>) -> Option<Origin> {
        let all = &self.surprises[..self.surprises.partition_point(|surprise| surprise.recounted_chunks().is_some())];
        let from = |rank| all.partition_point(|surprise| surprise.rank < rank);
        let own = &all[from(rank)..from(rank + 1)];
        let covers = |surprise: &&Surprise| {
            surprise.recounted_chunks().zip(chunk).is_some_and(|(chunks, chunk)| chunks.contains(&chunk))
        };
        own.iter().find(covers).or(own.first()).or(all.first()).map(|surprise| surprise.step)
    }

    /// The rules behind the errors that these steps may have, for `Report::with_caveats`.
    pub(super) fn causes(&self) -> Vec<Finding> {
        let mut causes = Vec::new();
        for Surprise { step, cause, kind, .. } in &self.surprises {
            let (kinds, label, rule): (&[_], _, _) = match kind {
                SurpriseKind::Recounted { written, taken, .. } => (
                    &[FindingKind::WrongResult, FindingKind::Race, FindingKind::Invalid],
                    format!("this `cnt` of {taken} replaces the {written} of an earlier `re`"),
                    format!("{FUSION_RULE}, and all take the last `cnt`"),
                ),
                SurpriseKind::Hoisted => (
                    &[FindingKind::Race],
                    "the `re` after this `nop` does not wait for it".to_owned(),
                    format!("{FUSION_RULE}, even across a `nop`; give the `re` a `depid` of its own"),
                ),
                SurpriseKind::Renumbered { drops_hasdep } => {
                    let label = match drops_hasdep {
                        true => "the `hasdep` of this `nop` is dropped",
                        false => "this `nop` takes no number here, so the steps after it have lower ones",
                    };
                    (&[FindingKind::Deadlock], label.to_owned(), NOP_RULE.to_owned())
                }
            };
            causes.extend(kinds.iter().map(|&kind| {
                self.finding(kind, String::new(), *step, "").at(cause.place(Some(&self.source)), &label).note(&rule)
            }));
        }
        causes
    }
}
