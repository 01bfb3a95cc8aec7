//! Files that show another process what was dispatched.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::DispatchState;
use crate::violation::report;

static TRACE: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("GPUDERBY_SIM_TRACE").map(PathBuf::from));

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
    line.push('\n');
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
        report(format_args!("cannot write {}: {error}", path.display()));
    }
}
