//! Whether the steps of an operation run as one kernel or as several.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How an operation of several steps is computed. Results show it as `fusion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// In one pass, with nothing between the steps going to memory.
    #[serde(rename = "on")]
    Fused,
    /// A pass for each step, in place wherever that is possible.
    #[serde(rename = "off")]
    Separate,
    /// A pass for each step, into a fresh intermediate. It only serves as a baseline.
    #[serde(rename = "naive")]
    Naive,
}

impl Form {
    /// Before any measurement: fused on a GPU. On a CPU, caches often make separate passes as fast.
    pub fn presumed(on_cpu: bool) -> Self {
        if on_cpu { Self::Separate } else { Self::Fused }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whether an operation of several steps, such as a product with an activation, runs as one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fusion {
    /// Both forms are raced, and the faster wins. Until then, GPUs fuse and the CPU does not.
    #[default]
    Auto,
    /// Always, unless that takes a compiler which the host lacks.
    On,
    /// Never.
    Off,
    /// Races the naive form too.
    #[doc(hidden)]
    Compare,
}

impl Fusion {
    /// The forms that a race tries, the presumed one first.
    pub(crate) fn forms(self, on_cpu: bool) -> &'static [Form] {
        match self {
            Self::Auto if on_cpu => &[Form::Separate, Form::Fused],
            Self::Auto => &[Form::Fused, Form::Separate],
            Self::On => &[Form::Fused],
            Self::Off => &[Form::Separate],
            Self::Compare => &[Form::Fused, Form::Separate, Form::Naive],
        }
    }
}
