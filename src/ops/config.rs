//! The choices that races and the tuner make for an operation's kernels.

use std::fmt;

use serde::{Deserialize, Serialize};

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
    pub(crate) fn new(family: &str, name: impl Into<String>, values: impl Into<Vec<u32>>) -> Self {
        Self {
            family: family.into(),
            name: name.into(),
            values: values.into(),
        }
    }

    /// Its values, if it is of this family.
    pub(crate) fn of<const N: usize>(&self, family: &str) -> Option<[u32; N]> {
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
