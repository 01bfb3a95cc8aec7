//! Errors, split by what the caller does next.

use crate::path::PathError;

/// Why a call gave no answer. Each message is one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call was wrong, and had no effect. Mend the call.
    #[error("{0}")]
    Invalid(String),
    /// No allowed path can do this work on this host. Allow another path, or do as the message says.
    #[error("{0}")]
    Unavailable(String),
    /// Every allowed path went wrong. A later call tries again. An array that was to be updated in
    /// place is as it was, and any other output holds nothing of use.
    #[error("{0}")]
    Failed(String),
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        match error {
            PathError::Unavailable(why) => Self::Unavailable(why),
            other => Self::Failed(other.to_string()),
        }
    }
}
