//! The kernel's accesses and barriers in the order of its source, to fit the advice on a race to them.
//!
//! Calls are written out and branches are ignored. That is good enough for a note; no verdict rests on it.

use naga::{Barrier, Block, Statement};

use super::access::{Code, FunctionId};
use super::survey::{SiteKey, Survey};
use crate::source::Place;
use crate::wgsl::Builtin;
use crate::wgsl::calls::Calls;
use crate::wgsl::link::{Linked, place};
use crate::wgsl::operands::blocks_of;

/// What orders two accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fence {
    Workgroup,
    Storage,
    Core,
}

impl Fence {
    pub(crate) fn call(self) -> &'static str {
        match self {
            Self::Workgroup => "workgroupBarrier()",
            Self::Storage => "storageBarrier()",
            Self::Core => "core_barrier()",
        }
    }
}

enum Event {
    Access(usize),
    Fence(Fence, Option<Place>),
    /// A `return` of the entry point.
    Return,
    /// The end of the loop that starts at this event.
    Again(usize),
}

pub(super) struct Outline(Vec<Event>);

struct Walk<'a> {
    linked: &'a Linked,
    calls: &'a Calls,
    survey: &'a Survey,
    events: Vec<Event>,
}

impl Walk<'_> {
    fn function(&mut self, id: FunctionId) {
        let code = Code::of(self.linked, id);
        self.block(id, code, &code.function.body);
    }

    fn block(&mut self, id: FunctionId, code: Code, block: &Block) {
        for (statement, &span) in block.span_iter() {
            let sites = code
                .accesses(statement, span)
                .into_iter()
                .filter_map(|access| self.survey.site_of.get(&SiteKey::of(id, access)));
            self.events.extend(sites.map(|&site| Event::Access(site)));
            let fence = match *statement {
                Statement::ControlBarrier(barrier) if barrier.contains(Barrier::STORAGE) => Some(Fence::Storage),
                Statement::ControlBarrier(barrier) if barrier.contains(Barrier::WORK_GROUP) => Some(Fence::Workgroup),
                Statement::Call { function, .. } => {
                    self.function(Some(function));
                    (self.calls.builtin(function) == Some(Builtin::Barrier)).then_some(Fence::Core)
                }
                _ => None,
            };
            self.events.extend(fence.map(|fence| Event::Fence(fence, place(&self.linked.source, span))));
            if id.is_none() && matches!(statement, Statement::Return { .. }) && span.is_defined() {
                self.events.push(Event::Return);
            }
            let start = self.events.len();
            blocks_of(statement).into_iter().for_each(|inner| self.block(id, code, inner));
            if matches!(statement, Statement::Loop { .. }) {
                self.events.push(Event::Again(start));
            }
        }
    }
}

impl Outline {
    pub(super) fn new(linked: &Linked, calls: &Calls, survey: &Survey) -> Self {
        let mut walk = Walk { linked, calls, survey, events: Vec::new() };
        walk.function(None);
        Self(walk.events)
    }

    pub(super) fn has_a_return_before(&self, site: usize) -> bool {
        let mut after_a_return = self.0.iter().skip_while(|event| !matches!(event, Event::Return));
        after_a_return.any(|event| matches!(event, Event::Access(other) if *other == site))
    }

    /// A barrier of the kind `wrong` on a way from one site to the other that passes none of the kind `right`.
    pub(super) fn between(&self, from: usize, to: usize, wrong: Fence, right: Fence) -> Option<&Place> {
        let starts =
            self.0.iter().enumerate().filter(|(_, event)| matches!(event, Event::Access(site) if *site == from));
        let mut open: Vec<_> = starts.map(|(at, _)| (at + 1, None)).collect();
        let mut seen = vec![[false; 2]; self.0.len()];
        while let Some((at, mut passed)) = open.pop() {
            if at == self.0.len() || std::mem::replace(&mut seen[at][usize::from(passed.is_some())], true) {
                continue;
            }
            match &self.0[at] {
                Event::Access(site) if *site == to && passed.is_some() => return passed,
                Event::Fence(fence, _) if *fence == right || *fence == Fence::Core => continue,
                Event::Fence(fence, place) if *fence == wrong => passed = passed.or(place.as_ref()),
                Event::Again(start) => open.push((*start, passed)),
                Event::Access(_) | Event::Fence(..) | Event::Return => {}
            }
            open.push((at + 1, passed));
        }
        None
    }
}
