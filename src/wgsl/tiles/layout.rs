//! Numbers the *elements* of a type: its scalars, in the order of their declaration.

use naga::proc::IndexableLength;
use naga::{Handle, Module, Type, TypeInner};

use super::value::Value;

pub(super) struct Layout<'a> {
    module: &'a Module,
    /// For each type, the first element of each member, and then the number of elements. These saturate.
    bounds: Vec<Vec<u32>>,
}

/// The part of a tile that a pointer selects.
pub(super) struct Part<'p> {
    /// The offset that the members of structs add.
    first: u32,
    steps: Vec<Step<'p>>,
    pub elements: u32,
}

/// An index into an array, a matrix or a vector.
struct Step<'p> {
    index: &'p Value,
    length: u32,
    stride: u32,
}

impl<'a> Layout<'a> {
    pub(super) fn new(module: &'a Module) -> Self {
        let mut layout = Self { module, bounds: Vec::new() };
        // A type comes after those that it holds.
        for (_, ty) in module.types.iter() {
            let mut bounds = vec![0u32];
            if let TypeInner::Struct { members, .. } = &ty.inner {
                for (index, member) in members.iter().enumerate() {
                    bounds.push(bounds[index].saturating_add(layout.elements(member.ty)));
                }
            } else {
                bounds.push(layout.row(&ty.inner).map_or(1, |(length, stride)| length.saturating_mul(stride)));
            }
            layout.bounds.push(bounds);
        }
        layout
    }

    pub(super) fn elements(&self, ty: Handle<Type>) -> u32 {
        self.bounds[ty.index()].last().copied().unwrap_or(u32::MAX)
    }

    /// The length of an array, a matrix or a vector, and the elements of each of its items.
    pub(super) fn row(&self, inner: &TypeInner) -> Option<(u32, u32)> {
        match *inner {
            TypeInner::Vector { size, .. } => Some((size.into(), 1)),
            TypeInner::Matrix { columns, rows, .. } => Some((columns.into(), rows.into())),
            TypeInner::Array { base, size, .. } => match size.resolve(self.module.to_ctx()) {
                Ok(IndexableLength::Known(length)) => Some((length, self.elements(base))),
                _ => Some((u32::MAX, self.elements(base))),
            },
            _ => None,
        }
    }

    /// Follows the indices of `path` from a variable of type `whole`.
    pub(super) fn part<'p>(&self, whole: Handle<Type>, path: &'p [Value]) -> Option<Part<'p>> {
        let mut part = Part { first: 0, steps: Vec::new(), elements: self.elements(whole) };
        // `None` within a matrix or a vector, whose items need not have a type in the module.
        let mut ty = Some(whole);
        for index in path {
            let inner = ty.map(|ty| &self.module.types[ty].inner);
            if let Some(TypeInner::Struct { members, .. }) = inner {
                let member = index.common_index()?;
                part.first += self.bounds[ty?.index()].get(member)?;
                ty = Some(members.get(member)?.ty);
                part.elements = self.elements(ty?);
            } else {
                let (length, stride) = inner.map_or(Some((part.elements, 1)), |inner| self.row(inner))?;
                part.steps.push(Step { index, length, stride });
                part.elements = stride;
                ty = if let Some(&TypeInner::Array { base, .. }) = inner { Some(base) } else { None };
            }
        }
        Some(part)
    }
}

impl Part<'_> {
    /// Its elements in one lane. `None` if an index is unknown or out of range.
    pub(super) fn in_lane(&self, lane: usize) -> Option<std::ops::Range<usize>> {
        let mut first = self.first;
        for step in &self.steps {
            let index = u32::try_from(step.index.in_lane(lane)?).ok().filter(|&index| index < step.length)?;
            first += index * step.stride;
        }
        Some(first as usize..(first + self.elements) as usize)
    }
}
