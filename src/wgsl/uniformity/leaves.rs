//! Numbers the parts of a type that the analysis tells apart: its leaves.
//!
//! A struct has the leaves of its members in a row, and a vector has one for each component. All elements of an
//! array share one set of leaves, and so do all columns of a matrix. So a member, however deep, is a range.

use std::ops::Range;

use naga::proc::TypeResolution;
use naga::{Handle, Type, TypeInner, UniqueArena};

pub(super) struct Leaves<'a> {
    types: &'a UniqueArena<Type>,
    /// For each type, the first leaf of each member, and then the number of leaves. A type has more bytes than
    /// leaves, so they fit.
    bounds: Vec<Vec<u32>>,
}

/// What an index selects.
#[derive(Clone)]
pub(super) struct Part {
    pub leaves: Range<u32>,
    /// The leaves stand for nothing else, so a store replaces what is known of them.
    pub is_exact: bool,
}

impl<'a> Leaves<'a> {
    pub(super) fn new(types: &'a UniqueArena<Type>) -> Self {
        let mut leaves = Self { types, bounds: Vec::new() };
        // A type comes after those that it holds.
        for (_, ty) in types.iter() {
            let mut bounds = vec![0];
            match &ty.inner {
                TypeInner::Struct { members, .. } => {
                    for (index, member) in members.iter().enumerate() {
                        bounds.push(bounds[index] + leaves.of_type(member.ty));
                    }
                }
                other => bounds.push(leaves.without_members(other)),
            }
            leaves.bounds.push(bounds);
        }
        leaves
    }

    pub(super) fn of_type(&self, ty: Handle<Type>) -> u32 {
        let bounds = &self.bounds[ty.index()];
        bounds[bounds.len() - 1]
    }

    fn without_members(&self, inner: &TypeInner) -> u32 {
        match *inner {
            TypeInner::Vector { size, .. } | TypeInner::Matrix { rows: size, .. } => size as u32,
            TypeInner::Array { base, .. } => self.of_type(base),
            _ => 1,
        }
    }

    pub(super) fn count(&self, ty: &TypeResolution) -> u32 {
        match ty {
            TypeResolution::Handle(ty) => self.of_type(*ty),
            TypeResolution::Value(inner) => self.without_members(inner),
        }
    }

    /// A part of a value, or of what a pointer points at. `index` is `None` if it is not a constant.
    pub(super) fn part(&self, whole: &TypeResolution, index: Option<u32>) -> Part {
        let exact = |leaves| Part { leaves, is_exact: true };
        match (whole.inner_with(self.types), whole.handle(), index) {
            (&TypeInner::Pointer { base, .. }, ..) => self.part(&TypeResolution::Handle(base), index),
            (&TypeInner::ValuePointer { size: Some(size), scalar, .. }, ..) => {
                self.part(&TypeResolution::Value(TypeInner::Vector { size, scalar }), index)
            }
            (TypeInner::Struct { .. }, Some(ty), Some(index)) => {
                let bounds = &self.bounds[ty.index()][index as usize..];
                exact(bounds[0]..bounds[1])
            }
            (TypeInner::Vector { .. }, _, Some(index)) => exact(index..index + 1),
            _ => Part { leaves: 0..self.count(whole), is_exact: false },
        }
    }
}
