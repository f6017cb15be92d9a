//! The outline of a random kernel. proptest shrinks it by leaving out statements; a seed picks each one's details.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Most have rows that do not fill a vector of 8 lanes. None has more than `generator::LANES` lanes.
const SHAPES: [[u32; 3]; 12] = [
    [16, 1, 1],
    [8, 2, 2],
    [12, 1, 1],
    [1, 1, 1],
    [4, 4, 1],
    [5, 3, 2],
    [1, 7, 1],
    [9, 1, 3],
    [1, 1, 4],
    [3, 1, 1],
    [31, 1, 1],
    [2, 2, 2],
];

#[derive(Clone, Debug)]
pub(super) struct Outline {
    pub shape: [u32; 3],
    pub helpers: Vec<Function>,
    pub main: Function,
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    pub body: Block,
    /// The body of a last loop, which lanes leave at different times.
    pub ending: Block,
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    pub seed: u64,
    pub statements: Vec<(u64, Statement)>,
}

#[derive(Clone, Debug)]
pub(super) enum Statement {
    Simple,
    /// A block that only some lanes enter.
    Divergent(Block),
    If([Block; 2]),
    Switch([Block; 3]),
    For(Block),
    While(Block),
    Loop {
        body: Block,
        continuing: Block,
    },
}

/// A smaller seed gives no smaller a kernel.
fn seed() -> impl Strategy<Value = u64> {
    any::<u64>().no_shrink()
}

fn block(most: usize, depth: u32) -> BoxedStrategy<Block> {
    (vec((seed(), statement(depth)), 0..=most), seed())
        .prop_map(|(statements, seed)| Block { seed, statements })
        .boxed()
}

/// `depth` more blocks may nest within it.
fn statement(depth: u32) -> BoxedStrategy<Statement> {
    if depth == 0 {
        return Just(Statement::Simple).boxed();
    }
    let inner = block(3, depth - 1);
    let inner = || inner.clone();
    prop_oneof![
        14 => Just(Statement::Simple),
        1 => inner().prop_map(Statement::Divergent),
        1 => [inner(), inner()].prop_map(Statement::If),
        1 => [inner(), inner(), inner()].prop_map(Statement::Switch),
        1 => inner().prop_map(Statement::For),
        1 => inner().prop_map(Statement::While),
        1 => (inner(), inner()).prop_map(|(body, continuing)| Statement::Loop { body, continuing }),
    ]
    .boxed()
}

fn function(most: usize) -> impl Strategy<Value = Function> {
    (block(most, 3), block(3, 1)).prop_map(|(body, ending)| Function { body, ending })
}

pub(super) fn outline() -> impl Strategy<Value = Outline> {
    (function(12), vec(function(5), 0..=2), select(&SHAPES[..])).prop_map(|(main, helpers, shape)| Outline {
        shape,
        helpers,
        main,
    })
}
