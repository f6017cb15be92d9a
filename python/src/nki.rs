//! Records what the stand-in for `nki` does, and checks or launches it.

use coresync::nki::{self, Caller, Evaluation, Operand};
use coresync::{Profile, Result, bindings};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyIterator};

use crate::errors::{InternalError, exception, parse};
use crate::results;
use crate::worker::interruptibly;

/// A core at a line, with the calls that led there.
#[pyclass(frozen, from_py_object, module = "coresync._core")]
#[derive(Clone, Copy)]
pub struct At(Caller);

#[pymethods]
impl At {
    #[new]
    fn new(core: usize, stack: Vec<(String, u32)>) -> Self {
        Self(Caller { core, frame: bindings::frame(&stack) })
    }
}

/// A tensor, the starts, the strides, the counts and the size of an element.
#[derive(FromPyObject)]
struct Pattern(usize, Vec<i64>, Vec<i64>, Vec<u64>, u64);

impl From<Pattern> for nki::Pattern {
    fn from(Pattern(tensor, starts, strides, counts, element_bytes): Pattern) -> Self {
        Self { tensor, starts, axes: strides.into_iter().zip(counts).collect(), element_bytes }
    }
}

/// A pattern with the name of its element type.
type Typed = (Pattern, String);

fn operand(py: Python<'_>, (pattern, element_type): Typed) -> PyResult<Operand> {
    Ok((pattern.into(), parse(py, &element_type)?))
}

/// `check` and `run` use it up.
#[pyclass(module = "coresync._core")]
pub struct Recorder(Option<nki::Recorder>);

impl Recorder {
    fn with<T>(&mut self, py: Python<'_>, step: impl FnOnce(&mut nki::Recorder) -> Result<T>) -> PyResult<T> {
        step(self.0.as_mut().ok_or_else(used_up)?).map_err(|error| exception(py, error))
    }
}

fn used_up() -> PyErr {
    InternalError::new_err("this is a bug in coresync: the kernel has already ended")
}

#[pymethods]
impl Recorder {
    #[new]
    fn new(py: Python<'_>, profile: &str) -> PyResult<Self> {
        let recorder = nki::Recorder::new(parse::<Profile>(py, profile)?);
        Ok(Self(Some(recorder.map_err(|error| exception(py, error))?)))
    }

    fn tensor(&mut self, py: Python<'_>, name: &str, shape: Vec<u32>, size: u32, has_values: bool) -> PyResult<usize> {
        self.with(py, |recorder| recorder.tensor(name, &shape, size, has_values))
    }

    fn initialise(&mut self, py: Python<'_>, tensor: usize, values: &[u8]) -> PyResult<()> {
        self.with(py, |recorder| recorder.initialise(tensor, values.to_vec()))
    }

    fn evaluated(
        &mut self,
        py: Python<'_>,
        at: At,
        name: &str,
        reads: Vec<Pattern>,
        writes: Vec<Pattern>,
    ) -> PyResult<()> {
        let [reads, writes] = [reads, writes].map(|patterns| patterns.into_iter().map(Into::into).collect());
        self.with(py, |recorder| recorder.evaluated(at.0, name, reads, writes))
    }

    fn fill(&mut self, py: Python<'_>, at: At, dst: Typed, bits: u32) -> PyResult<()> {
        let dst = operand(py, dst)?;
        self.with(py, |recorder| recorder.fill(at.0, dst, bits))
    }

    fn transfer(&mut self, py: Python<'_>, at: At, op: Option<&str>, dst: Typed, src: Typed) -> PyResult<()> {
        let (op, dst, src) = (op.map(|op| parse(py, op)).transpose()?, operand(py, dst)?, operand(py, src)?);
        self.with(py, |recorder| recorder.transfer(at.0, op, dst, src))
    }

    fn core_barrier(
        &mut self,
        py: Python<'_>,
        at: At,
        data: usize,
        engine: &str,
        name: Option<String>,
    ) -> PyResult<()> {
        let engine = parse(py, engine)?;
        self.with(py, |recorder| recorder.core_barrier(at.0, data, engine, name))
    }

    fn sendrecv(
        &mut self,
        py: Python<'_>,
        at: At,
        ranks: [usize; 2],
        pipe: u32,
        layout: &str,
        tiles: Option<(Typed, Typed)>,
    ) -> PyResult<()> {
        let tiles = tiles.map(|(dst, src)| PyResult::Ok((operand(py, dst)?, operand(py, src)?))).transpose()?;
        self.with(py, |recorder| recorder.sendrecv(at.0, ranks, pipe, layout, tiles))
    }

    /// `fault` is where and why the evaluation ended early, if it did. `bits` is drawn on only to grade a race: it
    /// yields the number of each instruction that writes, with what its writes stored.
    fn check<'py>(
        &mut self,
        py: Python<'py>,
        fault: Option<(At, String)>,
        bits: Bound<'py, PyIterator>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let recorder = self.0.take().ok_or_else(used_up)?;
        let (evaluation, checked) = interruptibly(py, move |_| {
            let evaluation = recorder.evaluation(fault.map(|(at, message)| (at.0, message)))?;
            let checked = evaluation.check();
            Ok((evaluation, checked))
        })?;
        if !Evaluation::needs_bits(&checked) {
            return results::checked(py, checked);
        }
        for item in bits {
            let (writer, writes): (usize, Vec<Bound<'_, PyBytes>>) = item?.extract()?;
            evaluation.give_bits(writer, writes.iter().map(|bits| bits.as_bytes().into()).collect());
        }
        results::checked(py, interruptibly(py, move |_| Ok(evaluation.check()))?)
    }

    /// A `RunResult` whose buffers are the bytes of the `wanted` tensors, by their numbers.
    fn run<'py>(&mut self, py: Python<'py>, wanted: Vec<usize>) -> PyResult<Bound<'py, PyAny>> {
        let recorder = self.0.take().ok_or_else(used_up)?;
        let buffers: Vec<_> = wanted.iter().map(|&tensor| recorder.buffer(tensor)).collect();
        let (outcome, adapter, contents) = interruptibly(py, move |worker| {
            let device = worker.device()?;
            let prepared = device.prepare_with(&recorder.finish()?, coresync::Options::new().workgroups(2))?;
            let (outcome, mut prepared) = worker.launch(prepared, |prepared, launch| prepared.launch_with(launch))?;
            let read = buffers.into_iter().filter(|_| outcome.is_ok()).map(|buffer| prepared.read(buffer));
            let contents = read.collect::<Result<Vec<_>>>()?;
            Ok((outcome, device.adapter().clone(), contents))
        })?;
        let by_number = PyDict::new(py);
        for (tensor, bytes) in wanted.into_iter().zip(contents) {
            by_number.set_item(tensor.to_string(), PyByteArray::new(py, &bytes))?;
        }
        results::ran(&outcome, &adapter, by_number)
    }
}
