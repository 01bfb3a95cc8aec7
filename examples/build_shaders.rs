//! Compiles the built-in kernels into the folder given. Run it through `scripts/build-shaders`.

use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use gpuderby::kernel::builtin::PREBUILT;
use gpuderby::kernel::{amdgpu, prebuilt};
use rayon::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: build_shaders FOLDER")?);
    let mut index = String::from("// Written by scripts/build-shaders.\n&[\n");
    let mut inputs = String::new();
    let mut objects = Vec::new();
    for builtin in PREBUILT {
        let ir = prebuilt::ir(&builtin.kernel()?)?;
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
    fs::write(folder.join("index.rs"), index + "]\n")?;
    fs::write(folder.join("inputs.txt"), inputs)?;
    println!("{} code objects in {}", objects.len(), folder.display());
    Ok(())
}
