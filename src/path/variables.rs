//! Environment variables that can hide a device from Vulkan, OpenGL or HIP.

/// Those that choose a device for a program that cannot. A worker is told its device, and so starts
/// without them.
pub const DEVICE_SELECTORS: [&str; 8] = [
    "MESA_VK_DEVICE_SELECT",
    "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE",
    "DRI_PRIME",
    "LIBGL_ALWAYS_SOFTWARE",
    HIP[0],
    HIP[1],
    HIP[2],
    HIP[3],
];

/// Of ROCr and of HIP.
pub(super) const HIP: &[&str] = &[
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

/// Of the Vulkan loader, and of Mesa's, AMD's and NVIDIA's drivers and layers.
pub(super) const VULKAN: &[&str] = &[
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_LOADER_DRIVERS_SELECT",
    "VK_LOADER_DRIVERS_DISABLE",
    "MESA_VK_DEVICE_SELECT",
    "MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE",
    "MESA_VK_VERSION_OVERRIDE",
    "DRI_PRIME",
    "RADV_FORCE_FAMILY",
    "AMD_VULKAN_ICD",
    "__VK_LAYER_NV_optimus",
];

/// Of libglvnd and of Mesa.
pub(super) const OPENGL: &[&str] = &[
    "__EGL_VENDOR_LIBRARY_FILENAMES",
    "__EGL_VENDOR_LIBRARY_DIRS",
    "LIBGL_DRIVERS_PATH",
    "LIBGL_ALWAYS_SOFTWARE",
    "MESA_LOADER_DRIVER_OVERRIDE",
    "MESA_GL_VERSION_OVERRIDE",
    "GALLIUM_DRIVER",
];

/// The next step when a device is missing: to unset those of `variables` that are set, before `remedy`.
pub(super) fn remedy(variables: &[&str], remedy: &str) -> String {
    let is_set = |name: &&str| std::env::var_os(name).is_some();
    match Vec::from_iter(variables.iter().copied().filter(is_set)).join(" and ") {
        none if none.is_empty() => remedy.into(),
        names => format!("unset {names}, which can hide it, or else {remedy}"),
    }
}
