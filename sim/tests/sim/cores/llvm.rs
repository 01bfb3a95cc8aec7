//! LLVM's assembler and compiler.

use std::fmt::Write as _;

use gpuderby_sim::isa::WaveSize;

use super::disassembler::{Target, llvm_mc, run, succeeded};

/// Each snippet's code, or `None` if the target lacks one of its instructions.
///
/// A `;` separates instructions. `VCC`, `EXEC` and `_bW` take the wave's width.
pub fn assemble_each(target: Target, snippets: &[&str]) -> Vec<Option<Vec<u8>>> {
    const SEPARATOR: &str = "s_sleep 99";
    let (low, width) = if target.wave_size == WaveSize::Wave32 {
        ("_lo", "_b32")
    } else {
        ("", "_b64")
    };
    let mut source = String::new();
    for snippet in snippets {
        writeln!(source, "{}\n{SEPARATOR}", snippet.replace(';', "\n")).unwrap();
    }
    let source = source
        .replace("VCC", &format!("vcc{low}"))
        .replace("EXEC", &format!("exec{low}"))
        .replace("_bW", width);
    let listing = String::from_utf8(llvm_mc(target, &["--show-encoding"], &source).stdout).unwrap();
    let lines = listing
        .lines()
        .filter_map(|line| line.split_once("; encoding: ["))
        .collect::<Vec<_>>();
    let groups = lines.split(|(text, _)| text.contains("s_sleep"));
    let code = snippets.iter().zip(groups).map(|(snippet, group)| {
        let bytes = group
            .iter()
            .flat_map(|(_, bytes)| bytes.trim_end_matches(']').split(','));
        let bytes = bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        (group.len() == snippet.split(';').count()).then(|| bytes.collect())
    });
    code.collect()
}

pub fn assemble(target: Target, snippet: &str) -> Vec<u8> {
    let code = assemble_each(target, &[snippet]).remove(0);
    code.unwrap_or_else(|| panic!("{target:?} cannot assemble {snippet}"))
}

/// Compiles OpenCL C into a code object.
pub fn compile(target: Target, source: &str) -> Vec<u8> {
    let cpu = format!("-mcpu={}", target.generation.processor());
    let wave = if target.wave_size == WaveSize::Wave64 {
        "-mwavefrontsize64"
    } else {
        "-mno-wavefrontsize64"
    };
    let options = "-x cl -cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O3 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt -o";
    let object = tempfile::NamedTempFile::new().unwrap();
    let arguments: Vec<_> = options
        .split(' ')
        .chain([object.path().to_str().unwrap(), &cpu, wave])
        .collect();
    succeeded(run("clang-22", &arguments, source.as_bytes()));
    std::fs::read(object.path()).unwrap()
}
