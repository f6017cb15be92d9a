//! Numbers the cells of a variable. A cell is what a write takes whole: a scalar, a vector or a matrix's column.

use naga::proc::IndexableLength;
use naga::{ArraySize, Handle, Module, Type, TypeInner};

enum Shape {
    Cell,
    Columns(u32),
    /// `len` is `None` where it depends on the buffer.
    Array {
        element: Handle<Type>,
        len: Option<u32>,
        stride: u32,
    },
    Struct(Vec<Member>),
}

struct Member {
    name: String,
    ty: Handle<Type>,
    first_cell: u64,
    offset: u32,
}

/// For each type of a module, its shape and its cells, with none for a runtime-sized array.
pub(super) struct Cells(Vec<(Shape, u64)>);

pub(super) fn fixed_length(module: &Module, size: ArraySize) -> Option<u32> {
    match size.resolve(module.to_ctx()) {
        Ok(IndexableLength::Known(len)) => Some(len),
        _ => None,
    }
}

impl Cells {
    pub(super) fn new(module: &Module) -> Self {
        let mut cells = Self(Vec::new());
        // A type comes after its parts.
        for (_, ty) in module.types.iter() {
            let entry = match ty.inner {
                TypeInner::Matrix { columns, .. } => (Shape::Columns(columns as u32), columns as u64),
                TypeInner::Array { base, size, stride } => {
                    let len = fixed_length(module, size);
                    (Shape::Array { element: base, len, stride }, cells.of(base) * u64::from(len.unwrap_or(0)))
                }
                TypeInner::Struct { ref members, .. } => {
                    let mut count = 0;
                    let member = |member: &naga::StructMember| {
                        let (name, first_cell) = (member.name.clone().unwrap_or_default(), count);
                        count += cells.of(member.ty);
                        Member { name, ty: member.ty, first_cell, offset: member.offset }
                    };
                    (Shape::Struct(members.iter().map(member).collect()), count)
                }
                _ => (Shape::Cell, 1),
            };
            cells.0.push(entry);
        }
        cells
    }

    pub(super) fn of(&self, ty: Handle<Type>) -> u64 {
        self.0[ty.index()].1
    }

    /// The cells of a variable that is bound to so many bytes.
    pub(super) fn within(&self, ty: Handle<Type>, bytes: u64) -> u64 {
        match self.0[ty.index()] {
            (Shape::Array { element, len: None, stride }, _) => bytes / u64::from(stride) * self.of(element),
            (Shape::Struct(ref members), _) => members
                .last()
                .map_or(0, |last| last.first_cell + self.within(last.ty, bytes.saturating_sub(last.offset.into()))),
            (_, count) => count,
        }
    }

    /// The first cell of a struct's member, or of an element or a column.
    pub(super) fn start_of(&self, ty: Handle<Type>, index: u32) -> u64 {
        match self.0[ty.index()].0 {
            Shape::Cell => 0,
            Shape::Columns(_) => index.into(),
            Shape::Array { element, .. } => self.of(element) * u64::from(index),
            Shape::Struct(ref members) => members[index as usize].first_cell,
        }
    }

    /// What follows a variable's name to reach one of its cells, such as `[3].position`.
    pub(super) fn path(&self, ty: Handle<Type>, cell: u64) -> String {
        match self.0[ty.index()].0 {
            Shape::Cell => String::new(),
            Shape::Columns(count) => format!("[{}]", cell % u64::from(count)),
            Shape::Array { element, .. } => {
                format!("[{}]{}", cell / self.of(element), self.path(element, cell % self.of(element)))
            }
            Shape::Struct(ref members) => {
                let member = &members[members.partition_point(|member| member.first_cell <= cell) - 1];
                format!(".{}{}", member.name, self.path(member.ty, cell - member.first_cell))
            }
        }
    }
}
