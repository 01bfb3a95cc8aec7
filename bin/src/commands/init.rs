//! `gpuderby init`.

use std::path::{Path, PathBuf};

use gpuderby::Job;
use gpuderby::job::{Overrides, starter};
use gpuderby::kernel::source::Options;

use crate::console;
use crate::failure::Failure;
use crate::output::{Destination, is_same_file};

#[derive(clap::Args)]
pub struct Arguments {
    /// A compute shader, as GLSL or SPIR-V, or an AMDGPU code object
    source: PathBuf,
    /// The job file to write [default: the shader's name with .toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A macro that the shader needs
    #[arg(short = 'D', long = "define", value_name = "NAME[=VALUE]", value_parser = super::compile::define)]
    defines: Vec<(String, String)>,
    /// Which of the file's kernels to run, if it has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let shader = &arguments.source;
    let job = (arguments.output.clone()).unwrap_or_else(|| shader.with_extension("toml"));
    if !Job::is_named_by(&job) {
        return Err(Failure::usage("the name of a job file ends in .toml"));
    }
    let options = Options {
        defines: arguments.defines.clone(),
        entry: arguments.entry.clone(),
    };
    let text = starter(shader, &as_seen_from(&job, shader)?, &options).map_err(Failure::usage)?;

    let shown = job.display();
    Destination::fresh(&job)?.write(|file| file.write_all(text.as_bytes()))?;
    match Job::load(&job, &Overrides::default()) {
        Ok(_) => console::print(format_args!(
            "Wrote {shown}. Check its sizes and parameters, then: gpuderby probe {shown}\n"
        )),
        Err(error) => console::print(format_args!(
            "Wrote {shown}, which does not run yet: {error}\n"
        )),
    }
}

/// The shader's path as the job must give it.
fn as_seen_from(job: &Path, shader: &Path) -> Result<String, Failure> {
    let name = Path::new(shader.file_name().unwrap_or_default());
    let folder = job.parent().unwrap_or(Path::new(""));
    let whole = std::path::absolute(shader).unwrap_or_else(|_| shader.into());
    let mut near = [name, shader].into_iter();
    let path = near.find(|path| is_same_file(&folder.join(path), shader));
    let text = path.unwrap_or(&whole).to_str().map(str::to_owned);
    text.ok_or_else(|| Failure::usage("a job file can only name a shader whose path is UTF-8"))
}
