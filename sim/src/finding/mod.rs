//! What the simulator found wrong with a program, as data.

pub(crate) mod journal;
mod text;

use serde::{Deserialize, Serialize};

/// One broken rule, with all its repeats. It displays as one line.
///
/// Two findings are repeats if they have the same rule, kernel, instructions and consequences. All
/// but the count describes the first of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the rule, such as `shared-race`.
    pub rule: String,
    /// What is wrong. It does not repeat the other fields.
    pub message: String,
    /// Whether a GPU could give another answer because of it, on the data of this run.
    pub can_change_answer: bool,
    /// Whether it is a [`Violation`](crate::Violation), which stopped the work.
    pub fatal: bool,
    /// The dispatch in which it happened, if it was in one.
    pub dispatch: Option<DispatchInfo>,
    /// What the instructions touched.
    pub location: Option<Location>,
    /// The instructions to blame, the earlier one first: two for a hazard, and at most one otherwise.
    pub accesses: Vec<Access>,
    /// How often a wave ran into it.
    pub count: u64,
}

/// Which dispatch it was, and of which kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DispatchInfo {
    /// How many dispatches the process had begun before it, on all simulated GPUs.
    pub ordinal: u64,
    /// A hash of the kernel's machine code, in hexadecimal. Empty if that could not be read.
    pub kernel: String,
    /// The address of the kernel's first instruction.
    pub entry: u64,
    /// The work-groups along each axis.
    pub groups: [u32; 3],
    /// The invocations of a work-group along each axis.
    pub group_size: [u32; 3],
    /// The lanes of a wave.
    pub wave_size: u32,
}

/// A byte of memory, or a register.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Location {
    /// In a work-group's shared memory (LDS).
    Shared {
        /// In bytes.
        offset: u32,
    },
    /// In a buffer of the kernel driver, which a Vulkan or OpenGL driver may have divided further.
    Buffer {
        /// The GPU address at which the buffer is mapped.
        address: u64,
        /// The bytes of it that are mapped there.
        size: u64,
        /// In bytes, from `address`.
        offset: u64,
    },
    /// In the registers of a wave.
    Register {
        /// Such as `v3` or `s12`.
        name: String,
    },
}

/// One instruction, as one wave ran it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// What it did to the finding's location.
    pub action: Action,
    /// Its distance in bytes from the kernel's entry. A function that the kernel calls may lie below that.
    pub offset: i64,
    /// Its disassembly.
    pub instruction: String,
    /// The ID of the work-group.
    pub group: [u32; 3],
    /// The number of the wave in its work-group.
    pub wave: u32,
    /// The first lane concerned, unless the wave acted as one.
    pub lane: Option<u32>,
    /// The local invocation ID of that lane, or else of the wave's first.
    pub invocation: [u32; 3],
}

/// What an instruction did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// It read the location.
    Read,
    /// It wrote the location. A load writes its registers.
    Write,
    /// It read and wrote the location in one step.
    Atomic,
    /// It arrived at a barrier.
    Barrier,
    /// It did not arrive there with the rest of its wave.
    Skip,
    /// It ended the wave.
    End,
    /// It broke a rule in some other way.
    Execute,
}

impl Finding {
    /// Reads the file that `GPUDERBY_SIM_FINDINGS` named, and adds up what several processes repeat.
    ///
    /// # Errors
    /// If `text` holds anything but findings.
    pub fn parse_lines(text: &str) -> std::io::Result<Vec<Self>> {
        let mut all = Vec::new();
        for finding in serde_json::Deserializer::from_str(text).into_iter::<Self>() {
            finding?.add_to(&mut all);
        }
        Ok(all)
    }

    /// Counts it among `all`, and returns its index there.
    pub(crate) fn add_to(&self, all: &mut Vec<Self>) -> usize {
        let Some(index) = all.iter().position(|known| known.is_repeated_by(self)) else {
            all.push(self.clone());
            return all.len() - 1;
        };
        all[index].count = all[index].count.saturating_add(self.count);
        index
    }

    fn is_repeated_by(&self, other: &Self) -> bool {
        let [instructions, others] = [self, other].map(|finding| {
            let mut offsets = finding.accesses.iter().map(|access| access.offset);
            let (first, second) = (offsets.next(), offsets.next());
            let kernel = finding.dispatch.as_ref().map(|it| &it.kernel);
            (first.min(second), first.max(second), kernel)
        });
        instructions == others
            && (self.can_change_answer, self.fatal) == (other.can_change_answer, other.fatal)
            && self.rule == other.rule
            && (!self.accesses.is_empty() || self.message == other.message)
    }
}
