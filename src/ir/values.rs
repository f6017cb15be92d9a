//! The initial or expected contents of a range, produced only when they are needed.

use std::ops::Range;
use std::sync::Arc;

use super::{Element, ElementType};

#[derive(Clone)]
pub(crate) enum Values {
    Each(u32),
    /// Packed elements.
    List(Arc<Vec<u8>>),
    Iota,
    Computed(Arc<dyn Fn(usize) -> u32 + Send + Sync>),
}

impl Values {
    pub(crate) fn of<T: Element>(values: &[T]) -> Self {
        Self::List(Arc::new(bytemuck::cast_slice(values).to_vec()))
    }

    pub(crate) fn at(&self, element_type: ElementType, index: usize) -> u32 {
        match self {
            Self::Each(bits) => *bits,
            Self::List(bytes) => element_type.read(bytes, index),
            Self::Iota => element_type.encode_integer(index as i64),
            Self::Computed(compute) => compute(index),
        }
    }

    /// Appends the elements in `range`, packed.
    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>, element_type: ElementType, range: Range<usize>) {
        let size = element_type.size();
        match self {
            Self::List(list) => bytes.extend_from_slice(&list[range.start * size..range.end * size]),
            Self::Each(bits) => bytes.append(&mut bits.to_le_bytes()[..size].repeat(range.len())),
            Self::Iota | Self::Computed(_) => {
                range.for_each(|index| element_type.append(bytes, self.at(element_type, index)))
            }
        }
    }
}
