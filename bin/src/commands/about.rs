//! `gpuderby completions` and `gpuderby manual`: the command line, described for shells and for `man`.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;

use crate::console;
use crate::failure::Failure;

pub fn completions(shell: Shell, mut program: Command) -> Result<(), Failure> {
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program, name, &mut script);
    console::print(String::from_utf8_lossy(&script))
}

pub fn manual(folder: &Path, program: Command) -> Result<(), Failure> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(program, folder))
        .map_err(|error| Failure::work(format!("cannot write in {}: {error}", folder.display())))
}
