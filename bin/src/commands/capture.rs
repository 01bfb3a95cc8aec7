//! `gpuderby capture`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuderby::job::capture::{self, JOB_FILE, Origin};
use gpuderby::job::{Job, Overrides};
use gpuderby_capture::{FOLDER_VARIABLE, LAYER_NAME, SETTINGS_FILE, Settings};
use tempfile::TempDir;

use crate::carried::Library;
use crate::failure::Failure;
use crate::{child, console, device, steering};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for the job, its shaders and the program's data. It must be new or empty
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// The device to offer the program: one from `devices`, software, or sim:CHIP [default: the program's choice]
    #[arg(long)]
    device: Option<String>,
    /// The submissions to keep: from A, counting from 0, up to but not including B. Either may be left out
    /// [default: one steady repetition]
    #[arg(long, value_name = "A..B", value_parser = submissions)]
    submits: Option<Range<usize>>,
    /// Stop recording at this many GiB [default: 4 more than the program allocates]
    #[arg(long, value_name = "GIB", value_parser = gibibytes)]
    max_gib: Option<u64>,
    /// A program that computes through Vulkan, and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    program: Vec<OsString>,
}

fn submissions(text: &str) -> Result<Range<usize>, &'static str> {
    let number = |text: &str, missing| match text.trim() {
        "" => Some(missing),
        text => text.parse().ok(),
    };
    let range =
        (text.split_once("..")).and_then(|(a, b)| Some(number(a, 0)?..number(b, usize::MAX)?));
    (range.filter(|it| !it.is_empty()))
        .ok_or("give two numbers with the smaller first, as in 20..30")
}

fn gibibytes(text: &str) -> Result<u64, &'static str> {
    let bytes = text
        .trim()
        .parse()
        .map(|it: f64| (it * f64::from(1 << 30)) as u64);
    (bytes.ok().filter(|&bytes| bytes > 0)).ok_or("give a number above 0")
}

pub fn execute(arguments: &Arguments) -> Result<(), Failure> {
    let folder = &arguments.output;
    let refusal = |why: &dyn std::fmt::Display| {
        Failure::usage(format!("cannot capture into {}: {why}", folder.display()))
    };
    let is_ours = match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            match fs::read_dir(folder).map(Iterator::count) {
                Ok(0) => false,
                Ok(_) => return Err(refusal(&"it is not empty")),
                Err(error) => return Err(refusal(&error)),
            }
        }
        other => other.map(|()| true).map_err(|error| refusal(&error))?,
    };
    // On the same disk, as a temporary folder may be in memory. The program may change its directory.
    let recordings =
        std::path::absolute(folder).and_then(|it| TempDir::with_prefix_in("recording-", it));
    let outcome =
        (recordings.map_err(|error| refusal(&error))).and_then(|it| record(arguments, it));
    if is_ours {
        // This fails if it holds anything.
        let _ = fs::remove_dir(folder);
    }
    outcome
}

fn record(arguments: &Arguments, recordings: TempDir) -> Result<(), Failure> {
    let words = &arguments.program;
    let unready =
        |error: io::Error| Failure::work(format!("cannot prepare the recording: {error}"));
    let scratch = std::path::absolute(env::temp_dir())
        .and_then(|it| TempDir::with_prefix_in("gpuderby-capture-", it));
    let (scratch, layer) = (scratch.map_err(unready)?, Library::capture_layer()?);
    let settings = Settings {
        submits: arguments.submits.clone(),
        max_bytes: arguments.max_gib,
    };
    let json = serde_json::to_vec(&settings).map_err(Failure::work)?;
    fs::write(recordings.path().join(SETTINGS_FILE), json).map_err(unready)?;

    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env(FOLDER_VARIABLE, recordings.path());
    // Only then do llama.cpp and its kin tell Vulkan the names of their kernels.
    command.env("GGML_VK_DEBUG_MARKERS", "1");
    enable(&mut command, &layer, scratch.path()).map_err(unready)?;
    let _simulator = match &arguments.device {
        Some(name) => offer(&mut command, name, scratch.path())?,
        None => None,
    };
    let complaint = child::run(&mut command)?.complaint();

    // Its arguments may hold secrets, so the job has only its name.
    let program = Path::new(&words[0])
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let origin = Origin {
        program: &program,
        has_finished: complaint.is_none(),
        submits: settings.submits,
    };
    let complaint = complaint.map(|how| format!("{program} {how}"));
    let captured = capture::write(recordings.path(), &origin, &arguments.output);
    drop(recordings);
    let captured = captured.map_err(|why| {
        complaint.iter().for_each(console::note);
        Failure::work(format!("no job was written: {why}"))
    })?;

    let job = arguments.output.join(JOB_FILE);
    let mut gaps = captured.omissions;
    gaps.extend(
        Job::load(&job, &Overrides::default())
            .err()
            .map(|why| why.to_string()),
    );
    gaps.extend(complaint);
    captured.notes.iter().chain(&gaps).for_each(console::note);
    console::note(format_args!(
        "wrote {}. Its folder holds {} of the program's own data: mind that before you share it",
        job.display(),
        indicatif::HumanBytes(captured.bytes),
    ));
    match gaps.is_empty() {
        true => Ok(()),
        false => Err(Failure::incomplete(
            "the capture is incomplete, as said above",
        )),
    }
}

/// Has Vulkan's loader put our layer above any that the user has enabled.
fn enable(command: &mut Command, layer: &Library, scratch: &Path) -> io::Result<()> {
    let manifests = scratch.join("vulkan/explicit_layer.d");
    fs::create_dir_all(&manifests)?;
    fs::write(
        manifests.join("gpuderby.json"),
        gpuderby_capture::manifest(layer.path()),
    )?;
    let given = |variable| env::var_os(variable).filter(|list| !list.is_empty());
    let mut prepend = |variable, first: &OsStr, rest: Option<OsString>| {
        let rest = rest.iter().flat_map(env::split_paths);
        let list = env::join_paths([first.into()].into_iter().chain(rest));
        list.map(|list| _ = command.env(variable, list))
            .map_err(io::Error::other)
    };
    prepend(
        "VK_INSTANCE_LAYERS",
        LAYER_NAME.as_ref(),
        given("VK_INSTANCE_LAYERS"),
    )?;
    // The first replaces the usual places. `VK_ADD_LAYER_PATH` is newer than some loaders.
    match given("VK_LAYER_PATH") {
        Some(paths) => prepend("VK_LAYER_PATH", manifests.as_ref(), Some(paths)),
        None => {
            let usual = given("XDG_DATA_DIRS").unwrap_or("/usr/local/share:/usr/share".into());
            prepend("XDG_DATA_DIRS", scratch.as_ref(), Some(usual))
        }
    }
}

/// Steers the program to a device. The simulator, if it is one, must be kept while the program runs.
fn offer(command: &mut Command, name: &str, scratch: &Path) -> Result<Option<Library>, Failure> {
    let device = device::one(name)?;
    if device.computes_nothing() {
        return Err(Failure::usage(
            "a null device computes no results to capture",
        ));
    }
    match (&device.simulation, &device.gpu) {
        (Some(host), _) => return steering::to_simulator(command, host, scratch).map(Some),
        (None, None) => command.env("VK_LOADER_DRIVERS_SELECT", "*lvp*"),
        // Mesa's layer for choosing a device serves every vendor's driver.
        (None, Some(gpu)) => {
            let address = (gpu.pci.as_ref()).ok_or_else(|| {
                Failure::usage(format!(
                    "{} has no PCI address: choose it with the program's own options",
                    gpu.name
                ))
            })?;
            (command.env_remove("MESA_VK_DEVICE_SELECT"))
                .env(
                    "DRI_PRIME",
                    format!("pci-{}", address.replace([':', '.'], "_")),
                )
                .env("MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE", "1")
        }
    };
    Ok(None)
}
