//! Joining the loader's chain of layers (Vulkan-Loader, `docs/LoaderLayerInterface.md` and `vk_layer.h`).

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use ash::vk;

use super::{Allocator, DEVICES, Device, State, Untyped, chained, dispatch_key, pipelines, queues};
use crate::FOLDER_VARIABLE;
use crate::recorder::Recorder;

const INTERFACE_VERSION: u32 = 2;
/// `VkLayerFunction`.
const LAYER_LINK_INFO: u32 = 0;
const LOADER_DATA_CALLBACK: u32 = 1;

pub type SetLoaderData = unsafe extern "system" fn(vk::Device, vk::CommandBuffer) -> vk::Result;

/// `VkNegotiateLayerInterface`.
#[repr(C)]
struct Negotiation {
    tag: u32,
    next: *mut c_void,
    version: u32,
    instance_lookup: Option<vk::PFN_vkGetInstanceProcAddr>,
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

/// `VkLayerInstanceCreateInfo` or `VkLayerDeviceCreateInfo`.
#[repr(C)]
struct LoaderInfo {
    tag: vk::StructureType,
    next: *mut Self,
    function: u32,
    /// A [`Link`] or a [`SetLoaderData`].
    value: *mut c_void,
}

/// `VkLayerInstanceLink` or `VkLayerDeviceLink`. Only the latter's last member is for devices.
#[repr(C)]
#[derive(Clone, Copy)]
struct Link {
    next: *mut c_void,
    instance_lookup: vk::PFN_vkGetInstanceProcAddr,
    device_lookup: Option<vk::PFN_vkGetDeviceProcAddr>,
}

#[derive(Clone)]
struct Instance {
    raw: ash::Instance,
    next_lookup: vk::PFN_vkGetInstanceProcAddr,
    version: u32,
}

static INSTANCES: Mutex<BTreeMap<usize, Instance>> = Mutex::new(BTreeMap::new());

fn instances() -> std::sync::MutexGuard<'static, BTreeMap<usize, Instance>> {
    INSTANCES.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
extern "system" fn gpuderby_capture_negotiate(terms: &mut Negotiation) -> vk::Result {
    if terms.version < INTERFACE_VERSION {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    terms.version = INTERFACE_VERSION;
    terms.instance_lookup = Some(instance_lookup);
    terms.device_lookup = Some(device_lookup);
    vk::Result::SUCCESS
}

/// Ours in place of the function below, if there is one below.
fn hook(name: &CStr, below: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    let mut hooks = super::HOOKS.into_iter().flatten();
    let ours = hooks.find(|hook| hook.names.contains(&name));
    below.map(|below| ours.map_or(below, |hook| untyped(hook.function)))
}

fn untyped(function: *const ()) -> Untyped {
    // SAFETY: it is a function, which the loader calls only as its own type.
    unsafe { transmute::<*const (), Untyped>(function) }
}

unsafe extern "system" fn instance_lookup(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader gives a string, and a live instance or none.
    unsafe {
        Some(untyped(match CStr::from_ptr(name).to_bytes() {
            b"vkGetInstanceProcAddr" => instance_lookup as _,
            b"vkGetDeviceProcAddr" => device_lookup as _,
            b"vkCreateInstance" => create_instance as _,
            b"vkDestroyInstance" => destroy_instance as _,
            b"vkCreateDevice" => create_device as _,
            _ if instance == vk::Instance::null() => return None,
            _ => {
                let next = instances().get(&dispatch_key(instance))?.next_lookup;
                return hook(CStr::from_ptr(name), next(instance, name));
            }
        }))
    }
}

unsafe extern "system" fn device_lookup(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the loader gives a string and a live device.
    unsafe {
        match CStr::from_ptr(name) {
            text if text == c"vkGetDeviceProcAddr" => Some(untyped(device_lookup as _)),
            text => hook(text, (Device::of(device).next_lookup)(device, name)),
        }
    }
}

/// # Safety
/// `chain` is the `pNext` that the loader gave with an instance or a device to create.
unsafe fn loader_info<'a>(
    chain: *const c_void,
    tag: vk::StructureType,
    function: u32,
) -> Option<&'a mut LoaderInfo> {
    let mut info = chain.cast::<LoaderInfo>().cast_mut();
    // SAFETY: every structure has the first two members. One with this tag is the loader's, and is writable.
    unsafe {
        while !info.is_null() && ((*info).tag != tag || (*info).function != function) {
            info = (*info).next;
        }
        info.as_mut()
    }
}

/// Takes our link, and leaves the next one for the layer below.
///
/// # Safety
/// As [`loader_info`].
unsafe fn take_link(chain: *const c_void, tag: vk::StructureType) -> Option<Link> {
    // SAFETY: under this function the value is a link.
    unsafe {
        let info = loader_info(chain, tag, LAYER_LINK_INFO)?;
        let link = *info.value.cast::<Link>().as_ref()?;
        info.value = link.next;
        Some(link)
    }
}

unsafe extern "system" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: Allocator,
    made: *mut vk::Instance,
) -> vk::Result {
    // SAFETY: the loader's arguments are valid, and the function has the type of its name.
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO);
        let create =
            |it: Link| (it.instance_lookup)(vk::Instance::null(), c"vkCreateInstance".as_ptr());
        let Some((link, create)) = link.zip(link.and_then(create)) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let result =
            transmute::<Untyped, vk::PFN_vkCreateInstance>(create)(info, allocator.cast(), made);
        if result == vk::Result::SUCCESS {
            let functions = ash::StaticFn {
                get_instance_proc_addr: link.instance_lookup,
            };
            let instance = Instance {
                raw: ash::Instance::load(&functions, *made),
                next_lookup: link.instance_lookup,
                version: (info.p_application_info.as_ref()).map_or(0, |it| it.api_version),
            };
            instances().insert(dispatch_key(*made), instance);
        }
        result
    }
}

unsafe extern "system" fn destroy_instance(handle: vk::Instance, allocator: Allocator) {
    // SAFETY: the loader gives a live instance.
    unsafe {
        let instance = instances().remove(&dispatch_key(handle));
        instance.inspect(|it| (it.raw.fp_v1_0().destroy_instance)(handle, allocator.cast()));
    }
}

unsafe extern "system" fn create_device(
    gpu: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: Allocator,
    made: *mut vk::Device,
) -> vk::Result {
    const TAG: vk::StructureType = vk::StructureType::LOADER_DEVICE_CREATE_INFO;
    // SAFETY: the loader's arguments are valid, and each function has the type of its name.
    let create = || unsafe {
        let instance = instances().get(&dispatch_key(gpu))?.clone();
        let adopt = loader_info(info.p_next, TAG, LOADER_DATA_CALLBACK)?.value;
        let link = take_link(info.p_next, TAG)?;
        let next_lookup = link.device_lookup?;
        let create = (link.instance_lookup)(instance.raw.handle(), c"vkCreateDevice".as_ptr())?;
        let result =
            transmute::<Untyped, vk::PFN_vkCreateDevice>(create)(gpu, info, allocator.cast(), made);
        if result != vk::Result::SUCCESS {
            return Some(result);
        }
        let lookup = |name: &CStr| next_lookup(*made, name.as_ptr());
        let below = |hook: &super::Hook| {
            Some((hook.names[0], hook.names.iter().find_map(|it| lookup(it))?))
        };
        let memory = instance.raw.get_physical_device_memory_properties(gpu);
        let device = Device {
            raw: ash::Device::load_with(
                |name| lookup(name).map_or(std::ptr::null(), |it| it as _),
                *made,
            ),
            next_lookup,
            next: super::HOOKS
                .into_iter()
                .flatten()
                .filter_map(below)
                .collect(),
            adopt: transmute::<*mut c_void, SetLoaderData>(adopt),
            memory_types: memory.memory_types_as_slice().into(),
            state: Mutex::new(first_state(&instance, gpu, info)),
        };
        let mut devices = DEVICES.write().unwrap_or_else(PoisonError::into_inner);
        devices.insert(dispatch_key(*made), Arc::new(device));
        Some(result)
    };
    create().unwrap_or(vk::Result::ERROR_INITIALIZATION_FAILED)
}

/// # Safety
/// The device was made from these.
unsafe fn first_state(
    instance: &Instance,
    gpu: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
) -> State {
    let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
    // SAFETY: they are valid, and the query of Vulkan 1.1 is made only there.
    let (properties, features) = unsafe {
        let properties = instance.raw.get_physical_device_properties(gpu);
        if instance.version.min(properties.api_version) >= vk::API_VERSION_1_1 {
            let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups);
            instance.raw.get_physical_device_properties2(gpu, &mut all);
        }
        let features = chained::<vk::PhysicalDeviceFeatures2>(info.p_next).map(|it| &it.features);
        (properties, features.or(info.p_enabled_features.as_ref()))
    };
    let name = properties.device_name_as_c_str().unwrap_or_default();
    let create = |folder| Recorder::create(Path::new(&folder), name.to_string_lossy().into()).ok();
    State {
        pipelines: pipelines::Pipelines::new(
            Some(subgroups.subgroup_size).filter(|&size| size > 0),
            features.is_some_and(|it| it.robust_buffer_access == vk::TRUE),
        ),
        recorder: std::env::var_os(FOLDER_VARIABLE).and_then(create),
        ..State::default()
    }
}

hooks! {
    instead c"vkDestroyDevice" (handle: vk::Device, allocator: Allocator) => |device, next| {
        queues::finish(device);
        device.lock().staging.destroy(device);
        DEVICES.write().unwrap_or_else(PoisonError::into_inner).remove(&dispatch_key(handle));
        next(handle, allocator)
    };
}
