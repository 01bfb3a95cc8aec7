//! How a candidate fared.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::path::PathError;

/// How a candidate's race ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// It passed every check.
    Ok,
    /// It gave a wrong answer.
    Wrong,
    /// This host or this work rules it out.
    Unavailable,
    /// It reported an error.
    Failed,
    /// Its process died.
    Crashed,
    /// It missed a deadline.
    Timeout,
}

impl Status {
    /// Whether something went wrong, as opposed to right or not being tried.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Ok | Self::Unavailable)
    }
}

impl From<&PathError> for Status {
    fn from(error: &PathError) -> Self {
        match error {
            PathError::Unavailable(_) => Self::Unavailable,
            PathError::Wrong(_) => Self::Wrong,
            PathError::Failed(_) | PathError::Lost(_) => Self::Failed,
            PathError::Crashed(_) | PathError::Interrupted(_) => Self::Crashed,
            PathError::Timeout(_) => Self::Timeout,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
