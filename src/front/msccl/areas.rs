//! Each rank's input, output and scratch as buffers of a program, with their values at the start and at the end.

use std::ops::Range;

use super::Placement;
use super::call::Case;
use super::inputs::Inputs;
use crate::ir::{BufferDecl, BufferIdx, Expectation, Model, Program, Region, Shape};
use crate::report::{Error, Result};
use crate::source::Origin;
use crate::wording::{counted, quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    Input,
    Output,
    Scratch,
}

impl Area {
    /// `key` is what the file calls the letter.
    pub(super) fn from_letter(key: &str, letter: &str) -> Result<Self, String> {
        match letter {
            "i" => Ok(Self::Input),
            "o" => Ok(Self::Output),
            "s" => Ok(Self::Scratch),
            other => Err(format!("`{key}` is `i`, `o` or `s`, not {}", quoted(other))),
        }
    }

    /// Refuses `count` chunks from `offset` unless they lie in this area of a rank, which has `chunks`.
    pub(super) fn allow(self, rank: u32, chunks: u32, offset: u32, count: u32) -> Result<(), String> {
        let end = u64::from(offset) + u64::from(count);
        if end <= chunks.into() {
            return Ok(());
        }
        let name = ["input", "output", "scratch"][self as usize];
        Err(format!("chunks {offset}..{end} are out of range: rank {rank}'s {name} has {}", counted(chunks, "chunk")))
    }
}

/// A buffer, and the chunks of it that an area takes.
pub(super) type Extent = (BufferIdx, Range<u32>);

/// What a rank asks for.
pub(super) struct Request {
    pub input: Range<u32>,
    pub output: Range<u32>,
    pub scratch_chunks: u32,
    /// Those of a chunk of scratch, if they are not the same as elsewhere.
    pub scratch_elements: Option<u64>,
    pub origin: Origin,
    /// What a launch points at if the output is wrong.
    pub suspect: Origin,
}

pub(super) struct Areas {
    pub input: Extent,
    pub output: Extent,
    scratch: Option<Extent>,
    pub origin: Origin,
}

impl Areas {
    pub(super) fn of(&self, area: Area) -> Option<&Extent> {
        match area {
            Area::Input => Some(&self.input),
            Area::Output => Some(&self.output),
            Area::Scratch => self.scratch.as_ref(),
        }
    }
}

pub(super) struct Lowered {
    pub program: Program,
    pub case: Case,
    /// For each rank.
    pub areas: Vec<Areas>,
}

impl Lowered {
    pub(super) fn output(&self, rank: u32) -> Region {
        self.case.region(self.areas[rank as usize].output.clone())
    }
}

impl Case {
    pub(super) fn region(self, (buffer, chunks): Extent) -> Region {
        let elements = self.chunk_elements as u32;
        Region { buffer, start: chunks.start * elements, len: chunks.len() as u32 * elements }
    }

    /// Adds a buffer that is called `name` in files, `label` in pictures and `title` in sentences.
    pub(super) fn declare(
        self,
        model: &mut Model,
        (name, label, title): (&str, &'static str, String),
        chunks: u32,
        origin: Origin,
    ) -> Result<BufferIdx> {
        let len = self.chunk_elements.saturating_mul(chunks.into());
        if len > u32::MAX.into() {
            let size = self.element_type.size() as u64;
            let (needed, limit) = (len.saturating_mul(size), u64::from(u32::MAX) * size);
            return Err(Error::TooLarge { what: format!("the chunks of {title}"), needed, limit });
        }
        let shape = Shape::Chunks { elements: self.chunk_elements as u32, title, label };
        BufferDecl::new(name, self.element_type, len)
            .and_then(|buffer| model.declarations.add_buffer(BufferDecl { shape, ..buffer }))
            .map_err(|message| model.declarations.invalid(message, origin))
    }

    pub(super) fn declare_areas(
        self,
        model: &mut Model,
        requests: impl Iterator<Item = Request>,
    ) -> Result<Vec<Areas>> {
        let (inputs, mut all) = (Inputs::new(self), Vec::new());
        for (rank, Request { input, output, scratch_chunks, scratch_elements, origin, suspect }) in (0..).zip(requests)
        {
            // A plan's input or output may be empty, which a buffer may not.
            let mut declare = |case: Self, label: &'static str, noun: &str, chunks: u32| {
                case.declare(
                    model,
                    (&format!("rank{rank}.{label}"), label, format!("rank {rank}'s {noun}")),
                    chunks.max(1),
                    origin,
                )
            };
            let (input, output) = match self.placement {
                Placement::InPlace => {
                    let data = declare(self, "data", "in-place buffer", input.end.max(output.end))?;
                    ((data, input), (data, output))
                }
                Placement::OutOfPlace => (
                    (declare(self, "input", "input", input.end)?, input),
                    (declare(self, "output", "output", output.end)?, output),
                ),
            };
            let of_scratch = Self { chunk_elements: scratch_elements.unwrap_or(self.chunk_elements), ..self };
            let scratch =
                (scratch_chunks > 0).then(|| declare(of_scratch, "scratch", "scratch", scratch_chunks)).transpose()?;

            model.declarations.buffers[input.0].initial =
                Some((self.region(input.clone()).range(), inputs.of_rank(rank)));
            if self.geometry.definition(rank, 0).is_some() {
                model.expectations.push(Expectation::exact(
                    self.region(output.clone()),
                    inputs.expected_of_rank(rank),
                    suspect,
                ));
            }
            for buffer in [output.0].into_iter().chain(scratch) {
                model.declarations.buffers[buffer].filler = inputs.unwritten();
            }
            for buffer in [input.0, output.0].into_iter().chain(scratch) {
                model.declarations.buffers[buffer].rank = Some(rank);
            }
            all.push(Areas { input, output, scratch: scratch.map(|buffer| (buffer, 0..scratch_chunks)), origin });
        }
        Ok(all)
    }
}
