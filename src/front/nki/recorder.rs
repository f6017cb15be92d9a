//! Builds a program from a kernel that runs in another language, instruction by instruction.

use std::sync::{Arc, OnceLock};

use super::Evaluation;
use super::pipes::{Pipes, Sendrecv};
use crate::ir::{
    Action, Axis, Buffer, BufferDecl, BufferIdx, CoreEngine, Declarations, ElementType, Footprint, Meeting, Model,
    OpId, Operator, Profile, Program, Shape, TensorOp, ThreadDecl, ThreadEngine, ThreadIdx, Values, View,
};
use crate::report::{Error, Result};
use crate::source::{Frame, Origin};

/// A core, and the line of the kernel at which it is.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// The core's number.
    pub core: usize,
    /// The line, if it is known.
    pub frame: Option<&'static Frame>,
}

impl Caller {
    fn origin(self) -> Origin {
        self.frame.map_or(Origin::Unknown, Origin::Frame)
    }
}

/// Elements of a tensor. None of the counts is zero.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// As [`Recorder::tensor`] gave it.
    pub tensor: usize,
    /// The byte at which it starts; or one for each row, where those are chosen at run time.
    pub starts: Vec<i64>,
    /// A stride in bytes and a count for each dimension, the outermost first.
    pub axes: Vec<(i64, u64)>,
    /// The size of an element.
    pub element_bytes: u64,
}

impl Pattern {
    fn footprint(self) -> Footprint {
        let axes: Vec<_> = self.axes.iter().map(|&(stride, count)| Axis { stride, count }).collect();
        Footprint::new(self.tensor.into(), self.starts.into(), &axes, self.element_bytes)
    }
}

/// An operand of something that is to run on the device.
pub type Operand = (Pattern, ElementType);

fn view((pattern, element_type): Operand) -> View {
    View { footprint: pattern.footprint(), element_type }
}

/// Takes either what a host has [`evaluated`](Self::evaluated), to check it, or transfers, to run them.
pub struct Recorder {
    model: Model,
    pipes: Pipes,
    /// The evaluated instructions that write, in the order in which they came.
    writers: Vec<OpId>,
}

impl Recorder {
    /// Starts a kernel for a NeuronCore profile.
    pub fn new(profile: Profile) -> Result<Self> {
        profile.validate().map_err(Error::invalid)?;
        let mut model = Model::new(Declarations::new(profile, None));
        for core in 0..super::core_count(profile).map_err(Error::invalid)? {
            let core = ThreadDecl::new(format!("core{core}"), 0, ThreadEngine::default(), Origin::Unknown);
            model.add_thread(core).map_err(Error::invalid)?;
        }
        Ok(Self { model, pipes: Pipes::default(), writers: Vec::new() })
    }

    /// Adds a tensor, whose name others may have too. One that `has_values` holds zeros until it is given others.
    pub fn tensor(&mut self, name: &str, shape: &[u32], element_bytes: u32, has_values: bool) -> Result<usize> {
        let bytes = shape.iter().fold(u64::from(element_bytes), |bytes, &count| bytes.saturating_mul(count.into()));
        let mut declared = BufferDecl::new(name, ElementType::U8, bytes.max(1)).map_err(Error::invalid)?;
        declared.shape = Shape::Tensor { shape: shape.into(), element_bytes };
        if has_values {
            declared.initialise(Values::Each(0));
        }
        self.model.declarations.add_described_buffer(declared).map(usize::from).map_err(Error::invalid)
    }

    /// Gives a tensor its initial bytes.
    pub fn initialise(&mut self, tensor: usize, bytes: Vec<u8>) -> Result<()> {
        let declared = &mut self.model.declarations.buffers[BufferIdx::from(tensor)];
        if bytes.len() as u64 != declared.bytes() {
            return Err(Error::invalid(format!("`{}` has {} bytes, not {}", declared.name, declared.len, bytes.len())));
        }
        declared.initialise(Values::List(Arc::new(bytes)));
        Ok(())
    }

    /// The bytes of a tensor, to read after a launch.
    pub fn buffer(&self, tensor: usize) -> Buffer<u8> {
        let (declarations, index) = (&self.model.declarations, BufferIdx::from(tensor));
        Buffer::new(declarations.id, index, declarations.buffers[index].len as usize)
    }

    /// An instruction that the host has run.
    pub fn evaluated(&mut self, at: Caller, name: &str, reads: Vec<Pattern>, writes: Vec<Pattern>) -> Result<()> {
        let is_a_writer = !writes.is_empty();
        let reads = reads.into_iter().map(Pattern::footprint).collect();
        let writes = writes.into_iter().map(|to| (to.footprint(), OnceLock::new())).collect();
        let action = TensorOp::Evaluated { name: name.to_owned(), reads, writes }.into();
        let id = self.model.push(at.core.into(), action, at.origin()).map_err(|message| self.refusal(at, message))?;
        self.writers.extend(is_a_writer.then_some(id));
        Ok(())
    }

    /// Sets every element of `dst` to `bits`.
    pub fn fill(&mut self, at: Caller, dst: Operand, bits: u32) -> Result<()> {
        self.push(at, TensorOp::Fill { dst: view(dst), bits }.into())
    }

    /// Copies and converts `src`, or with an `operator` combines it into `dst`. They are disjoint or identical.
    pub fn transfer(&mut self, at: Caller, operator: Option<Operator>, dst: Operand, src: Operand) -> Result<()> {
        let (dst, src) = (view(dst), view(src));
        let op = match operator {
            Some(operator) => TensorOp::Reduce { operator, dst, src },
            None => TensorOp::Copy { dst, src },
        };
        self.push(at, op.into())
    }

    /// A barrier of both cores on the tensor `data`.
    pub fn core_barrier(&mut self, at: Caller, data: usize, engine: CoreEngine, name: Option<String>) -> Result<()> {
        let group = self.model.declarations.group(None).map_err(Error::invalid)?;
        self.push(at, Action::Barrier(Meeting { group, data: data.into(), engine, name: name.map(Arc::new) }))
    }

    /// `ranks` are the cores to send to and to receive from, and `layout` is the tile's shape and type in words.
    /// `tiles` are the destination and the source, unless the host has moved the data already.
    pub fn sendrecv(
        &mut self,
        at: Caller,
        ranks: [usize; 2],
        pipe: u32,
        layout: &str,
        tiles: Option<(Operand, Operand)>,
    ) -> Result<()> {
        let [send_to, recv_from] = ranks.map(ThreadIdx::from);
        let tiles = tiles.map(|(dst, src)| (view(dst), view(src)));
        let call = Sendrecv { core: at.core.into(), send_to, recv_from, pipe, layout, tiles };
        self.pipes.sendrecv(&mut self.model, call, at.origin()).map_err(|message| self.refusal(at, message))
    }

    /// The program of the transfers, to launch it.
    pub fn finish(self) -> Result<Program> {
        self.model.finish()
    }

    /// What the host has evaluated, to check it. `fault` is where and why that ended early, if it did.
    pub fn evaluation(self, fault: Option<(Caller, String)>) -> Result<Evaluation> {
        let fault = fault.map(|(at, message)| self.refusal(at, message).into_report());
        Ok(Evaluation { program: self.model.finish()?, writers: self.writers, fault })
    }

    fn push(&mut self, at: Caller, action: Action) -> Result<()> {
        self.model.push(at.core.into(), action, at.origin()).map(drop).map_err(|message| self.refusal(at, message))
    }

    fn refusal(&self, at: Caller, message: String) -> Error {
        self.model.declarations.invalid(message, at.origin())
    }
}
