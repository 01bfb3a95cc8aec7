//! Putting a program on the simulator, and keeping it away from other drivers. The simulator hides the
//! real render nodes, but software drivers need none, and NVIDIA's has nodes of its own.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuderby::exec::SIMULATION_VARIABLE;

use crate::carried::Library;
use crate::failure::Failure;

const MESAS_EGL: &str = "/usr/share/glvnd/egl_vendor.d/50_mesa.json";
const OPENCL_VENDORS: &str = "/etc/OpenCL/vendors";

/// Files that the program needs go into `scratch`. Keep that and the library until it has ended.
pub fn to_simulator(command: &mut Command, host: &str, scratch: &Path) -> Result<Library, Failure> {
    let library = Library::simulator()?;
    let mut preloads = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    preloads.extend([" ".as_ref(), library.path().as_os_str()]);
    command
        .env("LD_PRELOAD", preloads)
        .env(SIMULATION_VARIABLE, host);
    to_mesas_radeon_drivers(command, scratch)
        .map_err(|error| Failure::incomplete(format!("cannot choose the drivers: {error}")))?;
    Ok(library)
}

/// The user's own choice of a Mesa, by `VK_DRIVER_FILES` and the like, still counts.
fn to_mesas_radeon_drivers(command: &mut Command, scratch: &Path) -> io::Result<()> {
    for variable in [
        "LIBGL_ALWAYS_SOFTWARE",
        "GALLIUM_DRIVER",
        "MESA_LOADER_DRIVER_OVERRIDE",
        "DRI_PRIME",
        // A display server would hand the program a real GPU.
        "DISPLAY",
        "WAYLAND_SOCKET",
    ] {
        command.env_remove(variable);
    }
    command.envs([
        // Unset, it would mean the first server.
        ("WAYLAND_DISPLAY", "gpuderby-none"),
        ("EGL_PLATFORM", "surfaceless"),
        ("VK_LOADER_DRIVERS_SELECT", "*radeon*"),
        ("RUSTICL_ENABLE", "radeonsi"),
    ]);
    let egl_choices = [
        "__EGL_VENDOR_LIBRARY_FILENAMES",
        "__EGL_VENDOR_LIBRARY_DIRS",
    ];
    if egl_choices.iter().all(|it| std::env::var_os(it).is_none()) && Path::new(MESAS_EGL).exists()
    {
        command.env(egl_choices[0], MESAS_EGL);
    }

    let vendors = std::env::var_os("OCL_ICD_VENDORS").map_or(OPENCL_VENDORS.into(), PathBuf::from);
    // It can also name one driver, which leaves nothing to choose.
    if let Ok(entries) = fs::read_dir(vendors) {
        let chosen = scratch.join("opencl");
        fs::create_dir(&chosen)?;
        for entry in entries.flatten() {
            let driver = fs::read_to_string(entry.path()).unwrap_or_default();
            if ["MesaOpenCL", "Rusticl"]
                .iter()
                .any(|it| driver.contains(it))
            {
                fs::write(chosen.join(entry.file_name()), driver)?;
            }
        }
        // Khronos's loader needs the closing slash.
        command.env("OCL_ICD_VENDORS", chosen.join(""));
    }
    Ok(())
}
