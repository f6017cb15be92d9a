//! Words what the detector has seen as findings.

use crate::report::{Finding, FindingKind, Identity, Merged};
use crate::source::Place;
use crate::wgsl::layout::FOREIGN;
use crate::wgsl::{AccessSite, Fence, IndexSite, MeetingSite, Plan, Use, WatchedSite};
use crate::wording::{counted, quoted};

/// An invocation at a site.
#[derive(Clone, Copy)]
pub(super) struct Party {
    pub site: usize,
    pub core: u32,
    lane: u32,
}

impl Party {
    pub(super) fn new(plan: &Plan, site: usize, token: u32) -> Self {
        let (core, lane) = plan.invocation(token);
        Self { site, core, lane }
    }
}

impl std::fmt::Display for Party {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "lane {} of core {}", self.lane, self.core)
    }
}

pub(super) struct Hit {
    pub round: u32,
    pub fault: Fault,
}

pub(super) enum Fault {
    /// `address` is that of the cell's shadow.
    Conflict {
        address: u32,
        parties: [Party; 2],
    },
    OutOfBounds {
        party: Party,
        index: u32,
        length: u32,
    },
    /// `values` are two lanes' arguments of a call, or their counts of a barrier.
    Disagreement {
        party: Party,
        values: [u32; 2],
    },
}

impl Hit {
    /// Reads an entry of the device's list.
    pub(super) fn listed(plan: &Plan, [site, what, rival, token, round]: [u32; 5]) -> Option<Self> {
        let party = Party::new(plan, site as usize, token);
        let fault = match plan.site(party.site)? {
            WatchedSite::Index(_) => Fault::OutOfBounds { party, index: what, length: rival & !FOREIGN },
            WatchedSite::Meeting(_) => Fault::Disagreement { party, values: [what, rival & !FOREIGN] },
            WatchedSite::Access(own) => {
                let mut other = Party::new(plan, plan.site_beside(own, rival)?, rival);
                // The token of another lane need not have a core.
                if rival & FOREIGN == 0 {
                    other.core = party.core;
                }
                Fault::Conflict { address: what, parties: [other, party] }
            }
        };
        Some(Self { round, fault })
    }

    fn is_between_cores(&self) -> bool {
        matches!(self.fault, Fault::Conflict { parties: [a, b], .. } if a.core != b.core)
    }
}

/// One finding for each pair of lines. The earliest come first, since what they spoil can cause the rest.
pub(super) fn findings(plan: &Plan, mut hits: Vec<Hit>) -> Vec<Finding> {
    // The fix for two cores also orders two lanes, so theirs is the one to show.
    hits.sort_by_key(|hit| (!hit.is_between_cores(), hit.round));
    let mut merged = Merged::new();
    for (round, finding) in hits.into_iter().filter_map(|hit| Some((hit.round, word(plan, hit.fault)?))) {
        let (first_round, _) = merged.entry(Identity::of(&finding), || (round, finding));
        *first_round = round.min(*first_round);
    }
    let mut findings = merged.into_entries();
    findings.sort_by_cached_key(|(round, finding)| (*round, finding.lines()));
    let first_race = findings.iter().find(|(_, finding)| finding.kind() == FindingKind::Race).map(|(round, _)| *round);
    let explain = |(round, finding): (u32, Finding)| match first_race {
        Some(first) if first < round => finding.note("this came after the first race, and may follow from it"),
        _ => finding,
    };
    findings.into_iter().map(explain).collect()
}

fn word(plan: &Plan, fault: Fault) -> Option<Finding> {
    match fault {
        Fault::Conflict { address, parties } => conflict(plan, address, parties),
        Fault::OutOfBounds { party, index, length } => match plan.site(party.site)? {
            WatchedSite::Index(site) => Some(out_of_bounds(site, party, index, length)),
            WatchedSite::Access(_) | WatchedSite::Meeting(_) => None,
        },
        Fault::Disagreement { party, values } => match plan.site(party.site)? {
            WatchedSite::Meeting(site) => Some(disagreement(site, party, values)),
            WatchedSite::Access(_) | WatchedSite::Index(_) => None,
        },
    }
}

fn verb(usage: Use) -> &'static str {
    match usage {
        Use::Read => "reads",
        Use::Write => "writes",
        Use::Update => "updates",
        Use::Store => "stores to",
    }
}

fn line(site: &AccessSite) -> Option<u32> {
    site.place.as_ref().map(Place::line)
}

fn conflict(plan: &Plan, address: u32, [a, b]: [Party; 2]) -> Option<Finding> {
    let mut sides = [(a, plan.access_site(a.site)?), (b, plan.access_site(b.site)?)];
    sides.sort_by_key(|(party, site)| (line(site), site.usage.overwrites(), party.core, party.lane));
    let [(first, earlier), (second, later)] = sides;
    let fix = match (first.core == second.core, later.in_workgroup) {
        (false, _) => Fence::Core,
        (true, false) => Fence::Storage,
        (true, true) => Fence::Workgroup,
    };
    let (kind, effect) = match later.usage.is_atomic() {
        true => (FindingKind::LostUpdate, ", so the update can be lost"),
        false => (FindingKind::Race, ""),
    };
    let [first_does, second_does] = sides.map(|(party, site)| format!("{party} {}", verb(site.usage)));
    let cell = plan.cell_name(later, address)?;
    let message = format!("{first_does} and {second_does} `{cell}`, with no order between them{effect}");
    let here = |does: String| format!("{} here", does.trim_end_matches(" to"));
    let mut finding = Finding::new(kind, message)
        .at(later.place.clone(), here(second_does))
        .at(earlier.place.clone(), here(first_does))
        .with_help(help(plan, fix, [earlier, later]));

    if earlier.variable != later.variable {
        finding = finding.note(format!("`{}` and `{}` are bound to the same bytes", earlier.variable, later.variable));
    }
    if earlier.is_a_component && later.is_a_component {
        finding = finding.note("in WGSL a write to one component of a vector counts for the whole vector");
    }
    let (wrong, shortfall) = match fix {
        Fence::Core => (Fence::Storage, "orders only the lanes of one core, never two cores"),
        Fence::Storage => (Fence::Workgroup, "orders only workgroup memory, and this is storage"),
        Fence::Workgroup => (Fence::Storage, "orders only storage, and this is workgroup memory"),
    };
    if let Some(place) = plan.barrier_between([first.site, second.site], wrong, fix) {
        finding = finding.note(format!("the `{}` on line {} {shortfall}", wrong.call(), place.line()));
    }
    if fix != Fence::Core && sides.iter().all(|(party, _)| plan.has_a_return_before(party.site)) {
        finding = finding.note(format!(
            "if some lanes have returned by then, `{}` is not allowed, but `core_barrier()` is",
            fix.call()
        ));
    }
    if fix != Fence::Core && plan.has_subgroup_barriers() {
        finding =
            finding.note("`subgroupBarrier()` does not count, since which lanes form a subgroup is up to the adapter");
    }
    Some(finding)
}

fn help(plan: &Plan, fix: Fence, [earlier, later]: [&AccessSite; 2]) -> String {
    let call = fix.call();
    let both_write = earlier.usage == Use::Write && later.usage == Use::Write;
    let is_one_line = line(earlier) == line(later) && !later.usage.is_atomic();
    match (is_one_line, both_write) {
        _ if fix == Fence::Core && !plan.map.log.is_empty() && !(is_one_line && both_write) => {
            format!(
                "put `{call}` between the two accesses, or record a notify after the first and wait for it before the second"
            )
        }
        (true, true) => format!(
            "let only one invocation write each element, or make it an atomic; if they write in different trips \
             of a loop, put `{call}` between the trips"
        ),
        (true, false) => format!(
            "read into a `let`, call `{call}`, and then write, with another `{call}` before the next read; or, \
             to update one element from many invocations, make it an atomic"
        ),
        _ => format!("put `{call}` between the two accesses, where all lanes reach it"),
    }
}

fn out_of_bounds(site: &IndexSite, party: Party, index: u32, length: u32) -> Finding {
    let index = if site.is_signed { i64::from(index as i32) } else { index.into() };
    let message =
        format!("{party} uses index {index} of {}, which has {}", quoted(&site.indexed), counted(length, "element"));
    Finding::new(FindingKind::OutOfBounds, message)
        .at(site.place.clone(), format!("the index is {index} here"))
        .note("what such an access does is up to the adapter, so it is left out of the search for races")
        .with_help("guard the access with `if`; `select` evaluates both of its values")
}

fn disagreement(site: &MeetingSite, party: Party, [own, other]: [u32; 2]) -> Finding {
    let message = match site.is_call {
        true => format!(
            "{party} gives this call the argument {own} and another lane {other}, but it acts once for the workgroup"
        ),
        false => format!(
            "{party} passes this barrier {} and another lane {}, but in WGSL it needs all lanes",
            counted(own, "time"),
            counted(other, "time")
        ),
    };
    Finding::new(FindingKind::NonUniformBarrier, message).at(site.place.clone(), "called here").with_help(
        "lanes can load different values from one atomic while others update it; put a barrier between the updates \
         and the load, or use `workgroupUniformLoad`",
    )
}
