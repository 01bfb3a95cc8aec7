//! Why work is refused.

/// Why a request describes no work. The message names the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(pub(crate) String);
