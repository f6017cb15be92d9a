//! Finds the buffers whose results change from one launch to another.

use super::Prepared;
use crate::ir::{BufferDecl, BufferIdx, Program, Region};
use crate::report::{Error, Result};

/// Compares launches of one program with the first of them, bit for bit, in the buffers that a launch may write.
/// It keeps one copy of those buffers, however many launches it sees.
///
/// ```
/// use coresync::{Comparison, Device, Launch};
///
/// let program = coresync::formats::sync::parse("a.sync", "buffer x u32 4\nthread t\nfill x 7", &[])?;
/// let mut prepared = Device::open()?.prepare(&program)?;
/// let mut comparison = Comparison::new(&prepared);
/// for seed in 0..3 {
///     assert!(prepared.launch_with(Launch::new().seed(seed))?.is_ok());
///     comparison.add(&mut prepared)?;
/// }
/// assert_eq!(comparison.differences().count(), 0);
/// # Ok::<(), coresync::Error>(())
/// ```
pub struct Comparison {
    program: Program,
    buffers: Vec<(BufferIdx, Seen)>,
    launches: u64,
}

enum Seen {
    Nothing,
    /// What every launch so far has left.
    Always(Vec<u8>),
    Differed(Difference),
}

/// The first place where a buffer was not as the first launch had left it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// The buffer's name.
    pub buffer: String,
    /// The earliest launch that differed from launch 0, counted in the order of [`Comparison::add`].
    pub launch: u64,
    /// The lowest index at which the two differ.
    pub element: usize,
    /// How many elements differ between the two.
    pub count: usize,
    /// That element after launch 0 and after the other, as text.
    pub values: [String; 2],
}

impl Comparison {
    /// A comparison of no launches yet.
    pub fn new(prepared: &Prepared) -> Self {
        let buffers = prepared.written.iter().map(|&buffer| (buffer, Seen::Nothing)).collect();
        Self { program: prepared.program().clone(), buffers, launches: 0 }
    }

    /// Takes in the buffers as the last launch left them.
    pub fn add(&mut self, prepared: &mut Prepared) -> Result<()> {
        let declarations = &self.program.0.declarations;
        if prepared.program().0.declarations.id != declarations.id {
            return Err(Error::invalid("this comparison is of another program's launches"));
        }
        for (buffer, seen) in &mut self.buffers {
            let declared = &declarations.buffers[*buffer];
            let whole = Region { buffer: *buffer, start: 0, len: declared.len };
            match seen {
                Seen::Nothing => *seen = Seen::Always(prepared.read_packed(whole)?.to_vec()),
                Seen::Always(first) => {
                    if let Some(found) = difference(declared, first, prepared.read_packed(whole)?, self.launches) {
                        *seen = Seen::Differed(found);
                    }
                }
                Seen::Differed(_) => {}
            }
        }
        self.launches += 1;
        Ok(())
    }

    /// How many launches were added.
    pub fn launches(&self) -> u64 {
        self.launches
    }

    /// One for each buffer that has differed, in the order of declaration.
    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        self.buffers.iter().filter_map(|(_, seen)| match seen {
            Seen::Differed(difference) => Some(difference),
            Seen::Nothing | Seen::Always(_) => None,
        })
    }
}

fn difference(buffer: &BufferDecl, first: &[u8], later: &[u8], launch: u64) -> Option<Difference> {
    // The usual case, at the speed of `memcmp`.
    if first == later {
        return None;
    }
    let element_type = buffer.element_type;
    let bits_at = |index| [first, later].map(|bytes| element_type.read(bytes, index));
    let mut unequal = (0..buffer.len as usize).filter(|&index| matches!(bits_at(index), [a, b] if a != b));
    let element = unequal.next()?;
    // Only their bits tell two NaNs apart.
    let show = |bits| match element_type.value(bits).is_nan() {
        true => format!("NaN ({bits:#x})"),
        false => element_type.display(bits),
    };
    let values = bits_at(element).map(show);
    Some(Difference { buffer: buffer.name.clone(), launch, element, count: unequal.count() + 1, values })
}

impl std::fmt::Debug for Comparison {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Comparison").field("launches", &self.launches).finish_non_exhaustive()
    }
}
