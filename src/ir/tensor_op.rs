//! What a NeuronCore does to tensors: one operation, however its views are strided.

use std::sync::OnceLock;

use super::{ElementType, Footprint, Operator};

/// A footprint with one start, as elements of a type. That need not be the buffer's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub footprint: Footprint,
    pub element_type: ElementType,
}

impl View {
    pub(crate) fn len(&self) -> u64 {
        self.footprint.bytes() / self.element_type.size() as u64
    }
}

#[derive(Debug)]
pub(crate) enum TensorOp {
    Fill {
        dst: View,
        bits: u32,
    },
    /// Between two types it converts through `f32`. To an integer that rounds to even and saturates.
    Copy {
        dst: View,
        src: View,
    },
    Reduce {
        operator: Operator,
        dst: View,
        src: View,
    },
    /// An instruction that a host has evaluated. A program that has one can be checked but not run.
    Evaluated {
        name: String,
        reads: Vec<Footprint>,
        /// Each with the bits that it wrote, in the order of its runs. They are given only to grade a race.
        writes: Vec<(Footprint, OnceLock<Box<[u8]>>)>,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct TensorAccess<'a> {
    pub footprint: &'a Footprint,
    pub writes: bool,
    pub bits: Option<&'a [u8]>,
}

impl TensorOp {
    /// The reads first.
    pub(crate) fn accesses(&self) -> Vec<TensorAccess<'_>> {
        let read = |footprint| TensorAccess { footprint, writes: false, bits: None };
        let write = |footprint| TensorAccess { footprint, writes: true, bits: None };
        match self {
            Self::Fill { dst, .. } => vec![write(&dst.footprint)],
            Self::Copy { dst, src } if dst == src => Vec::new(),
            Self::Copy { dst, src } => vec![read(&src.footprint), write(&dst.footprint)],
            Self::Reduce { dst, src, .. } => vec![read(&src.footprint), read(&dst.footprint), write(&dst.footprint)],
            Self::Evaluated { reads, writes, .. } => {
                let writes = writes
                    .iter()
                    .map(|(footprint, bits)| TensorAccess { bits: bits.get().map(Box::as_ref), ..write(footprint) });
                reads.iter().map(read).chain(writes).collect()
            }
        }
    }

    /// Whether it is a plain transfer between two ranges of one type.
    pub(crate) fn is_contiguous(&self) -> bool {
        match self {
            Self::Fill { dst, .. } => dst.footprint.is_contiguous(),
            Self::Copy { dst, src } | Self::Reduce { dst, src, .. } => {
                dst.footprint.is_contiguous() && src.footprint.is_contiguous() && dst.element_type == src.element_type
            }
            Self::Evaluated { .. } => false,
        }
    }

    /// What it writes on the device.
    pub(crate) fn destination(&self) -> Option<&View> {
        match self {
            Self::Fill { dst, .. } | Self::Copy { dst, .. } | Self::Reduce { dst, .. } => Some(dst),
            Self::Evaluated { .. } => None,
        }
    }
}
