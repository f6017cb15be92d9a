//! The library's errors as the exceptions of `coresync/_errors.py`.

use std::str::FromStr;

use coresync::{Error, FindingKind};
use pyo3::prelude::*;

use crate::results;

pyo3::import_exception!(coresync._errors, DeviceError);
pyo3::import_exception!(coresync._errors, InternalError);
pyo3::import_exception!(coresync._errors, InvalidError);

/// An exception whose text is what the command line shows.
pub fn exception(py: Python<'_>, error: Error) -> PyErr {
    let plain = error.to_string();
    let report = error.into_report();
    let has_lines = report.findings().iter().any(|finding| !finding.labels().is_empty());
    let message = if has_lines { report.to_string() } else { plain };
    match results::findings(py, &report) {
        Ok(findings) if report.has(FindingKind::Invalid) => InvalidError::new_err((message, findings.unbind())),
        Ok(findings) => DeviceError::new_err((message, findings.unbind())),
        Err(error) => error,
    }
}

/// Reads a name such as `bf16` or `sum`.
pub fn parse<T: FromStr<Err = Error>>(py: Python<'_>, word: &str) -> PyResult<T> {
    word.parse().map_err(|error| exception(py, error))
}
