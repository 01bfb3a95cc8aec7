//! The optional features of a device that compute shaders can use. All that it has are enabled.

use std::ffi::{CStr, c_char};

use ash::{ext, khr, vk};

use super::{newer, subgroups};
use crate::kernel::needs::{AtomicKind, Capability, Feature, MatrixShape};

/// Declares [`Features`], with a field for each extension's structure.
macro_rules! features {
    ($($field:ident: $structure:ty = $extension:path,)*) => {
        /// What a device has. The structure of an extension that it lacks is all false.
        #[derive(Clone, Default)]
        pub struct Features {
            extensions: Vec<&'static CStr>,
            /// The minor version of Vulkan 1 that both the device and the instance have.
            version: u32,
            subgroups: vk::SubgroupFeatureFlags,
            pub matrix_shapes: Vec<MatrixShape>,
            core: vk::PhysicalDeviceFeatures,
            storage16: vk::PhysicalDevice16BitStorageFeatures<'static>,
            pointers: vk::PhysicalDeviceVariablePointersFeatures<'static>,
            /// It has no links.
            floats: vk::PhysicalDeviceFloatControlsProperties<'static>,
            $($field: $structure,)*
        }

        const EXTENSIONS: &[&CStr] = &[$($extension,)*];

        impl Features {
            /// Links the structures that the device knows, for a query or to enable them.
            pub fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
                self.unlink();
                let mut chain = vk::PhysicalDeviceFeatures2::default()
                    .features(self.core)
                    .push_next(&mut self.storage16)
                    .push_next(&mut self.pointers);
                $(if self.extensions.contains(&$extension) {
                    chain = chain.push_next(&mut self.$field);
                })*
                chain
            }

            /// Forgets the links, which would dangle after a move.
            fn unlink(&mut self) {
                self.storage16.p_next = std::ptr::null_mut();
                self.pointers.p_next = std::ptr::null_mut();
                $(self.$field.p_next = std::ptr::null_mut();)*
            }
        }
    };
}

features! {
    storage8: vk::PhysicalDevice8BitStorageFeatures<'static> = khr::_8bit_storage::NAME,
    narrow: vk::PhysicalDeviceShaderFloat16Int8Features<'static> = khr::shader_float16_int8::NAME,
    scalar: vk::PhysicalDeviceScalarBlockLayoutFeatures<'static> = ext::scalar_block_layout::NAME,
    std430: vk::PhysicalDeviceUniformBufferStandardLayoutFeatures<'static> = khr::uniform_buffer_standard_layout::NAME,
    subgroup_types: vk::PhysicalDeviceShaderSubgroupExtendedTypesFeatures<'static> = khr::shader_subgroup_extended_types::NAME,
    atomic64: vk::PhysicalDeviceShaderAtomicInt64Features<'static> = khr::shader_atomic_int64::NAME,
    atomic_add: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static> = ext::shader_atomic_float::NAME,
    atomic_min: vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT<'static> = ext::shader_atomic_float2::NAME,
    dot: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static> = khr::shader_integer_dot_product::NAME,
    memory_model: vk::PhysicalDeviceVulkanMemoryModelFeatures<'static> = khr::vulkan_memory_model::NAME,
    zeroed: vk::PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures<'static> = khr::zero_initialize_workgroup_memory::NAME,
    maintenance4: vk::PhysicalDeviceMaintenance4Features<'static> = khr::maintenance4::NAME,
    waves: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static> = ext::subgroup_size_control::NAME,
    host_reset: vk::PhysicalDeviceHostQueryResetFeatures<'static> = ext::host_query_reset::NAME,
    robustness: vk::PhysicalDevicePipelineRobustnessFeaturesEXT<'static> = ext::pipeline_robustness::NAME,
    matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static> = khr::cooperative_matrix::NAME,
    bfloat16: newer::Bfloat16Features = newer::BFLOAT16,
    mixed_dot: newer::MixedDotFeatures = newer::MIXED_DOT,
}

/// Extensions with no features of their own.
const PLAIN_EXTENSIONS: [&CStr; 4] = [
    ext::shader_subgroup_ballot::NAME,
    ext::shader_subgroup_vote::NAME,
    khr::shader_float_controls::NAME,
    khr::shader_non_semantic_info::NAME,
];

/// The version of Vulkan that the instance asks for. Devices from 1.1 on serve.
pub const API_VERSION: u32 = vk::API_VERSION_1_3;

// SAFETY: the only pointers are the links, which `chain` makes afresh for each use.
unsafe impl Send for Features {}
// SAFETY: as above, and `chain` takes `&mut self`.
unsafe impl Sync for Features {}

impl Features {
    /// Asks a device of Vulkan 1.1 or later, which `has` these extensions.
    pub fn of(
        (entry, instance): (&ash::Entry, &ash::Instance),
        device: vk::PhysicalDevice,
        api_version: u32,
        subgroups: &vk::PhysicalDeviceSubgroupProperties<'_>,
        has: impl Fn(&'static CStr) -> bool,
    ) -> Self {
        let known = EXTENSIONS.iter().copied().chain(PLAIN_EXTENSIONS);
        let mut features = Self {
            extensions: known.filter(|name| has(name)).collect(),
            version: vk::api_version_minor(api_version.min(API_VERSION)),
            subgroups: subgroups.supported_operations,
            ..Self::default()
        };
        if has(khr::shader_float_controls::NAME) {
            let mut chain =
                vk::PhysicalDeviceProperties2::default().push_next(&mut features.floats);
            // SAFETY: the device is the instance's, and knows the structure.
            unsafe { instance.get_physical_device_properties2(device, &mut chain) };
        }
        let mut chain = features.chain();
        // SAFETY: the device is the instance's, and knows each structure in the chain.
        unsafe { instance.get_physical_device_features2(device, &mut chain) };
        let core = chain.features;
        features.core = vk::PhysicalDeviceFeatures {
            shader_float64: core.shader_float64,
            shader_int64: core.shader_int64,
            shader_int16: core.shader_int16,
            ..Default::default()
        };
        // Checks cost time on some GPUs, so they are asked for by pipeline where that is possible.
        if !features.checks_bounds_by_pipeline() {
            features.core.robust_buffer_access = core.robust_buffer_access;
        }
        if features.matrices.cooperative_matrix == vk::TRUE {
            features.matrix_shapes = subgroups::matrix_shapes(entry, instance, device);
        }
        features
    }

    pub fn extension_names(&self) -> Vec<*const c_char> {
        self.extensions.iter().map(|name| name.as_ptr()).collect()
    }

    /// Whether each pipeline chooses its bounds checks. If not, all have them.
    pub fn checks_bounds_by_pipeline(&self) -> bool {
        self.robustness.pipeline_robustness == vk::TRUE
    }

    pub fn subgroup_size_control(&self) -> &vk::PhysicalDeviceSubgroupSizeControlFeatures<'static> {
        &self.waves
    }

    pub fn resets_queries_on_the_host(&self) -> bool {
        self.host_reset.host_query_reset == vk::TRUE
    }

    pub fn has(&self, feature: Feature) -> bool {
        let flag = match feature {
            Feature::Capability(capability) => return self.has_capability(capability),
            Feature::Spirv(minor) => return minor <= [0, 3, 5, 6][self.version as usize],
            Feature::Images => return false,
            Feature::Matrix(matrix) => return self.matrix_shapes.iter().any(|it| it.has(matrix)),
            Feature::Product(shape) => return self.matrix_shapes.contains(&shape),
            Feature::MixedDot(kind) => self.mixed_dot.has[kind as usize],
            Feature::LocalSizeId => self.maintenance4.maintenance4,
            Feature::ZeroedSharedMemory => self.zeroed.shader_zero_initialize_workgroup_memory,
            Feature::ScalarLayout => self.scalar.scalar_block_layout,
            Feature::SubgroupExtendedTypes => self.subgroup_types.shader_subgroup_extended_types,
            Feature::Atomic { kind, bits, shared } => self.atomics(kind, bits)[usize::from(shared)],
        };
        flag == vk::TRUE
    }

    /// By the table in the appendix "Vulkan Environment for SPIR-V".
    fn has_capability(&self, capability: Capability) -> bool {
        use Capability as C;
        use vk::SubgroupFeatureFlags as S;
        let subgroups = |operations| self.subgroups.contains(operations).into();
        let extension = |name| self.extensions.contains(&name).into();
        let atomics = |kind, bits| self.atomics(kind, bits).contains(&vk::TRUE).into();
        let floats = &self.floats;
        let flag = match capability {
            // A capability does not say for which widths the module asks.
            C::RoundingModeRTE => {
                floats.shader_rounding_mode_rte_float16
                    & floats.shader_rounding_mode_rte_float32
                    & floats.shader_rounding_mode_rte_float64
            }
            C::DenormPreserve => {
                floats.shader_denorm_preserve_float16
                    & floats.shader_denorm_preserve_float32
                    & floats.shader_denorm_preserve_float64
            }
            C::Int8 => self.narrow.shader_int8,
            C::Int16 => self.core.shader_int16,
            C::Int64 => self.core.shader_int64,
            C::Float16 => self.narrow.shader_float16,
            C::Float64 => self.core.shader_float64,
            C::StorageBuffer8BitAccess => self.storage8.storage_buffer8_bit_access,
            C::UniformAndStorageBuffer8BitAccess => {
                self.storage8.uniform_and_storage_buffer8_bit_access
            }
            C::StoragePushConstant8 => self.storage8.storage_push_constant8,
            C::StorageBuffer16BitAccess => self.storage16.storage_buffer16_bit_access,
            C::UniformAndStorageBuffer16BitAccess => {
                self.storage16.uniform_and_storage_buffer16_bit_access
            }
            C::StoragePushConstant16 => self.storage16.storage_push_constant16,
            C::GroupNonUniform => subgroups(S::BASIC),
            C::GroupNonUniformVote => subgroups(S::VOTE),
            C::GroupNonUniformArithmetic => subgroups(S::ARITHMETIC),
            C::GroupNonUniformBallot => subgroups(S::BALLOT),
            C::GroupNonUniformShuffle => subgroups(S::SHUFFLE),
            C::GroupNonUniformShuffleRelative => subgroups(S::SHUFFLE_RELATIVE),
            C::GroupNonUniformClustered => subgroups(S::CLUSTERED),
            C::GroupNonUniformQuad => subgroups(S::QUAD),
            C::SubgroupBallotKHR => extension(ext::shader_subgroup_ballot::NAME),
            C::SubgroupVoteKHR => extension(ext::shader_subgroup_vote::NAME),
            C::Int64Atomics => atomics(AtomicKind::Integer, 64),
            C::AtomicFloat16AddEXT => atomics(AtomicKind::FloatAdd, 16),
            C::AtomicFloat32AddEXT => atomics(AtomicKind::FloatAdd, 32),
            C::AtomicFloat64AddEXT => atomics(AtomicKind::FloatAdd, 64),
            C::AtomicFloat16MinMaxEXT => atomics(AtomicKind::FloatMinMax, 16),
            C::AtomicFloat32MinMaxEXT => atomics(AtomicKind::FloatMinMax, 32),
            C::AtomicFloat64MinMaxEXT => atomics(AtomicKind::FloatMinMax, 64),
            C::DotProduct
            | C::DotProductInputAll
            | C::DotProductInput4x8Bit
            | C::DotProductInput4x8BitPacked => self.dot.shader_integer_dot_product,
            C::CooperativeMatrixKHR => self.matrices.cooperative_matrix,
            C::BFloat16TypeKHR => self.bfloat16.has[0],
            C::BFloat16DotProductKHR => self.bfloat16.has[1],
            C::BFloat16CooperativeMatrixKHR => self.bfloat16.has[2],
            C::VulkanMemoryModel => self.memory_model.vulkan_memory_model,
            C::VulkanMemoryModelDeviceScope => self.memory_model.vulkan_memory_model_device_scope,
            C::VariablePointers => self.pointers.variable_pointers,
            C::VariablePointersStorageBuffer => self.pointers.variable_pointers_storage_buffer,
            _ => vk::FALSE,
        };
        flag == vk::TRUE
    }

    /// In buffers, and in shared memory.
    #[rustfmt::skip]
    fn atomics(&self, kind: AtomicKind, bits: u32) -> [vk::Bool32; 2] {
        use AtomicKind::{FloatAdd, FloatExchange, FloatMinMax, Integer};
        let (int, add, min) = (&self.atomic64, &self.atomic_add, &self.atomic_min);
        match (kind, bits) {
            (Integer, 64) => [int.shader_buffer_int64_atomics, int.shader_shared_int64_atomics],
            (FloatExchange, 16) => [min.shader_buffer_float16_atomics, min.shader_shared_float16_atomics],
            (FloatExchange, 32) => [add.shader_buffer_float32_atomics, add.shader_shared_float32_atomics],
            (FloatExchange, 64) => [add.shader_buffer_float64_atomics, add.shader_shared_float64_atomics],
            (FloatAdd, 16) => [min.shader_buffer_float16_atomic_add, min.shader_shared_float16_atomic_add],
            (FloatAdd, 32) => [add.shader_buffer_float32_atomic_add, add.shader_shared_float32_atomic_add],
            (FloatAdd, 64) => [add.shader_buffer_float64_atomic_add, add.shader_shared_float64_atomic_add],
            (FloatMinMax, 16) => [min.shader_buffer_float16_atomic_min_max, min.shader_shared_float16_atomic_min_max],
            (FloatMinMax, 32) => [min.shader_buffer_float32_atomic_min_max, min.shader_shared_float32_atomic_min_max],
            (FloatMinMax, 64) => [min.shader_buffer_float64_atomic_min_max, min.shader_shared_float64_atomic_min_max],
            _ => [vk::FALSE; 2],
        }
    }
}
