//! Finds `libamdhip64`, and loads the functions that the path calls (`hip_runtime_api.h`).

use std::ffi::{CStr, OsString, c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

use crate::path::PathError;

/// Names the library's file.
const VARIABLE: &str = "GPUDERBY_HIP";
const NAMES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];
/// Earlier ones load no code object of version 6.
const OLDEST_MAJOR: c_int = 6;

/// `hipError_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub struct Status(c_int);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const NOT_READY: Self = Self(600);
    const OUT_OF_MEMORY: Self = Self(2);
    const ILLEGAL_ADDRESS: Self = Self(700);
    const LAUNCH_FAILURE: Self = Self(719);
}

/// A pointer that only HIP follows: a stream, an event, a module, a function, a graph or device memory.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case, reason = "they have their names in C")]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
            hipGetErrorName: unsafe extern "C" fn(Status) -> *const c_char,
            _library: Library,
        }

        impl Api {
            fn of(library: Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is the header's, and the library stays loaded beside the pointers.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        hipGetErrorName: *library.get(b"hipGetErrorName")?,
                        _library: library,
                    })
                }
            }
        }
    };
}

functions! {
    hipRuntimeGetVersion(*mut c_int);
    hipDeviceGetByPCIBusId(*mut c_int, *const c_char);
    hipSetDevice(c_int);
    hipSetDeviceFlags(c_uint);
    hipDeviceSynchronize();
    hipMalloc(*mut Handle, usize);
    hipFree(Handle);
    hipHostMalloc(*mut Handle, usize, c_uint);
    hipHostFree(Handle);
    hipMemcpyAsync(Handle, Handle, usize, c_int, Handle);
    hipModuleLoadData(*mut Handle, *const c_void);
    hipModuleUnload(Handle);
    hipModuleGetFunction(*mut Handle, Handle, *const c_char);
    hipModuleLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    );
    hipExtModuleLaunchKernel(
        Handle, u32, u32, u32, u32, u32, u32, usize, Handle, *mut *mut c_void, *mut *mut c_void, Handle, Handle, u32
    );
    hipStreamCreateWithFlags(*mut Handle, c_uint);
    hipStreamDestroy(Handle);
    hipStreamQuery(Handle);
    hipStreamSynchronize(Handle);
    hipStreamBeginCapture(Handle, c_int);
    hipStreamEndCapture(Handle, *mut Handle);
    hipGraphDestroy(Handle);
    hipGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    hipGraphLaunch(Handle, Handle);
    hipGraphExecDestroy(Handle);
    hipEventCreateWithFlags(*mut Handle, c_uint);
    hipEventDestroy(Handle);
    hipEventRecord(Handle, Handle);
    hipEventQuery(Handle);
    hipEventSynchronize(Handle);
    hipEventElapsedTime(*mut f32, Handle, Handle);
}

fn named_file() -> Option<PathBuf> {
    std::env::var_os(VARIABLE)
        .filter(|it| !it.is_empty())
        .map(PathBuf::from)
}

/// What a process must load first to use HIP, as `LD_PRELOAD` takes it. A HIP that brings its own C++
/// library, as conda's does, needs a newer one than the system's, which this program would load at its start.
pub fn preload() -> Option<OsString> {
    let own = named_file()?
        .parent()?
        .join("libstdc++.so.6")
        .canonicalize()
        .ok()?;
    let mut list = own.into_os_string();
    list.extend([
        " ".into(),
        std::env::var_os("LD_PRELOAD").unwrap_or_default(),
    ]);
    Some(list)
}

fn load() -> Result<(Api, String), String> {
    // SAFETY: this is ROCm's library or the one that the user has named, and loading it runs their code.
    let open = |file: &Path| unsafe { Library::new(file) };
    let library = match named_file() {
        Some(file) => {
            open(&file).map_err(|error| format!("{VARIABLE} names no usable library: {error}"))?
        }
        None => {
            let rocm = std::env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
            let folders = [PathBuf::new(), rocm.join("lib")];
            let mut files = folders
                .iter()
                .flat_map(|folder| NAMES.map(|name| folder.join(name)));
            files.find_map(|file| open(&file).ok()).ok_or(format!(
                "there is no ROCm: install its HIP runtime, or set {VARIABLE} to a libamdhip64.so"
            ))?
        }
    };
    let api = Api::of(library)
        .map_err(|error| format!("this is no HIP {OLDEST_MAJOR} or later: {error}"))?;
    let mut version = 0;
    // SAFETY: it writes one integer.
    let status = unsafe { (api.hipRuntimeGetVersion)(&raw mut version) };
    let (major, minor, patch) = (
        version / 10_000_000,
        version / 100_000 % 100,
        version % 100_000,
    );
    match status {
        Status::SUCCESS if major >= OLDEST_MAJOR => {
            Ok((api, format!("HIP {major}.{minor}.{patch}")))
        }
        Status::SUCCESS => Err(format!(
            "HIP {major}.{minor} is too old; {OLDEST_MAJOR}.0 or later is needed"
        )),
        _ => Err(format!(
            "HIP does not start ({}): it may not support this GPU",
            api.name_of(status)
        )),
    }
}

impl Api {
    /// With its name and version. It is never unloaded, since its threads never end.
    pub fn get() -> Result<(&'static Self, &'static str), PathError> {
        static LOADED: OnceLock<Result<(Api, String), String>> = OnceLock::new();
        match LOADED.get_or_init(load) {
            Ok((api, version)) => Ok((api, version)),
            Err(why) => Err(PathError::Unavailable(why.clone())),
        }
    }

    pub fn name_of(&self, status: Status) -> String {
        // SAFETY: it gives a static C string for any value.
        let name = unsafe { CStr::from_ptr((self.hipGetErrorName)(status)) };
        name.to_string_lossy().into_owned()
    }

    #[cold]
    pub fn error(&self, function: &str, status: Status) -> PathError {
        let message = format!("{function} failed: {}", self.name_of(status));
        match status {
            Status::OUT_OF_MEMORY => PathError::Unavailable(message),
            Status::ILLEGAL_ADDRESS | Status::LAUNCH_FAILURE => PathError::Lost(message),
            _ => PathError::Failed(message),
        }
    }
}
