//! How a shader fails.

use super::MemoryFault;

/// A rule that a dispatch broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {violation} ({mnemonic} at {address:#x})", violation.rule())]
pub struct ShaderError {
    /// What went wrong.
    pub violation: Violation,
    /// The instruction's name, or `launch` if the registers alone are at fault.
    pub mnemonic: &'static str,
    /// The instruction's address.
    pub address: u64,
}

/// What a shader must not do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The memory system refused an access.
    #[error("{}", .0.detail)]
    Memory(MemoryFault),
    /// The dispatch did not end within its budget, which a GPU's watchdog would see as a hang.
    #[error("still running after {0} wave instructions")]
    Budget(u64),
    /// The code or the registers break the named rule.
    #[error("{detail}")]
    Rule {
        /// The name of the rule.
        rule: &'static str,
        /// How it was broken.
        detail: String,
    },
}

impl Violation {
    /// The name of the broken rule.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Memory(fault) => fault.rule,
            Self::Budget(_) => "instruction-budget",
            Self::Rule { rule, .. } => rule,
        }
    }
}
