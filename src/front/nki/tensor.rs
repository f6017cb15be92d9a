//! Two-dimensional views of a buffer.

use std::ops::{Range, RangeBounds};

use crate::ir::{Buffer, Element, Slice};
use crate::limits;
use crate::wording::counted;

const AXES: [&str; 2] = ["row", "column"];

/// A tensor, stored row by row, or a rectangle of one.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<T> {
    buffer: Buffer<T>,
    /// Elements from one row of the buffer to the next.
    stride: usize,
    start: [usize; 2],
    shape: [usize; 2],
    /// The first slice that did not fit, which is reported where the view is used.
    misfit: Option<Misfit>,
}

#[derive(Clone, Copy, Debug)]
struct Misfit {
    axis: usize,
    start: usize,
    end: usize,
    len: usize,
}

/// A run of the destination, and the matching one of the source.
type RunPair<T> = (Slice<T>, Slice<T>);

impl<T: Element> Tensor<T> {
    pub(super) fn new(buffer: Buffer<T>, shape: [usize; 2]) -> Self {
        Self { buffer, stride: shape[1], start: [0; 2], shape, misfit: None }
    }

    /// Its rows and columns.
    pub fn shape(self) -> [usize; 2] {
        self.shape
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

    fn slice(mut self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        let len = self.shape[axis];
        let Range { start, end } = Slice::<T>::bounds(range, len);
        if start < end && end <= len {
            self.start[axis] += start;
            self.shape[axis] = end - start;
        } else {
            self.misfit.get_or_insert(Misfit { axis, start, end, len });
        }
        self
    }

    pub(super) fn validate(self) -> Result<(), String> {
        match self.misfit {
            Some(Misfit { axis, start, end, .. }) if start >= end => {
                Err(format!("the slice of {}s {start}..{end} is empty", AXES[axis]))
            }
            Some(Misfit { axis, start, end, len }) => Err(format!(
                "{}s {start}..{end} are out of range: the tensor has {}",
                AXES[axis],
                counted(len, AXES[axis])
            )),
            None if self.buffer.count() > u32::MAX as usize => Err("the tensor is too large".to_owned()),
            None => Ok(()),
        }
    }

    /// Splits a transfer from `src` into contiguous runs: one, or one for each row.
    pub(super) fn paired_runs(self, src: Self) -> Result<Vec<RunPair<T>>, String> {
        self.validate()?;
        src.validate()?;
        if self.shape != src.shape {
            return Err(format!(
                "the shapes differ: the destination is {:?} and the source {:?}",
                self.shape, src.shape
            ));
        }
        let meets = |axis: usize| self.start[axis].abs_diff(src.start[axis]) < self.shape[axis];
        if self.buffer.index == src.buffer.index && self.start != src.start && meets(0) && meets(1) {
            return Err("the destination and the source overlap; they must be disjoint or identical".to_owned());
        }
        let [rows, columns] = self.shape;
        let (runs, len) =
            if columns == self.stride && columns == src.stride { (1, rows * columns) } else { (rows, columns) };
        if runs as u64 > limits::OPERATIONS {
            return Err(format!("{runs} rows pass the limit of {} operations", limits::OPERATIONS));
        }
        Ok((0..runs).map(|row| (self.run(row, len), src.run(row, len))).collect())
    }

    fn run(self, row: usize, len: usize) -> Slice<T> {
        let start = (self.start[0] + row) * self.stride + self.start[1];
        self.buffer.slice(start..start + len)
    }
}
