//! An MSCCL schedule, with the call that it is to serve.

use std::path::PathBuf;
use std::sync::Arc;

use coresync::formats::msccl::{self, Call, Placement, Runtime};
use coresync::{Device, Error};
use pyo3::prelude::*;

use crate::errors::parse;
use crate::program::Program;
use crate::results;
use crate::worker::interruptibly;

#[derive(Clone)]
#[pyclass(frozen, from_py_object, module = "coresync._core")]
pub struct Schedule {
    schedule: Arc<msccl::Schedule>,
    call: Call,
}

#[pymethods]
impl Schedule {
    #[staticmethod]
    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `run` and `check`")]
    fn load(
        py: Python<'_>,
        path: PathBuf,
        size: Option<u64>,
        dtype: &str,
        op: &str,
        placement: Option<&str>,
        runtime: Option<&str>,
        root: Option<u32>,
    ) -> PyResult<Self> {
        let placement = placement.map(|words| parse::<Placement>(py, words)).transpose()?;
        let runtime = runtime.map(|name| parse::<Runtime>(py, name)).transpose()?;
        let call = Call::new().element_type(parse(py, dtype)?).operator(parse(py, op)?);
        let call = size.map_or(call, |size| call.size(size));
        let call = placement.map_or(call, |placement| call.placement(placement));
        let call = runtime.map_or(call, |runtime| call.runtime(runtime));
        let call = root.map_or(call, |root| call.root(root));
        Ok(Self { schedule: Arc::new(interruptibly(py, |_| msccl::Schedule::load(path))?), call })
    }

    fn check<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (schedule, call) = (self.schedule.clone(), self.call);
        results::checked(py, interruptibly(py, move |_| schedule.check(call))?)
    }

    fn root(&self, py: Python<'_>) -> PyResult<Option<u32>> {
        let (schedule, call) = (self.schedule.clone(), self.call);
        interruptibly(py, move |_| schedule.root(call))
    }

    fn lower(&self, py: Python<'_>) -> PyResult<Program> {
        let (schedule, call) = (self.schedule.clone(), self.call);
        let lowered = interruptibly(py, move |worker| match schedule.lower(call) {
            Err(error @ Error::TooLarge { .. }) => Err(schedule.with_size_advice(error, &worker.device()?, call)),
            lowered => lowered,
        });
        lowered.map(Program)
    }
}

impl Schedule {
    pub fn with_size_advice(&self, error: Error, device: &Device) -> Error {
        self.schedule.with_size_advice(error, device, self.call)
    }
}
