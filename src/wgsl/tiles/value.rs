//! What is known of a value in each lane.

use std::rc::Rc;

use naga::{GlobalVariable, Handle};

/// Stands for an unknown number. No 32-bit integer has this value.
const UNKNOWN: i64 = i64::MIN;

/// Only booleans, as 0 and 1, and 32-bit integers are ever known. What a value says of a lane that cannot be at
/// this point of the code means nothing.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Value {
    /// Of any type. As a pointer, it points at memory that is not followed.
    Unknown,
    Same(i64),
    PerLane(Rc<[i64]>),
    /// A component of `global_invocation_id`: the local id plus an unknown multiple of the workgroup's side.
    GlobalId {
        local: Rc<Value>,
        side: i64,
    },
    /// A vector, an array or a struct.
    Composite(Rc<[Value]>),
    /// A variable, and the indices that lead to a part of it.
    Pointer(Root, Rc<[Value]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Root {
    /// A local or private variable, by its place in the state.
    Variable(usize),
    /// A workgroup variable, and its place in the state.
    Tile(Handle<GlobalVariable>, usize),
}

impl Value {
    /// A scalar, in its shortest form.
    pub(super) fn per_lane(lanes: usize, number: impl Fn(usize) -> Option<i64>) -> Self {
        let numbers: Rc<[i64]> = (0..lanes).map(|lane| number(lane).unwrap_or(UNKNOWN)).collect();
        match *numbers {
            [first, ..] if numbers.iter().any(|&number| number != first) => Self::PerLane(numbers),
            [] | [UNKNOWN, ..] => Self::Unknown,
            [first, ..] => Self::Same(first),
        }
    }

    pub(super) fn in_lane(&self, lane: usize) -> Option<i64> {
        match self {
            Self::Same(number) => Some(*number),
            Self::PerLane(numbers) if numbers[lane] != UNKNOWN => Some(numbers[lane]),
            _ => None,
        }
    }

    /// An index that all lanes share.
    pub(super) fn common_index(&self) -> Option<usize> {
        if let Self::Same(index) = *self { usize::try_from(index).ok() } else { None }
    }

    /// The parts of a composite, of which an unknown one has none.
    pub(super) fn parts(&self) -> &[Self] {
        if let Self::Composite(parts) = self { parts } else { &[] }
    }

    pub(super) fn part(&self, index: usize) -> &Self {
        self.parts().get(index).unwrap_or(&Self::Unknown)
    }

    pub(super) fn at(&self, path: &[Self]) -> &Self {
        path.iter().fold(self, |whole, index| index.common_index().map_or(&Self::Unknown, |index| whole.part(index)))
    }

    /// This with the part at `path` replaced. `None` if it is not known which part that is.
    pub(super) fn with(&self, path: &[Self], new: Self) -> Option<Self> {
        let Some((index, rest)) = path.split_first() else { return Some(new) };
        let mut parts = self.parts().to_vec();
        let part = parts.get_mut(index.common_index()?)?;
        *part = part.with(rest, new)?;
        Some(Self::Composite(parts.into()))
    }

    /// Applies `operation` to the scalars of vectors or other composites, place by place. A scalar operand goes with
    /// every place.
    pub(super) fn zip<const N: usize>(operands: [&Self; N], operation: &impl Fn([&Self; N]) -> Self) -> Self {
        let length = operands.iter().map(|operand| operand.parts().len()).max().unwrap_or(0);
        if length == 0 {
            return operation(operands);
        }
        let place = |index| operands.map(|whole| if whole.parts().is_empty() { whole } else { whole.part(index) });
        Self::Composite((0..length).map(|index| Self::zip(place(index), operation)).collect())
    }

    /// As [`Self::zip`], and lane by lane.
    pub(super) fn map<const N: usize>(
        operands: [&Self; N],
        operation: impl Fn([Option<i64>; N]) -> Option<i64>,
    ) -> Self {
        Self::zip(operands, &|scalars| {
            let lanes = scalars.iter().map(|scalar| scalar.size()).max().unwrap_or(1);
            Self::per_lane(lanes, |lane| operation(scalars.map(|scalar| scalar.in_lane(lane))))
        })
    }

    /// How many numbers it holds.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Unknown | Self::Same(_) => 1,
            Self::PerLane(numbers) => numbers.len(),
            Self::GlobalId { local, .. } => local.size(),
            Self::Composite(parts) | Self::Pointer(_, parts) => 1 + parts.iter().map(Self::size).sum::<usize>(),
        }
    }

    /// How many scalars it holds.
    pub(super) fn scalars(&self) -> usize {
        self.parts().iter().map(Self::scalars).sum::<usize>().max(1)
    }

    /// A quick test for equality, which may miss it.
    pub(super) fn is_shared_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::PerLane(ours), Self::PerLane(theirs)) => Rc::ptr_eq(ours, theirs),
            (Self::Composite(ours), Self::Composite(theirs)) => Rc::ptr_eq(ours, theirs),
            _ => self == other,
        }
    }
}
