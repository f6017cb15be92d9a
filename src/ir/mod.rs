//! What a front end builds and the device or the checker takes: buffers, threads and operations.

mod builder;
mod declarations;
mod element;
mod handles;
mod operation;
mod profile;
mod rules;
mod values;

use std::sync::Arc;

pub use builder::{Operations, ProgramBuilder};
pub(crate) use declarations::{BufferDecl, Declarations, Shape, ThreadDecl, Vocabulary};
pub use element::{Element, ElementType, Operator};
pub use handles::{Barrier, Buffer, Slice, ThreadId};
pub(crate) use operation::{Action, Operation, Region};
pub use profile::{CoreEngine, Profile, Server, ThreadEngine};
pub(crate) use values::Values;

use crate::limits;
use crate::report::{Error, Result};
use crate::source::{Origin, Source};
use crate::wording::unknown;

/// A set of buffers and threads that has passed every rule. Cheap to clone.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Model>);

/// A program's contents, and the draft that front ends fill in.
pub(crate) struct Model {
    pub declarations: Declarations,
    /// For each thread.
    pub operations: Vec<Vec<Operation>>,
    pub operation_count: u64,
    pub expectations: Vec<Expectation>,
    /// In place of threads.
    pub kernel: Option<KernelDecl>,
}

/// What a region must hold once all threads have finished.
pub(crate) struct Expectation {
    pub region: Region,
    pub values: Values,
    pub origin: Origin,
}

/// The `kernel` statement of a `.sync` file.
pub(crate) struct KernelDecl {
    pub source: Arc<Source>,
    pub cores: u32,
    pub notifies: u32,
    /// The file's constants, which set the overrides of the same names.
    pub constants: Vec<(String, i64)>,
}

impl Model {
    pub(crate) fn new(declarations: Declarations) -> Self {
        Self { declarations, operations: Vec::new(), operation_count: 0, expectations: Vec::new(), kernel: None }
    }

    pub(crate) fn add_thread(&mut self, thread: ThreadDecl) -> Result<u32, String> {
        let index = self.declarations.add_thread(thread)?;
        self.operations.push(Vec::new());
        Ok(index)
    }

    /// Appends an action that `rules` has passed.
    pub(crate) fn push(&mut self, thread: u32, action: Action, origin: Origin) -> Result<(), String> {
        if self.operation_count == limits::OPERATIONS {
            return Err(format!("the program passes the limit of {} operations", limits::OPERATIONS));
        }
        self.operation_count += 1;
        self.operations[thread as usize].push(Operation { action, origin });
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Program> {
        if self.operations.is_empty() && self.kernel.is_none() {
            return Err(Error::invalid("the program has no thread and no kernel"));
        }
        Ok(Program(Arc::new(self)))
    }

    pub(crate) fn buffer_named(&self, name: &str) -> Result<u32> {
        let declarations = &self.declarations;
        let names = declarations.buffers.iter().map(|buffer| &*buffer.name);
        declarations.find_buffer(name).ok_or_else(|| Error::invalid(unknown("buffer", name, names)))
    }
}

impl Program {
    /// Starts a program under the generic profile.
    pub fn builder() -> ProgramBuilder {
        ProgramBuilder::new(Profile::Generic)
    }

    /// Finds a buffer by name, as for a program that was read from a file.
    pub fn buffer<T: Element>(&self, name: &str) -> Result<Buffer<T>> {
        let index = self.0.buffer_named(name)?;
        let declared = &self.0.declarations.buffers[index as usize];
        if declared.element_type != T::TYPE {
            let found = declared.element_type;
            return Err(Error::invalid(format!("buffer `{name}` holds {found}, not {}", T::TYPE)));
        }
        Ok(Buffer::new(self.0.declarations.id, index, declared.len as usize))
    }

    /// The element type of the buffer of this name.
    pub fn element_type(&self, name: &str) -> Result<ElementType> {
        Ok(self.0.declarations.buffers[self.0.buffer_named(name)? as usize].element_type)
    }

    /// The number of threads, or of a kernel's cores.
    pub fn thread_count(&self) -> usize {
        self.0.kernel.as_ref().map_or(self.0.operations.len(), |kernel| kernel.cores as usize)
    }

    /// The number of operations in all threads; zero for a kernel.
    pub fn operation_count(&self) -> u64 {
        self.0.operation_count
    }

    /// Whether a WGSL kernel stands in place of threads.
    pub fn is_kernel(&self) -> bool {
        self.0.kernel.is_some()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Program")
            .field("threads", &self.thread_count())
            .field("operations", &self.operation_count())
            .finish_non_exhaustive()
    }
}
