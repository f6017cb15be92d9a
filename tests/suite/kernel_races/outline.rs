//! An abstract kernel: who accesses what, and what synchronises them.

use std::collections::BTreeSet;

pub const MOST_TRIPS: u32 = 3;

#[derive(Clone, Debug)]
pub struct Outline {
    pub grid: [u32; 3],
    pub shape: [u32; 3],
    pub variables: Vec<Variable>,
    pub blocks: Vec<Block>,
}

/// A loop, or straight code if it has one trip. The trips are called rounds.
#[derive(Clone, Debug)]
pub struct Block {
    pub trips: u32,
    pub steps: Vec<Step>,
}

/// A block, and a step of it.
pub type Position = (usize, usize);

#[derive(Clone, Debug)]
pub enum Step {
    Access(Access),
    Return { cores: Set, lanes: Set },
    Barrier { barrier: Barrier, cores: Set },
    CoreBarrier,
    Record(Route),
    Wait(Route),
}

/// WGSL's own barriers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    Storage,
    Workgroup,
    UniformLoad,
}

/// Pairs of a sender and a receiver. A channel has one `Record` and, later in the same block, one `Wait`, so no
/// kernel hangs.
#[derive(Clone, Debug)]
pub struct Route {
    pub channel: u32,
    pub pairs: BTreeSet<(u32, u32)>,
}

/// Cores or lanes, as bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Set(pub u32);

impl Set {
    pub const ALL: Self = Self(u32::MAX);

    pub fn of(members: impl IntoIterator<Item = u32>) -> Self {
        Self(members.into_iter().fold(0, |bits, member| bits | 1 << member))
    }

    pub fn has(self, member: u32) -> bool {
        self.0 & 1 << member != 0
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub variable: usize,
    pub index: Index,
    pub part: &'static Part,
    pub verb: Verb,
    pub cores: Set,
    pub lanes: Set,
    pub in_helper: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Load,
    Store,
    /// A read-modify-write: this function on an atomic, and `+=` on anything else.
    Update(&'static str),
}

/// `(per_lane * lane + per_core * core + per_round * round + shift) % modulus + base`
#[derive(Clone, Copy, Debug)]
pub struct Index {
    pub per_lane: u32,
    pub per_core: u32,
    pub per_round: u32,
    pub shift: u32,
    pub modulus: u32,
    pub base: u32,
}

/// An array of `Outline::length` elements.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub space: Space,
    pub element: &'static Element,
    /// Only matters in storage.
    pub runtime_sized: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Storage,
    Workgroup,
}

#[derive(Debug)]
pub struct Element {
    pub name: &'static str,
    pub stride: u32,
    pub parts: &'static [Part],
}

impl Element {
    pub fn is_atomic(&self) -> bool {
        self.name == ATOMIC.name
    }
}

/// What an access names within an element.
#[derive(Debug)]
pub struct Part {
    pub path: &'static str,
    pub type_name: &'static str,
    /// The scalars and vectors that it touches, as bits. A vector is one cell, since a write to a component counts
    /// for all of it.
    pub cells: u8,
}

const fn part(path: &'static str, type_name: &'static str, cells: u8) -> Part {
    Part { path, type_name, cells }
}

pub const SCALAR: Element = Element { name: "u32", stride: 4, parts: &[part("", "u32", 1)] };
pub const ATOMIC: Element = Element { name: "atomic<u32>", stride: 4, parts: &[part("", "u32", 1)] };
pub const VECTOR: Element =
    Element { name: "vec3u", stride: 16, parts: &[part("", "vec3u", 1), part(".x", "u32", 1), part("[2]", "u32", 1)] };
pub const STRUCT: Element = Element {
    name: "Item",
    stride: 16,
    parts: &[
        part("", "Item", 0b111),
        part(".a", "u32", 0b001),
        part(".b", "u32", 0b010),
        part(".pair.x", "u32", 0b100),
        part(".pair.y", "u32", 0b100),
    ],
};
pub const MATRIX: Element = Element {
    name: "mat3x2f",
    stride: 24,
    parts: &[
        part("", "mat3x2f", 0b111),
        part("[0]", "vec2f", 0b001),
        part("[2]", "vec2f", 0b100),
        part("[2].x", "f32", 0b100),
        part("[2][1]", "f32", 0b100),
    ],
};

impl Outline {
    pub fn cores(&self) -> u32 {
        self.grid.iter().product()
    }

    pub fn lanes(&self) -> u32 {
        self.shape.iter().product()
    }

    /// Of every array.
    pub fn length(&self) -> u32 {
        self.cores() * self.lanes() + 1
    }

    pub fn steps(&self) -> impl Iterator<Item = (Position, &Step)> {
        let blocks = self.blocks.iter().enumerate();
        blocks.flat_map(|(block, own)| own.steps.iter().enumerate().map(move |(at, step)| ((block, at), step)))
    }

    /// The number of the first unused channel.
    pub fn channels(&self) -> u32 {
        let used = self.steps().map(|(_, step)| if let Step::Record(route) = step { route.channel + 1 } else { 0 });
        used.max().unwrap_or(0)
    }

    /// Whether some lanes may have returned by this step, so that WGSL allows none of its barriers there.
    pub fn follows_return(&self, position: Position) -> bool {
        let in_same_loop = |other: Position| other.0 == position.0 && self.blocks[other.0].trips > 1;
        self.steps().any(|(at, step)| matches!(step, Step::Return { .. }) && (at < position || in_same_loop(at)))
    }
}
