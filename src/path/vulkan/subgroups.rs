//! The sizes of a device's subgroups, and the matrices that they multiply.

use ash::vk;

use super::newer::COMPONENT_TYPE_BFLOAT16;
use crate::kernel::Kernel;
use crate::kernel::needs::{Component, MatrixShape};
use crate::path::PathError;

/// The sizes that a device's subgroups can have.
#[derive(Clone)]
pub struct Sizes {
    /// What the driver takes when it is not asked.
    native: u32,
    /// Those that a pipeline can ask for, ascending.
    choices: Vec<u32>,
    /// The most subgroups in the work-group of such a pipeline.
    most_subgroups: u32,
    can_fill: bool,
    /// Asked for by the kernels that need none, where that can be.
    preferred: Option<u32>,
}

/// What a pipeline asks for.
#[derive(Clone, Copy)]
pub struct Request {
    pub size: Option<u32>,
    /// That no subgroup has idle lanes.
    pub full: bool,
}

impl Sizes {
    pub fn new(
        native: u32,
        control: &vk::PhysicalDeviceSubgroupSizeControlProperties<'_>,
        features: &vk::PhysicalDeviceSubgroupSizeControlFeatures<'_>,
    ) -> Self {
        let can_choose = features.subgroup_size_control == vk::TRUE
            && (control.required_subgroup_size_stages).contains(vk::ShaderStageFlags::COMPUTE);
        let range = control.min_subgroup_size..=control.max_subgroup_size;
        let powers = (0..8).map(|power| 1 << power);
        Self {
            native,
            choices: powers
                .filter(|size| can_choose && range.contains(size))
                .collect(),
            most_subgroups: control.max_compute_workgroup_subgroups,
            can_fill: features.compute_full_subgroups == vk::TRUE,
            preferred: None,
        }
    }

    pub fn prefer(&mut self, size: u32) {
        self.preferred = self.choices.contains(&size).then_some(size);
    }

    pub fn usual(&self) -> u32 {
        self.preferred.unwrap_or(self.native)
    }

    /// Those that a kernel can count on.
    pub fn offered(&self) -> Vec<u32> {
        match self.choices.is_empty() {
            true => vec![self.native],
            false => self.choices.clone(),
        }
    }

    /// For a kernel whose subgroup size, if it has one, is among those [offered](Self::offered).
    pub fn request(&self, kernel: &Kernel, has_matrices: bool) -> Result<Request, PathError> {
        let group @ [width, ..] = kernel.interface().workgroup_size;
        let invocations: u32 = group.iter().product();
        let fits = |&size: &u32| {
            self.choices.is_empty() || invocations.div_ceil(size) <= self.most_subgroups
        };
        let fills = |&size: &u32| width.is_multiple_of(size);
        let refuse = |why: String| Err(PathError::Unavailable(why));
        let size = match kernel.subgroup_size() {
            Some(size) if !fits(&size) => {
                return refuse(format!(
                    "a work-group of {invocations} has too many subgroups of {size}: the limit is {}",
                    self.most_subgroups
                ));
            }
            None if has_matrices => {
                let mut sizes = [self.usual()]
                    .into_iter()
                    .chain(self.offered().into_iter().rev());
                Some(
                    sizes
                        .find(|size| fits(size) && fills(size))
                        .unwrap_or(self.usual()),
                )
            }
            size => size.or(self.preferred.filter(fits)),
        };
        if let Some(size) = size.filter(|size| has_matrices && !fills(size)) {
            return refuse(format!(
                "cooperative matrices need a `local_size_x` that is a multiple of the subgroup's {size}, not {width}"
            ));
        }
        let is_needed = has_matrices || kernel.subgroup_size().is_some();
        Ok(Request {
            size: size.filter(|_| !self.choices.is_empty()),
            full: self.can_fill && is_needed && size.as_ref().is_some_and(fills),
        })
    }
}

/// The products that the subgroups of a device with `VK_KHR_cooperative_matrix` compute.
pub fn matrix_shapes(
    entry: &ash::Entry,
    instance: &ash::Instance,
    device: vk::PhysicalDevice,
) -> Vec<MatrixShape> {
    let extension = ash::khr::cooperative_matrix::Instance::new(entry, instance);
    // SAFETY: the device is the instance's, and has the extension.
    let all = unsafe { extension.get_physical_device_cooperative_matrix_properties(device) };
    let shape = |it: vk::CooperativeMatrixPropertiesKHR<'_>| {
        (it.scope == vk::ScopeKHR::SUBGROUP).then_some(MatrixShape {
            size: [it.m_size, it.n_size, it.k_size],
            factors: [component(it.a_type)?, component(it.b_type)?],
            sums: [component(it.c_type)?, component(it.result_type)?],
            saturates: it.saturating_accumulation == vk::TRUE,
        })
    };
    all.into_iter().flatten().filter_map(shape).collect()
}

fn component(ty: vk::ComponentTypeKHR) -> Option<Component> {
    // Floats count from 16 bits, and then each kind of integer from 8.
    Some(match ty.as_raw() {
        step @ 0..=2 => Component::Float(16 << step),
        step @ 3..=6 => Component::Signed(8 << (step - 3)),
        step @ 7..=10 => Component::Unsigned(8 << (step - 7)),
        _ if ty == COMPONENT_TYPE_BFLOAT16 => Component::Bfloat16,
        _ => return None,
    })
}
