//! How a decision names a candidate.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ops::{Config, Form};
use crate::path::PathKind;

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
    /// Whether its launches are submitted as a graph, on a path that has them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub graph: bool,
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
            graph: false,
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
        let details = Vec::from_iter(
            self.variant_name()
                .into_iter()
                .chain(form)
                .chain(self.graph.then(|| "graph".into())),
        );
        match details.is_empty() {
            true => write!(f, "{}", self.path),
            false => write!(f, "{} ({})", self.path, details.join(", ")),
        }
    }
}
