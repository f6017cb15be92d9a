//! Checks and runs a program, whether it was read or built.

use std::path::PathBuf;
use std::time::Duration;

use coresync::formats::sync::{self, Number};
use coresync::{Options, Prepared, Result, bindings};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyDict};

use crate::errors::{exception, parse};
use crate::results;
use crate::schedule::Schedule;
use crate::worker::interruptibly;

#[pyclass(frozen, module = "coresync._core")]
pub struct Program(pub coresync::Program);

/// Buffers by name, as packed bytes.
type Contents = Vec<(String, Vec<u8>)>;

#[pymethods]
impl Program {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, constants: Vec<(String, String)>) -> PyResult<Self> {
        let load = move || {
            let numbers = constants.iter().map(|(name, text)| Ok((name.as_str(), text.parse::<Number>()?)));
            sync::load_with(path, &numbers.collect::<Result<Vec<_>>>()?)
        };
        interruptibly(py, |_| load()).map(Self)
    }

    #[getter]
    fn is_kernel(&self) -> bool {
        self.0.is_kernel()
    }

    #[getter]
    fn thread_count(&self) -> usize {
        self.0.thread_count()
    }

    #[getter]
    fn operation_count(&self) -> u64 {
        self.0.operation_count()
    }

    fn buffers(&self) -> Vec<(&str, u32)> {
        bindings::buffers(&self.0).collect()
    }

    fn element_type(&self, py: Python<'_>, name: &str) -> PyResult<&'static str> {
        Ok(self.0.element_type(name).map_err(|error| exception(py, error))?.name())
    }

    fn check<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<(String, PyBackedBytes)>,
        deadline: Option<Duration>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (program, inputs) = (self.0.clone(), copied(inputs));
        let checked = interruptibly(py, move |worker| {
            if !program.is_kernel() {
                return Ok(coresync::check(&program));
            }
            let prepared = match worker.device().and_then(|device| device.prepare(&program)) {
                Ok(prepared) => with_inputs(prepared, inputs)?,
                Err(error) => return coresync::check(&program).not_run_because(error),
            };
            let (checked, _) = worker.launch(prepared, |prepared, launch| {
                prepared.check_with(deadline.map_or(launch, |deadline| launch.deadline(deadline)))
            })?;
            Ok(checked)
        })?;
        results::checked(py, checked)
    }

    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `coresync.run`")]
    fn run<'py>(
        &self,
        py: Python<'py>,
        inputs: Vec<(String, PyBackedBytes)>,
        outputs: Vec<String>,
        seed: Option<u64>,
        deadline: Option<Duration>,
        handoff: &str,
        workgroups: Option<u32>,
        lowered_from: Option<Schedule>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (program, inputs) = (self.0.clone(), copied(inputs));
        let options = Options::new().handoff(parse(py, handoff)?);
        let options = workgroups.map_or(options, |most| options.workgroups(most));
        let (outcome, adapter, contents) = interruptibly(py, move |worker| {
            let device = worker.device()?;
            let prepared = device.prepare_with(&program, options).map_err(|error| match &lowered_from {
                Some(schedule) => schedule.with_size_advice(error, &device),
                None => error,
            });
            let prepared = with_inputs(prepared?, inputs)?;
            let (outcome, mut prepared) = worker.launch(prepared, |prepared, launch| {
                let launch = seed.map_or(launch, |seed| launch.seed(seed));
                prepared.launch_with(deadline.map_or(launch, |deadline| launch.deadline(deadline)))
            })?;
            // After a hang the buffers are evidence; after a stop they are nothing in particular.
            let wanted = outputs.into_iter().filter(|_| !outcome.report.has(coresync::FindingKind::Device));
            let read = |name: String| bindings::read(&mut prepared, &name).map(|bytes| (name, bytes.to_vec()));
            let contents = wanted.map(read).collect::<Result<Contents>>()?;
            Ok((outcome, device.adapter().clone(), contents))
        })?;
        let (unpack, arrays) = (py.import("coresync._arrays")?.getattr("unpack")?, PyDict::new(py));
        for (name, bytes) in contents {
            let array = unpack.call1((PyByteArray::new(py, &bytes), self.element_type(py, &name)?))?;
            arrays.set_item(name, array)?;
        }
        results::ran(&outcome, &adapter, arrays)
    }
}

/// A worker holds no Python object, since it may outlive the interpreter.
fn copied(inputs: Vec<(String, PyBackedBytes)>) -> Contents {
    inputs.into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect()
}

fn with_inputs(mut prepared: Prepared, inputs: Contents) -> Result<Prepared> {
    for (name, bytes) in inputs {
        bindings::set_input(&mut prepared, &name, bytes)?;
    }
    Ok(prepared)
}
