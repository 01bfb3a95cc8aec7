//! The kernel cache from one process to the next.

use std::fs;
use std::path::Path as Folder;

use gpuderby::kernel::cache::{Cache, Counters};
use gpuderby::kernel::{Constants, Kernel, Shader};
use gpuderby::path::opengl::{OpenGl, ShaderForm};
use gpuderby::path::vulkan::Vulkan;
use gpuderby::path::{Path, code};

use crate::support::{self, child, dispatch, role, simulated_gpus};

const TEST: &str = "caching::what_one_process_compiled_serves_the_next_unless_it_is_damaged";
const SOURCE: &str = "#version 450
    layout(constant_id = 0) const uint VALUE = 0;
    layout(binding = 0) buffer Out { uint result; };
    void main() { result = VALUE; }";

/// Runs two kernels that differ only in a constant, each of them twice.
fn run_kernels(path: &mut impl Path) {
    for value in [5, 6, 5, 6] {
        let kernel = Kernel::from_glsl("value", SOURCE, Constants::from([(0, value)])).unwrap();
        let mut buffers = [vec![0]];
        dispatch(path, &kernel, [1; 3], &[], &mut buffers);
        assert_eq!(buffers[0], [value]);
    }
}

fn play() {
    let gpu = &simulated_gpus()[3];
    let ours = Shader::new("value", SOURCE).specialized([7]);
    assert!(code::has_code(&ours, "gfx1030"), "no code object");
    run_kernels(&mut support::direct(gpu));
    run_kernels(&mut Vulkan::open(Some(gpu), Default::default()).unwrap());
    run_kernels(&mut OpenGl::open(None, ShaderForm::Spirv).unwrap());
    let counters = serde_json::to_string(&Cache::shared().counters());
    println!("\ncounters {}", counters.unwrap());
}

fn process(folder: &Folder, has_clang: bool) -> Result<Counters, String> {
    let mut command = child(TEST, "user");
    command.env("GPUDERBY_CACHE", folder);
    if !has_clang {
        command.env("GPUDERBY_CLANG", folder.join("no-clang"));
    }
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let counters = stdout
        .lines()
        .find_map(|line| line.strip_prefix("counters "));
    (counters.map(|json| serde_json::from_str(json).unwrap()))
        .ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[test]
fn what_one_process_compiled_serves_the_next_unless_it_is_damaged() {
    if role().is_some() {
        return play();
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // Two SPIR-V modules and three code objects. For each constant: a pipeline, GLSL, and SPIR-V from that.
    let products = 2 + 3 + 2 * 3;
    let cold = process(folder, true).unwrap();
    assert_eq!((cold.misses, cold.disk_hits), (products, 0));
    let warm = process(folder, false).unwrap();
    assert_eq!((warm.misses, warm.disk_hits), (0, products));

    let damage_all = || {
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            *bytes.last_mut().unwrap() ^= 1;
            fs::write(path, bytes).unwrap();
        }
    };
    damage_all();
    let mended = process(folder, true).unwrap();
    assert_eq!((mended.misses, mended.damaged), (products, products));
    damage_all();
    assert!(
        process(folder, false)
            .unwrap_err()
            .contains("no code object")
    );
}
