//! A user's kernel as a plan names it: SPIR-V that is compiled already, or a code object.

use std::sync::Arc;

use rspirv::spirv::{Decoration, Op};

use super::{Binding, Constants, Interface, Kernel, KernelError};

const HEADER_WORDS: usize = 5;

/// A user's kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnKernel {
    /// SPIR-V whose constants are at the values wanted.
    Spirv {
        /// The module.
        words: Vec<u32>,
        /// Whether paths leave out their bounds checks, where they can.
        unchecked: bool,
    },
    /// The same, [audited](Kernel::audited).
    Audited(Vec<u32>),
    /// For the direct path alone.
    Native(Native),
}

/// A kernel of an AMDGPU code object. A launch's push constants are all of its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Native {
    /// The code object.
    pub bytes: Arc<[u8]>,
    /// The kernel's name in it.
    pub entry: String,
    /// The work-group that it is launched with.
    pub workgroup_size: [u32; 3],
    /// Shared memory beyond what it declares.
    pub dynamic_shared_bytes: u32,
    /// The length of its arguments.
    pub argument_bytes: usize,
    /// One for each binding.
    pub pointers: Vec<Pointer>,
}

/// An argument that points at a buffer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    /// Where among the arguments the address goes.
    pub offset: usize,
    /// Whether the kernel may write through it.
    pub is_written: bool,
    /// What the user calls the buffer.
    pub name: String,
}

impl OwnKernel {
    /// The kernel that paths load.
    pub fn kernel(&self) -> Result<Kernel, KernelError> {
        let from = |words: &Vec<u32>| Kernel::from_spirv(words.clone(), Constants::new());
        match self {
            Self::Spirv { words, unchecked } => Ok(Kernel {
                unchecked: *unchecked,
                ..from(words)?
            }),
            Self::Audited(words) => (from(words)?.audited())
                .map_err(|error| KernelError::Unsupported(error.to_string())),
            Self::Native(native) => Ok(native.kernel()),
        }
    }
}

impl Native {
    fn kernel(&self) -> Kernel {
        let binding = |(number, pointer): (u32, &Pointer)| Binding {
            number,
            uniform: false,
            written: pointer.is_written,
        };
        Kernel {
            spirv: Vec::new(),
            constants: Constants::new(),
            interface: Interface {
                bindings: (0..).zip(&self.pointers).map(binding).collect(),
                push_constant_bytes: self.argument_bytes,
                workgroup_size: self.workgroup_size,
            },
            builtin: None,
            sites: None,
            unchecked: true,
            native: Some(self.clone()),
        }
    }
}

/// A module with new defaults for some specialization constants, given by id and bits. This serves
/// constants of every width, and on every path alike.
pub fn with_defaults(module: &[u32], values: &[(u32, u64)]) -> Vec<u32> {
    let mut words = module.to_vec();
    let mut targets = Vec::new();
    let mut rest = words.get_mut(HEADER_WORDS..).unwrap_or_default();
    while let Some(length) = rest.first().map(|first| (first >> 16).max(1) as usize) {
        let Some(instruction) = rest.split_off_mut(..length) else {
            break;
        };
        let value = |id: u32| {
            targets
                .iter()
                .find(|it: &&(u32, u64)| it.0 == id)
                .map(|it| it.1)
        };
        match (Op::from_u32(instruction[0] & 0xFFFF), instruction) {
            (Some(Op::Decorate), &mut [_, target, decoration, id])
                if decoration == Decoration::SpecId as u32 =>
            {
                targets.extend(
                    values
                        .iter()
                        .rfind(|it| it.0 == id)
                        .map(|it| (target, it.1)),
                );
            }
            (Some(Op::SpecConstant), [_, _, result, literal @ ..]) => {
                if let Some(bits) = value(*result) {
                    let halves = [bits as u32, (bits >> 32) as u32];
                    literal
                        .iter_mut()
                        .zip(halves)
                        .for_each(|(word, half)| *word = half);
                }
            }
            (Some(Op::SpecConstantTrue | Op::SpecConstantFalse), [first, _, result]) => {
                if let Some(bits) = value(*result) {
                    let op = if bits == 0 {
                        Op::SpecConstantFalse
                    } else {
                        Op::SpecConstantTrue
                    };
                    *first = *first & !0xFFFF | op as u32;
                }
            }
            _ => {}
        }
    }
    words
}
