//! LLVM's assembler, disassembler and compiler.

use std::fmt::Write as _;
use std::process::{Command, Output};

use gpuderby_sim::isa::{Generation, WaveSize};

use super::Target;

/// Runs `tool` on a file that holds `input`.
fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = Command::new(tool).args(arguments).arg(file.path()).output();
    output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"))
}

fn succeeded(output: Output) -> Vec<u8> {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

fn target_options(target: Target) -> [String; 2] {
    let halves = if target.generation >= Generation::Gfx11 {
        ",+real-true16"
    } else {
        ""
    };
    [
        format!("--mcpu={}", target.generation.processor()),
        format!("--mattr=+wavefrontsize{}{halves}", target.lanes()),
    ]
}

fn llvm_mc(target: Target, options: &[&str], source: &str) -> Output {
    let [cpu, features] = target_options(target);
    run(
        "llvm-mc-22",
        &[&["--triple=amdgcn-amd-amdhsa", &cpu, &features], options].concat(),
        source.as_bytes(),
    )
}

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

/// One instruction, as `llvm-objdump` lists it.
pub struct Line {
    /// Whether it is the first of one of the pieces given.
    pub starts_piece: bool,
    pub text: String,
    pub words: Vec<u32>,
}

/// Disassembles each piece from its first word.
pub fn disassemble(target: Target, pieces: &[Vec<u32>]) -> Vec<Line> {
    let mut source = String::new();
    for (index, words) in pieces.iter().enumerate() {
        writeln!(source, "piece{index}:").unwrap();
        words
            .iter()
            .for_each(|word| writeln!(source, ".long {word}").unwrap());
    }
    let object = succeeded(llvm_mc(target, &["--filetype=obj"], &source));
    let [cpu, features] = target_options(target);
    let listing = String::from_utf8(succeeded(run(
        "llvm-objdump-22",
        &["-dz", &cpu, &features],
        &object,
    )))
    .unwrap();
    let mut starts_piece = false;
    let parse = |line: &str| {
        starts_piece |= line.ends_with(">:");
        let (text, comment) = line.split_once("// ")?;
        let words = comment
            .split_whitespace()
            .skip(1)
            .map_while(|word| u32::from_str_radix(word, 16).ok());
        Some(Line {
            starts_piece: std::mem::take(&mut starts_piece),
            text: text.trim().into(),
            words: words.collect(),
        })
    };
    listing.lines().filter_map(parse).collect()
}

/// Compiles OpenCL C into a code object.
pub fn compile(target: Target, source: &str) -> Vec<u8> {
    let cpu = format!("-mcpu={}", target.generation.processor());
    let wave = if target.wave_size == WaveSize::Wave64 {
        "-mwavefrontsize64"
    } else {
        "-mno-wavefrontsize64"
    };
    let options = "-x cl -target amdgcn-amd-amdhsa -nogpulib -O3 -cl-no-stdinc -cl-fp32-correctly-rounded-divide-sqrt -o";
    let object = tempfile::NamedTempFile::new().unwrap();
    let arguments: Vec<_> = options
        .split(' ')
        .chain([object.path().to_str().unwrap(), &cpu, wave])
        .collect();
    succeeded(run("clang-22", &arguments, source.as_bytes()));
    std::fs::read(object.path()).unwrap()
}
