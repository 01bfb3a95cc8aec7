//! Refuses a kernel that needs what a driver lacks, before the driver sees it.

use super::launch::within;
use super::{Limits, PathError};
use crate::kernel::Kernel;
use crate::kernel::needs::{Feature, Needs};

/// Gives what the kernel needs, if `has` holds for all of it and its shared memory fits.
pub(super) fn require(
    kernel: &Kernel,
    limits: &Limits,
    has: impl Fn(Feature) -> bool,
) -> Result<Needs, PathError> {
    if kernel.sites().is_some() {
        return Err(PathError::Unavailable(
            "only direct, kfd and hip report accesses out of bounds".into(),
        ));
    }
    if kernel.native().is_some() {
        return Err(PathError::Unavailable(
            "only direct, kfd and hip run a code object".into(),
        ));
    }
    let sizes = &limits.subgroup_sizes;
    if let Some(size) = kernel.subgroup_size().filter(|it| !sizes.contains(it)) {
        let offered = match &sizes[..] {
            [] => "cannot choose their size".into(),
            _ => format!(
                "has subgroups of {}",
                Vec::from_iter(sizes.iter().map(u32::to_string)).join(" or ")
            ),
        };
        return Err(PathError::Unavailable(format!(
            "the kernel needs subgroups of {size}, and on this device this path {offered}"
        )));
    }
    let needs = Needs::of(kernel)?;
    if let Some(need) = needs.features.iter().find(|need| !has(need.feature)) {
        let place = need.line.as_ref().map(|line| format!("{line}: "));
        let scope = match need.feature {
            Feature::Images => "",
            _ => " on this device",
        };
        return Err(PathError::Unavailable(format!(
            "{}this path does not support {}{scope}",
            place.unwrap_or_default(),
            need.feature
        )));
    }
    let (needed, limit) = (needs.shared_bytes, limits.shared_bytes);
    within("bytes of shared memory", needed.into(), limit.into())?;
    Ok(needs)
}
