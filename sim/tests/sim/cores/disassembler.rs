//! Holds the decoder against `llvm-objdump`: length, mnemonic, operands and modifiers.
//!
//! The program's tests include this file too, for the code that Mesa compiles.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::process::{Command, Output};

use gpuderby_sim::isa::{Generation, Instruction, WaveSize, decode};

/// An instruction set at a wave size.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub generation: Generation,
    pub wave_size: WaveSize,
}

/// Runs `tool` on a file that holds `input`.
pub fn run(tool: &str, arguments: &[&str], input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = Command::new(tool).args(arguments).arg(file.path()).output();
    output.unwrap_or_else(|error| panic!("cannot run {tool}: {error}"))
}

pub fn succeeded(output: Output) -> Vec<u8> {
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
        format!("--mattr=+wavefrontsize{}{halves}", target.wave_size.lanes()),
    ]
}

pub fn llvm_mc(target: Target, options: &[&str], source: &str) -> Output {
    let [cpu, features] = target_options(target);
    run(
        "llvm-mc-22",
        &[&["--triple=amdgcn-amd-amdhsa", &cpu, &features], options].concat(),
        source.as_bytes(),
    )
}

/// One instruction, as `llvm-objdump` lists it.
pub struct Line {
    pub text: String,
    pub words: Vec<u32>,
}

/// Disassembles each piece from its first word.
pub fn disassemble(target: Target, pieces: &[Vec<u32>]) -> Vec<Vec<Line>> {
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
    let parse = |line: &str| {
        let (text, comment) = line.split_once("// ")?;
        let words = comment
            .split_whitespace()
            .skip(1)
            .map_while(|word| u32::from_str_radix(word, 16).ok());
        Some(Line {
            text: text.trim().into(),
            words: words.collect(),
        })
    };
    let pieces = listing.split(">:\n").skip(1);
    pieces
        .map(|piece| piece.lines().filter_map(parse).collect())
        .collect()
}

/// The words of an instruction's text, less what only one side prints.
pub fn comparable(text: &str) -> Vec<String> {
    let mut text = text
        .replace(", ", " ")
        .replace(".l", "")
        .replace("0.15915494309189532", "0.15915494");
    for symbolic in ["hwreg(", "gpr_idx(", "sendmsg("] {
        if let Some(start) = text.find(symbolic) {
            let end = text[start..]
                .find(')')
                .map_or(text.len(), |end| start + end + 1);
            text.replace_range(start..end, "");
        }
    }
    let is_policy = |word: &&str| {
        ["glc", "slc", "dlc"].contains(word)
            || word.starts_with("th:")
            || word.starts_with("scope:")
    };
    let mut words: Vec<_> = text
        .split_whitespace()
        .filter(|word| !is_policy(word))
        .map(in_decimal)
        .collect();
    for suffix in ["_dpp", "_sdwa", "_e32", "_e64"] {
        words[0] = words[0].trim_end_matches(suffix).into();
    }
    words.retain(|word| word != "offset:0");
    if words[0].contains("_load_")
        && words[0].starts_with("s_")
        && words.get(3).is_some_and(|word| word == "null")
    {
        words[3] = "0".into();
    }
    if words[0].contains("16") || words[0].starts_with("v_cvt_pk_f32") {
        words[1..].iter_mut().for_each(|word| *word = as_half(word));
    }
    // `op_sel` and `.h` are two ways to name a high half.
    let is_sum = [
        "v_wmma",
        "v_dot2_f32",
        "v_dot2_i",
        "v_dot2_u",
        "v_dot4",
        "v_dot8",
    ]
    .iter()
    .any(|name| words[0].starts_with(name));
    if is_sum {
        drop_idle_selections(&mut words);
    }
    let keeps_op_sel = is_sum
        || ["v_pk_", "_mix", "v_permlane"]
            .iter()
            .any(|part| words[0].contains(part));
    let mut high: BTreeSet<_> = (0..words.len())
        .filter(|&index| words[index].contains(".h"))
        .collect();
    if let Some(at) = words
        .iter()
        .position(|word| word.starts_with("op_sel:"))
        .filter(|_| !keeps_op_sel)
    {
        let mut bits: Vec<_> = words
            .remove(at)
            .chars()
            .filter(char::is_ascii_digit)
            .collect();
        let lists_result = !words[0].starts_with("v_cmpx") || bits.len() == 3;
        bits.rotate_right(lists_result.into());
        high.extend(
            (1..)
                .zip(bits)
                .filter(|&(_, bit)| bit == '1')
                .map(|(index, _)| index),
        );
    }
    let half = |index| if high.contains(&index) { ".h" } else { "" };
    words
        .iter()
        .enumerate()
        .map(|(index, word)| word.replace(".h", "") + half(index))
        .collect()
}

/// Leaves the halves that both sides print: of the factors of a DOT2, and of a matrix's addend.
fn drop_idle_selections(words: &mut Vec<String>) {
    let (is_dot2, is_matrix) = (
        words[0].starts_with("v_dot2"),
        words[0].starts_with("v_wmma"),
    );
    words.retain_mut(|word| {
        let Some((name @ ("op_sel" | "op_sel_hi"), bits)) = word.split_once(":[") else {
            return true;
        };
        let kept = match name {
            _ if is_dot2 => &bits[..3],
            "op_sel" if is_matrix => &bits[4..5],
            _ => "",
        };
        let is_unusual = kept.contains(if name == "op_sel" { '1' } else { '0' });
        *word = format!("{name}:{kept}");
        is_unusual
    });
}

fn in_decimal(word: &str) -> String {
    let word = word
        .strip_prefix("lit(")
        .map_or(word, |literal| literal.trim_end_matches(')'));
    let (name, value) = word.split_at(word.find(':').map_or(0, |colon| colon + 1));
    let magnitude = value.trim_start_matches('-');
    let number = magnitude
        .strip_prefix("0x")
        .map_or(magnitude.parse(), |hex| i128::from_str_radix(hex, 16));
    match number {
        Ok(number) => format!(
            "{name}{}",
            (if value == magnitude { number } else { -number }) as u32
        ),
        Err(_) => word.into(),
    }
}

/// A constant as its low 16 bits, which is all that LLVM prints of some.
fn as_half(word: &str) -> String {
    let (before, rest) = word.split_at(
        word.rfind('(')
            .map_or(word.find('|').map_or(0, |bar| bar + 1), |open| open + 1),
    );
    let (number, after) = rest.split_at(
        rest.find([')', '|'])
            .or(rest.find(".h"))
            .unwrap_or(rest.len()),
    );
    match (in_decimal(number).parse::<u32>(), number.parse()) {
        (Ok(bits), _) => format!("{before}{}{after}", bits as u16),
        (_, Ok(value)) => format!("{before}{}{after}", half::f16::from_f64(value).to_bits()),
        _ => word.into(),
    }
}

/// How our reading of `line`'s words differs from LLVM's.
pub fn difference(target: Target, line: &Line) -> Option<String> {
    let decoded = decode(target.generation, target.wave_size, &line.words);
    let is_simulated = decoded.as_ref().is_ok_and(Instruction::is_simulated);
    let ours = match decoded {
        Ok(instruction) if instruction.size() == 4 * line.words.len() => instruction.to_string(),
        Ok(instruction) => format!("{} bytes", instruction.size()),
        Err(error) => error.to_string(),
    };
    let (mut mine, mut theirs) = (comparable(&ours), comparable(&line.text));
    // We print no operand for what has none that we use: waits, hints, messages and what we lack.
    if mine.len() == 1 && (mine[0].starts_with("s_") || mine[0] == "v_nop" || !is_simulated) {
        theirs.truncate(1);
    }
    // LLVM names the swizzle patterns, and leaves SOPK's immediate unextended.
    if mine[0] == "ds_swizzle_b32" && is_simulated {
        [&mut mine, &mut theirs]
            .into_iter()
            .for_each(|words| words.truncate(3));
    } else if mine[0] == "s_set_gpr_idx_on" && is_simulated {
        theirs.truncate(2);
    } else if ["s_movk", "s_cmovk", "s_addk", "s_mulk", "s_cmpk"]
        .iter()
        .any(|name| mine[0].starts_with(name))
        && is_simulated
    {
        mine[2] = (mine[2].parse::<u32>().unwrap() as u16).to_string();
    }
    (mine != theirs).then(|| {
        format!(
            "{:08x?}\n   llvm: {}\n   ours: {ours}",
            line.words, line.text
        )
    })
}

pub fn assert_none(differences: Vec<String>, what: &str) {
    assert!(
        differences.is_empty(),
        "{what}: {} differ\n{}",
        differences.len(),
        differences[..differences.len().min(60)].join("\n")
    );
}

/// Returns the number of instructions in `code`, all of which must decode as LLVM decodes them.
pub fn assert_agreement(target: Target, code: &[u8], what: &str) -> usize {
    let words = code.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let lines = disassemble(target, &[words.collect()]).remove(0);
    assert_eq!(
        lines.iter().map(|line| 4 * line.words.len()).sum::<usize>(),
        code.len(),
        "{what}"
    );
    assert_none(
        lines
            .iter()
            .filter_map(|line| difference(target, line))
            .collect(),
        what,
    );
    lines.len()
}
