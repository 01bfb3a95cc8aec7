//! Puts a dependency's shared library inside a program, because `cargo install` installs only programs.
//!
//! A dependency with `crate-type = ["rlib", "cdylib"]` gets both files from one run of the compiler,
//! side by side. A build script cannot find them: it runs too early, and is not told their names.
//! A macro runs inside the compiler, whose `--extern` argument names the very `rlib` that it links.

use std::path::Path;

use proc_macro::{Literal, TokenStream};

/// The bytes of a dependency's `cdylib`, as in `shared_library!(gpuderby_sim)`.
///
/// They are empty where no code is made, as under `cargo check`.
#[proc_macro]
pub fn shared_library(name: TokenStream) -> TokenStream {
    let prefix = format!("{name}=");
    let arguments = compiler_arguments();
    let mut files = (arguments.iter()).filter_map(|it| it.strip_prefix(&prefix));
    let code = match files.find(|file| file.ends_with(".rlib")) {
        Some(rlib) => {
            // `include_bytes!` would take a relative path from the source file.
            let rlib = std::path::absolute(Path::new(rlib)).expect("a working directory");
            let library = Literal::string(&rlib.with_extension("so").to_string_lossy());
            format!("::core::include_bytes!({library}).as_slice()")
        }
        None => r#"b"".as_slice()"#.into(),
    };
    code.parse().expect("an expression")
}

/// Cargo moves a long command line into a file, and passes `@FILE`.
fn compiler_arguments() -> Vec<String> {
    let expand = |argument: std::ffi::OsString| {
        let argument = argument.to_string_lossy();
        match argument.strip_prefix('@').map(std::fs::read_to_string) {
            Some(Ok(text)) => text.lines().map(String::from).collect(),
            _ => vec![argument.into_owned()],
        }
    };
    std::env::args_os().flat_map(expand).collect()
}
