//! The bytes that one strided access reaches, kept whole however many runs they make.

use std::ops::Range;

use super::BufferIdx;

/// One dimension of an access. The stride is in bytes, and may be zero or negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub stride: i64,
    pub count: u64,
}

/// Runs of equal length: from each of `starts`, one for every index of `axes`. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub buffer: BufferIdx,
    /// Several only where the rows are chosen at run time.
    pub starts: Box<[i64]>,
    /// The outermost first.
    pub axes: Box<[Axis]>,
    pub run_bytes: u64,
}

impl Footprint {
    /// Joins the axes that continue one another, which keeps the order of the bytes.
    pub(crate) fn new(buffer: BufferIdx, starts: Box<[i64]>, axes: &[Axis], element_bytes: u64) -> Self {
        let (mut run_bytes, mut joined) = (element_bytes, Vec::<Axis>::new());
        for &axis in axes.iter().rev().filter(|axis| axis.count != 1) {
            match joined.last_mut() {
                None if axis.stride == run_bytes as i64 => run_bytes *= axis.count,
                Some(inner) if axis.stride == inner.stride * inner.count as i64 => inner.count *= axis.count,
                _ => joined.push(axis),
            }
        }
        joined.reverse();
        Self { buffer, starts, axes: joined.into(), run_bytes }
    }

    pub(crate) fn contiguous(buffer: BufferIdx, bytes: Range<u64>) -> Self {
        Self::new(buffer, [bytes.start as i64].into(), &[], bytes.end - bytes.start)
    }

    /// The same bytes in the fewest runs, with positive strides. A transposed tile becomes a plain one.
    pub(crate) fn in_any_order(&self) -> Self {
        let backwards: i64 = self.axes.iter().map(|axis| axis.reach().min(0)).sum();
        let forwards = |axis: &Axis| Axis { stride: axis.stride.abs(), ..*axis };
        let mut axes: Vec<_> = self.axes.iter().filter(|axis| axis.stride != 0).map(forwards).collect();
        axes.sort_unstable_by_key(|axis| -axis.stride);
        Self::new(self.buffer, self.starts.iter().map(|start| start + backwards).collect(), &axes, self.run_bytes)
    }

    /// The bytes that it moves. One that it reaches twice counts twice.
    pub(crate) fn bytes(&self) -> u64 {
        self.axes.iter().map(|axis| axis.count).product::<u64>() * self.starts.len() as u64 * self.run_bytes
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.axes.is_empty() && self.starts.len() == 1
    }

    /// From its first byte to its last.
    pub(crate) fn hull(&self) -> Range<i64> {
        let reaches = || self.axes.iter().map(Axis::reach);
        let (first, last) =
            self.starts.iter().fold((i64::MAX, i64::MIN), |(low, high), &at| (low.min(at), high.max(at)));
        first + reaches().filter(|&reach| reach < 0).sum::<i64>()
            ..last + reaches().filter(|&reach| reach > 0).sum::<i64>() + self.run_bytes as i64
    }

    /// Visits its runs in the order of its indices.
    pub(crate) fn for_each_run(&self, mut visit: impl FnMut(Range<u64>)) {
        self.for_each_start(self.axes.len(), |start| visit(start..start + self.run_bytes));
    }

    /// Visits the first byte for every index of the `outer` outermost axes.
    pub(crate) fn for_each_start(&self, outer: usize, mut visit: impl FnMut(u64)) {
        fn descend(axes: &[Axis], start: i64, visit: &mut impl FnMut(u64)) {
            match axes {
                [] => visit(start as u64),
                [axis] => (0..axis.count as i64).for_each(|index| visit((start + index * axis.stride) as u64)),
                [axis, inner @ ..] => {
                    (0..axis.count as i64).for_each(|index| descend(inner, start + index * axis.stride, visit));
                }
            }
        }
        self.starts.iter().for_each(|&start| descend(&self.axes[..outer], start, &mut visit));
    }
}

impl Axis {
    /// From its first index to its last, in bytes.
    fn reach(&self) -> i64 {
        self.stride * (self.count as i64 - 1)
    }
}
