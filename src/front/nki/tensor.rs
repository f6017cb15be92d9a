//! Two-dimensional strided views of a buffer.

use std::ops::{Range, RangeBounds};

use crate::ir::{Axis, Buffer, Declarations, Element, Footprint, Slice, View};
use crate::wording::counted;

const AXES: [&str; 2] = ["row", "column"];

/// A tensor, stored row by row, or a view of one: a rectangle, every n-th row or column, or the transpose.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<T> {
    buffer: Buffer<T>,
    /// Elements from one row of the buffer to the next.
    row_length: usize,
    /// The buffer's rows and columns that it takes.
    picks: [Progression; 2],
    is_transposed: bool,
    /// The first view that did not fit, which is reported where it is used.
    misfit: Option<Misfit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Progression {
    first: usize,
    step: usize,
    count: usize,
}

impl Progression {
    fn contains(self, index: usize) -> bool {
        index.checked_sub(self.first).is_some_and(|past| past % self.step == 0 && past / self.step < self.count)
    }

    fn meets(self, other: Self) -> bool {
        let skipped = other.first.saturating_sub(self.first).div_ceil(self.step);
        // After so many terms the remainders repeat.
        (skipped..self.count).take(other.step).any(|term| other.contains(self.first + term * self.step))
    }
}

#[derive(Clone, Copy, Debug)]
enum Misfit {
    Slice { axis: usize, start: usize, end: usize, len: usize },
    ZeroStep,
}

impl<T: Element> Tensor<T> {
    pub(super) fn new(buffer: Buffer<T>, shape: [usize; 2]) -> Self {
        let picks = shape.map(|count| Progression { first: 0, step: 1, count });
        Self { buffer, row_length: shape[1], picks, is_transposed: false, misfit: None }
    }

    /// Its rows and columns.
    pub fn shape(self) -> [usize; 2] {
        [0, 1].map(|axis| self.picks[self.stored(axis)].count)
    }

    /// The buffer of the whole tensor, to set as an input or to read after a launch.
    pub fn buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// Some of its rows: `tensor[a:b, :]`.
    #[must_use]
    pub fn rows(self, range: impl RangeBounds<usize>) -> Self {
        self.slice(0, range)
    }

    /// Some of its columns: `tensor[:, a:b]`.
    #[must_use]
    pub fn columns(self, range: impl RangeBounds<usize>) -> Self {
        self.slice(1, range)
    }

    /// Every n-th row and column, from the first: `tensor[::rows, ::columns]`.
    #[must_use]
    pub fn step_by(mut self, [rows, columns]: [usize; 2]) -> Self {
        for (axis, step) in [rows, columns].into_iter().enumerate() {
            let pick = &mut self.picks[self.stored(axis)];
            if step == 0 {
                self.misfit.get_or_insert(Misfit::ZeroStep);
            } else if step >= pick.count {
                (pick.step, pick.count) = (1, 1);
            } else {
                (pick.step, pick.count) = (pick.step * step, pick.count.div_ceil(step));
            }
        }
        self
    }

    /// The same elements, with rows and columns swapped.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }

    /// The buffer's axis for one of the view's.
    fn stored(self, axis: usize) -> usize {
        axis ^ usize::from(self.is_transposed)
    }

    fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let pick = &mut self.picks[self.stored(axis)];
        let len = pick.count;
        let Range { start, end } = Slice::<T>::bounds(range, len);
        if start < end && end <= len {
            (pick.first, pick.count) = (pick.first + start * pick.step, end - start);
        } else {
            self.misfit.get_or_insert(Misfit::Slice { axis, start, end, len });
        }
        self
    }

    pub(super) fn view(self, declarations: &Declarations) -> Result<View, String> {
        match self.misfit {
            Some(Misfit::ZeroStep) => return Err("a step must be at least 1".to_owned()),
            Some(Misfit::Slice { axis, start, end, .. }) if start >= end => {
                return Err(format!("the slice of {}s {start}..{end} is empty", AXES[axis]));
            }
            Some(Misfit::Slice { axis, start, end, len }) => {
                let (noun, len) = (AXES[axis], counted(len, AXES[axis]));
                return Err(format!("{noun}s {start}..{end} are out of range: the tensor has {len}"));
            }
            None => declarations.owns(self.buffer.owner, "buffer")?,
        }
        let size = size_of::<T>();
        let pitches = [self.row_length * size, size];
        let start = self.picks[0].first * pitches[0] + self.picks[1].first * pitches[1];
        let axes = [0, 1].map(|axis| self.stored(axis)).map(|axis| {
            let Progression { step, count, .. } = self.picks[axis];
            Axis { stride: (step * pitches[axis]) as i64, count: count as u64 }
        });
        let footprint = Footprint::new(self.buffer.index, [start as i64].into(), &axes, size as u64);
        Ok(View { footprint, element_type: T::TYPE })
    }

    /// The views of a transfer from `src`.
    pub(super) fn views_with(self, src: Self, declarations: &Declarations) -> Result<(View, View), String> {
        let (to, from) = (self.view(declarations)?, src.view(declarations)?);
        if self.shape() != src.shape() {
            let (to, from) = (self.shape(), src.shape());
            return Err(format!("the shapes differ: the destination is {to:?} and the source {from:?}"));
        }
        Ok((to, from))
    }

    /// As `views_with`, for a transfer that is done in place.
    pub(super) fn disjoint_views_with(self, src: Self, declarations: &Declarations) -> Result<(View, View), String> {
        let (to, from) = self.views_with(src, declarations)?;
        let meet = [0, 1].into_iter().all(|axis| self.picks[axis].meets(src.picks[axis]));
        if self.buffer.index == src.buffer.index && meet && to != from {
            return Err("the destination and the source overlap; they must be disjoint or identical".to_owned());
        }
        Ok((to, from))
    }
}
