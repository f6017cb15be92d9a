//! Runs a kernel with every access watched. `shaders/kernel/watch.wgsl` explains the detector.

mod hits;
mod log;

use std::ops::Range;

use self::hits::Hit;
use self::log::Log;
use super::Kernel;
use super::bindings::Arguments;
use super::compiled::Pipeline;
use super::loaded::{Loaded, record_words};
use crate::gpu::{Halt, Interval, Launch, Memory, State, Wipe};
use crate::ir::{Grid, Profile};
use crate::report::{Error, Finding, FindingKind, Label, Report, Result};
use crate::wgsl::layout::{CUT_SHORT, GAP_INTERVALS, GAPS, HIT_WORDS, HITS, MOST_HITS};
use crate::wgsl::{Form, Plan, Settings, Target, rewrite_watched};

pub(super) struct Watched {
    loaded: Loaded,
    plan: Plan,
}

fn not_explored(message: impl Into<String>) -> Finding {
    Finding::new(FindingKind::NotExplored, message)
}

impl Watched {
    pub(super) fn new(kernel: &Kernel, grid: Grid, arguments: &Arguments) -> Result<Self> {
        let Kernel { gpu, source, settings, interface, .. } = kernel;
        let form = if kernel.form_for(grid, 1) == Form::Worklist { Form::Worklist } else { Form::General };
        let settings = &Settings { form, ..settings.clone() };
        let saved_words = u64::from(grid.cores()) * interface.saved_words;
        let target = Target {
            grid: grid.sides(),
            bound: arguments.bytes()?,
            most_in_a_wave: gpu.device.limits().max_compute_workgroups_per_dimension,
            room: record_words(form, interface.notifies, grid.cores())
                ..(gpu.adapter.memory_limit() / 4).saturating_sub(saved_words),
        };
        // The plain kernel has compiled, so whatever is refused now is not the user's fault.
        let ((module, interface), plan) =
            rewrite_watched(source, settings, &gpu.shaders, &target).map_err(|error| {
                if let Error::Invalid(finding) = error { Error::Unsupported(finding.message) } else { error }
            })?;
        gpu.check_fits("the cores' states and the race detector", (u64::from(plan.map.end) + saved_words) * 4)?;
        let mut loaded =
            Loaded::new(gpu, Pipeline::new(gpu, source, (module, interface.into()), None)?, grid, arguments)?;
        let wipes = [
            (&plan.map.listed, Interval::Launch),
            (&plan.map.shadows, Interval::Rounds(plan.map.round_tags)),
            (&plan.map.tiles, Interval::Dispatch),
        ];
        let wipe = |(words, every): (&Range<u32>, _)| (!words.is_empty()).then(|| Wipe { words: words.clone(), every });
        loaded.round.wipes = wipes.into_iter().filter_map(wipe).collect();
        Ok(Self { loaded, plan })
    }

    pub(super) fn check(
        &mut self,
        memory: &mut Memory,
        launch: Launch<'_>,
        arguments: &Arguments,
        profile: Profile,
    ) -> Result<Report> {
        let Self { loaded, plan } = self;
        loaded.take(arguments);
        let controls = loaded.start(launch);
        let mut log = Log::new(plan, &loaded.interface, loaded.grid.cores());
        let halt =
            loaded.launcher.advance_with(&loaded.round, memory, &controls, |state, memory| log.drain(state, memory));
        let (mut hits, mut findings) = log.into_findings();
        let (ending, stopped_because) = match halt {
            Ok(halt) => {
                let reason = if let Halt::Stopped(reason) = &halt { Some(reason.clone()) } else { None };
                (loaded.finish(memory, &controls, halt, profile)?.report, reason)
            }
            // What was found before a loop was cut is still of use.
            Err(error @ Error::CutShort(_)) if loaded.launcher.state.word(CUT_SHORT) != 0 => (
                error.into_report(),
                Some("the driver cut it short; watching a large struct or array takes loop trips too".to_owned()),
            ),
            Err(error) => return Err(error),
        };

        let state = &loaded.launcher.state;
        hits.extend(listed_hits(plan, state, memory)?);
        let is_foreseen = |finding: &Finding| {
            let is_the_same = |known: &Finding| {
                (known.kind(), known.labels().first().map(Label::line))
                    == (finding.kind(), finding.labels().first().map(Label::line))
            };
            loaded.interface.warnings.iter().any(is_the_same)
        };
        findings.extend(hits::findings(plan, hits).into_iter().filter(|finding| !is_foreseen(finding)));
        findings.extend(plan.gaps.iter().cloned());
        if state.word(HITS) > MOST_HITS {
            findings.push(not_explored(format!("only the first {MOST_HITS} faulty pairs of accesses were kept")));
        }
        if state.word(GAPS) & GAP_INTERVALS != 0 {
            findings.push(not_explored(
                "races between lanes were not looked for to the end: a core passed more of WGSL's barriers between \
                 two calls than can be counted",
            ));
        }
        if let Some(reason) = stopped_because {
            findings.push(not_explored(format!("the rest of the kernel was not checked, since {reason}")));
        }
        Ok(ending.into_iter().chain(findings).collect())
    }
}

fn listed_hits(plan: &Plan, state: &State, memory: &mut Memory) -> Result<Vec<Hit>> {
    let start = plan.map.hit_list.start;
    let words = state.read(start..start + state.word(HITS).min(MOST_HITS) * HIT_WORDS, memory)?;
    words.as_chunks().0.iter().map(|&entry| Hit::listed(plan, entry).ok_or_else(garbled)).collect()
}

fn garbled() -> Error {
    Error::CutShort("the race detector wrote what no kernel could make it write".to_owned())
}
