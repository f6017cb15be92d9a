//! The state binding, and the host's copy of the words at its start.

use std::ops::Range;
use std::sync::Arc;

use super::submitter::{Part, SMALL_BYTES};
use super::{Gpu, Memory, Submitter};
use crate::report::Result;
use crate::wgsl::layout::{RECEIPT, STATUS_WORDS};

pub(crate) struct State {
    gpu: Arc<Gpu>,
    buffer: wgpu::Buffer,
    image: Vec<u32>,
    /// Beside the status, the words of a large image that come back after every batch.
    watched: Range<u32>,
    /// All of the image is as the device has it.
    is_current: bool,
    /// The device has not had the image yet.
    is_new: bool,
    /// Words that the host has changed since it had.
    patches: Vec<(u32, u32)>,
    /// The last two small images, and their staging buffers. Most launches start from the same image, with
    /// two receipts in turn.
    kept: [Option<(Vec<u32>, wgpu::Buffer)>; 2],
}

fn bytes(words: Range<u32>) -> Range<u64> {
    u64::from(words.start) * 4..u64::from(words.end) * 4
}

impl State {
    pub(super) fn new(gpu: &Arc<Gpu>, size: u64) -> Result<Self> {
        gpu.check_fits("the threads' states and notifies", size)?;
        Ok(Self {
            gpu: gpu.clone(),
            buffer: gpu.guard(|| Ok(gpu.storage_buffer("coresync state", size)))?,
            image: Vec::new(),
            watched: 0..0,
            is_current: true,
            is_new: false,
            patches: Vec::new(),
            kept: [None, None],
        })
    }

    pub(crate) fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }

    pub(super) fn replace(&mut self, image: Vec<u32>, watched: Range<u32>) {
        (self.image, self.watched, self.is_current, self.is_new) = (image, watched, true, true);
        self.patches.clear();
    }

    /// A status word or a watched one as of the last batch; any other as of the last [`fetch`](Self::fetch).
    pub(crate) fn word(&self, at: u32) -> u32 {
        self.image[at as usize]
    }

    /// All of the image, as of the last [`fetch`](Self::fetch).
    pub(crate) fn words(&self) -> &[u32] {
        &self.image
    }

    /// Notes what the device is known to hold, without a fetch.
    pub(crate) fn learn(&mut self, at: u32, value: u32) {
        self.image[at as usize] = value;
    }

    /// Changes a word before the next batch.
    pub(crate) fn set_word(&mut self, at: u32, value: u32) {
        self.learn(at, value);
        if !self.is_new {
            self.patches.push((at, value));
        }
    }

    /// Brings all of the image up to date.
    pub(crate) fn fetch(&mut self, memory: &mut Memory) -> Result<()> {
        self.gpu.clone().guard(|| self.fetch_through(&mut memory.submitter))
    }

    /// Notes that work outside a batch changes the state.
    pub(super) fn outdate(&mut self) {
        self.is_current = false;
    }

    /// Words of the image as the device has them now, with no round trip if they came with the status.
    pub(crate) fn current(&self, words: Range<u32>, memory: &mut Memory) -> Result<Vec<u32>> {
        if self.is_current {
            return Ok(self.image[words.start as usize..words.end as usize].to_vec());
        }
        self.read(words, memory)
    }

    /// Reads words that lie beyond the image.
    pub(crate) fn read(&self, words: Range<u32>, memory: &mut Memory) -> Result<Vec<u32>> {
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let part = (&self.buffer, bytes(words));
        self.gpu.guard(|| memory.submitter.read(&[part], |_| Ok(()), bytemuck::pod_collect_to_vec))
    }

    /// Sets words beyond the image to zero.
    pub(super) fn wipe(&self, encoder: &mut wgpu::CommandEncoder, words: Range<u32>) {
        let Range { start, end } = bytes(words);
        encoder.clear_buffer(&self.buffer, start, Some(end - start));
    }

    fn fetch_through(&mut self, submitter: &mut Submitter) -> Result<()> {
        if !self.is_current {
            let whole = (&self.buffer, bytes(self.all()));
            submitter.read(
                &[whole],
                |_| Ok(()),
                |read| bytemuck::cast_slice_mut(&mut self.image).copy_from_slice(read),
            )?;
            self.is_current = true;
        }
        Ok(())
    }

    fn all(&self) -> Range<u32> {
        0..self.image.len() as u32
    }

    fn is_small(&self) -> bool {
        bytes(self.all()).end <= SMALL_BYTES
    }

    /// Records the copies that give the device the host's changes.
    pub(super) fn upload(&mut self, submitter: &mut Submitter) -> Result<()> {
        let patches = std::mem::take(&mut self.patches);
        // A copy of one word costs as much as some hundred more in a large one.
        let is_mostly_new = patches.len() > 16 + self.image.len() / 512;
        if is_mostly_new {
            self.fetch_through(submitter)?;
            patches.iter().for_each(|&(at, value)| self.learn(at, value));
        }
        if std::mem::take(&mut self.is_new) || is_mostly_new {
            return self.upload_image(submitter);
        }
        if !patches.is_empty() {
            let values: Vec<_> = patches.iter().map(|&(_, value)| value).collect();
            let staging = self.gpu.staging_buffer(bytemuck::cast_slice(&values));
            for (index, &(at, _)) in (0..).zip(&patches) {
                submitter.encoder().copy_buffer_to_buffer(&staging, index * 4, &self.buffer, u64::from(at) * 4, 4);
            }
        }
        Ok(())
    }

    fn upload_image(&mut self, submitter: &mut Submitter) -> Result<()> {
        if !self.is_small() {
            return submitter.write(&self.buffer, 0, bytemuck::cast_slice(&self.image));
        }
        self.learn(RECEIPT, submitter.carry_receipt());
        self.kept.swap(0, 1);
        let kept = self.kept[0].take().filter(|(image, _)| *image == self.image);
        let kept =
            kept.unwrap_or_else(|| (self.image.clone(), self.gpu.staging_buffer(bytemuck::cast_slice(&self.image))));
        submitter.encoder().copy_buffer_to_buffer(&kept.1, 0, &self.buffer, 0, kept.1.size());
        self.kept[0] = Some(kept);
        Ok(())
    }

    /// The words that come back after every batch.
    fn reported(&self) -> impl Iterator<Item = Range<u32>> + use<> {
        let ranges = if self.is_small() { [self.all(), 0..0] } else { [0..STATUS_WORDS, self.watched.clone()] };
        ranges.into_iter().filter(|words| !words.is_empty())
    }

    pub(super) fn reported_parts(&self) -> impl Iterator<Item = Part<'_>> {
        self.reported().map(|words| (&self.buffer, bytes(words)))
    }

    /// Takes what was read of the [reported parts](Self::reported_parts).
    pub(super) fn accept(&mut self, mut read: &[u8]) {
        for words in self.reported() {
            let own: &mut [u8] = bytemuck::cast_slice_mut(&mut self.image[words.start as usize..words.end as usize]);
            own.copy_from_slice(&read[..own.len()]);
            read = &read[own.len()..];
        }
        self.is_current = self.is_small();
    }
}
