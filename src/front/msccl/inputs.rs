//! Inputs for a run, and the outputs that the collective defines for them.
//!
//! The comparison is exact, and a schedule may reduce in any order. So floats get values whose sums
//! and products are exact in every order, and differ as much as that allows.

use std::sync::{Arc, OnceLock};

use super::Plan;
use super::collective::{Collective, Geometry};
use crate::ir::{ElementType, Operator, Values};

pub(super) struct Inputs {
    geometry: Geometry,
    plan: Plan,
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

impl Inputs {
    pub(super) fn new(geometry: Geometry, plan: Plan) -> Arc<Self> {
        Arc::new(Self { geometry, plan, reduced: OnceLock::new() })
    }

    pub(super) fn of_rank(self: &Arc<Self>, rank: u32) -> Values {
        let inputs = self.clone();
        Values::Computed(Arc::new(move |index| inputs.input(rank, index as u64)))
    }

    pub(super) fn expected_of_rank(self: &Arc<Self>, rank: u32) -> Values {
        let inputs = self.clone();
        Values::Computed(Arc::new(move |index| match inputs.geometry.collective {
            Collective::AllReduce => {
                let all = || (0..inputs.elements()).map(|index| inputs.output(0, index)).collect();
                inputs.reduced.get_or_init(all)[index]
            }
            _ => inputs.output(rank, index as u64),
        }))
    }

    fn elements(&self) -> u64 {
        u64::from(self.geometry.chunks) * self.plan.chunk_elements
    }

    fn output(&self, rank: u32, index: u64) -> u32 {
        let Plan { element_type, operator, chunk_elements, .. } = self.plan;
        let (ranks, chunk) = self.geometry.definition(rank, (index / chunk_elements) as u32).unwrap_or_default();
        let terms = ranks.map(|rank| self.input(rank, u64::from(chunk) * chunk_elements + index % chunk_elements));
        terms.reduce(|a, b| element_type.combine(operator, a, b)).unwrap_or_default()
    }

    fn input(&self, rank: u32, index: u64) -> u32 {
        let Plan { element_type, operator, .. } = self.plan;
        let Geometry { collective, ranks, .. } = self.geometry;
        let serial = u64::from(rank) * self.elements() + index;
        let exact_bits = match element_type {
            ElementType::F32 => 24,
            ElementType::F16 => 11,
            ElementType::Bf16 => 8,
            _ => 8 * element_type.size() as u32,
        };
        let distinct = |bits| scramble(serial, bits) as i64 + 1;
        // Where a type cannot hold a term from every rank, the ranks take turns from element to element.
        let has_turn = |most: u32| (u64::from(rank) + index).is_multiple_of(ranks.div_ceil(most).into());
        match (collective.reduces().then_some(operator), element_type.is_float()) {
            (Some(Operator::Sum), true) => {
                let terms = ranks.min(1 << (exact_bits - 2));
                let bits = exact_bits - terms.next_power_of_two().ilog2();
                element_type.encode_integer(if has_turn(terms) { distinct(bits) } else { 0 })
            }
            (Some(Operator::Prod), true) => {
                // Seven such factors stay within the normal range of f16.
                let choice = scramble(serial, 32) as usize;
                let magnitude = if has_turn(7) { [0.25, 0.5, 2.0, 4.0][choice % 4] } else { 1.0 };
                element_type.round(if choice & 4 == 0 { magnitude } else { -magnitude })
            }
            // Even factors would drive the product to zero.
            (Some(Operator::Prod), false) => element_type.encode_integer(distinct(exact_bits - 1) * 2 + 1),
            _ => element_type.encode_integer(distinct(exact_bits)),
        }
    }
}
