//! Compiles the built-in kernels into the folder given. Run it through `scripts/build-shaders`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use gpuderby::kernel::builtin::PREBUILT;
use gpuderby::kernel::{Kernel, amdgpu, prebuilt};
use rayon::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: build_shaders FOLDER")?);
    let mut index = String::from("// Written by scripts/build-shaders.\n&[\n");
    let mut inputs = String::new();
    let mut objects = Vec::new();
    let mut modules = BTreeMap::new();
    for builtin in PREBUILT {
        let (name, source) = builtin.source();
        let kernel = Kernel::from_glsl(name, source, builtin.constants())?;
        modules.insert(folder.join(format!("{name}.spv")), kernel.spirv().to_vec());
        let ir = prebuilt::ir(&kernel)?;
        let compiled: Vec<_> = amdgpu::TARGETS
            .par_iter()
            .map(|target| (target, amdgpu::compile(&ir, target)))
            .collect();
        for (target, object) in compiled {
            let file = format!("{builtin}.{target}.hsaco");
            writeln!(
                index,
                r#"    Prebuilt {{ kernel: "{builtin}", target: "{target}", object: include_bytes!("{file}") }},"#
            )?;
            writeln!(inputs, "{} {file}", amdgpu::fingerprint(&ir, target))?;
            objects.push((folder.join(file), object?));
        }
    }

    // The library embeds the folder, so it is touched only once everything has compiled.
    for entry in fs::read_dir(&folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "hsaco")
        {
            fs::remove_file(path)?;
        }
    }
    for (path, object) in &objects {
        fs::write(path, object)?;
    }
    for (path, words) in modules {
        fs::write(path, bytemuck::cast_slice(&words))?;
    }
    fs::write(folder.join("index.rs"), index + "]\n")?;
    fs::write(folder.join("inputs.txt"), inputs)?;
    println!("{} code objects in {}", objects.len(), folder.display());
    Ok(())
}
