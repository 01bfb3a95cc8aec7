//! A built-in operation at one size: which arrays it takes and gives.

use gpuderby::DType;
use gpuderby::ops::Array;
use gpuderby::tensor::{Losses, Shape};
use gpuderby::work::{Operation, Request};
use pyo3::prelude::*;

use crate::buffers::Borrowed;
use crate::invalid;

/// Work of fewer operations and bytes than this ends within a tenth of a second on any processor.
const BRIEF: u64 = 1 << 27;

/// A name, NumPy's name for a type, and a shape.
type Described = (String, String, Vec<usize>);

#[pyclass(frozen, module = "gpuderby._native")]
pub struct Plan {
    pub operation: Operation,
    /// The type and the length of each input, and then of each output.
    pub arrays: Vec<(DType, usize)>,
    pub is_brief: bool,
    #[pyo3(get)]
    pub inputs: Vec<Described>,
    #[pyo3(get)]
    outputs: Vec<Described>,
}

#[pymethods]
impl Plan {
    #[new]
    fn new(
        op: String,
        inputs: Vec<Described>,
        settings: Vec<(String, String)>,
        dtype: Option<&str>,
    ) -> PyResult<Self> {
        let typed = |(name, dtype, shape): Described| {
            Ok((name, (dtype.parse().map_err(invalid)?, Shape(shape))))
        };
        let request = Request {
            op,
            settings,
            dtype: dtype.map(str::parse).transpose().map_err(invalid)?,
            ..Request::default()
        };
        let given = inputs.into_iter().map(typed).collect::<PyResult<_>>()?;
        let operation = request.operation_on(given).map_err(invalid)?;
        let (inputs, outputs) = (operation.inputs(), operation.outputs());
        let describe = |it: &Array| {
            (
                it.name.to_string(),
                it.dtype.numpy_name().into(),
                it.shape.0.clone(),
            )
        };
        Ok(Self {
            arrays: Vec::from_iter(
                inputs
                    .iter()
                    .chain(&outputs)
                    .map(|it| (it.dtype, it.shape.elements())),
            ),
            is_brief: operation.flops().max(operation.bytes()) < BRIEF,
            inputs: inputs.iter().map(describe).collect(),
            outputs: outputs.iter().map(describe).collect(),
            operation,
        })
    }
}

/// What converting a vector would cost beyond ordinary rounding. Fails if a value would overflow.
#[pyfunction]
pub fn losses(py: Python, vector: &Bound<PyAny>, from: &str, to: &str) -> PyResult<Option<String>> {
    let (from, to) = (from.parse().map_err(invalid)?, to.parse().map_err(invalid)?);
    let vector = Borrowed::new(vector, from, vector.len()?)
        .ok_or_else(|| invalid("it is no contiguous vector"))?;
    let values = vector.slice();
    Ok(py
        .detach(|| Losses::of(values, to))
        .map_err(invalid)?
        .summary())
}
