//! Why a shader could not be lowered.

use std::fmt;

/// Why a shader could not be lowered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LowerError {
    /// The shader may be valid, and other paths may run it.
    #[error("{}the direct path does not support {feature}", prefix(line.as_ref()))]
    Unsupported {
        /// What the shader uses, such as `images`.
        feature: String,
        /// Where, if the module has line information.
        line: Option<SourceLine>,
    },
    /// The module breaks a rule of SPIR-V.
    #[error("malformed SPIR-V: {0}")]
    Malformed(String),
}

/// A place in a shader's source.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct SourceLine {
    /// The file's name, as the compiler recorded it.
    pub file: String,
    /// The line, counted from 1.
    pub number: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "line {}", self.number),
            file => write!(f, "{file}:{}", self.number),
        }
    }
}

fn prefix(line: Option<&SourceLine>) -> String {
    line.map(|line| format!("{line}: ")).unwrap_or_default()
}

pub(super) type Result<T> = std::result::Result<T, LowerError>;

pub(super) fn unsupported(feature: impl Into<String>) -> LowerError {
    LowerError::Unsupported {
        feature: feature.into(),
        line: None,
    }
}

pub(super) fn malformed(reason: impl Into<String>) -> LowerError {
    LowerError::Malformed(reason.into())
}

/// Fails with `reason` unless a rule of SPIR-V `holds`.
pub(super) fn require(holds: bool, reason: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(malformed(reason))
    }
}
