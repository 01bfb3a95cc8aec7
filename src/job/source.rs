//! One source of one step, as the job describes it.

use serde::{Deserialize, Serialize};

use super::buffer::Buffer;
use super::builds::Builds;
use super::constants;
use super::document::Entry;
use super::module::{Compiled, Module, Slot};
use super::ranges::Bytes;
use super::space::Tunable;
use crate::kernel::Kernel;
use crate::kernel::needs::{Feature, Needs};
use crate::path::Limits;

/// What a job, a step and one of a step's sources can each say. The nearest to the source holds.
pub const KEYS: [&str; 15] = [
    "source",
    "threads",
    "groups",
    "params",
    "push_constants",
    "constants",
    "defines",
    "bindings",
    "unchecked",
    "label",
    "entry",
    "workgroup",
    "shared",
    "args",
    "subgroup_size",
];

/// One step of a job.
#[derive(Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    /// Whether a barrier may stand before it.
    pub takes_barrier: bool,
    /// The range that its program took its counts from.
    pub indirect: Option<usize>,
}

/// What a step does. Each index is a range's.
#[derive(Serialize, Deserialize)]
pub enum Action {
    /// With its rival sources.
    Dispatch(Vec<Source>),
    Copy {
        label: String,
        from: usize,
        to: usize,
    },
    Fill {
        label: String,
        word: u32,
        to: usize,
    },
}

impl Step {
    pub fn rivals(&self) -> &[Source] {
        match &self.action {
            Action::Dispatch(rivals) => rivals,
            Action::Copy { .. } | Action::Fill { .. } => &[],
        }
    }

    /// In how many ways it can be done.
    pub fn choices(&self) -> usize {
        self.rivals().len().max(1)
    }
}

/// One kernel, and how a step launches it.
#[derive(Serialize, Deserialize)]
pub struct Source {
    /// What results call it.
    pub name: String,
    /// What a profile calls it: the name of its `[kernel]`, so that its steps share one program.
    pub kernel: Option<String>,
    pub code: Code,
    pub defines: Vec<Tunable>,
    pub constants: Vec<Tunable>,
    pub params: Vec<Entry>,
    pub push_constants: Option<Vec<u32>>,
    /// `threads` or `groups`.
    pub grid: Entry,
    pub unchecked: bool,
    pub subgroup_size: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub enum Code {
    /// For each combination of the defines: one of the job's shaders, and its bindings.
    Spirv(Vec<(usize, Vec<Slot>)>),
    Object(Builds),
}

impl Source {
    pub fn is_object(&self) -> bool {
        matches!(self.code, Code::Object(_))
    }

    /// Why it is not for this device, if it is a code object.
    pub fn misfit(&self, limits: &Limits) -> Option<String> {
        match &self.code {
            Code::Object(object) => Some(format!("{} {}", self.name, object.misfit(limits)?)),
            Code::Spirv(_) => None,
        }
    }

    /// Where it uses an image, if it does.
    pub fn images(&self, shaders: &[Compiled]) -> Option<String> {
        let words = self.modules(shaders).next()?.compiled.words.to_vec();
        let needs = Needs::of(&Kernel::from_spirv(words, Default::default()).ok()?).ok()?;
        let need = needs
            .features
            .into_iter()
            .find(|it| it.feature == Feature::Images)?;
        let place = need.line.map_or(self.name.clone(), |line| line.to_string());
        Some(format!(
            "{place} uses an image, and only buffers can be bound"
        ))
    }

    pub fn uses(&self, axis: usize) -> bool {
        (self.defines.iter().chain(&self.constants)).any(|it| it.axis == Some(axis))
    }

    /// The module for the defines' values and the index of its shader, if it is SPIR-V.
    pub fn module<'a>(
        &'a self,
        shaders: &'a [Compiled],
        places: &[u32],
    ) -> Option<(usize, Module<'a>)> {
        let further = |index, define: &Tunable| {
            index * define.entry.items().len() + define.axis.map_or(0, |axis| places[axis] as usize)
        };
        let index = self.defines.iter().fold(0, further);
        Some((
            self.bound().get(index)?.0,
            self.modules(shaders).nth(index)?,
        ))
    }

    fn bound(&self) -> &[(usize, Vec<Slot>)] {
        match &self.code {
            Code::Spirv(modules) => modules,
            Code::Object(_) => &[],
        }
    }

    pub fn modules<'a>(&'a self, shaders: &'a [Compiled]) -> impl Iterator<Item = Module<'a>> {
        self.bound().iter().map(|(shader, slots)| Module {
            compiled: &shaders[*shader],
            slots,
            pushed: self.push_constants.as_deref(),
        })
    }

    pub fn learn_roles(&mut self, buffers: &[Buffer], ranges: &[Bytes]) {
        if let Code::Object(object) = &mut self.code {
            object.learn_roles(buffers, ranges);
        }
    }

    /// The names by which its kernel takes the entries of a table.
    pub fn names(&self, shaders: &[Compiled], table: &str) -> Vec<String> {
        let modules = self.modules(shaders);
        match (&self.code, table) {
            (Code::Object(object), "params") => object.parameters(),
            (_, "params") => modules.flat_map(|it| it.parameters(&self.params)).collect(),
            (_, "constants") => modules
                .flat_map(|it| constants::names(&it.compiled.constants))
                .collect(),
            (_, "bindings") => modules.flat_map(|it| it.compiled.block_names()).collect(),
            _ => Vec::new(),
        }
    }
}

/// The tables that speak of one source, from the job's inwards.
#[derive(Clone, Copy)]
pub struct Levels<'a, 'b>(pub &'b [&'a Entry]);

impl<'a> Levels<'a, '_> {
    pub fn get(self, key: &str) -> Option<&'a Entry> {
        self.0.iter().rev().find_map(|table| table.get(key))
    }

    /// Whether the step names a `[kernel]` table.
    pub fn share_a_kernel(self) -> bool {
        self.get("kernel").is_some_and(|it| it.text().is_ok())
    }

    /// The entries of a table at every level. One that is replaced keeps its place.
    pub fn merged(self, key: &str) -> Result<Vec<Entry>, String> {
        let mut merged: Vec<Entry> = Vec::new();
        for table in self.0.iter().filter_map(|level| level.get(key)) {
            for entry in table.entries()? {
                match merged.iter_mut().find(|old| old.key == entry.key) {
                    Some(old) => *old = entry.clone(),
                    None => merged.push(entry.clone()),
                }
            }
        }
        Ok(merged)
    }
}

/// A refusal that has its place in the job file already, or one that is about the kernel's file.
pub enum Mismatch {
    Placed(String),
    OfTheKernel(String),
}

impl From<String> for Mismatch {
    fn from(message: String) -> Self {
        Self::Placed(message)
    }
}

impl Mismatch {
    pub fn placed(self, place: impl FnOnce(String) -> String) -> String {
        match self {
            Self::Placed(message) => message,
            Self::OfTheKernel(why) => place(why),
        }
    }
}
