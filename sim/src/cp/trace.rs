//! Shows what was dispatched: to another process in files, or to a listener in this one.

use std::fmt::Write as _;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use super::DispatchState;
use crate::shader::{self, Dispatch, Memory, Portrait};
use crate::violation::report;

static TRACE: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_SIM_TRACE").map(PathBuf::from));
static COUNTS: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_SIM_COUNTS").map(PathBuf::from));
static JOBS: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_SIM_JOBS").map(PathBuf::from));
static DUMP: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_SIM_DUMP").map(PathBuf::from));

pub(crate) static LISTENER: OnceLock<fn(Portrait, shader::Counters)> = OnceLock::new();

/// Appends a line of `NAME=VALUE` words to the file that `GPUDERBY_SIM_TRACE` names.
pub(super) fn dispatch(state: &DispatchState) {
    let Some(path) = &*TRACE else { return };
    let [x, y, z] = state.groups;
    let mut line = format!(
        "ring={} groups={x},{y},{z} COMPUTE_DISPATCH_INITIATOR={:#x}",
        state.ring, state.initiator
    );
    for (name, value) in state.registers() {
        write!(line, " {name}={value:#x}").expect("a String takes any text");
    }
    append(path, line);
}

/// The kernel of a dispatch that is about to run, if anybody listens.
pub(super) fn portrait(dispatch: &Dispatch, memory: &mut dyn Memory) -> Option<Portrait> {
    LISTENER
        .get()
        .and_then(|_| Portrait::of(dispatch, memory).ok())
}

/// Tells what a dispatch did to the listener, and to the file that `GPUDERBY_SIM_COUNTS` names.
pub(super) fn counts(portrait: Option<Portrait>, counters: shader::Counters) {
    if let Some((listener, portrait)) = LISTENER.get().zip(portrait) {
        listener(portrait, counters);
    }
    let Some(path) = &*COUNTS else { return };
    let words = counters
        .named()
        .map(|(name, count)| format!("{name}={count}"));
    append(path, Vec::from_iter(words).join(" "));
}

/// Appends the number of a job's dispatches to the file that `GPUDERBY_SIM_JOBS` names.
pub(super) fn job(dispatches: u64) {
    if let Some(path) = &*JOBS {
        append(path, dispatches.to_string());
    }
}

fn append(path: &Path, mut line: String) {
    line.push('\n');
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        report(format_args!("cannot write {}: {error}", path.display()));
    }
}

/// Saves the machine code of `dispatch` in the folder that `GPUDERBY_SIM_DUMP` names.
pub(super) fn code(dispatch: &Dispatch, memory: &mut dyn Memory) {
    let Some(folder) = &*DUMP else { return };
    // Code that cannot be fetched is reported when it is run.
    let Ok(code) = shader::code(dispatch, memory) else {
        return;
    };
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&code);
    let (processor, lanes) = (dispatch.generation.processor(), dispatch.wave_size.lanes());
    let path = folder.join(format!("{processor}-w{lanes}-{hash:016x}.bin"));
    if let Err(error) = std::fs::write(&path, code) {
        report(format_args!("cannot write {}: {error}", path.display()));
    }
}
