//! The ioctls of Linux 6.12 that have no handler (`drm_ioctl.c`, `amdgpu_drv.c`).

use libc::{EACCES, EINVAL, EOPNOTSUPP};

use super::{Argument, Errno};

/// Those that a render node allows.
pub(super) const IOCTLS: &[(u8, &str)] = &[
    (0x2d, "PRIME_HANDLE_TO_FD"),
    (0x2e, "PRIME_FD_TO_HANDLE"),
    (0x50, "GEM_OP"),
    (0x53, "VM"),
    (0xcf, "SYNCOBJ_EVENTFD"),
];

/// Those that only a primary node allows, apart from the ones that set modes.
pub(super) const PRIMARY_IOCTLS: &[(u8, &str)] = &[
    (0x01, "GET_UNIQUE"),
    (0x02, "GET_MAGIC"),
    (0x06, "GET_STATS"),
    (0x0a, "GEM_FLINK"),
    (0x0b, "GEM_OPEN"),
    (0x2c, "FINISH"),
];

/// The error of an ioctl that has no handler. It is named unless a kernel would refuse it too.
pub(super) fn refuse(argument: &Argument, is_render_node: bool) -> Errno {
    let number = argument.number();
    let name = |table: &'static [(u8, &str)]| {
        let entry = table.iter().find(|entry| entry.0 == number)?;
        Some(entry.1)
    };
    // The client counts as neither a DRM master nor root.
    let needs_master = matches!(
        number,
        0x07 | 0x10..=0x13 | 0x1e | 0x1f | 0x27 | 0x28 | 0x3f | 0x55
    );
    // Drivers ask for displays, and go on without. This is the answer of a card that drives none.
    let sets_modes = matches!(
        number,
        0x0d | 0x3a..=0x3c | 0xa0..=0xbe | 0xc6..=0xc9 | 0xce | 0xd0
    );
    match (name(IOCTLS), name(PRIMARY_IOCTLS)) {
        (_, Some(_)) if is_render_node => EACCES,
        (Some(name), _) | (_, Some(name)) => argument.lacks(format_args!("the ioctl {name}")),
        _ if needs_master || sets_modes && is_render_node => EACCES,
        _ if sets_modes => EOPNOTSUPP,
        _ => EINVAL,
    }
}
