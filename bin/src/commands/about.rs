//! `gpuderby completions` and `gpuderby manual`: the command line, described for shells and for `man`.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;

use crate::console;
use crate::failure::Failure;
use crate::output::Destination;

pub fn completions(shell: Shell, mut program: Command) -> Result<(), Failure> {
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program, name, &mut script);
    console::print(String::from_utf8_lossy(&script))
}

pub fn manual(folder: &Path, program: Command) -> Result<(), Failure> {
    std::fs::create_dir_all(folder)
        .map_err(|error| Failure::work(format!("cannot write in {}: {error}", folder.display())))?;
    let mut program = program.disable_help_subcommand(true);
    program.build();
    write_pages(folder, &program)
}

fn write_pages(folder: &Path, command: &Command) -> Result<(), Failure> {
    let page = clap_mangen::Man::new(command.clone());
    Destination::new(&folder.join(page.get_filename()))?.write(|file| page.render(file))?;
    let mut listed = command.get_subcommands().filter(|it| !it.is_hide_set());
    listed.try_for_each(|inner| write_pages(folder, inner))
}
