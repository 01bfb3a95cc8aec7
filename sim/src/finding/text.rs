//! Findings in words.

use std::fmt::{Display, Formatter, Result};

use super::{Access, Action, Finding, Location};

impl Display for Finding {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}: {}", self.rule, self.message)?;
        // A violation's message says all of it.
        if self.fatal {
            return Ok(());
        }
        if let Some(location) = &self.location {
            write!(f, ", at {location}")?;
        }
        for (access, joint) in self.accesses.iter().zip([": ", ", and "]) {
            write!(f, "{joint}{access}")?;
        }
        match &self.dispatch {
            Some(it) => write!(f, " [dispatch {} of kernel {}]", it.ordinal, it.kernel),
            None => Ok(()),
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Shared { offset } => write!(f, "byte {offset} of shared memory"),
            Self::Buffer {
                address, offset, ..
            } => write!(f, "byte {offset} of the buffer at {address:#x}"),
            Self::Register { name } => write!(f, "register {name}"),
        }
    }
}

impl Access {
    /// Who did what, as in `wave 1 of group [0, 0, 0] reads`.
    pub fn deed(&self) -> String {
        let invocation = self
            .lane
            .map(|_| format!("invocation {:?} in ", self.invocation));
        let (wave, group, action) = (self.wave, self.group, self.action);
        format!(
            "{}wave {wave} of group {group:?} {action}",
            invocation.unwrap_or_default()
        )
    }

    /// The instruction, and its place in the kernel.
    pub fn code(&self) -> String {
        let sign = if self.offset < 0 { '-' } else { '+' };
        format!(
            "{} at {sign}{:#x}",
            self.instruction,
            self.offset.unsigned_abs()
        )
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} ({})", self.deed(), self.code())
    }
}

/// A verb, as in "the wave reads".
impl Display for Action {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Atomic => "updates",
            Self::Barrier => "arrives",
            Self::Skip => "stays away",
            Self::End => "ends",
            Self::Execute => "runs",
        })
    }
}
