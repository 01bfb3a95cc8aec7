//! A user's own kernels, from job files.

mod agreement;
mod arenas;
mod checks;
pub mod code_objects;
mod constants;
mod examples;
mod files;
mod hazards;
mod init;
mod kernels;
mod views;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::User;

const QUICK: &str = "--warmup 0 --samples 2";
const ON_VULKAN: &str = "--device software --path vulkan --warmup 0 --samples 2";
const ON_DIRECT: &str = "--device sim:gfx1100 --path direct --warmup 0 --samples 2";

/// A user who has the examples, and these files too.
pub fn user(files: &[(&str, &str)]) -> User {
    let user = User::new();
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/jobs");
    for example in examples.read_dir().unwrap().map(Result::unwrap) {
        fs::copy(example.path(), user.file(example.file_name())).unwrap();
    }
    for (name, text) in files {
        fs::write(user.file(name), text).unwrap();
    }
    user
}

/// A shader of 64 invocations, numbered `i`, with the buffer `y`.
fn shader(declarations: &str, body: &str) -> String {
    format!(
        "#version 450\nlayout(local_size_x = 64) in;
        layout(binding = 0) buffer Y {{ uint y[]; }}; {declarations}
        void main() {{ uint i = gl_GlobalInvocationID.x;\n{body} }}"
    )
}

/// A job of 64 invocations over `y`.
fn job(top: &str, buffer: &str) -> String {
    format!("threads = [64]\n{top}\n[[buffer]]\nname = \"y\"\nshape = [64]\n{buffer}")
}

/// A field of each path, joined by spaces.
pub fn column(probe: &Value, field: &str) -> String {
    let rows = probe["paths"].as_array().unwrap().iter();
    Vec::from_iter(rows.map(|row| row[field].as_str().unwrap_or("-"))).join(" ")
}

#[track_caller]
pub fn assert_has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{words:?} in {text}"
    );
}
