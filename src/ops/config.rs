//! The choices that races and the tuner make for an operation's kernels.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Form;
use crate::path::PathKind;
use crate::select::Footprint;

/// One way of setting up an operation's kernels. Stores hold its JSON form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Config {
    /// Whose it is, which says what the values mean.
    pub family: String,
    /// As results show it.
    pub name: String,
    /// Its place in the tuner's space. All of one family have equally many.
    pub values: Vec<u32>,
}

impl Config {
    pub(super) fn new(family: &str, name: impl Into<String>, values: impl Into<Vec<u32>>) -> Self {
        Self {
            family: family.into(),
            name: name.into(),
            values: values.into(),
        }
    }

    /// Its values, if it is of this family.
    pub(super) fn of<const N: usize>(&self, family: &str) -> Option<[u32; N]> {
        let values = self.values[..].try_into().ok();
        values.filter(|_| self.family == family)
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

/// The work-group of a configuration's main kernel.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// Invocations along each axis.
    pub workgroup: [u32; 3],
    /// For a product, the rows and columns that it computes.
    pub tile: Option<[u32; 2]>,
    /// What it needs of a compute unit.
    pub footprint: Footprint,
}

impl Geometry {
    /// The footprint, unless it has no registers, as those of a user's shader are not known.
    pub fn known_footprint(self) -> Option<Footprint> {
        Some(self.footprint).filter(|it| it.registers > 0)
    }
}

/// The code that a candidate runs on its path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Variant {
    /// What the operation picks for the device.
    #[default]
    Default,
    /// One configuration of the operation's kernel.
    Kernel(Config),
    /// A program's own code, by name.
    Custom(String),
}

impl Variant {
    /// The configuration that takes the default's place, if any does.
    pub fn config(&self) -> Option<&Config> {
        match self {
            Self::Kernel(config) => Some(config),
            Self::Default | Self::Custom(_) => None,
        }
    }
}

/// A candidate, as a decision names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Choice {
    /// Its path.
    pub path: PathKind,
    /// What it runs there.
    pub variant: Variant,
    /// The form that it runs in, if the work has more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
}

impl Choice {
    /// A path's default code, in the presumed form.
    pub fn new(path: PathKind) -> Self {
        Self::of(path, Variant::Default)
    }

    /// In the presumed form.
    pub fn of(path: PathKind, variant: Variant) -> Self {
        Self {
            path,
            variant,
            form: None,
        }
    }

    /// The name of its configuration or of its custom variant.
    pub fn variant_name(&self) -> Option<String> {
        match &self.variant {
            Variant::Default => None,
            Variant::Kernel(config) => Some(config.name.clone()),
            Variant::Custom(name) => Some(name.clone()),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let form = self.form.map(|form| format!("fusion {form}"));
        let details = Vec::from_iter(self.variant_name().into_iter().chain(form));
        match details.is_empty() {
            true => write!(f, "{}", self.path),
            false => write!(f, "{} ({})", self.path, details.join(", ")),
        }
    }
}
