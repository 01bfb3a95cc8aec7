//! The decoder against `llvm-objdump`: length, mnemonic, operands and modifiers.

use std::collections::BTreeSet;
use std::path::Path;

use gpuderby_sim::isa::{DecodeError, Generation, decode};
use object::{Object, ObjectSection};

use super::Target;
use super::llvm::{self, Line};

/// The words of an instruction's text, less what only one side prints.
fn comparable(text: &str) -> Vec<String> {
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
    if words[0].contains("_load_") && words[0].starts_with("s_") && words[3] == "null" {
        words[3] = "0".into();
    }
    if words[0].contains("16") {
        words[1..].iter_mut().for_each(|word| *word = as_half(word));
    }
    // `op_sel` and `.h` are two ways to name a high half.
    let keeps_op_sel = ["v_pk_", "_mix", "v_permlane"]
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
fn difference(target: Target, line: &Line) -> Option<String> {
    let ours = match decode(target.generation, target.wave_size, &line.words) {
        Ok(instruction) if instruction.size() == 4 * line.words.len() => instruction.to_string(),
        Ok(instruction) => format!("{} bytes", instruction.size()),
        Err(error) => error.to_string(),
    };
    let (mut mine, mut theirs) = (comparable(&ours), comparable(&line.text));
    // We print no operand for what has none that we use: waits, hints and messages.
    if mine.len() == 1 && (mine[0].starts_with("s_") || mine[0] == "v_nop") {
        theirs.truncate(1);
    }
    // LLVM names the swizzle patterns, and leaves SOPK's immediate unextended.
    if mine[0] == "ds_swizzle_b32" {
        [&mut mine, &mut theirs]
            .into_iter()
            .for_each(|words| words.truncate(3));
    } else if mine[0] == "s_set_gpr_idx_on" {
        theirs.truncate(2);
    } else if ["s_movk", "s_cmovk", "s_addk", "s_mulk", "s_cmpk"]
        .iter()
        .any(|name| mine[0].starts_with(name))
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

fn assert_none(differences: Vec<String>, what: &str) {
    assert!(
        differences.is_empty(),
        "{what}: {} differ\n{}",
        differences.len(),
        differences[..differences.len().min(60)].join("\n")
    );
}

/// Returns the number of instructions in `code`, all of which must decode as LLVM decodes them.
pub fn assert_agreement(target: Target, code: &[u8], what: &str) -> usize {
    let lines = llvm::disassemble(target, &[bytemuck::pod_collect_to_vec(code)]);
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

pub fn text_section(object: &[u8]) -> Vec<u8> {
    let file = object::File::parse(object).unwrap();
    file.section_by_name(".text")
        .unwrap()
        .data()
        .unwrap()
        .to_vec()
}

#[test]
fn every_prebuilt_instruction_decodes_as_llvm_does() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shaders/prebuilt");
    let paths: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    let objects = || {
        paths
            .iter()
            .filter(|path| path.extension().is_some_and(|end| end == "hsaco"))
    };
    let mut checked = 0;
    for (name, target) in [
        ("gfx9-generic", Target::GFX9),
        ("gfx10-1-generic", Target::wave32(Generation::Gfx10_1)),
        ("gfx10-3-generic", Target::GFX10_3),
        ("gfx11-generic", Target::GFX11),
        ("gfx12-generic", Target::GFX12),
    ] {
        let own =
            objects().filter(|path| path.to_string_lossy().ends_with(&format!(".{name}.hsaco")));
        let code: Vec<_> = own
            .map(|path| text_section(&std::fs::read(path).unwrap()))
            .collect();
        assert!(assert_agreement(target, &code.concat(), name) > 1000);
        checked += code.len();
    }
    assert_eq!(checked, objects().count());
}

/// Words with every value of the first one's top 24 bits that can hold an opcode, and with the other
/// bits random: sparse ones, so that many are free of unknown modifiers.
fn candidates(generation: Generation) -> impl Iterator<Item = Vec<u32>> {
    let mut random = fastrand::Rng::with_seed(generation as u64);
    let opcode_fields = [
        (0x0000_0000, 25, 6),
        (0x7c00_0000, 17, 8),
        (0x7e00_0000, 9, 8),
        (0x8000_0000, 23, 7),
        (0xbe80_0000, 8, 8),
        (0xbf00_0000, 16, 8),
        (0xc000_0000, 16, 14),
        (0xc400_0000, 14, 8),
        (0xdc00_4000, 18, 7),
        (0xdc00_8000, 18, 7),
        (0xec00_007c, 14, 8),
        (0xed00_0000, 14, 8),
        (0xee00_0000, 14, 8),
        (0xee00_007c, 14, 8),
        (0xf400_0000, 13, 6),
    ];
    let firsts = opcode_fields.into_iter().flat_map(|(tag, lowest, width)| {
        let field = ((1 << width) - 1) << lowest;
        (0..1_u32 << width).map(move |number| {
            (
                tag | number << lowest,
                field | 0xff00_0000 & if tag == 0 { 1 << 31 } else { !0 },
            )
        })
    });
    firsts
        .flat_map(|first| (0..32).map(move |round| (first, round)))
        .map(move |((first, fixed), round)| {
            let mut noise = || match round {
                0..8 => 0,
                _ => (0..2 + round % 3).fold(!0, |bits, _| bits & random.u32(..)),
            };
            // Vector registers as the sources of VOP3, and the codes that announce DPP and SDWA.
            let second = [
                0,
                0x100,
                0x2_0100,
                0x1880_0100,
                0x0402_0100,
                0x1c02_0100,
                0x7d_0000,
                0x7c_0000,
            ][round % 8];
            let source = if first >> 31 == 0 {
                [0, 256, 249, 250, 233, 255, 242][round % 7]
            } else {
                0
            };
            let fixed = if source > 0 && source < 256 {
                fixed | 0x1ff
            } else {
                fixed
            };
            vec![
                first | source | noise() & !fixed,
                second | noise(),
                noise(),
                0x1234_5678,
            ]
        })
}

/// Text that cannot be compared: a marked register, a label, and three slips of LLVM 22. It puts
/// `vcc` inside a modifier, takes some immediates for the codes of inline constants, and drops the
/// halves of some operands of two instructions.
fn is_misprinted(line: &Line) -> bool {
    let last = line.words[line.words.len() - 1];
    let immediate = if line.text.contains("dpp8") {
        last >> 8
    } else {
        last
    };
    let parts = ["/*", "piece", "vcc|", "vcc_lo|"];
    let drops_half = ["v_cndmask_b16", "v_fmac_f16_e64"]
        .iter()
        .any(|name| line.text.starts_with(name))
        && line.text.matches('.').count() < 3;
    drops_half
        || (128..256).contains(&immediate)
        || parts.iter().any(|part| line.text.contains(part))
}

#[test]
fn whatever_decodes_means_the_same_to_llvm() {
    for &generation in Generation::ALL {
        let target = if matches!(generation, Generation::Gfx9 | Generation::Gfx10_3) {
            Target::wave64(generation)
        } else {
            Target::wave32(generation)
        };
        let mut unconfirmed = BTreeSet::new();
        let accepted: Vec<_> = candidates(generation)
            .filter_map(|words| {
                let instruction = decode(generation, target.wave_size, &words).ok()?;
                unconfirmed.insert(instruction.mnemonic());
                Some(words[..instruction.size() / 4].to_vec())
            })
            .collect();
        assert!(
            unconfirmed.len() > 600,
            "{generation:?} decodes only {}",
            unconfirmed.len()
        );
        let lines = llvm::disassemble(target, &accepted);
        // LLVM refuses junk in fields that hardware ignores.
        let judged = lines.iter().filter(|line| {
            line.starts_piece && !line.text.starts_with('.') && !is_misprinted(line)
        });
        let mut differences = Vec::new();
        for line in judged {
            match difference(target, line) {
                Some(difference) => differences.push(difference),
                None => drop(unconfirmed.remove(comparable(&line.text)[0].as_str())),
            }
        }
        assert_none(differences, generation.processor());
        assert!(
            unconfirmed.is_empty(),
            "{generation:?}: LLVM never confirmed {unconfirmed:?}"
        );
    }
}

#[test]
fn unknown_opcodes_and_modifiers_are_refused() {
    let refusal = |target: Target, snippet: &str| {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(&llvm::assemble(target, snippet));
        decode(target.generation, target.wave_size, &words).unwrap_err()
    };
    for snippet in [
        "v_cubeid_f32 v0, v1, v2, v3",
        "image_load v0, v0, s[0:7] dmask:1 dim:1D",
    ] {
        assert!(
            matches!(
                refusal(Target::GFX11, snippet),
                DecodeError::UnknownOpcode { .. }
            ),
            "{snippet}"
        );
    }
    for snippet in [
        "ds_write_b32 v0, v1 gds",
        "buffer_load_dword v[0:1], off, s[0:3], 0 tfe",
        "buffer_load_dword off, s[0:3], 0 lds",
        "v_mad_u32_u24 v0, v1, v2, v3 clamp",
        "s_mov_b64 s[0:1], src_shared_base",
    ] {
        assert!(
            matches!(
                refusal(Target::GFX10_3, snippet),
                DecodeError::UnknownField { .. }
            ),
            "{snippet}"
        );
    }
}
