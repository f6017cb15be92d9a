//! NKI's way of working: a kernel is a function that runs once for each NeuronCore.
//!
//! It builds an ordinary [`Program`], to launch, check or draw. `docs/nki.md` maps the vendor's names to
//! these.
//!
//! ```
//! use coresync::{Profile, nki};
//!
//! let mut trace = nki::Trace::new(Profile::NeuronCoreV3 { lnc: 2 });
//! let tensor = trace.shared_hbm::<f32>("tensor", [4, 8]);
//! let program = trace.build(|core| {
//!     let own = core.program_id() * 2;
//!     core.memset(tensor.rows(own..own + 2), 1.0);
//!     core.core_barrier(tensor, &[0, 1]);
//!     let tile = core.sbuf("tile", [4, 8]);
//!     core.dma_copy(tile, tensor);
//! })?;
//! assert!(coresync::check(&program).is_ok());
//! # Ok::<(), coresync::Error>(())
//! ```

mod evaluation;
mod pipes;
mod recorder;
mod tensor;

use std::collections::HashMap;

#[doc(hidden)]
pub use evaluation::Evaluation;
#[doc(hidden)]
pub use recorder::{Caller, Operand, Pattern, Recorder};
pub use tensor::Tensor;

use self::pipes::{Pipes, Sendrecv};
use crate::ir::{
    Barrier, CoreEngine, Declarations, Element, ElementType, Operator, Profile, Program, ProgramBuilder, Shape,
    TensorOp, ThreadId,
};
use crate::report::Result;
use crate::wording::counted;

fn core_count(profile: Profile) -> Result<u32, String> {
    profile.neuron_cores().ok_or_else(|| format!("profile `{profile}` is no NeuronCore"))
}

fn core_among(cores: &[ThreadId], number: usize) -> Result<ThreadId, String> {
    cores
        .get(number)
        .copied()
        .ok_or_else(|| format!("there is no core {number} among {}", counted(cores.len(), "core")))
}

/// Holds the tensors in shared HBM, and traces a kernel into a program.
///
/// The calls do not fail one by one: [`build`](Self::build) returns the first mistake.
pub struct Trace {
    builder: ProgramBuilder,
    cores: Vec<ThreadId>,
    pipes: Pipes,
}

impl Trace {
    /// Starts a kernel for a NeuronCore profile, which gives the number of cores.
    #[track_caller]
    pub fn new(profile: Profile) -> Self {
        let mut builder = ProgramBuilder::new(profile);
        let count = builder.attempt(|_, _| core_count(profile));
        let mut cores = Vec::new();
        for core in 0..count.unwrap_or(0).min(2) {
            cores.push(builder.thread(&format!("core{core}"), 0));
        }
        Self { builder, cores, pipes: Pipes::default() }
    }

    /// Allocates a tensor of `[rows, columns]` that all cores may touch, with no initial value.
    #[track_caller]
    pub fn shared_hbm<T: Element>(&mut self, name: &str, shape: [usize; 2]) -> Tensor<T> {
        self.allocate(name, shape, None)
    }

    /// As [`shared_hbm`](Self::shared_hbm), starting with `values` row by row, or with one value in all.
    #[track_caller]
    pub fn shared_hbm_with<T: Element>(&mut self, name: &str, shape: [usize; 2], values: &[T]) -> Tensor<T> {
        let tensor = self.shared_hbm(name, shape);
        self.builder.initialise(tensor.buffer(), values);
        tensor
    }

    #[track_caller]
    fn allocate<T: Element>(
        &mut self,
        name: &str,
        shape @ [rows, columns]: [usize; 2],
        owner: Option<ThreadId>,
    ) -> Tensor<T> {
        Tensor::new(
            self.builder.shaped_buffer(
                name,
                rows.saturating_mul(columns),
                owner,
                Shape::Matrix { columns: columns as u32 },
            ),
            shape,
        )
    }

    /// Runs `kernel` once for each core, and returns the program of all of them.
    pub fn build(mut self, mut kernel: impl FnMut(&mut Core<'_>)) -> Result<Program> {
        for id in 0..self.cores.len() {
            kernel(&mut Core { trace: &mut self, id, tiles: HashMap::new() });
        }
        self.builder.build()
    }
}

/// What a kernel sees of the core that it runs on.
pub struct Core<'a> {
    trace: &'a mut Trace,
    id: usize,
    /// How often each name has been allocated.
    tiles: HashMap<String, usize>,
}

impl Core<'_> {
    /// The core's number.
    pub fn program_id(&self) -> usize {
        self.id
    }

    /// The number of cores.
    pub fn num_programs(&self) -> usize {
        self.trace.cores.len()
    }

    /// Allocates a tensor in the core's own SBUF. Findings call it `core0.name`, and later ones of the
    /// same name `core0.name.1` and so on.
    #[track_caller]
    pub fn sbuf<T: Element>(&mut self, name: &str, shape: [usize; 2]) -> Tensor<T> {
        let earlier = self.tiles.entry(name.to_owned()).or_default();
        let suffix = if *earlier == 0 { String::new() } else { format!(".{earlier}") };
        *earlier += 1;
        self.trace.allocate(&format!("core{}.{name}{suffix}", self.id), shape, Some(self.trace.cores[self.id]))
    }

    /// Sets every element of `dst` to `value`.
    #[track_caller]
    pub fn memset<T: Element>(&mut self, dst: Tensor<T>, value: T) {
        self.push(|declarations| {
            Ok(TensorOp::Fill { dst: dst.view(declarations)?, bits: ElementType::bits_of(value) })
        });
    }

    /// Copies `src` to `dst`. They have the same shape, and are disjoint or identical.
    #[track_caller]
    pub fn dma_copy<T: Element>(&mut self, dst: Tensor<T>, src: Tensor<T>) {
        self.push(|declarations| {
            dst.disjoint_views_with(src, declarations).map(|(dst, src)| TensorOp::Copy { dst, src })
        });
    }

    /// Sets `dst` to `operator(dst, src)`, element by element.
    #[track_caller]
    pub fn reduce<T: Element>(&mut self, operator: Operator, dst: Tensor<T>, src: Tensor<T>) {
        self.push(|declarations| {
            dst.disjoint_views_with(src, declarations).map(|(dst, src)| TensorOp::Reduce { operator, dst, src })
        });
    }

    #[track_caller]
    fn push(&mut self, op: impl FnOnce(&Declarations) -> Result<TensorOp, String>) {
        let core = self.trace.cores[self.id].index;
        self.trace.builder.attempt(|model, origin| model.push(core, op(&model.declarations)?.into(), origin));
    }

    /// Sends `src` to the core `peer` and receives its `src` in `dst`. It waits until the peer does the same on this
    /// `pipe`. The two are tiles in SBUF of one shape, and may overlap.
    #[track_caller]
    pub fn sendrecv<T: Element>(&mut self, dst: Tensor<T>, src: Tensor<T>, peer: usize, pipe: u32) {
        let Trace { builder, cores, pipes } = self.trace;
        builder.attempt(|model, origin| {
            let declarations = &model.declarations;
            let (core, peer) = (cores[self.id].index, core_among(cores, peer)?.index);
            let views_with = if peer == core { Tensor::disjoint_views_with } else { Tensor::views_with };
            let tiles = Some(views_with(dst, src, declarations)?);
            let buffers = [dst, src].map(|tile| &declarations.buffers[tile.buffer().index]);
            if let Some(shared) = buffers.iter().find(|buffer| buffer.private_to.is_none()) {
                return Err(format!("`sendrecv` takes tiles in SBUF, but `{}` is in shared HBM", shared.name));
            }
            let layout = &format!("{} x {} {}", src.shape()[0], src.shape()[1], T::TYPE);
            pipes.sendrecv(model, Sendrecv { core, send_to: peer, recv_from: peer, pipe, layout, tiles }, origin)
        });
    }

    /// Waits until all `cores` have arrived. `data`, in shared HBM, is the tensor that they hand over.
    #[track_caller]
    pub fn core_barrier<T: Element>(&mut self, data: Tensor<T>, cores: &[usize]) {
        self.core_barrier_with(data, cores, CoreEngine::Unknown, None);
    }

    /// As [`core_barrier`](Self::core_barrier), with the vendor's `engine` and `name`.
    #[track_caller]
    pub fn core_barrier_with<T: Element>(
        &mut self,
        data: Tensor<T>,
        cores: &[usize],
        engine: CoreEngine,
        name: Option<&str>,
    ) {
        let Trace { builder, cores: all, .. } = self.trace;
        let members = builder.attempt(|model, _| {
            data.view(&model.declarations)?;
            model.declarations.profile.allow_barrier(cores.len())?;
            cores.iter().map(|&core| core_among(all, core)).collect::<Result<Vec<_>, _>>()
        });
        if let Some(members) = members {
            let barrier = Barrier { name: name.map(str::to_owned), ..Barrier::new(data.buffer()) };
            builder.on(all[self.id]).barrier(barrier.cores(members).engine(engine));
        }
    }
}
