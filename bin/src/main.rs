//! The `gpuderby` program.

mod carried;
mod child;
mod commands;
mod console;
mod device;
mod failure;
mod options;
mod output;
mod spy;
mod steering;
mod sweep;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use failure::Failure;
use options::Traced;

/// Races one compute kernel through every way of reaching a GPU: raw PM4, Vulkan, OpenGL and the CPU
#[derive(Parser)]
#[command(name = "gpuderby", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Race all paths on WORK: check, time, rank and remember. With no WORK, a short standard suite
    Probe(Traced<commands::probe::Arguments>),
    /// Compute WORK once on the best path, probing first if needed, and write the output
    Run(Traced<commands::run::Arguments>),
    /// Advise on work-groups and tiles for WORK, or with --budget search for the best
    Tune(Traced<commands::tune::Arguments>),
    /// Measure what it costs the host to submit on each path: some work, or next to none
    Overhead(commands::overhead::Arguments),
    /// Say why each path wins or loses at WORK, and what to try next
    Explain(Traced<commands::explain::Arguments>),
    /// Record a Vulkan program's compute work as a job
    Capture(commands::capture::Arguments),
    /// Find races in a job or in any GPU program, by running it on the simulator
    Check(commands::check::Arguments),
    /// List, export, import and compare the stored results
    #[command(subcommand)]
    Results(commands::results::Command),
    /// Write the stored results as one HTML page
    Report(commands::report::Arguments),
    /// List the GPUs here, and the paths that reach them
    Devices(commands::devices::Arguments),
    /// Try the direct or the kfd path on an AMD GPU, step by step. Passing opens the path on that GPU
    Doctor(commands::doctor::Arguments),
    /// Write a first job file for a kernel of your own
    Init(commands::init::Arguments),
    /// Compile a shader to an AMDGPU code object, and show its registers and occupancy
    Compile(commands::compile::Arguments),
    /// Show PM4 packets with the names of their registers and fields
    Decode(commands::decode::Arguments),
    /// Run the selector or the tuner on recorded timings
    Replay(commands::replay::Arguments),
    /// Print a script that completes commands and options in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Manual {
        /// Where they go, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
    /// Serve one path to a parent process
    #[command(hide = true)]
    Worker,
}

fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches();
    match parsed.and_then(|words| Ok((Cli::from_arg_matches(&words)?, words))) {
        Ok((cli, words)) => output::protect_stores(given_store(&words))
            .and_then(|()| execute(cli.command))
            .map_or_else(|failure| failure.report(), |()| ExitCode::SUCCESS),
        // It quotes what the user typed.
        Err(mistake) if mistake.use_stderr() => {
            console::relay(mistake.render().to_string().trim_end());
            ExitCode::from(2)
        }
        Err(help) => help.exit(),
    }
}

/// The `--store` of whichever command this is.
fn given_store(words: &ArgMatches) -> Option<&Path> {
    match words.subcommand() {
        Some((_, inner)) => given_store(inner),
        None => Some(words.try_get_one::<PathBuf>("store").ok()??),
    }
}

fn execute(command: Command) -> Result<(), Failure> {
    match command {
        Command::Probe(traced) => traced.execute(commands::probe::execute),
        Command::Run(traced) => traced.execute(commands::run::execute),
        Command::Tune(traced) => traced.execute(commands::tune::execute),
        Command::Overhead(arguments) => commands::overhead::execute(&arguments),
        Command::Explain(traced) => traced.execute(commands::explain::execute),
        Command::Capture(arguments) => commands::capture::execute(&arguments),
        Command::Check(arguments) => commands::check::execute(&arguments),
        Command::Results(command) => commands::results::execute(&command),
        Command::Report(arguments) => commands::report::execute(&arguments),
        Command::Devices(arguments) => commands::devices::execute(&arguments),
        Command::Doctor(arguments) => commands::doctor::execute(&arguments),
        Command::Init(arguments) => commands::init::execute(&arguments),
        Command::Compile(arguments) => commands::compile::execute(&arguments),
        Command::Decode(arguments) => commands::decode::execute(&arguments),
        Command::Replay(arguments) => commands::replay::execute(&arguments),
        Command::Completions { shell } => commands::about::completions(shell, Cli::command()),
        Command::Manual { folder } => commands::about::manual(&folder, Cli::command()),
        Command::Worker => device::serve(),
    }
}
