//! The program builder. Each call starts with the file and line of the user's Python.

use coresync::bindings::{self, Bits};
use coresync::{Barrier, Error, Operations, ProgramBuilder, Slice, ThreadId};
use pyo3::prelude::*;

use crate::errors::{exception, parse};
use crate::program::Program;

#[pyclass(frozen, from_py_object, module = "coresync._core")]
#[derive(Clone, Copy)]
pub struct Thread(ThreadId);

#[pymethods]
impl Thread {
    #[getter]
    fn index(&self) -> usize {
        self.0.index()
    }
}

#[pyclass(frozen, from_py_object, module = "coresync._core")]
#[derive(Clone, Copy)]
pub struct Buffer(coresync::Buffer<Bits>);

#[pyclass(frozen, from_py_object, module = "coresync._core")]
#[derive(Clone, Copy)]
pub struct Counter(coresync::Counter);

/// A counter, an amount and a timeout in milliseconds.
#[derive(FromPyObject)]
struct Wait(Counter, u32, u32);

/// A buffer, a start and an end.
#[derive(FromPyObject)]
struct Range(Buffer, usize, usize);

impl From<Range> for Slice<Bits> {
    fn from(Range(buffer, start, end): Range) -> Self {
        buffer.0.slice(start..end)
    }
}

/// A file and a line.
#[derive(FromPyObject)]
struct Site(String, u32);

/// It is empty once it has built its program.
#[pyclass(module = "coresync._core")]
pub struct Builder(Option<ProgramBuilder>);

fn already_built(py: Python<'_>) -> PyErr {
    exception(py, Error::invalid("`build` has been called on this builder; start a new one"))
}

impl Builder {
    fn call<T>(&mut self, py: Python<'_>, site: Site, step: impl FnOnce(&mut ProgramBuilder) -> T) -> PyResult<T> {
        let builder = self.0.as_mut().ok_or_else(|| already_built(py))?;
        bindings::called_from(builder, &site.0, site.1, step).map_err(|error| exception(py, error))
    }

    fn on(
        &mut self,
        py: Python<'_>,
        site: Site,
        thread: Thread,
        verb: impl for<'a, 'b> FnOnce(&'a mut Operations<'b>) -> &'a mut Operations<'b>,
    ) -> PyResult<()> {
        self.call(py, site, |builder| {
            verb(&mut builder.on(thread.0));
        })
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(py: Python<'_>, profile: &str) -> PyResult<Self> {
        Ok(Self(Some(ProgramBuilder::new(parse(py, profile)?))))
    }

    fn thread(&mut self, py: Python<'_>, site: Site, name: &str, notifies: u32, engine: &str) -> PyResult<Thread> {
        let engine = parse(py, engine)?;
        self.call(py, site, |builder| Thread(builder.thread_on(engine, name, notifies)))
    }

    fn counter(&mut self, py: Python<'_>, site: Site, name: &str, initial: u32) -> PyResult<Counter> {
        self.call(py, site, |builder| Counter(builder.counter(name, initial)))
    }

    fn buffer(
        &mut self,
        py: Python<'_>,
        site: Site,
        name: &str,
        count: usize,
        element_type: &str,
        owner: Option<Thread>,
    ) -> PyResult<Buffer> {
        let (element_type, owner) = (parse(py, element_type)?, owner.map(|owner| owner.0));
        self.call(py, site, |builder| Buffer(bindings::buffer(builder, element_type, name, count, owner)))
    }

    fn initialise(&mut self, py: Python<'_>, site: Site, buffer: Buffer, values: &[u8]) -> PyResult<()> {
        self.call(py, site, |builder| bindings::initialise(builder, buffer.0, values))
    }

    fn expect(&mut self, py: Python<'_>, site: Site, range: Range, values: &[u8]) -> PyResult<()> {
        self.call(py, site, |builder| bindings::expect(builder, range.into(), values))
    }

    fn fill(&mut self, py: Python<'_>, site: Site, thread: Thread, dst: Range, bits: Bits) -> PyResult<()> {
        self.on(py, site, thread, |on| on.fill(dst, bits))
    }

    fn copy(&mut self, py: Python<'_>, site: Site, thread: Thread, dst: Range, src: Range) -> PyResult<()> {
        self.on(py, site, thread, |on| on.copy(dst, src))
    }

    fn copy_async(
        &mut self,
        py: Python<'_>,
        site: Site,
        thread: Thread,
        dst: Range,
        src: Range,
        counter: Counter,
    ) -> PyResult<()> {
        self.on(py, site, thread, |on| on.copy_async(dst, src, counter.0))
    }

    fn reduce(&mut self, py: Python<'_>, site: Site, thread: Thread, op: &str, dst: Range, src: Range) -> PyResult<()> {
        let operator = parse(py, op)?;
        self.on(py, site, thread, |on| on.reduce(operator, dst, src))
    }

    fn record(&mut self, py: Python<'_>, site: Site, thread: Thread, dst: Thread, index: u32) -> PyResult<()> {
        self.on(py, site, thread, |on| on.record(dst.0, index))
    }

    fn wait(&mut self, py: Python<'_>, site: Site, thread: Thread, index: u32, timeout_ms: u32) -> PyResult<()> {
        self.on(py, site, thread, |on| on.wait(index, timeout_ms))
    }

    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `Operations.barrier`")]
    fn barrier(
        &mut self,
        py: Python<'_>,
        site: Site,
        thread: Thread,
        data: Buffer,
        cores: Option<Vec<Thread>>,
        engine: &str,
        name: Option<String>,
    ) -> PyResult<()> {
        let mut barrier = Barrier::new(data.0).engine(parse(py, engine)?);
        if let Some(cores) = cores {
            barrier = barrier.cores(cores.into_iter().map(|core| core.0));
        }
        if let Some(name) = name {
            barrier = barrier.name(name);
        }
        self.on(py, site, thread, |on| on.barrier(barrier))
    }

    fn add(&mut self, py: Python<'_>, site: Site, thread: Thread, counter: Counter, amount: u32) -> PyResult<()> {
        self.on(py, site, thread, |on| on.add(counter.0, amount))
    }

    fn set(&mut self, py: Python<'_>, site: Site, thread: Thread, counter: Counter, amount: u32) -> PyResult<()> {
        self.on(py, site, thread, |on| on.set(counter.0, amount))
    }

    fn await_at_least(&mut self, py: Python<'_>, site: Site, thread: Thread, wait: Wait) -> PyResult<()> {
        self.on(py, site, thread, |on| on.await_at_least(wait.0.0, wait.1, wait.2))
    }

    fn await_exactly(&mut self, py: Python<'_>, site: Site, thread: Thread, wait: Wait) -> PyResult<()> {
        self.on(py, site, thread, |on| on.await_exactly(wait.0.0, wait.1, wait.2))
    }

    fn take(&mut self, py: Python<'_>, site: Site, thread: Thread, wait: Wait) -> PyResult<()> {
        self.on(py, site, thread, |on| on.take(wait.0.0, wait.1, wait.2))
    }

    fn delay(&mut self, py: Python<'_>, site: Site, thread: Thread, ms: u32) -> PyResult<()> {
        self.on(py, site, thread, |on| on.delay(ms))
    }

    fn build(&mut self, py: Python<'_>) -> PyResult<Program> {
        let builder = self.0.take().ok_or_else(|| already_built(py))?;
        builder.build().map(Program).map_err(|error| exception(py, error))
    }
}
