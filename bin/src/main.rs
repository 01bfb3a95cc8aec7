//! The `gpuderby` program.

fn main() {}
