//! A whole program, and the draft of one.

use std::ops::Index;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{
    Action, AsyncCopy, Buffer, BufferIdx, CopyIdx, CounterIdx, CounterOp, Declarations, Element, ElementType, Grid,
    OpId, Operation, PerThread, Profile, ProgramBuilder, Region, ThreadDecl, ThreadEngine, ThreadIdx, Values, Verb,
};
use crate::limits;
use crate::report::{Error, Finding, Result, Site};
use crate::source::{Origin, Place, Source};

/// A set of buffers and threads that has passed every rule. Cheap to clone.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Model>);

/// A program's contents, and the draft that front ends fill in.
pub(crate) struct Model {
    pub declarations: Declarations,
    pub operations: PerThread<Vec<Operation>>,
    pub operation_count: u64,
    copies: Vec<AsyncCopy>,
    pub expectations: Vec<Expectation>,
    /// What the front end knows beforehand: warnings, and possible causes. See `Report::with_caveats`.
    pub caveats: Vec<Finding>,
    /// In place of threads.
    pub kernel: Option<KernelDecl>,
}

/// What a region must hold once all threads have finished.
pub(crate) struct Expectation {
    pub region: Region,
    pub values: Values,
    pub origin: Origin,
    /// The largest absolute difference that is right. With none, the values must be equal.
    pub tolerance: Option<f64>,
    /// The types whose bits the values are, if not the buffer's own: one for all, or one for each.
    pub written_as: Vec<ElementType>,
}

impl Expectation {
    pub(crate) fn exact(region: Region, values: Values, origin: Origin) -> Self {
        Self { region, values, origin, tolerance: None, written_as: Vec::new() }
    }
}

/// A WGSL kernel that runs on the program's buffers.
pub(crate) struct KernelDecl {
    pub path: PathBuf,
    pub source: Arc<Source>,
    pub grid: Grid,
    pub notifies: u32,
    pub entry_point: Option<String>,
    /// The program's constants, which set the overrides of the same names.
    pub constants: Vec<(String, f64)>,
}

impl Model {
    pub(crate) fn new(declarations: Declarations) -> Self {
        let operations = vec![Vec::new(); declarations.threads.len()].into();
        Self {
            declarations,
            operations,
            operation_count: 0,
            copies: Vec::new(),
            expectations: Vec::new(),
            caveats: Vec::new(),
            kernel: None,
        }
    }

    pub(crate) fn add_thread(&mut self, thread: ThreadDecl) -> Result<ThreadIdx, String> {
        self.declarations.add_thread(thread)?;
        Ok(self.operations.push_and_get_key(Vec::new()))
    }

    /// Appends an action to a thread, if the rules allow it.
    pub(crate) fn push(&mut self, thread: ThreadIdx, action: Action, origin: Origin) -> Result<OpId, String> {
        let operation = self.declarations.admit(thread, action, origin)?;
        // Links are none of the user's operations, and there are at most two ends for each of those.
        if !matches!(operation.action(), Action::Release(_) | Action::Acquire(_)) {
            if self.operation_count == limits::OPERATIONS {
                return Err(format!("the program passes the limit of {} operations", limits::OPERATIONS));
            }
            self.operation_count += 1;
        }
        let own = &mut self.operations[thread];
        own.push(operation);
        Ok(OpId::new(thread, own.len() - 1))
    }

    /// Appends the start of an asynchronous copy to a thread, if the rules allow it.
    pub(crate) fn push_async(
        &mut self,
        thread: ThreadIdx,
        [dst, src]: [Region; 2],
        counter: CounterIdx,
        origin: Origin,
    ) -> Result<(), String> {
        if self.copies.len() == limits::ASYNC_COPIES {
            return Err(format!("the program passes the limit of {} asynchronous copies", limits::ASYNC_COPIES));
        }
        let actions = [Action::Copy { dst, src }, Action::Count(CounterOp::new(Verb::Add, counter, 1))];
        let [copy, add] = actions.map(|action| self.declarations.admit(thread, action, origin));
        let operations = vec![copy?, add?];
        let start = self.push(thread, Action::Start { copy: self.copies.len().into(), counter }, origin)?;
        self.copies.push(AsyncCopy { start, origin, operations });
        Ok(())
    }

    /// Puts another action in an operation's place, if the rules allow it.
    pub(super) fn replace(&mut self, at: OpId, action: Action) -> Result<(), String> {
        self.operations[at.thread][at.position as usize] =
            self.declarations.admit(at.thread, action, self[at].origin)?;
        Ok(())
    }

    pub(crate) fn get(&self, at: OpId) -> Option<&Operation> {
        self.operations[at.thread].get(at.position as usize)
    }

    pub(crate) fn site(&self, at: OpId) -> Site {
        Site { mark: Some(at.into()), ..self.declarations.site(self[at].origin) }
    }

    pub(crate) fn place(&self, at: OpId) -> Option<Place> {
        self.declarations.place(self[at].origin)
    }

    /// The thread of an operation, as findings name it there.
    pub(crate) fn actor(&self, at: OpId) -> String {
        self.declarations.actor(at.thread, self[at].origin)
    }

    /// How many of a finished program's threads are the user's. The asynchronous copies follow them.
    pub(crate) fn user_threads(&self) -> usize {
        self.operations.len() - self.copies.len()
    }

    pub(crate) fn thread_of(&self, copy: CopyIdx) -> ThreadIdx {
        (self.user_threads() + usize::from(copy)).into()
    }

    /// The operation that starts a thread, if that is an asynchronous copy.
    pub(crate) fn start_of(&self, thread: ThreadIdx) -> Option<OpId> {
        Some(self.copies[usize::from(thread).checked_sub(self.user_threads())?].start)
    }

    /// Every operation, thread by thread.
    pub(crate) fn actions(&self) -> impl Iterator<Item = (OpId, &Action)> {
        self.operations.iter_enumerated().flat_map(|(thread, own)| {
            own.iter().enumerate().map(move |(position, operation)| (OpId::new(thread, position), operation.action()))
        })
    }

    pub(crate) fn finish(mut self) -> Result<Program> {
        let mut started: PerThread<_> = vec![0; self.operations.len()].into();
        for AsyncCopy { start, origin, operations } in &mut self.copies {
            started[start.thread] += 1;
            let name =
                format!("async copy {} of {}", started[start.thread], self.declarations.threads[start.thread].name);
            let thread = ThreadDecl::new(name, 0, ThreadEngine::default(), *origin);
            self.declarations.add_described_thread(ThreadDecl { starter: Some(start.thread), ..thread });
            self.operations.push(std::mem::take(operations));
        }
        if self.operations.is_empty() && self.kernel.is_none() {
            return Err(Error::invalid("the program has no thread and no kernel"));
        }
        Ok(Program(Arc::new(self)))
    }

    pub(crate) fn buffer_named(&self, name: &str) -> Result<BufferIdx> {
        self.declarations.buffer_named(name).map_err(Error::invalid)
    }
}

impl Index<OpId> for Model {
    type Output = Operation;

    fn index(&self, at: OpId) -> &Operation {
        &self.operations[at.thread][at.position as usize]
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
        let declared = &self.0.declarations.buffers[index];
        if declared.element_type != T::TYPE {
            let found = declared.element_type;
            return Err(Error::invalid(format!("buffer `{name}` holds {found}, not {}", T::TYPE)));
        }
        Ok(Buffer::new(self.0.declarations.id, index, declared.len as usize))
    }

    /// The element type of the buffer of this name.
    pub fn element_type(&self, name: &str) -> Result<ElementType> {
        Ok(self.0.declarations.buffers[self.0.buffer_named(name)?].element_type)
    }

    /// The number of threads, or of a kernel's cores.
    pub fn thread_count(&self) -> usize {
        self.0.kernel.as_ref().map_or(self.0.user_threads(), |kernel| kernel.grid.cores() as usize)
    }

    /// The number of operations in all threads; zero for a kernel.
    pub fn operation_count(&self) -> u64 {
        self.0.operation_count
    }

    /// Whether it has `expect` lines, which a launch judges and a check does not.
    pub fn has_expectations(&self) -> bool {
        !self.0.expectations.is_empty()
    }

    /// Whether a WGSL kernel stands in place of threads.
    pub fn is_kernel(&self) -> bool {
        self.0.kernel.is_some()
    }

    /// The file that the kernel was read from, if the program is one.
    pub fn kernel_file(&self) -> Option<&Path> {
        self.0.kernel.as_ref().map(|kernel| kernel.path.as_path())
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
