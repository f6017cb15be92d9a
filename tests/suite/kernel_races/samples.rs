//! Random outlines. Synchronisation at random would nearly always race, so it is added until the model finds no fault,
//! and then at most one step is damaged.

use std::collections::BTreeSet;

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::model::Model;
use super::outline::{
    ATOMIC, Access, Barrier, Block, Index, MATRIX, MOST_TRIPS, Outline, Position, Route, SCALAR, STRUCT, Set, Space,
    Step, VECTOR, Variable, Verb,
};

/// Taken modulo the number of choices, all small numbers of which divide it.
fn choice() -> impl Strategy<Value = u32> {
    0..2520u32
}

/// Some of the cores or lanes, before their number is known.
#[derive(Clone, Copy, Debug)]
enum Who {
    All,
    One(u32),
    Some(u32),
}

impl Who {
    fn any() -> impl Strategy<Value = Self> {
        prop_oneof![3 => Just(Self::All), 1 => choice().prop_map(Self::One), 1 => (0..4096u32).prop_map(Self::Some)]
    }

    fn among(self, count: u32) -> Set {
        match self {
            Self::All => Set::ALL,
            Self::One(choice) => Set::of([choice % count]),
            Self::Some(bits) => Set(bits % ((1 << count) - 1) + 1),
        }
    }
}

/// Who has an element of their own.
#[derive(Clone, Copy, Debug)]
enum Spread {
    Nobody,
    Lane,
    Core,
    Invocation,
}

/// An access, before the kernel's sizes are known.
#[derive(Clone, Debug)]
struct Draft {
    place: [u32; 2],
    index: (Spread, u32, u32),
    verb: Verb,
    who: [Who; 2],
    in_helper: bool,
    past_end: bool,
}

impl Draft {
    fn any() -> impl Strategy<Value = Self> {
        let spread = select(&[Spread::Nobody, Spread::Nobody, Spread::Lane, Spread::Core, Spread::Invocation][..]);
        let index = (spread, select(&[0, 0, 1][..]), select(&[0, 0, 0, 1, 2, 5][..]));
        let update = select(&["atomicAdd", "atomicMax", "atomicExchange"][..]).prop_map(Verb::Update);
        let verb = prop_oneof![Just(Verb::Load), Just(Verb::Store), update];
        ([choice(), choice()], index, verb, [Who::any(), Who::any()], weighted(0.25), weighted(0.03)).prop_map(
            |(place, index, verb, who, in_helper, past_end)| Self { place, index, verb, who, in_helper, past_end },
        )
    }

    fn access(&self, outline: &Outline) -> Access {
        let (cores, lanes) = (outline.cores(), outline.lanes());
        let variable = self.place[0] as usize % outline.variables.len();
        let parts = outline.variables[variable].element.parts;
        let part = &parts[self.place[1] as usize / outline.variables.len() % parts.len()];
        let (spread, per_round, shift) = self.index;
        let (per_lane, per_core, modulus) = match spread {
            Spread::Nobody => (0, 0, 2),
            Spread::Lane => (1, 0, lanes),
            Spread::Core => (0, 1, cores),
            Spread::Invocation => (1, lanes, cores * lanes),
        };
        // Only the highest index is past the end, so the others can still race.
        let base = if self.past_end { outline.length() + 1 - modulus } else { 0 };
        Access {
            variable,
            index: Index { per_lane, per_core, per_round, shift, modulus, base },
            part,
            // A struct has no `+=`.
            verb: if part.type_name == STRUCT.name && self.verb != Verb::Load { Verb::Store } else { self.verb },
            cores: self.who[0].among(cores),
            lanes: self.who[1].among(lanes),
            in_helper: self.in_helper,
        }
    }
}

/// How to order two cores, and what goes with it inside a core.
#[derive(Clone, Copy, Debug)]
enum Repair {
    /// Barriers that all cores pass.
    Barrier,
    /// Notifies, or a barrier in only the cores that need it.
    Direct,
    /// Notifies by way of this core, or `workgroupUniformLoad`.
    Relay(u32),
}

#[derive(Clone, Copy, Debug)]
enum Damage {
    Remove,
    /// Another barrier, or one pair fewer in a route.
    Weaken(u32),
    /// Swaps the step with a neighbour.
    Move,
    /// Takes the lane or the core condition from an access.
    Widen,
}

pub fn outlines() -> impl Strategy<Value = Outline> {
    let grid = select(&[[1, 1], [2, 1], [3, 1], [1, 3], [2, 2], [5, 1], [3, 2], [2, 3]][..]);
    let shape = select(&[[1, 1, 1], [2, 1, 1], [1, 3, 1], [5, 1, 1], [3, 1, 2], [3, 3, 1], [11, 1, 1], [2, 3, 2]][..]);
    let variable = (
        select(&[Space::Storage, Space::Storage, Space::Workgroup][..]),
        select(&[&SCALAR, &VECTOR, &STRUCT, &MATRIX, &ATOMIC, &ATOMIC][..]),
        any::<bool>(),
    )
        .prop_map(|(space, element, runtime_sized)| Variable { space, element, runtime_sized });
    let blocks = vec((select(&[1, 1, 2, MOST_TRIPS][..]), vec(Draft::any(), 2..=5)), 1..=2);
    let early_return = option::weighted(0.25, (choice(), choice(), Who::any(), Who::any()));
    let repair = prop_oneof![Just(Repair::Barrier), Just(Repair::Direct), choice().prop_map(Repair::Relay)];
    let damage = prop_oneof![
        2 => Just(Damage::Remove),
        4 => choice().prop_map(Damage::Weaken),
        2 => Just(Damage::Move),
        1 => Just(Damage::Widen),
    ];
    let changes = (early_return, vec(repair, 1..=4), option::weighted(0.7, (damage, choice())));
    (grid, shape, vec(variable, 1..=2), blocks, changes).prop_map(
        |([x, y], shape, variables, blocks, (early_return, repairs, damage))| {
            let mut outline = Outline { grid: [x, y, 1], shape, variables, blocks: Vec::new() };
            for (trips, drafts) in blocks {
                let steps = drafts.iter().map(|draft| Step::Access(draft.access(&outline))).collect();
                outline.blocks.push(Block { trips, steps });
            }
            if let Some((place, survivor, cores, lanes)) = early_return {
                outline.add_return(place, survivor, cores, lanes);
            }
            for &repair in repairs.iter().cycle() {
                if !outline.repair_first_fault(repair) {
                    break;
                }
            }
            damage.and_then(|(damage, place)| outline.damaged(damage, place)).unwrap_or(outline)
        },
    )
}

impl Outline {
    fn pick(&self, choice: u32, fits: impl Fn(&Step) -> bool) -> Option<Position> {
        let positions: Vec<_> = self.steps().filter(|(_, step)| fits(step)).map(|(position, _)| position).collect();
        Some(positions[(choice as usize).checked_rem(positions.len())?])
    }

    /// One lane always stays, so that its core makes the calls that others wait for.
    fn add_return(&mut self, place: u32, survivor: u32, cores: Who, lanes: Who) {
        let (block, at) = self.pick(place, |_| true).unwrap();
        let lanes = Set(lanes.among(self.lanes()).0 & !(1 << (survivor % self.lanes())));
        let step = Step::Return { cores: cores.among(self.cores()), lanes };
        self.blocks[block].steps.insert(at + 1, step);
    }

    /// False if there is no fault.
    fn repair_first_fault(&mut self, repair: Repair) -> bool {
        let model = Model::new(self);
        let Some(fault) = model.faults().next() else { return false };
        let position @ (block, at) = fault.second.position;
        if fault.first.point.time == fault.second.point.time {
            // No synchronisation can part a step from itself, so fewer invocations take it.
            let Step::Access(access) = &mut self.blocks[block].steps[at] else { unreachable!() };
            if fault.is_between_cores() {
                access.cores = Set::of([fault.second.point.core]);
            } else {
                access.lanes = Set::of([fault.second.lane]);
            }
            return true;
        }
        let faults = model.faults().filter(|other| other.second.position == position);
        let cores = faults.filter(|other| other.first.point.time < other.second.point.time);
        let pairs: BTreeSet<_> = cores.map(|other| (other.first.point.core, other.second.point.core)).collect();
        let channel = self.channels();
        let steps = match repair {
            _ if pairs.iter().all(|(from, to)| from == to) && !self.follows_return(position) => {
                let barrier = match (fault.second.space, repair) {
                    (Space::Storage, _) => Barrier::Storage,
                    (Space::Workgroup, Repair::Relay(_)) => Barrier::UniformLoad,
                    (Space::Workgroup, _) => Barrier::Workgroup,
                };
                let needed = Set::of(pairs.iter().map(|&(core, _)| core));
                vec![Step::Barrier { barrier, cores: if matches!(repair, Repair::Direct) { needed } else { Set::ALL } }]
            }
            Repair::Barrier => vec![Step::CoreBarrier],
            Repair::Direct => signal(channel, pairs).into(),
            Repair::Relay(choice) => {
                let relay = choice % self.cores();
                let inward = pairs.iter().map(|&(from, _)| (from, relay)).collect();
                let outward = pairs.iter().map(|&(_, to)| (relay, to)).collect();
                [signal(channel, inward), signal(channel + 1, outward)].concat()
            }
        };
        self.blocks[block].steps.splice(at..at, steps);
        true
    }

    /// `None` if no step can take this damage, or the result would not be WGSL.
    fn damaged(&self, damage: Damage, place: u32) -> Option<Self> {
        let (block, at) = self.pick(place, |step| match step {
            Step::Access(_) => matches!(damage, Damage::Widen),
            Step::Return { .. } => false,
            _ => !matches!(damage, Damage::Widen),
        })?;
        let mut outline = self.clone();
        let steps = &mut outline.blocks[block].steps;
        match (damage, &mut steps[at]) {
            (_, Step::Access(access)) if access.lanes == Set::ALL => access.cores = Set::ALL,
            (_, Step::Access(access)) => access.lanes = Set::ALL,
            // A record only moves up and a wait only down, so they stay in order.
            (Damage::Move, Step::Record(_)) => steps.swap(at.checked_sub(1)?, at),
            (Damage::Move, _) => steps.get_mut(at..at + 2)?.swap(0, 1),
            (_, Step::Record(route) | Step::Wait(route)) => {
                let Route { channel, mut pairs } = route.clone();
                match damage {
                    Damage::Weaken(choice) => _ = pairs.remove(route.pairs.iter().cycle().nth(choice as usize)?),
                    _ => pairs.clear(),
                }
                steps.retain_mut(|step| match step {
                    Step::Record(route) | Step::Wait(route) if route.channel == channel => {
                        route.pairs.clone_from(&pairs);
                        !pairs.is_empty()
                    }
                    _ => true,
                });
            }
            (Damage::Weaken(_), Step::Barrier { barrier, .. }) if *barrier != Barrier::Storage => {
                *barrier = Barrier::Storage;
            }
            (Damage::Weaken(choice), Step::Barrier { barrier, .. }) => {
                *barrier = [Barrier::Workgroup, Barrier::UniformLoad][choice as usize % 2];
            }
            (Damage::Weaken(_), step) => *step = Step::Barrier { barrier: Barrier::Storage, cores: Set::ALL },
            _ => drop(steps.remove(at)),
        }
        let breaks_wgsl = |(at, step): (_, &Step)| matches!(step, Step::Barrier { .. }) && outline.follows_return(at);
        let is_wgsl = !outline.steps().any(breaks_wgsl);
        is_wgsl.then_some(outline)
    }
}

/// A core may signal itself, which orders its lanes like any other call.
fn signal(channel: u32, pairs: BTreeSet<(u32, u32)>) -> [Step; 2] {
    let route = Route { channel, pairs };
    [Step::Record(route.clone()), Step::Wait(route)]
}
