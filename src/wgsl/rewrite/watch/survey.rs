//! Finds the memory that invocations share, and the places in the source that touch it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use naga::valid::GlobalUse;
use naga::{
    AddressSpace, Barrier, Block, GlobalVariable, Handle, ResourceBinding, Span, Statement, StorageAccess, Type,
    TypeInner,
};

use super::access::{Access, Code, Effect, FunctionId, Index, Use};
use super::cells::Cells;
use crate::report::{Finding, FindingKind};
use crate::source::Place;
use crate::wgsl::calls::Calls;
use crate::wgsl::link::{Linked, is_ours, place};
use crate::wgsl::operands::blocks_of;
use crate::wgsl::rewrite::writer::Expr;

/// What a buffer variable is bound to. Two with the same `buffer` are in the same one.
pub(crate) struct BoundBytes {
    pub binding: ResourceBinding,
    pub buffer: usize,
    pub bytes: Range<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SiteKey {
    Access(FunctionId, Expr, Effect, u32),
    Index(FunctionId, Expr),
    /// By the start of its span.
    Meeting(u32),
}

impl SiteKey {
    pub(super) fn of(function: FunctionId, access: Access) -> Self {
        Self::Access(function, access.target, access.effect, start_of(access.span))
    }

    pub(super) fn of_meeting(span: Span) -> Self {
        Self::Meeting(start_of(span))
    }
}

fn start_of(span: Span) -> u32 {
    span.to_range().map_or(0, |span| span.start as u32)
}

pub(crate) enum WatchedSite {
    Access(AccessSite),
    Index(IndexSite),
    Meeting(MeetingSite),
}

pub(crate) struct AccessSite {
    pub place: Option<Place>,
    pub usage: Use,
    pub variable: String,
    pub in_workgroup: bool,
    /// It names one component of a vector.
    pub is_a_component: bool,
    pub(super) region: usize,
    /// Among the sites of its region, from 1.
    pub(super) number: u32,
}

pub(crate) struct IndexSite {
    pub place: Option<Place>,
    /// What is indexed, as the source has it.
    pub indexed: String,
    pub is_signed: bool,
}

/// One of WGSL's barriers or a call with arguments, on which all lanes must agree.
pub(crate) struct MeetingSite {
    pub place: Option<Place>,
    pub is_call: bool,
}

/// A variable in which accesses can conflict, or several that are bound to the same bytes.
pub(super) struct Region {
    pub name: String,
    pub place: Option<Place>,
    pub ty: Handle<Type>,
    pub cells: u64,
    pub in_workgroup: bool,
    pub has_atomics: bool,
    pub sites: Vec<usize>,
}

pub(super) struct Survey {
    pub regions: Vec<Region>,
    pub sites: Vec<WatchedSite>,
    pub site_of: HashMap<SiteKey, usize>,
    pub has_storage_barriers: bool,
    pub has_subgroup_barriers: bool,
    /// What cannot be followed, as `not-explored` findings.
    pub gaps: Vec<Finding>,
}

pub(super) fn gap(what: String, place: Option<Place>) -> Finding {
    Finding::new(FindingKind::NotExplored, what).at(place, "")
}

/// The user's functions.
pub(super) fn functions(linked: &Linked) -> impl Iterator<Item = (FunctionId, Code<'_>)> {
    let helpers = linked.module.functions.iter().filter(|(_, function)| !is_ours(function.name.as_deref()));
    helpers.map(|(handle, _)| Some(handle)).chain([None]).map(|id| (id, Code::of(linked, id)))
}

fn each_statement(block: &Block, visit: &mut impl FnMut(&Statement, Span)) {
    for (statement, &span) in block.span_iter() {
        visit(statement, span);
        blocks_of(statement).into_iter().for_each(|inner| each_statement(inner, visit));
    }
}

/// An access to a global variable.
struct Touch {
    function: FunctionId,
    access: Access,
    variable: Handle<GlobalVariable>,
}

impl Survey {
    pub(super) fn new(linked: &Linked, calls: &Calls, cells: &Cells, bound: &[BoundBytes]) -> Self {
        let mut survey = Self {
            regions: Vec::new(),
            sites: Vec::new(),
            site_of: HashMap::new(),
            has_storage_barriers: false,
            has_subgroup_barriers: false,
            gaps: Vec::new(),
        };
        let owners = survey.owners(linked, bound);
        let mut touches: BTreeMap<_, Vec<_>> = BTreeMap::new();
        // Where other loads part the lanes, there is a race to show for it.
        let lanes_may_part = functions(linked).any(|(_, code)| code.loads_an_atomic());
        for (function, code) in functions(linked) {
            each_statement(&code.function.body, &mut |statement, span| {
                if let Statement::ControlBarrier(barrier) = statement {
                    survey.has_storage_barriers |= barrier.contains(Barrier::STORAGE);
                    survey.has_subgroup_barriers |= barrier.contains(Barrier::SUB_GROUP);
                }
                if lanes_may_part {
                    survey.add_meeting(linked, calls, statement, span);
                }
                for access in code.accesses(statement, span) {
                    survey.add_indices(linked, function, code, access.target);
                    if let Some((&variable, &owner)) = code.variable(access).and_then(|it| owners.get_key_value(&it)) {
                        touches.entry(owner).or_default().push(Touch { function, access, variable });
                    }
                }
            });
        }
        for (owner, touches) in touches {
            let global = &linked.module.global_variables[owner];
            let bytes = |touch: &Touch| {
                bytes_of(bound, &linked.module.global_variables[touch.variable])
                    .map_or(0, |it| it.bytes.end - it.bytes.start)
            };
            let region = Region {
                name: global.name.clone().unwrap_or_default(),
                place: place(&linked.source, linked.module.global_variables.get_span(owner)),
                ty: global.ty,
                cells: cells.within(global.ty, touches.iter().map(bytes).max().unwrap_or(0)),
                in_workgroup: global.space == AddressSpace::WorkGroup,
                has_atomics: false,
                sites: Vec::new(),
            };
            survey.add_region(linked, region, &touches);
        }
        survey
    }

    /// For each variable that invocations share and may write, the first that is bound to the same bytes.
    fn owners(
        &mut self,
        linked: &Linked,
        bound: &[BoundBytes],
    ) -> HashMap<Handle<GlobalVariable>, Handle<GlobalVariable>> {
        let module = &linked.module;
        let mut earlier: Vec<(_, &GlobalVariable, &BoundBytes, bool)> = Vec::new();
        let mut owners = HashMap::new();
        for (handle, global, usage) in linked.used_globals() {
            let name = global.name.as_deref().unwrap_or_default();
            let is_written = usage.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC);
            let mut skip =
                |what| self.gaps.push(gap(what, place(&linked.source, module.global_variables.get_span(handle))));
            let is_writable =
                matches!(global.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE));
            match (&module.types[global.ty].inner, bytes_of(bound, global)) {
                _ if global.space == AddressSpace::WorkGroup => drop(owners.insert(handle, handle)),
                (inner, _) if is_written && is_a_texture(linked, inner) => {
                    skip(format!("races in `{name}` were not looked for, since accesses to textures are not followed"))
                }
                (TypeInner::BindingArray { .. }, _) if is_writable => {
                    skip(format!("races in `{name}` were not looked for, since binding arrays are not followed"))
                }
                (_, Some(own)) if is_writable => {
                    let mut owner = handle;
                    for &(other_handle, other, theirs, is_other_written) in &earlier {
                        let overlaps = theirs.buffer == own.buffer
                            && theirs.bytes.start < own.bytes.end
                            && own.bytes.start < theirs.bytes.end;
                        if overlaps && other.ty == global.ty && theirs.bytes.start == own.bytes.start {
                            owner = owners[&other_handle];
                        } else if overlaps && (is_written || is_other_written) {
                            skip(format!(
                                "races between `{name}` and `{}` were not looked for: they share bytes of a buffer, \
                                 but differ in type or offset",
                                other.name.as_deref().unwrap_or_default()
                            ));
                        }
                    }
                    owners.insert(handle, owner);
                    earlier.push((handle, global, own, is_written));
                }
                _ => {}
            }
        }
        owners
    }

    fn add_meeting(&mut self, linked: &Linked, calls: &Calls, statement: &Statement, span: Span) {
        let is_call = match *statement {
            Statement::ControlBarrier(barrier) if barrier != Barrier::SUB_GROUP => false,
            Statement::WorkGroupUniformLoad { .. } => false,
            Statement::Call { function, ref arguments, .. }
                if !arguments.is_empty() && calls.builtin(function).is_some() =>
            {
                true
            }
            _ => return,
        };
        self.site_of.insert(SiteKey::of_meeting(span), self.sites.len());
        self.sites.push(WatchedSite::Meeting(MeetingSite { place: place(&linked.source, span), is_call }));
    }

    fn add_indices(&mut self, linked: &Linked, function: FunctionId, code: Code, target: Expr) {
        for step in code.steps(target).into_iter().filter(|step| step.length.is_some()) {
            self.site_of.entry(SiteKey::Index(function, step.result)).or_insert_with(|| {
                let span = code.function.expressions.get_span(step.result);
                let text = span.to_range().and_then(|span| linked.source.text.get(span)).unwrap_or_default();
                self.sites.push(WatchedSite::Index(IndexSite {
                    place: place(&linked.source, span),
                    indexed: without_last_index(text).to_owned(),
                    is_signed: matches!(step.index, Index::Computed { is_signed: true, .. }),
                }));
                self.sites.len() - 1
            });
        }
    }

    fn add_region(&mut self, linked: &Linked, mut region: Region, touches: &[Touch]) {
        let has = |usage| touches.iter().any(|touch| touch.access.effect == Effect::Conflicts(usage));
        let (has_writes, has_atomics) = (has(Use::Write), has(Use::Store) && has(Use::Update));
        let can_conflict = |usage: Use| if usage.is_atomic() { has_atomics } else { has_writes };
        region.has_atomics = has_atomics;
        for &Touch { function, access, variable } in touches {
            let (place, name) = (place(&linked.source, access.span), &linked.module.global_variables[variable].name);
            let variable = name.clone().unwrap_or_default();
            match access.effect {
                Effect::Conflicts(usage) if can_conflict(usage) => {
                    self.site_of.entry(SiteKey::of(function, access)).or_insert_with(|| {
                        region.sites.push(self.sites.len());
                        let (in_workgroup, number) = (region.in_workgroup, region.sites.len() as u32);
                        let is_a_component = Code::of(linked, function).is_a_component(access.target);
                        let site = AccessSite {
                            place,
                            usage,
                            variable,
                            in_workgroup,
                            is_a_component,
                            region: self.regions.len(),
                            number,
                        };
                        self.sites.push(WatchedSite::Access(site));
                        self.sites.len() - 1
                    });
                }
                Effect::Opaque => {
                    let what = format!(
                        "this access to `{variable}` was not checked, since cooperative matrices are not followed"
                    );
                    self.gaps.push(gap(what, place));
                }
                Effect::Conflicts(_) | Effect::IndexesOnly => {}
            }
        }
        if !region.sites.is_empty() {
            self.regions.push(region);
        }
    }
}

fn bytes_of<'a>(bound: &'a [BoundBytes], global: &GlobalVariable) -> Option<&'a BoundBytes> {
    bound.iter().find(|bytes| Some(bytes.binding) == global.binding)
}

fn is_a_texture(linked: &Linked, inner: &TypeInner) -> bool {
    match *inner {
        TypeInner::BindingArray { base, .. } => is_a_texture(linked, &linked.module.types[base].inner),
        _ => matches!(inner, TypeInner::Image { .. }),
    }
}

/// `rows[i]` for `rows[i][columns[j]]`.
fn without_last_index(text: &str) -> &str {
    let mut depth = 0;
    let opens = |&(_, c): &(usize, char)| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        c == '[' && depth == 0
    };
    text.char_indices().rev().find(opens).map_or(text, |(at, _)| text[..at].trim_end())
}
