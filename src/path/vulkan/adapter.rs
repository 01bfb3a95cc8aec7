//! The Vulkan loader, and which of its devices is the one asked for.

use std::ffi::{CStr, FromBytesUntilNulError};

use ash::vk;

use super::features::{API_VERSION, Features};
use super::subgroups::Sizes;
use super::{failed, validation};
use crate::kernel::needs::{Capability, Feature};
use crate::path::clock::Clock;
use crate::path::gpu::Gpu;
use crate::path::{Limits, PathError, variables};
use crate::select::Vendor;

const INSTALL: &str = "install mesa-vulkan-drivers and libvulkan1, or your GPU's own driver";

fn remedy(otherwise: &str) -> String {
    variables::remedy(variables::VULKAN, otherwise)
}

pub struct Instance {
    pub raw: ash::Instance,
    /// Boxed, as the messenger points at it.
    reports: Option<Box<validation::Reports>>,
    messenger: vk::DebugUtilsMessengerEXT,
    entry: ash::Entry,
}

impl Instance {
    pub fn new(validate: bool) -> Result<Self, PathError> {
        if std::env::var_os("MESA_VK_DEVICE_SELECT").is_some_and(|choice| choice == "list") {
            return Err(PathError::Unavailable(
                "unset MESA_VK_DEVICE_SELECT: with `list`, Mesa would end this process".into(),
            ));
        }
        crate::path::mesa_cache::avoid_a_full_disk();
        // SAFETY: the system's Vulkan loader is trusted, and `entry` outlives every use of it.
        let entry = unsafe { ash::Entry::load() }
            .map_err(|_| PathError::Unavailable(format!("no Vulkan loader: {INSTALL}")))?;
        let application = vk::ApplicationInfo::default()
            .application_name(c"gpuderby")
            .api_version(API_VERSION);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let (layers, extensions) = (
            [validation::LAYER.as_ptr()],
            validation::EXTENSIONS.map(CStr::as_ptr),
        );
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features =
            vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if validate {
            info = info
                .enabled_layer_names(&layers)
                .enabled_extension_names(&extensions)
                .push_next(&mut features);
        }
        // SAFETY: `info` points only at locals that are still alive.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(|result| match result {
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                PathError::Failed("no validation layer: install vulkan-validationlayers".into())
            }
            _ => PathError::Unavailable(format!("no Vulkan driver: {}", remedy(INSTALL))),
        })?;
        let reports = validate.then(Box::<validation::Reports>::default);
        let mut instance = Self {
            raw,
            reports,
            messenger: vk::DebugUtilsMessengerEXT::null(),
            entry,
        };
        if let Some(reports) = &instance.reports {
            // SAFETY: the extension is enabled, and `drop` destroys the messenger before `reports`.
            instance.messenger = unsafe {
                instance
                    .debug_utils()
                    .create_debug_utils_messenger(&reports.messenger(), None)
            }
            .map_err(failed("vkCreateDebugUtilsMessengerEXT"))?;
        }
        Ok(instance)
    }

    /// Fails if the validation layer is on and has reported anything.
    pub fn check_validation(&self) -> Result<(), PathError> {
        self.reports
            .as_ref()
            .map_or(Ok(()), |reports| reports.check())
    }

    fn debug_utils(&self) -> ash::ext::debug_utils::Instance {
        ash::ext::debug_utils::Instance::new(&self.entry, &self.raw)
    }

    fn adapters(&self, graphics_queue: bool) -> Result<Vec<Adapter>, vk::Result> {
        // SAFETY: the instance is alive.
        let devices = unsafe { self.raw.enumerate_physical_devices() }?;
        let describe = |raw| Adapter::describe(self, raw, graphics_queue);
        Ok(devices.into_iter().filter_map(describe).collect())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.reports.is_some() {
            // SAFETY: the messenger is this instance's, or null.
            unsafe {
                self.debug_utils()
                    .destroy_debug_utils_messenger(self.messenger, None)
            };
        }
        // SAFETY: a device owns its instance, so none is left.
        unsafe { self.raw.destroy_instance(None) };
    }
}

/// A physical device with Vulkan 1.1 and a compute queue.
pub struct Adapter {
    pub raw: vk::PhysicalDevice,
    pub name: String,
    pub driver: String,
    pub queue_family: u32,
    pub clock: Clock,
    pub features: Features,
    pub subgroup_sizes: Sizes,
    /// What identifies it to the other paths. A software driver has none.
    gpu: Option<Gpu>,
    limits: vk::PhysicalDeviceLimits,
    max_allocation: u64,
}

/// The GPUs that Vulkan can reach. Some have no render node, such as NVIDIA's in a container.
pub fn gpus() -> Vec<Gpu> {
    let adapters = Instance::new(false)
        .ok()
        .and_then(|instance| instance.adapters(false).ok());
    adapters
        .into_iter()
        .flatten()
        .filter_map(|adapter| adapter.gpu)
        .collect()
}

impl Adapter {
    pub fn find(
        instance: &Instance,
        wanted: Option<&Gpu>,
        graphics_queue: bool,
    ) -> Result<Self, PathError> {
        let is_wanted = |adapter: &Adapter| match (&adapter.gpu, wanted) {
            (Some(gpu), Some(wanted)) => gpu.is_same_as(wanted),
            (None, None) => true,
            _ => false,
        };
        let missing = |otherwise: &str| match (wanted, remedy(otherwise)) {
            (Some(gpu), remedy) => gpu.unreachable("Vulkan", &remedy),
            (None, remedy) => {
                PathError::Unavailable(format!("no software Vulkan driver: {remedy}"))
            }
        };
        // The loader fails the whole listing when it has no device, and also when one driver
        // meets a GPU that is too new for it.
        let adapters = instance.adapters(graphics_queue).map_err(|result| {
            missing(&format!(
                "install or update mesa-vulkan-drivers, as listing gave {result:?}"
            ))
        })?;
        adapters
            .into_iter()
            .find(is_wanted)
            .ok_or_else(|| missing(INSTALL))
    }

    pub fn limits(&self, gpu: Option<&Gpu>) -> Limits {
        let own = &self.limits;
        Limits {
            buffer_bytes: self.max_allocation.min(own.max_storage_buffer_range.into()) as usize,
            allocation_bytes: self.max_allocation as usize,
            storage_alignment: own.min_storage_buffer_offset_alignment.max(4) as usize,
            uniform_alignment: own.min_uniform_buffer_offset_alignment.max(4) as usize,
            bindings: own.max_per_stage_descriptor_storage_buffers as usize,
            uniform_blocks: own.max_per_stage_descriptor_uniform_buffers as usize,
            groups: own.max_compute_work_group_count,
            workgroup_size: own.max_compute_work_group_size,
            workgroup_invocations: own.max_compute_work_group_invocations,
            shared_bytes: own.max_compute_shared_memory_size,
            wave_size: Some(self.subgroup_sizes.usual()),
            subgroup_sizes: self.subgroup_sizes.offered(),
            matrix_shapes: self.features.matrix_shapes.clone(),
            has_subgroups: (self.features)
                .has(Feature::Capability(Capability::GroupNonUniformArithmetic)),
            push_constant_bytes: own.max_push_constants_size as usize,
            ..Limits::baseline(gpu)
        }
    }

    fn describe(
        Instance {
            entry,
            raw: instance,
            ..
        }: &Instance,
        raw: vk::PhysicalDevice,
        graphics_queue: bool,
    ) -> Option<Self> {
        // SAFETY: `raw` is one of this instance's devices.
        let (properties, families, extensions) = unsafe {
            (
                instance.get_physical_device_properties(raw),
                instance.get_physical_device_queue_family_properties(raw),
                instance.enumerate_device_extension_properties(raw).ok()?,
            )
        };
        if properties.api_version < vk::API_VERSION_1_1 {
            return None;
        }
        // A family without graphics is a compute ring, as the direct path uses.
        let (queue_family, family) = (0..)
            .zip(&families)
            .filter(|(_, family)| family.queue_flags.contains(vk::QueueFlags::COMPUTE))
            .min_by_key(|(_, family)| {
                family.queue_flags.contains(vk::QueueFlags::GRAPHICS) != graphics_queue
            })?;

        let has = |name| {
            extensions
                .iter()
                .any(|known| known.extension_name_as_c_str() == Ok(name))
        };
        let mut ids = vk::PhysicalDeviceIDProperties::default();
        let mut sizes = vk::PhysicalDeviceMaintenance3Properties::default();
        let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
        let mut waves = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut pci = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
        let mut drm = vk::PhysicalDeviceDrmPropertiesEXT::default();
        let mut chain = vk::PhysicalDeviceProperties2::default()
            .push_next(&mut ids)
            .push_next(&mut sizes)
            .push_next(&mut subgroups);
        if has(ash::khr::driver_properties::NAME) {
            chain = chain.push_next(&mut driver);
        }
        if has(ash::ext::subgroup_size_control::NAME) {
            chain = chain.push_next(&mut waves);
        }
        let on_pci = has(ash::ext::pci_bus_info::NAME);
        if on_pci {
            chain = chain.push_next(&mut pci);
        }
        if has(ash::ext::physical_device_drm::NAME) {
            chain = chain.push_next(&mut drm);
        }
        // SAFETY: the device has Vulkan 1.1, and the extension of each structure in the chain.
        unsafe { instance.get_physical_device_properties2(raw, &mut chain) };

        let name = text(properties.device_name_as_c_str());
        let gpu = (properties.device_type != vk::PhysicalDeviceType::CPU).then(|| Gpu {
            pci: on_pci.then(|| {
                format!(
                    "{:04x}:{:02x}:{:02x}.{:x}",
                    pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function
                )
            }),
            node: (drm.has_render == vk::TRUE)
                .then(|| format!("/dev/dri/renderD{}", drm.render_minor).into()),
            vendor: Vendor::with_id(properties.vendor_id),
            uuid: Some(ids.device_uuid),
            discrete: properties.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
            ..Gpu::named(name.clone())
        });
        let features = Features::of(
            (entry, instance),
            raw,
            properties.api_version,
            &subgroups,
            has,
        );
        Some(Self {
            raw,
            subgroup_sizes: Sizes::new(
                subgroups.subgroup_size,
                &waves,
                features.subgroup_size_control(),
            ),
            name,
            driver: match text(driver.driver_name_as_c_str()) {
                unnamed if unnamed.is_empty() => {
                    format!("unnamed, {:#x}", properties.driver_version)
                }
                name => format!("{name}, {}", text(driver.driver_info_as_c_str())),
            },
            queue_family,
            clock: Clock {
                bits: family.timestamp_valid_bits,
                nanoseconds_per_tick: properties.limits.timestamp_period.into(),
            },
            features,
            gpu,
            limits: properties.limits,
            max_allocation: sizes.max_memory_allocation_size,
        })
    }
}

fn text(field: Result<&CStr, FromBytesUntilNulError>) -> String {
    field.unwrap_or_default().to_string_lossy().into_owned()
}
