//! Says which binding a page fault belongs to.

use gpuderby_pm4::{self as pm4, Loss};

use crate::path::PathError;

/// No other buffer lies this near to one, so a fault within it is that buffer's.
const GAP_BYTES: u64 = 2 << 20;

/// A buffer as a launch binds it.
pub struct Extent {
    pub binding: u32,
    pub address: u64,
    pub bytes: u64,
}

/// All that a batch binds.
#[derive(Default)]
pub struct Extents {
    pub all: Vec<Extent>,
    /// What a code object's user calls the buffer at an address.
    pub names: Vec<(u64, String)>,
}

/// Adds the binding and the offset to a page fault beside one of `extents`.
pub fn explain(error: pm4::Error, extents: &Extents) -> PathError {
    let pm4::Error::DeviceLost(Loss::PageFault { address, .. }) = error else {
        return error.into();
    };
    let distance = |extent: &&Extent| {
        address.abs_diff(address.clamp(extent.address, extent.address + extent.bytes))
    };
    let nearest = extents.all.iter().min_by_key(distance);
    match nearest.filter(|extent| distance(extent) < GAP_BYTES) {
        Some(Extent {
            binding,
            address: start,
            bytes,
        }) => PathError::Lost(format!(
            "out-of-bounds access to {} at byte offset {} (it has {bytes} bytes); {error}",
            (extents.names.iter().find(|it| it.0 == *start))
                .map_or(format!("binding {binding}"), |(_, name)| format!(
                    "`{name}`"
                )),
            address.wrapping_sub(*start).cast_signed()
        )),
        None => error.into(),
    }
}
