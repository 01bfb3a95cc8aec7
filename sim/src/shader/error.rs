//! How a shader fails.

use super::MemoryFault;
use super::hazard::Who;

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
    pub(super) fn at(self, mnemonic: &'static str, address: u64) -> ShaderError {
        ShaderError {
            violation: self,
            mnemonic,
            address,
        }
    }

    /// The name of the broken rule.
    pub fn rule(&self) -> &'static str {
        match self {
            Self::Memory(fault) => fault.rule,
            Self::Budget(_) => "instruction-budget",
            Self::Rule { rule, .. } => rule,
        }
    }
}

/// A violation on its way to the instruction that it is blamed on. Boxed to keep results small.
pub(super) type Result<T> = std::result::Result<T, Box<Violation>>;

/// What stops a dispatch.
pub(super) enum Failure {
    /// A wave broke a rule at the step with this index.
    At(Box<Violation>, usize, Who),
    /// The registers or the code break one.
    Before(ShaderError),
}

impl From<MemoryFault> for Box<Violation> {
    fn from(fault: MemoryFault) -> Self {
        Self::new(Violation::Memory(fault))
    }
}

/// The rules that the cores themselves enforce.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Barrier,
    BufferDescriptor,
    LaunchState,
    LdsBounds,
    LdsSize,
    NotSimulated,
    RegisterAllocation,
    ScratchSetup,
    Trap,
    UndefinedValue,
    UnknownInstruction,
    WaveSize,
}

impl Rule {
    #[cold]
    pub(super) fn broken<T>(self, detail: impl Into<String>) -> Result<T> {
        Err(self.violation(detail))
    }

    #[cold]
    pub(super) fn violation(self, detail: impl Into<String>) -> Box<Violation> {
        let rule = match self {
            Self::Barrier => "barrier",
            Self::BufferDescriptor => "buffer-descriptor",
            Self::LaunchState => "launch-state",
            Self::LdsBounds => "lds-bounds",
            Self::LdsSize => "lds-size",
            Self::NotSimulated => "not-simulated",
            Self::RegisterAllocation => "register-allocation",
            Self::ScratchSetup => "scratch-setup",
            Self::Trap => "trap",
            Self::UndefinedValue => "undefined-value",
            Self::UnknownInstruction => "unknown-instruction",
            Self::WaveSize => "wave-size",
        };
        Box::new(Violation::Rule {
            rule,
            detail: detail.into(),
        })
    }
}
