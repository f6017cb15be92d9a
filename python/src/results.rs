//! Reports and outcomes as the classes of `coresync/_results.py`.

use coresync::{Adapter, Checked, Finding, FindingKind, Outcome, Report};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyNone, PyString, PyTuple, PyType};

use crate::worker::interruptibly;

/// Makes an instance of a class of `coresync._results`.
fn make<'py>(class: &str, fields: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    fields.py().import("coresync._results")?.getattr(class)?.call((), Some(fields))
}

macro_rules! fields {
    ($py:expr, $($name:ident = $value:expr),+ $(,)?) => {{
        let fields = PyDict::new($py);
        $(fields.set_item(stringify!($name), $value)?;)+
        fields
    }};
}

/// Findings as text. It is rendered on demand, since a large file may have thousands.
#[pyclass(frozen, module = "coresync._core")]
struct Shown(Report);

#[pymethods]
impl Shown {
    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<PyString>(), (self.__str__(),))
    }
}

/// Draws a checked program.
#[pyclass(frozen, module = "coresync._core")]
pub struct Pictures(Checked);

#[pymethods]
impl Pictures {
    fn timeline(&self, py: Python<'_>) -> PyResult<String> {
        let checked = self.0.clone();
        interruptibly(py, move |_| checked.timeline())
    }

    fn trace(&self, py: Python<'_>) -> PyResult<String> {
        let checked = self.0.clone();
        interruptibly(py, move |_| Ok(checked.trace()?.to_string()))
    }

    /// It is pickled as `None`, since the program cannot leave this process.
    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, Bound<'py, PyTuple>) {
        (py.get_type::<PyNone>(), PyTuple::empty(py))
    }
}

fn finding<'py>(py: Python<'py>, finding: &Finding) -> PyResult<Bound<'py, PyAny>> {
    let labels = finding.labels().iter().map(|label| {
        let (file, line, column, text) = (label.file(), label.line(), label.column(), label.text());
        make("Label", &fields!(py, file = file, line = line, column = column, text = text))
    });
    let fields = fields!(
        py,
        kind = finding.kind().name(),
        severity = finding.severity().name(),
        message = finding.message(),
        labels = labels.collect::<PyResult<Vec<_>>>()?,
        notes = finding.notes(),
        help = finding.help(),
        _shown = Shown(Report::from_iter([finding.clone()])),
    );
    make("Finding", &fields)
}

/// A list of `Finding`.
pub fn findings<'py>(py: Python<'py>, report: &Report) -> PyResult<Bound<'py, PyList>> {
    PyList::new(py, report.findings().iter().map(|one| finding(py, one)).collect::<PyResult<Vec<_>>>()?)
}

fn common_fields<'py>(py: Python<'py>, report: &Report, explored: bool) -> PyResult<Bound<'py, PyDict>> {
    Ok(fields!(
        py,
        ok = report.is_ok(),
        findings = findings(py, report)?,
        explored = explored,
        _shown = Shown(report.clone())
    ))
}

/// A `CheckResult`.
pub fn checked(py: Python<'_>, checked: Checked) -> PyResult<Bound<'_, PyAny>> {
    let fields = common_fields(py, &checked.report, checked.explored)?;
    fields.set_item("_pictures", Pictures(checked))?;
    make("CheckResult", &fields)
}

/// A `RunResult`. `buffers` is a dictionary of arrays.
pub fn ran<'py>(outcome: &Outcome, adapter: &Adapter, buffers: Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let (py, Outcome { report, threads, stats, .. }) = (buffers.py(), outcome);
    let stats = fields!(
        py,
        adapter = adapter.to_string(),
        software = adapter.is_software(),
        handoff = stats.handoff.name(),
        workgroups = stats.workgroups,
        dispatches = stats.dispatches,
        operations = stats.operations,
        device_clock_ms = stats.device_clock_ms,
        run_ms = stats.run_time.as_secs_f64() * 1e3,
    );
    let threads = threads.iter().map(|thread| {
        let (name, state) = (&thread.name, thread.state.name());
        make("ThreadStatus", &fields!(py, name = name, state = state, position = thread.position, line = thread.line()))
    });
    let was_cut_short = report.has(FindingKind::NotExplored) || report.has(FindingKind::Device);
    let fields = common_fields(py, report, !was_cut_short)?;
    fields.set_item("buffers", buffers)?;
    fields.set_item("stats", make("Stats", &stats)?)?;
    fields.set_item("threads", threads.collect::<PyResult<Vec<_>>>()?)?;
    make("RunResult", &fields)
}
