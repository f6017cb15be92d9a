//! Programs written in Rust.

use std::sync::Arc;

use super::{
    Barrier, Buffer, BufferDecl, Counter, CounterDecl, Declarations, Element, ElementType, Expectation, Model, OpId,
    Operations, Profile, Program, Shape, Slice, ThreadDecl, ThreadEngine, ThreadId, Values,
};
use crate::report::{Error, Result};
use crate::source::Origin;
use crate::wording::counted;

/// Builds a [`Program`]. Findings point at the lines that call it.
///
/// The calls do not fail one by one: [`build`](Self::build) returns the first mistake.
pub struct ProgramBuilder {
    model: Model,
    /// Barriers of all threads, whose group is known only at the end.
    pub(super) open_barriers: Vec<(OpId, Barrier)>,
    pub(crate) mistake: Option<Error>,
    /// Stands in for the Rust caller, where the real one is in another language.
    pub(crate) call_site: Option<Origin>,
}

/// The owner of a handle whose declaration was refused.
const NOBODY: u64 = u64::MAX;

impl ProgramBuilder {
    /// Starts a program under a product's rules.
    #[track_caller]
    pub fn new(profile: Profile) -> Self {
        let model = Model::new(Declarations::new(profile, None));
        let mut builder = Self { model, open_barriers: Vec::new(), mistake: None, call_site: None };
        builder.attempt(|_, _| profile.validate());
        builder
    }

    /// Runs one step of building, and keeps its refusal if that is the first.
    #[track_caller]
    pub(crate) fn attempt<T>(&mut self, step: impl FnOnce(&mut Model, Origin) -> Result<T, String>) -> Option<T> {
        let origin = self.call_site.unwrap_or(Origin::caller());
        step(&mut self.model, origin).map_err(|message| self.refuse(message, origin)).ok()
    }

    fn refuse(&mut self, message: String, origin: Origin) {
        self.mistake.get_or_insert_with(|| self.model.declarations.invalid(message, origin));
    }

    fn handle<I: From<usize>>(&self, index: Option<I>) -> (u64, I) {
        index.map_or((NOBODY, 0.into()), |index| (self.model.declarations.id, index))
    }

    /// Adds an AICPU thread with notifies numbered `0..notifies`.
    #[track_caller]
    pub fn thread(&mut self, name: &str, notifies: u32) -> ThreadId {
        self.thread_on(ThreadEngine::default(), name, notifies)
    }

    /// Adds a thread on the given engine.
    #[track_caller]
    pub fn thread_on(&mut self, engine: ThreadEngine, name: &str, notifies: u32) -> ThreadId {
        let index = self.attempt(|model, origin| model.add_thread(ThreadDecl::new(name, notifies, engine, origin)));
        let (owner, index) = self.handle(index);
        ThreadId { owner, index }
    }

    /// Adds a counting semaphore, which holds a number from 0 to 2^24 - 1. Only the generic profile has them.
    #[track_caller]
    pub fn counter(&mut self, name: &str, initial: u32) -> Counter {
        let index = self.attempt(|model, _| model.declarations.add_counter(CounterDecl::new(name, initial)));
        let (owner, index) = self.handle(index);
        Counter { owner, index }
    }

    /// Adds a shared buffer with no initial value. It reads as zero.
    #[track_caller]
    pub fn buffer<T: Element>(&mut self, name: &str, count: usize) -> Buffer<T> {
        self.shaped_buffer(name, count, None, Shape::Flat)
    }

    /// Adds a shared buffer that starts with `values`.
    #[track_caller]
    pub fn buffer_with<T: Element>(&mut self, name: &str, values: &[T]) -> Buffer<T> {
        let buffer = self.buffer(name, values.len());
        self.initialise(buffer, values);
        buffer
    }

    /// Adds a buffer that only `owner` may touch, with no initial value.
    #[track_caller]
    pub fn private_buffer<T: Element>(&mut self, owner: ThreadId, name: &str, count: usize) -> Buffer<T> {
        self.shaped_buffer(name, count, Some(owner), Shape::Flat)
    }

    #[track_caller]
    pub(crate) fn shaped_buffer<T: Element>(
        &mut self,
        name: &str,
        count: usize,
        owner: Option<ThreadId>,
        shape: Shape,
    ) -> Buffer<T> {
        self.buffer_of(T::TYPE, name, count, owner, shape)
    }

    /// A buffer whose type is known only at run time, and so need not be the handle's.
    #[track_caller]
    pub(crate) fn buffer_of<T: Element>(
        &mut self,
        element_type: ElementType,
        name: &str,
        count: usize,
        owner: Option<ThreadId>,
        shape: Shape,
    ) -> Buffer<T> {
        let index = self.attempt(|Model { declarations, .. }, _| {
            let private_to = owner.map(|owner| declarations.resolve_thread(owner)).transpose()?;
            let buffer = BufferDecl::new(name, element_type, count as u64)?;
            declarations.add_buffer(BufferDecl { private_to, shape, ..buffer })
        });
        let (owner, index) = self.handle(index);
        Buffer::new(owner, index, count)
    }

    /// Sets a buffer's initial values: one for each element, or one for all.
    #[track_caller]
    pub fn initialise<T: Element>(&mut self, buffer: Buffer<T>, values: &[T]) {
        self.initialise_packed(buffer, bytemuck::cast_slice(values));
    }

    #[track_caller]
    pub(crate) fn initialise_packed<T: Element>(&mut self, buffer: Buffer<T>, bytes: &[u8]) {
        self.attempt(|Model { declarations, .. }, _| {
            let region = declarations.resolve(buffer)?;
            let declared = &mut declarations.buffers[region.buffer];
            declared.initialise(values_for(declared.element_type, region.len, bytes)?);
            Ok(())
        });
    }

    /// States what a range holds when all threads have finished: one value for each element, or one
    /// for all. A launch that differs has a `wrong-result` finding.
    #[track_caller]
    pub fn expect<T: Element>(&mut self, range: impl Into<Slice<T>>, values: &[T]) {
        self.expect_packed(range.into(), bytemuck::cast_slice(values));
    }

    #[track_caller]
    pub(crate) fn expect_packed<T: Element>(&mut self, range: Slice<T>, bytes: &[u8]) {
        self.attempt(|model, origin| {
            let region = model.declarations.resolve(range)?;
            let values = values_for(model.declarations.buffers[region.buffer].element_type, region.len, bytes)?;
            model.expectations.push(Expectation::exact(region, values, origin));
            Ok(())
        });
    }

    /// Appends operations to a thread.
    pub fn on(&mut self, thread: ThreadId) -> Operations<'_> {
        Operations { builder: self, thread }
    }

    /// Returns the program, or the first call that broke a rule.
    pub fn build(mut self) -> Result<Program> {
        for (at, barrier) in std::mem::take(&mut self.open_barriers) {
            let action = self.model.declarations.resolve_barrier(&barrier);
            if let Err(message) = action.and_then(|action| self.model.replace(at, action)) {
                self.refuse(message, self.model[at].origin);
            }
        }
        self.mistake.map_or_else(|| self.model.finish(), Err)
    }
}

/// `bytes` are packed elements: one for all, or `len` of them.
fn values_for(element_type: ElementType, len: u32, bytes: &[u8]) -> Result<Values, String> {
    match bytes.len() / element_type.size() {
        1 => Ok(Values::Each(element_type.read(bytes, 0))),
        count if count == len as usize => Ok(Values::List(Arc::new(bytes.to_vec()))),
        count => Err(format!("{} given for {}", counted(count, "value"), counted(len, "element"))),
    }
}
