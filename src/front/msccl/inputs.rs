//! Inputs for a run, and the outputs that the collective defines for them.
//!
//! The comparison is exact, and a schedule may reduce in any order. So floats get values whose sums
//! and products are exact in every order, and differ as much as that allows. Every rank's term must change
//! the result somewhere in every chunk. Where one element cannot show all of them, the ranks take turns.

use std::sync::{Arc, OnceLock};

use super::call::Case;
use super::collective::{Collective, Geometry};
use crate::ir::{ElementType, Operator, Values};
use crate::report::{Finding, FindingKind};
use crate::source::Place;
use crate::wording::counted;

pub(super) struct Inputs {
    case: Case,
    /// The output of an all-reduce, which every rank shares.
    reduced: OnceLock<Vec<u32>>,
}

/// Permutes the numbers of `bits` bits, so that no sum of wrong inputs tends to equal the right one.
/// Larger numbers are folded in.
fn scramble(number: u64, bits: u32) -> u64 {
    let mask = (1 << bits) - 1;
    let mut mixed = number.wrapping_add((number >> bits).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) & mask;
    for multiplier in [0x2c1b_3c6d, 0x297a_2d39] {
        mixed = mixed.wrapping_mul(multiplier) & mask;
        mixed ^= mixed >> bits.div_ceil(2);
    }
    mixed
}

/// The bits of the whole numbers that a type holds exactly.
fn exact_bits(element_type: ElementType) -> u32 {
    match element_type {
        ElementType::F32 => 24,
        ElementType::F16 => 11,
        ElementType::Bf16 => 8,
        ElementType::I32 | ElementType::U32 | ElementType::I8 | ElementType::U8 => 8 * element_type.size() as u32,
    }
}

fn is_unsigned(element_type: ElementType) -> bool {
    matches!(element_type, ElementType::U32 | ElementType::U8)
}

/// How many ranks' terms one element can show.
fn terms_shown(ranks: u32, element_type: ElementType, operator: Operator) -> u32 {
    ranks.min(match operator {
        Operator::Max | Operator::Min => 1,
        Operator::Sum | Operator::Prod if !element_type.is_float() => ranks,
        Operator::Sum => 1 << (exact_bits(element_type) - 2),
        // Seven factors from 1/4 to 4 stay within the normal range of f16.
        Operator::Prod => 7,
    })
}

/// The neighbouring elements in which every rank has a turn.
pub(super) fn period(
    Geometry { collective, ranks, .. }: Geometry,
    element_type: ElementType,
    operator: Operator,
) -> u64 {
    match collective {
        Collective::AllReduce | Collective::ReduceScatter | Collective::Reduce => {
            ranks.div_ceil(terms_shown(ranks, element_type, operator)).into()
        }
        Collective::AllGather | Collective::AllToAll | Collective::Broadcast | Collective::Other => 1,
    }
}

impl Inputs {
    pub(super) fn new(case: Case) -> Arc<Self> {
        Arc::new(Self { case, reduced: OnceLock::new() })
    }

    pub(super) fn of_rank(self: &Arc<Self>, rank: u32) -> Values {
        let inputs = self.clone();
        Values::Computed(Arc::new(move |index| inputs.input(rank, index as u64)))
    }

    pub(super) fn expected_of_rank(self: &Arc<Self>, rank: u32) -> Values {
        let inputs = self.clone();
        Values::Computed(Arc::new(move |index| match inputs.case.geometry.collective {
            Collective::AllReduce => {
                let all = || (0..inputs.elements()).map(|index| inputs.output(0, index)).collect();
                inputs.reduced.get_or_init(all)[index]
            }
            _ => inputs.output(rank, index as u64),
        }))
    }

    /// What chunks hold that no step has written: something that changes a result which takes it in.
    pub(super) fn unwritten(&self) -> u32 {
        let Case { element_type, operator, .. } = self.case;
        match (self.case.geometry.collective, operator) {
            (Collective::AllReduce | Collective::ReduceScatter | Collective::Reduce, Operator::Sum) => {
                element_type.encode_integer(3)
            }
            (Collective::AllReduce | Collective::ReduceScatter | Collective::Reduce, Operator::Max)
                if is_unsigned(element_type) =>
            {
                element_type.encode_integer(-1)
            }
            _ => 0,
        }
    }

    /// Says so if a chunk lacks the elements `needed` for every rank to have a turn. `size_for` gives a size whose
    /// chunks have so many, if that can run.
    pub(super) fn caveat(
        &self,
        needed: u64,
        place: Option<Place>,
        size_for: impl FnOnce(u64) -> Option<u64>,
    ) -> Option<Finding> {
        let Case { element_type, operator, chunk_elements, .. } = self.case;
        (chunk_elements < needed).then(|| {
            let message = format!(
                "a missing term could go unseen: `{operator}` of {element_type} over {} needs {needed} elements a chunk to \
                 show each one, and has {chunk_elements}",
                counted(self.case.geometry.ranks, "rank")
            );
            let mut help = "use `check`, which proves every term".to_owned();
            help.extend(size_for(needed).map(|size| format!(", or `--size {size}`")));
            Finding::new(FindingKind::NotExplored, message).at(place, "").with_help(help)
        })
    }

    fn elements(&self) -> u64 {
        u64::from(self.case.geometry.chunks) * self.case.chunk_elements
    }

    fn output(&self, rank: u32, index: u64) -> u32 {
        let Case { element_type, operator, chunk_elements, .. } = self.case;
        let (ranks, chunk) = self.case.geometry.definition(rank, (index / chunk_elements) as u32).unwrap_or_default();
        let terms = ranks.map(|rank| self.input(rank, u64::from(chunk) * chunk_elements + index % chunk_elements));
        terms.reduce(|a, b| element_type.combine(operator, a, b)).unwrap_or_default()
    }

    fn input(&self, rank: u32, index: u64) -> u32 {
        let Case { element_type, operator, .. } = self.case;
        let Geometry { collective, ranks, .. } = self.case.geometry;
        let (serial, bits) = (u64::from(rank) * self.elements() + index, exact_bits(element_type));
        let distinct = |bits| scramble(serial, bits) as i64;
        if !collective.reduces() {
            return element_type.encode_integer(distinct(bits) + 1);
        }
        let terms = terms_shown(ranks, element_type, operator);
        let has_turn = (u64::from(rank) + index).is_multiple_of(ranks.div_ceil(terms).into());
        let integer = match (operator, element_type.is_float()) {
            (Operator::Sum, true) if has_turn => distinct(bits - terms.next_power_of_two().ilog2()) + 1,
            (Operator::Sum, true) => 0,
            (Operator::Sum, false) => distinct(bits).max(1),
            (Operator::Prod, true) => {
                let choice = distinct(32) as usize;
                let magnitude = if has_turn { [0.25, 0.5, 2.0, 4.0][choice % 4] } else { 1.0 };
                return element_type.round(if choice & 4 == 0 { magnitude } else { -magnitude });
            }
            // Even factors would drive the product to zero, and 1 would not show.
            (Operator::Prod, false) => distinct(bits - 1).max(1) * 2 + 1,
            (Operator::Max | Operator::Min, _) => {
                // The top bits are the same on all ranks and differ between chunks, so that a term from another
                // chunk often wins. The next bit lets the rank win that has the turn. The low bits are never all
                // zeros or all ones, so that an unwritten element wins too.
                let width = bits - u32::from(matches!(element_type, ElementType::I32 | ElementType::I8));
                let low = width / 3;
                let level = scramble(index, 32) as i64 >> (32 - (width - low - 1));
                let wins = i64::from(has_turn == (operator == Operator::Max));
                let value = (level << 1 | wins) << low | distinct(low).clamp(1, (1 << low) - 2);
                if operator == Operator::Max && !is_unsigned(element_type) { value - (1 << width) } else { value }
            }
        };
        element_type.encode_integer(integer)
    }
}
