//! Compiles the built-in kernels into the folder given. Run it through `scripts/build-shaders`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use gpuderby::kernel::{Digest, Kernel, Shader, amdgpu, glsl, prebuilt};
use rayon::prelude::*;

type Failure = Box<dyn Error + Send + Sync>;

struct File {
    digest: Digest,
    target: &'static str,
    inputs: String,
    bytes: Vec<u8>,
}

/// A shader's module and code objects, by name. Only those whose inputs have changed are compiled.
fn build(shader: &Shader) -> Result<Vec<(String, File)>, Failure> {
    let spirv = glsl::compile(shader.module(), &shader.text())?;
    let kernel = Kernel::from_spirv(spirv, shader.constants().clone())?;
    let kernel = kernel.with_subgroup_size(shader.subgroup_size());
    let (module, digest) = shader.digests();
    let spirv = File {
        digest: module,
        target: prebuilt::SPIRV,
        inputs: String::new(),
        bytes: bytemuck::cast_slice(kernel.spirv()).to_vec(),
    };
    let mut files = vec![(format!("{}.spv", shader.module()), spirv)];
    for (target, ir) in prebuilt::ir(&kernel)? {
        let inputs = amdgpu::fingerprint(&ir, target).to_string();
        let bytes = match prebuilt::FILES.iter().find(|file| file.inputs == inputs) {
            Some(unchanged) => unchanged.bytes.to_vec(),
            None => amdgpu::compile(&ir, target)?,
        };
        let object = File {
            digest,
            target,
            inputs,
            bytes,
        };
        files.push((format!("{shader}.{target}.hsaco"), object));
    }
    Ok(files)
}

fn main() -> Result<(), Failure> {
    let folder = PathBuf::from(env::args_os().nth(1).ok_or("usage: build_shaders FOLDER")?);
    let built = gpuderby::prebuilt_shaders()
        .into_par_iter()
        .map(|it| build(&it));
    let built: Vec<_> = built.collect::<Result<_, _>>()?;
    let files: BTreeMap<_, _> = built.into_iter().flatten().collect();

    // The library embeds the folder, so it is touched only once everything has compiled.
    let write = |name: &str, bytes: &[u8]| match fs::read(folder.join(name)) {
        Ok(old) if old == bytes => Ok(()),
        _ => fs::write(folder.join(name), bytes),
    };
    let mut index = String::from("// Written by scripts/build-shaders.\n&[\n");
    for (name, file) in &files {
        write(name, &file.bytes)?;
        writeln!(
            index,
            r#"    File {{ name: "{name}", digest: {:#018x}, target: "{}", inputs: "{}", bytes: include_bytes!("{name}") }},"#,
            file.digest, file.target, file.inputs
        )?;
    }
    write("index.rs", (index + "]\n").as_bytes())?;
    for entry in fs::read_dir(&folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name != "index.rs" && !files.contains_key(&name) {
            fs::remove_file(folder.join(name))?;
        }
    }
    println!("{} files in {}", files.len(), folder.display());
    Ok(())
}
