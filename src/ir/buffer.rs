//! A buffer: its type, its initial values, and what findings call its elements.

use std::ops::Range;

use super::{ElementType, ThreadIdx, Values};
use crate::wording::listed;

/// How the user thinks of a buffer's elements.
#[derive(Clone)]
pub(crate) enum Shape {
    Flat,
    Matrix {
        columns: u32,
    },
    /// Bytes that hold a tensor of any type, which is indexed as in Python.
    Tensor {
        shape: Box<[u32]>,
        element_bytes: u32,
    },
    /// `title` names the buffer in a sentence, and `label` in a picture.
    Chunks {
        elements: u32,
        title: String,
        label: &'static str,
    },
}

#[derive(Clone)]
pub(crate) struct BufferDecl {
    pub name: String,
    pub element_type: ElementType,
    pub len: u32,
    pub private_to: Option<ThreadIdx>,
    /// The elements that have an initial value.
    pub initial: Option<(Range<u32>, Values)>,
    /// The bits that the others read as on the device.
    pub filler: u32,
    pub shape: Shape,
    /// In a collective, the rank whose input, output or scratch it is.
    pub rank: Option<u32>,
}

impl BufferDecl {
    pub(crate) fn new(name: &str, element_type: ElementType, len: u64) -> Result<Self, String> {
        let len = match u32::try_from(len) {
            Ok(0) => return Err(format!("buffer `{name}` is empty; it needs at least one element")),
            Ok(len) => len,
            Err(_) => {
                return Err(format!("buffer `{name}` has {len} elements, above the limit of {}", u32::MAX));
            }
        };
        let name = name.to_owned();
        Ok(Self { name, element_type, len, private_to: None, initial: None, filler: 0, shape: Shape::Flat, rank: None })
    }

    pub(crate) fn bytes(&self) -> u64 {
        u64::from(self.len) * self.element_type.size() as u64
    }

    /// The elements that have an initial value.
    pub(crate) fn initialised(&self) -> Range<u32> {
        self.initial.as_ref().map_or(0..0, |(range, _)| range.clone())
    }

    pub(crate) fn initialise(&mut self, values: Values) {
        self.initial = Some((0..self.len, values));
    }

    /// Appends what the elements in `range` hold at the start, packed.
    pub(crate) fn append_initial(&self, bytes: &mut Vec<u8>, range: Range<u32>) {
        let initialised = self.initialised();
        let [from, to] = [initialised.start, initialised.end].map(|bound| bound.clamp(range.start, range.end));
        let fill = |bytes: &mut _, count: u32| {
            Values::Each(self.filler).append_to(bytes, self.element_type, 0..count as usize)
        };
        fill(bytes, from - range.start);
        if let Some((_, values)) = self.initial.as_ref().filter(|_| from < to) {
            values.append_to(
                bytes,
                self.element_type,
                (from - initialised.start) as usize..(to - initialised.start) as usize,
            );
        }
        fill(bytes, range.end - to);
    }

    /// Names the elements in `ranges`, which are sorted and disjoint.
    pub(crate) fn describe(&self, ranges: &[Range<u32>]) -> String {
        let name = &self.name;
        match &self.shape {
            Shape::Flat => listed(ranges.iter().map(|range| match range.len() {
                1 => format!("`{name}[{}]`", range.start),
                _ => format!("`{name}[{}..{}]`", range.start, range.end),
            })),
            &Shape::Matrix { columns } => {
                let rows = hull(ranges.iter().map(|range| range.start / columns..range.end.div_ceil(columns)));
                let across = hull(ranges.iter().map(|range| {
                    let one_row = range.start / columns == (range.end - 1) / columns;
                    if one_row { range.start % columns..(range.end - 1) % columns + 1 } else { 0..columns }
                }));
                format!("{}, {} of `{name}`", span("row", rows), span("column", across))
            }
            Shape::Tensor { shape, element_bytes } => {
                let (subscript, is_exact) = subscript(shape, *element_bytes, ranges);
                format!("{}`{name}{subscript}`", if is_exact { "" } else { "parts of " })
            }
            Shape::Chunks { elements, title, .. } => {
                let chunks = ranges.iter().map(|range| range.start / elements..range.end.div_ceil(*elements));
                format!("{} of {title}", listed(chunks.map(|chunks| span("chunk", chunks))))
            }
        }
    }

    /// As short as can be, for a picture. In a tensor the ends of `range` are the corners of a box.
    pub(crate) fn abbreviate(&self, range: Range<u32>) -> String {
        let Range { start, end } = range;
        let name = match self.shape {
            Shape::Chunks { label, .. } => label,
            Shape::Flat | Shape::Matrix { .. } | Shape::Tensor { .. } => &self.name,
        };
        let indexed =
            |start, end| if end - start == 1 { format!("{name}[{start}]") } else { format!("{name}[{start}..{end}]") };
        match self.shape {
            _ if end - start == self.len => name.to_owned(),
            Shape::Matrix { columns } if start % columns == 0 && end % columns == 0 => {
                format!("{name}[{}:{}]", start / columns, end / columns)
            }
            Shape::Matrix { columns } if start / columns != (end - 1) / columns => {
                let (left, right) = (start % columns, (end - 1) % columns + 1);
                format!("{name}[{}:{}, {left}:{right}]", start / columns, end.div_ceil(columns))
            }
            Shape::Matrix { columns } => {
                format!("{name}[{}, {}:{}]", start / columns, start % columns, (end - 1) % columns + 1)
            }
            Shape::Tensor { ref shape, element_bytes } => {
                format!("{name}{}", subscript(shape, element_bytes, &[start..start + 1, end - 1..end]).0)
            }
            Shape::Chunks { elements, .. } => indexed(start / elements, end.div_ceil(elements)),
            Shape::Flat => indexed(start, end),
        }
    }

    pub(crate) fn describe_range(&self, range: Range<u32>) -> String {
        self.describe(std::slice::from_ref(&range))
    }
}

fn hull(ranges: impl Iterator<Item = Range<u32>>) -> Range<u32> {
    ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

/// `[0:32, 7]`: the smallest box of a tensor around some ranges of its bytes, and whether they fill it.
fn subscript(shape: &[u32], element_bytes: u32, ranges: &[Range<u32>]) -> (String, bool) {
    let ends = || ranges.iter().map(|bytes| [bytes.start, bytes.end - 1].map(|byte| byte / element_bytes));
    let (mut sides, mut pitch) = (Vec::new(), 1);
    for &count in shape.iter().rev() {
        let along = |[first, last]: [u32; 2]| match first / pitch / count == last / pitch / count {
            true => first / pitch % count..last / pitch % count + 1,
            false => 0..count,
        };
        sides.insert(0, hull(ends().map(along)));
        pitch *= count;
    }
    let covered: u64 = ends().map(|[first, last]| u64::from(last - first + 1)).sum();
    let is_exact = covered >= sides.iter().map(|side| side.len() as u64).product();
    let index = |side: &Range<u32>| match side.len() {
        1 => side.start.to_string(),
        _ => format!("{}:{}", side.start, side.end),
    };
    (format!("[{}]", sides.iter().map(index).collect::<Vec<_>>().join(", ")), is_exact)
}

fn span(noun: &str, range: Range<u32>) -> String {
    match range.len() {
        1 => format!("{noun} {}", range.start),
        _ => format!("{noun}s {}..{}", range.start, range.end),
    }
}
