//! A user's kernel as a plan names it: SPIR-V that is compiled already, or a code object.

use std::sync::Arc;

use rspirv::spirv::{Decoration, Op};

use super::grammar::split;
use super::{Binding, Constants, Interface, Kernel, KernelError};

/// A user's kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnKernel {
    /// SPIR-V whose constants are at the values wanted.
    Spirv {
        /// The module.
        words: Vec<u32>,
        /// Whether paths leave out their bounds checks, where they can.
        unchecked: bool,
        /// Whether it writes bytes that another of its bindings holds too.
        aliased: bool,
    },
    /// The same, [audited](Kernel::audited).
    Audited(Box<Self>),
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
            Self::Spirv {
                words,
                unchecked,
                aliased,
            } => Ok(Kernel {
                unchecked: *unchecked,
                aliased: *aliased,
                ..from(words)?
            }),
            Self::Audited(own) => (own.kernel()?.audited())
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
            subgroup_size: None,
            interface: Interface {
                bindings: (0..).zip(&self.pointers).map(binding).collect(),
                push_constant_bytes: self.argument_bytes,
                workgroup_size: self.workgroup_size,
            },
            builtin: None,
            sites: None,
            unchecked: true,
            aliased: false,
            native: Some(self.clone()),
        }
    }
}

/// A module with new defaults for some specialization constants, given by id and bits. This serves
/// constants of every width, and on every path alike.
pub fn with_defaults(module: &[u32], values: &[(u32, u64)]) -> Vec<u32> {
    let (mut words, mut targets) = (module.to_vec(), Vec::<(u32, u64)>::new());
    for (at, opcode, operands) in split(module) {
        let value = |id: u32| targets.iter().find(|it| it.0 == id).map(|it| it.1);
        match (Op::from_u32(opcode), operands.unwrap_or_default()) {
            (Some(Op::Decorate), &[target, decoration, id])
                if decoration == Decoration::SpecId as u32 =>
            {
                let given = values.iter().rfind(|it| it.0 == id);
                targets.extend(given.map(|it| (target, it.1)));
            }
            (Some(Op::SpecConstant), [_, result, literal @ ..])
                if let Some(bits) = value(*result) =>
            {
                let (halves, count) = ([bits as u32, (bits >> 32) as u32], literal.len().min(2));
                words[at + 3..][..count].copy_from_slice(&halves[..count]);
            }
            (Some(Op::SpecConstantTrue | Op::SpecConstantFalse), &[_, result])
                if let Some(bits) = value(result) =>
            {
                let op = [Op::SpecConstantFalse, Op::SpecConstantTrue][usize::from(bits != 0)];
                words[at] = words[at] & !0xffff | op as u32;
            }
            _ => {}
        }
    }
    words
}
