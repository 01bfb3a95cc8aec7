//! Extensions that are newer than ash, as Vulkan's registry defines them.

use std::ffi::{CStr, c_void};

use ash::vk;

pub const BFLOAT16: &CStr = c"VK_KHR_shader_bfloat16";
pub const MIXED_DOT: &CStr = c"VK_VALVE_shader_mixed_float_dot_product";

pub const COMPONENT_TYPE_BFLOAT16: vk::ComponentTypeKHR =
    vk::ComponentTypeKHR::from_raw(1_000_141_000);

/// The type itself, dot products, and cooperative matrices.
pub type Bfloat16Features = Flags<1_000_141_000, 3>;
/// One for each `MixedDot`.
pub type MixedDotFeatures = Flags<1_000_673_000, 4>;

/// A structure of features, by its `sType` and their number.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flags<const TYPE: i32, const COUNT: usize> {
    s_type: vk::StructureType,
    pub p_next: *mut c_void,
    pub has: [vk::Bool32; COUNT],
}

impl<const TYPE: i32, const COUNT: usize> Default for Flags<TYPE, COUNT> {
    fn default() -> Self {
        Self {
            s_type: vk::StructureType::from_raw(TYPE),
            p_next: std::ptr::null_mut(),
            has: [vk::FALSE; COUNT],
        }
    }
}

// SAFETY: it begins as every link of a chain does, and both of its forms extend this structure.
unsafe impl<const TYPE: i32, const COUNT: usize> vk::ExtendsPhysicalDeviceFeatures2
    for Flags<TYPE, COUNT>
{
}
