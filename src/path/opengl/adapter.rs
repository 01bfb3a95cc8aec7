//! The EGL library, and which of its devices is the one asked for.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use khronos_egl as egl;

use crate::path::gpu::Gpu;
use crate::path::{PathError, variables};

const INSTALL: &str = "install libegl1 and libgl1-mesa-dri, or your GPU's own driver";

/// The next step when a driver is missing.
pub fn remedy() -> String {
    variables::remedy(variables::OPENGL, INSTALL)
}

// From the Khronos EGL registry.
const PLATFORM_DEVICE_EXT: egl::Enum = 0x313F;
const DRM_DEVICE_FILE_EXT: egl::Int = 0x3233;
const DRM_RENDER_NODE_FILE_EXT: egl::Int = 0x3377;
const DEVICE_UUID_EXT: egl::Int = 0x335C;
const MAX_DEVICES: usize = 64;

pub type Egl = egl::DynamicInstance<egl::EGL1_5>;
type Device = *mut c_void;
type QueryDevices = unsafe extern "system" fn(egl::Int, *mut Device, *mut egl::Int) -> egl::Boolean;
type QueryString = unsafe extern "system" fn(Device, egl::Int) -> *const c_char;
type QueryBinary =
    unsafe extern "system" fn(Device, egl::Int, egl::Int, *mut u8, *mut egl::Int) -> egl::Boolean;
type DriverName = unsafe extern "system" fn(egl::EGLDisplay) -> *const c_char;

/// An initialised display. It is never terminated: EGL hands the same one to all who ask.
pub struct Display {
    pub egl: &'static Egl,
    pub raw: egl::Display,
}

impl Display {
    pub fn open(wanted: Option<&Gpu>) -> Result<Self, PathError> {
        static LIBRARY: OnceLock<Option<Egl>> = OnceLock::new();
        crate::path::mesa_cache::avoid_a_full_disk();
        // SAFETY: the system's EGL library is trusted, and is never unloaded.
        let egl = LIBRARY
            .get_or_init(|| unsafe { Egl::load_required() }.ok())
            .as_ref();
        let egl =
            egl.ok_or_else(|| PathError::Unavailable(format!("no EGL library: {INSTALL}")))?;

        let is_wanted = |&device: &Device| match wanted {
            Some(gpu) => describe(egl, device).is_same_as(gpu),
            None => has_extension(egl, device, "EGL_MESA_device_software"),
        };
        let initialise = |device| {
            // SAFETY: EGL listed this device.
            let raw = unsafe {
                egl.get_platform_display(PLATFORM_DEVICE_EXT, device, &[egl::ATTRIB_NONE])
            }
            .ok()?;
            egl.initialize(raw).ok().map(|_| Self { egl, raw })
        };
        devices(egl)
            .into_iter()
            .filter(is_wanted)
            .find_map(initialise)
            .ok_or_else(|| match wanted {
                Some(gpu) => gpu.unreachable("OpenGL", &remedy()),
                None => PathError::Unavailable(format!(
                    "no software OpenGL driver: {}",
                    variables::remedy(
                        variables::OPENGL,
                        "install libegl-mesa0 and libgl1-mesa-dri"
                    )
                )),
            })
    }

    /// Mesa's name for the driver, such as `radeonsi`.
    pub fn driver_name(&self) -> Option<String> {
        let extensions = self
            .egl
            .query_string(Some(self.raw), egl::EXTENSIONS)
            .ok()?;
        extensions
            .to_string_lossy()
            .split(' ')
            .find(|&name| name == "EGL_MESA_query_driver")?;
        // SAFETY: the type is the extension's, and the display is initialised and has it.
        unsafe {
            text(function::<DriverName>(self.egl, "eglGetDisplayDriverName")?(self.raw.as_ptr()))
        }
    }
}

/// What was current on this thread, which is put back when this is dropped.
pub struct Displaced {
    egl: &'static Egl,
    api: egl::Enum,
    display: egl::Display,
    surfaces: [Option<egl::Surface>; 2],
    context: Option<egl::Context>,
}

impl Displaced {
    pub fn note(ours: &Display) -> Self {
        let egl = ours.egl;
        Self {
            egl,
            api: egl.query_api(),
            display: egl.get_current_display().unwrap_or(ours.raw),
            surfaces: [egl::DRAW, egl::READ].map(|side| egl.get_current_surface(side)),
            context: egl.get_current_context(),
        }
    }
}

impl Drop for Displaced {
    fn drop(&mut self) {
        let [draw, read] = self.surfaces;
        // These were accepted before. If they no longer are, there is nothing to put back.
        let _ = self
            .egl
            .make_current(self.display, draw, read, self.context);
        let _ = self.egl.bind_api(self.api);
    }
}

/// Looks up an extension's function.
///
/// # Safety
/// `F` is the function's pointer type.
pub unsafe fn function<F: Copy>(egl: &Egl, name: &str) -> Option<F> {
    // SAFETY: both are function pointers, and the caller vouches for the signature.
    egl.get_proc_address(name)
        .map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// # Safety
/// `string` is null, or ends in a NUL.
unsafe fn text(string: *const c_char) -> Option<String> {
    if string.is_null() {
        return None;
    }
    // SAFETY: not null, so terminated by the caller's promise.
    let string = unsafe { CStr::from_ptr(string) };
    Some(string.to_string_lossy().into_owned())
}

fn devices(egl: &Egl) -> Vec<Device> {
    let (mut devices, mut count) = (vec![std::ptr::null_mut(); MAX_DEVICES], 0);
    // SAFETY: the type is the extension's, and the list has the room that it is said to have.
    unsafe {
        if let Some(query) = function::<QueryDevices>(egl, "eglQueryDevicesEXT") {
            query(MAX_DEVICES as egl::Int, devices.as_mut_ptr(), &mut count);
        }
    }
    devices.truncate(count.try_into().unwrap_or(0));
    devices
}

fn device_string(egl: &Egl, device: Device, name: egl::Int) -> Option<String> {
    // SAFETY: the type is the extension's, EGL listed the device, and an unknown name gives null.
    unsafe {
        text(function::<QueryString>(egl, "eglQueryDeviceStringEXT")?(
            device, name,
        ))
    }
}

fn has_extension(egl: &Egl, device: Device, name: &str) -> bool {
    device_string(egl, device, egl::EXTENSIONS)
        .is_some_and(|all| all.split(' ').any(|one| one == name))
}

/// All that EGL can tell of which GPU a device is.
fn describe(egl: &Egl, device: Device) -> Gpu {
    let uuid = || {
        let (mut uuid, mut size) = ([0; 16], 0);
        // SAFETY: the type is the extension's, which the device has, and `uuid` holds 16 bytes.
        let found = unsafe {
            let query = function::<QueryBinary>(egl, "eglQueryDeviceBinaryEXT")?;
            query(device, DEVICE_UUID_EXT, 16, uuid.as_mut_ptr(), &mut size)
        };
        (found == egl::TRUE).then_some(uuid)
    };
    let pci = || {
        let card = device_string(egl, device, DRM_DEVICE_FILE_EXT)?;
        let card = card.rsplit('/').next()?;
        let bus_device = std::fs::read_link(format!("/sys/class/drm/{card}/device")).ok()?;
        Some(bus_device.file_name()?.to_str()?.to_owned())
    };
    let node = device_string(egl, device, DRM_RENDER_NODE_FILE_EXT).map(Into::into);
    Gpu {
        pci: if node.is_none() { pci() } else { None },
        node,
        uuid: has_extension(egl, device, "EGL_EXT_device_persistent_id")
            .then(uuid)
            .flatten(),
        ..Gpu::named(String::new())
    }
}
