//! The rules for races, applied to every pair of accesses that an outline makes.

use std::collections::{BTreeSet, HashMap};

use super::outline::{Barrier, Outline, Position, Space, Step, Verb};

/// A core at a step. Time counts the steps with the loops written out, and says nothing of order between cores.
#[derive(Clone, Copy)]
pub struct Point {
    pub core: u32,
    pub time: usize,
}

/// One access by one invocation.
#[derive(Clone, Copy)]
pub struct Event {
    pub position: Position,
    pub point: Point,
    pub lane: u32,
    pub space: Space,
    variable: usize,
    element: u32,
    cells: u8,
    verb: Verb,
    is_atomic: bool,
}

/// What one core did before `from` happens before what another does after `to`.
struct Link {
    from: Point,
    to: Point,
    channel: Option<u32>,
}

/// Two accesses that need an order and have none. `first` is not the later in time.
pub struct Fault {
    pub kind: &'static str,
    pub first: Event,
    pub second: Event,
}

impl Fault {
    pub fn is_between_cores(&self) -> bool {
        self.first.point.core != self.second.point.core
    }
}

#[derive(Default)]
pub struct Model {
    /// In order of time.
    events: Vec<Event>,
    /// In order of the time of `to`.
    links: Vec<Link>,
    /// Where the lanes of a core are ordered among themselves, and for which memory.
    fences: Vec<(Point, Space)>,
    pub out_of_bounds: BTreeSet<Position>,
}

impl Model {
    pub fn new(outline: &Outline) -> Self {
        let mut model = Self::default();
        let cores = || 0..outline.cores();
        let invocations = || cores().flat_map(|core| (0..outline.lanes()).map(move |lane| (core, lane)));
        let mut returned = BTreeSet::new();
        let mut recorded = HashMap::new();
        let written_out = outline.blocks.iter().enumerate().flat_map(|(block, own)| {
            (0..own.trips).flat_map(move |round| (0..own.steps.len()).map(move |at| (round, (block, at))))
        });
        for (time, (round, position)) in written_out.enumerate() {
            let now = |core| Point { core, time };
            match &outline.blocks[position.0].steps[position.1] {
                Step::Access(access) => {
                    let (variable, index) = (outline.variables[access.variable], access.index);
                    for (core, lane) in invocations() {
                        if !access.cores.has(core) || !access.lanes.has(lane) || returned.contains(&(core, lane)) {
                            continue;
                        }
                        let sum = index.per_lane * lane + index.per_core * core + index.per_round * round + index.shift;
                        let element = sum % index.modulus + index.base;
                        if element >= outline.length() {
                            model.out_of_bounds.insert(position);
                            continue;
                        }
                        model.events.push(Event {
                            position,
                            point: now(core),
                            lane,
                            space: variable.space,
                            variable: access.variable,
                            element,
                            cells: access.part.cells,
                            verb: access.verb,
                            is_atomic: variable.element.is_atomic(),
                        });
                    }
                }
                Step::Return { cores, lanes } => {
                    returned.extend(invocations().filter(|&(core, lane)| cores.has(core) && lanes.has(lane)));
                }
                Step::Barrier { barrier, cores: members } => {
                    // The load of `workgroupUniformLoad` has a barrier on each side, so it cannot race.
                    let space = if *barrier == Barrier::Storage { Space::Storage } else { Space::Workgroup };
                    model.fences.extend(cores().filter(|&core| members.has(core)).map(|core| (now(core), space)));
                }
                Step::CoreBarrier => {
                    for to in cores().map(now) {
                        model.call(to);
                        model.links.extend(cores().map(|from| Link { from: now(from), to, channel: None }));
                    }
                }
                Step::Record(route) => {
                    route.pairs.iter().for_each(|&(sender, _)| model.call(now(sender)));
                    recorded.insert(route.channel, time);
                }
                Step::Wait(route) => {
                    for &(sender, receiver) in &route.pairs {
                        model.call(now(receiver));
                        let from = Point { core: sender, time: recorded[&route.channel] };
                        model.links.push(Link { from, to: now(receiver), channel: Some(route.channel) });
                    }
                }
            }
        }
        model
    }

    /// A call acts for the whole core, so it also orders what lanes did before they returned.
    fn call(&mut self, point: Point) {
        self.fences.extend([(point, Space::Storage), (point, Space::Workgroup)]);
    }

    /// Whether a chain of links leads from one point to the other.
    fn leads(&self, from: Point, to: Point) -> bool {
        let mut reached = vec![from];
        let follows = |reached: &[Point], point: Point| {
            reached.iter().any(|earlier| earlier.core == point.core && earlier.time < point.time)
        };
        for link in &self.links {
            if follows(&reached, link.from) && !follows(&reached, link.to) {
                reached.push(link.to);
            }
        }
        follows(&reached, to)
    }

    fn happens_before(&self, first: &Event, second: &Event) -> bool {
        if first.point.core != second.point.core {
            return self.leads(first.point, second.point);
        }
        let between = first.point.time..second.point.time;
        let mut fences = self.fences.iter().filter(|(point, _)| point.core == first.point.core);
        fences.any(|&(point, space)| space == first.space && between.contains(&point.time))
    }

    /// The pairs that are a fault unless they are ordered, by the time of the second access.
    pub fn conflicts(&self) -> impl Iterator<Item = Fault> {
        self.events.iter().enumerate().flat_map(|(count, second)| {
            let earlier = self.events[..count].iter();
            earlier.filter_map(|first| Some(Fault { kind: conflict(first, second)?, first: *first, second: *second }))
        })
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.conflicts().filter(|pair| !self.happens_before(&pair.first, &pair.second))
    }

    /// Whether each record of a channel is ordered after the wait of the round before, by a barrier or a credit. Then
    /// all rounds can share a notify and lose no record.
    pub fn can_reuse(&self, channel: u32) -> bool {
        let links = || self.links.iter().filter(|link| link.channel == Some(channel));
        links().all(|link| {
            let is_later = |other: &&Link| {
                (other.from.core, other.to.core) == (link.from.core, link.to.core) && other.to.time > link.to.time
            };
            links().filter(is_later).all(|later| self.leads(link.to, later.from))
        })
    }
}

fn conflict(a: &Event, b: &Event) -> Option<&'static str> {
    let same_core = a.point.core == b.point.core;
    // Each core has its own copy of a workgroup variable.
    let same_array = a.variable == b.variable && (same_core || a.space == Space::Storage);
    if !same_array || a.element != b.element || a.cells & b.cells == 0 || (same_core && a.lane == b.lane) {
        return None;
    }
    match (a.is_atomic, a.verb, b.verb) {
        (true, Verb::Store, Verb::Update(_)) | (true, Verb::Update(_), Verb::Store) => Some("lost-update"),
        (true, ..) | (false, Verb::Load, Verb::Load) => None,
        (false, ..) => Some("race"),
    }
}
