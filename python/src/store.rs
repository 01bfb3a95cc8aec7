//! Reading a store. Python's own SQLite must not: when one copy of that library closes a file, the
//! process loses the other copy's locks on it.

use std::path::PathBuf;

use gpuderby::report::html;
use gpuderby::store::{Filter, Records, read_view};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use serde_json::Value;

use crate::invalid;

/// A view's columns by name, with the oldest row first.
#[pyfunction]
pub fn view(
    py: Python,
    store: Option<PathBuf>,
    name: &str,
) -> PyResult<Vec<(String, Vec<Py<PyAny>>)>> {
    let cell = |value: Value| match value {
        Value::String(text) => text.into_py_any(py),
        Value::Bool(truth) => truth.into_py_any(py),
        number if number.is_i64() => number.as_i64().into_py_any(py),
        other => other.as_f64().into_py_any(py),
    };
    let columns = py
        .detach(|| read_view(store.as_deref(), name))
        .map_err(invalid)?;
    let column = |(name, cells): (String, Vec<Value>)| {
        Ok((name, cells.into_iter().map(cell).collect::<PyResult<_>>()?))
    };
    columns.into_iter().map(column).collect()
}

/// The report's figures for one run, or none if the store lacks it.
#[pyfunction]
pub fn figures(py: Python, store: Option<PathBuf>, run: String) -> Option<String> {
    let filter = Filter {
        run: Some(run),
        ..Filter::default()
    };
    py.detach(|| {
        Some(html::excerpt(
            &Records::read(store.as_deref(), &filter)
                .ok()
                .filter(|it| !it.is_empty())?,
        ))
    })
}

/// The report's style, for whatever lies in an element of the class `gpuderby`.
#[pyfunction]
pub fn style() -> String {
    html::scoped_style()
}
