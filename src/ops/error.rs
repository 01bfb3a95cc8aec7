//! What work can hold against a request, a device or an answer. Each message names the cause.

use crate::Error;
use crate::path::PathError;

/// Why a request describes no work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(pub(crate) String);

/// Why a device cannot run some work in some configuration. Another may.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub(crate) String);

/// What is wrong with an answer.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct WrongAnswer(pub(crate) String);

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        Self::Invalid(error.0)
    }
}

impl From<Unsupported> for PathError {
    fn from(error: Unsupported) -> Self {
        Self::Unavailable(error.0)
    }
}

impl From<WrongAnswer> for PathError {
    fn from(error: WrongAnswer) -> Self {
        Self::Wrong(error.0)
    }
}
