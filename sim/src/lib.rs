//! A strict simulated amdgpu render node.

pub mod isa;
pub mod shader;
