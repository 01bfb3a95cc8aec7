//! The argument block of a lowered kernel.

/// One buffer binding, as the GPU sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferArgument {
    /// The GPU address of the first byte.
    pub address: u64,
    /// The length in bytes.
    pub length: u64,
}

/// A binding is too long for the 32-bit offsets of a shader. Vulkan has the same limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a buffer of {length} bytes cannot be bound: a binding must be under 4 GiB")]
#[non_exhaustive]
pub struct BufferTooLarge {
    /// The length that was asked for, in bytes.
    pub length: u64,
}

/// Lays out the arguments of a kernel made by [`lower`](super::lower).
///
/// `buffers` has an entry for each storage or uniform binding that the shader declares, used or
/// not, ascending by set and then by binding. `groups` is the number of work-groups.
///
/// # Errors
///
/// If a buffer is 4 GiB or longer.
pub fn pack_arguments(
    buffers: &[BufferArgument],
    groups: [u32; 3],
    push_constants: &[u8],
) -> Result<Vec<u8>, BufferTooLarge> {
    let mut block = Vec::new();
    pack_arguments_into(&mut block, buffers.iter().copied(), groups, push_constants)?;
    Ok(block)
}

/// Where the push constants begin among the arguments of a kernel with this many bindings.
#[inline]
pub fn push_constant_offset(bindings: usize) -> usize {
    16 * bindings + 16
}

/// As [`pack_arguments`], into memory that can be used again.
///
/// # Errors
///
/// If a buffer is 4 GiB or longer.
pub fn pack_arguments_into(
    block: &mut Vec<u8>,
    buffers: impl Iterator<Item = BufferArgument>,
    groups: [u32; 3],
    push_constants: &[u8],
) -> Result<(), BufferTooLarge> {
    block.clear();
    for BufferArgument { address, length } in buffers {
        u32::try_from(length).map_err(|_| BufferTooLarge { length })?;
        block.extend_from_slice(bytemuck::bytes_of(&[address.to_le(), length.to_le()]));
    }
    let counts = [groups[0], groups[1], groups[2], 0].map(u32::to_le);
    block.extend_from_slice(bytemuck::bytes_of(&counts));
    block.extend_from_slice(push_constants);
    block.resize(block.len().next_multiple_of(4), 0);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_come_first_then_groups_then_push_constants() {
        let buffer = BufferArgument {
            address: 0x2_0000_0001,
            length: 3,
        };
        let block = pack_arguments(&[buffer], [4, 5, 6], &[7, 1]).unwrap();
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(&block);
        assert_eq!(words, [1, 2, 3, 0, 4, 5, 6, 0, 0x107]);
    }

    #[test]
    fn a_buffer_beyond_the_reach_of_32_bit_offsets_is_refused() {
        let pack = |length| pack_arguments(&[BufferArgument { address: 0, length }], [1; 3], &[]);
        assert!(pack((1 << 32) - 1).is_ok());
        assert_eq!(pack(1 << 32), Err(BufferTooLarge { length: 1 << 32 }));
    }
}
