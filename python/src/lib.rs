//! `gpuderby._native`: the library's runtime and its store, as the Python code calls them.

#[allow(unsafe_code)]
mod buffers;
mod plan;
mod session;
mod store;

use pyo3::prelude::*;

pyo3::import_exception!(gpuderby._errors, InvalidError);
pyo3::import_exception!(gpuderby._errors, UnavailableError);
pyo3::import_exception!(gpuderby._errors, FailedError);

fn invalid(why: impl ToString) -> PyErr {
    InvalidError::new_err(why.to_string())
}

fn raise(error: gpuderby::Error) -> PyErr {
    match error {
        gpuderby::Error::Invalid(why) => InvalidError::new_err(why),
        gpuderby::Error::Unavailable(why) => UnavailableError::new_err(why),
        other => FailedError::new_err(other.to_string()),
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::plan::{Plan, losses};
    #[pymodule_export]
    use super::session::{Answered, Session, last_call};
    #[pymodule_export]
    use super::store::{figures, style, view};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
