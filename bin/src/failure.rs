//! How a command ends badly.

use std::fmt::Display;
use std::process::ExitCode;

use crate::console;

/// One line for the user, and an exit status.
#[derive(Debug)]
pub struct Failure {
    message: String,
    status: u8,
}

impl From<gpuderby::Error> for Failure {
    fn from(error: gpuderby::Error) -> Self {
        match error {
            gpuderby::Error::Invalid(_) => Self::usage(error),
            _ => Self::work(error),
        }
    }
}

impl Failure {
    /// The work failed, or a path went wrong.
    pub fn work(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            status: 1,
        }
    }

    /// Bad usage or bad input.
    pub fn usage(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            status: 2,
        }
    }

    pub fn is_usage(&self) -> bool {
        self.status == 2
    }

    /// A check found nothing, but did not see all of the work.
    pub fn incomplete(message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            status: 3,
        }
    }

    pub fn report(&self) -> ExitCode {
        console::note(&self.message);
        ExitCode::from(self.status)
    }
}
