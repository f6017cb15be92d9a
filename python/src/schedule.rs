//! An MSCCL schedule, with the call that it is to serve.

use std::path::PathBuf;
use std::sync::Arc;

use coresync::formats::msccl::{self, Call, Placement};
use pyo3::prelude::*;

use crate::errors::parse;
use crate::program::Program;
use crate::results;
use crate::worker::interruptibly;

#[pyclass(frozen, module = "coresync._core")]
pub struct Schedule {
    schedule: Arc<msccl::Schedule>,
    call: Call,
}

#[pymethods]
impl Schedule {
    #[staticmethod]
    fn load(
        py: Python<'_>,
        path: PathBuf,
        size: Option<u64>,
        dtype: &str,
        op: &str,
        placement: Option<&str>,
    ) -> PyResult<Self> {
        let placement = placement.map(|words| parse::<Placement>(py, words)).transpose()?;
        let call = Call::new().element_type(parse(py, dtype)?).operator(parse(py, op)?);
        let call = size.map_or(call, |size| call.size(size));
        let call = placement.map_or(call, |placement| call.placement(placement));
        Ok(Self { schedule: Arc::new(interruptibly(py, |_| msccl::Schedule::load(path))?), call })
    }

    fn check<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (schedule, call) = (self.schedule.clone(), self.call);
        results::checked(py, interruptibly(py, move |_| schedule.check(call))?)
    }

    fn lower(&self, py: Python<'_>) -> PyResult<Program> {
        let (schedule, call) = (self.schedule.clone(), self.call);
        interruptibly(py, move |_| schedule.lower(call)).map(Program)
    }
}
