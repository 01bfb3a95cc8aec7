//! A Vulkan layer that records a program's compute work, and the reader of what it records.
//!
//! The layer runs one submission at a time, and copies the bytes that it may touch before and after.
//! It keeps only the pages that it has not seen, so weights are written once. When the program's work
//! [repeats](repetition), it keeps a few repetitions and then only counts submissions.
//!
//! It changes when work runs, and nothing of what the work computes. Work that cannot end until the
//! submitting thread goes on, such as a shader that polls the host's memory, never ends under it.

#[allow(unsafe_code)]
mod layer;
mod recorder;
pub mod recording;
pub mod repetition;
mod shader;

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The name to list in `VK_INSTANCE_LAYERS`.
pub const LAYER_NAME: &str = "VK_LAYER_GPUDERBY_capture";
/// Names a folder, in which each Vulkan device gets a folder for its recording.
pub const FOLDER_VARIABLE: &str = "GPUDERBY_CAPTURE";
/// The file in that folder that holds the [`Settings`], as JSON.
pub const SETTINGS_FILE: &str = "settings.json";

/// What to record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// These submissions, in place of the repeating ones.
    pub submits: Option<Range<usize>>,
    /// By default, 4 GiB more than the program has allocated.
    pub max_bytes: Option<u64>,
}

/// The file by which Vulkan's loader finds the layer, if this crate's shared library is at `library`.
pub fn manifest(library: &Path) -> String {
    let manifest = serde_json::json!({
        "file_format_version": "1.1.2",
        "layer": {
            "name": LAYER_NAME,
            "type": "GLOBAL",
            "library_path": library.to_string_lossy(),
            "api_version": "1.4.0",
            "implementation_version": "1",
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "functions": { "vkNegotiateLoaderLayerInterfaceVersion": "gpuderby_capture_negotiate" },
        },
    });
    manifest.to_string()
}
