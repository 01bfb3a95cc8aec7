//! A broken rule.

use crate::finding::{Access, DispatchInfo, Finding, Location, journal};
use crate::shader::{self, Map, MemoryFault, ShaderError};

/// Something that would hang, fault or race on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{rule}: {detail}")]
#[non_exhaustive]
pub struct Violation {
    /// The name of the rule, such as `unwritten-register`.
    pub rule: &'static str,
    /// What happened, and at which packet or instruction.
    pub detail: String,
    /// The address that the kernel reports as a page fault, if it is one.
    pub page_fault: Option<u64>,
    /// The dispatch that broke the rule, and the instruction if a wave ran one.
    pub(crate) site: Option<Box<(DispatchInfo, Option<Access>)>>,
    /// The byte at which memory refused an access.
    pub(crate) byte: Option<u64>,
    pub(crate) location: Option<Box<Location>>,
}

/// The rules whose breach a GPU's page tables would notice too, if a page were one byte.
const PAGE_FAULTS: [&str; 4] = [
    "unmapped-address",
    "page-permission",
    "not-resident",
    "out-of-bounds",
];

impl Violation {
    pub(crate) fn new(rule: &'static str, detail: String) -> Self {
        Self {
            rule,
            detail,
            page_fault: None,
            site: None,
            byte: None,
            location: None,
        }
    }

    /// Adds the buffer that was touched.
    pub(crate) fn locate(mut self, map: &dyn Map) -> Self {
        self.location = self.byte.and_then(|byte| {
            let window = map.window(byte)?;
            Some(Box::new(Location::Buffer {
                address: window.start,
                size: window.requested_end - window.start,
                offset: byte - window.start,
            }))
        });
        self
    }

    /// Prints it, and passes it on as a finding.
    pub(crate) fn report(&self) {
        report(self);
        let (dispatch, access) = self.site.as_deref().cloned().unzip();
        journal::add(&Finding {
            rule: self.rule.into(),
            message: self.detail.clone(),
            // These two are the simulator's own failings.
            can_change_answer: !["not-simulated", "simulator-bug"].contains(&self.rule),
            fatal: true,
            dispatch,
            location: self.location.as_deref().cloned(),
            accesses: Vec::from_iter(access.flatten()),
            count: 1,
        });
    }

    /// Adds the packet at which the rule was broken.
    pub(crate) fn at(mut self, packet: &str, address: u64) -> Self {
        self.detail = format!("{} [{packet} at {address:#x}]", self.detail);
        self
    }
}

impl From<MemoryFault> for Violation {
    fn from(
        MemoryFault {
            rule,
            address,
            detail,
        }: MemoryFault,
    ) -> Self {
        Self {
            page_fault: PAGE_FAULTS.contains(&rule).then_some(address),
            byte: Some(address),
            ..Self::new(rule, detail)
        }
    }
}

impl From<ShaderError> for Violation {
    fn from(error: ShaderError) -> Self {
        let detail = format!(
            "{} ({} at {:#x})",
            error.violation, error.mnemonic, error.address
        );
        match error.violation {
            shader::Violation::Memory(fault) => Self {
                detail,
                ..fault.into()
            },
            other => Self::new(other.rule(), detail),
        }
    }
}

/// Returns the named violation from the enclosing function unless `$condition` holds.
macro_rules! require {
    ($condition:expr, $rule:literal, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::Violation::new($rule, format!($($detail)+)));
        }
    };
}
pub(crate) use require;

/// Prints one line on standard error, in one write so that the lines of threads do not mix.
pub(crate) fn report(message: impl std::fmt::Display) {
    use std::io::Write;
    // With no standard error there is nobody left to tell.
    let _ = std::io::stderr().write_all(format!("gpuderby-sim: {message}\n").as_bytes());
}
