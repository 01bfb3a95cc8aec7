//! A strict simulated amdgpu render node.
