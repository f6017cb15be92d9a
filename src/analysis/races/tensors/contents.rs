//! What a tensor holds when a window begins. It is worked out only for a tensor with a suspect read.

use std::ops::Range;

use super::Tensor;
use super::bitmap::Bitmap;

pub(super) struct Contents<'a> {
    tensor: &'a Tensor<'a>,
    /// Empty until it is first needed.
    bytes: Vec<u8>,
    written: Bitmap,
    /// How many of the tensor's accesses it reflects.
    applied: usize,
}

impl<'a> Contents<'a> {
    pub(super) fn new(tensor: &'a Tensor<'a>) -> Self {
        Self { tensor, bytes: Vec::new(), written: tensor.bitmap(), applied: 0 }
    }

    /// Applies the writes among the tensor's first `count` accesses.
    pub(super) fn advance_to(&mut self, count: usize) {
        let Tensor { declared, touches, .. } = self.tensor;
        if self.bytes.is_empty() {
            declared.append_initial(&mut self.bytes, 0..declared.len);
        }
        for touch in &touches[self.applied..count] {
            let Some(mut bits) = touch.access.bits else { continue };
            touch.access.footprint.for_each_run(|run| {
                let target = &mut self.bytes[run.start as usize..run.end as usize];
                target.copy_from_slice(&bits[..target.len()]);
                bits = &bits[target.len()..];
            });
            self.written.insert(&self.tensor.granules(touch));
        }
        self.applied = count;
    }

    /// `None` if any of the bytes has no known value.
    pub(super) fn get(&self, bytes: &Range<u64>) -> Option<&[u8]> {
        let Tensor { declared, granule, .. } = self.tensor;
        let is_written = || (bytes.start / granule..bytes.end / granule).all(|at| self.written.contains(at));
        self.bytes.get(bytes.start as usize..bytes.end as usize).filter(|_| declared.initial.is_some() || is_written())
    }
}
