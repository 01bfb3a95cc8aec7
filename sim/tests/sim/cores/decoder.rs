//! The decoder, on the prebuilt kernels and on random words.

use std::collections::BTreeSet;
use std::path::Path;

use gpuderby_sim::isa::{DecodeError, Generation, decode};
use object::{Object, ObjectSection};

use super::disassembler::{
    Line, Target, assert_agreement, assert_none, comparable, difference, disassemble,
};
use super::llvm;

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

/// The candidates for each opcode.
const ROUNDS: usize = 32;

/// Words with every value of the first one's top 24 bits that can hold an opcode, and with the other
/// bits random: sparse ones, so that many are free of unknown modifiers.
pub fn candidates(generation: Generation) -> impl Iterator<Item = Vec<u32>> {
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
        // Branches that lead to no label, and VOP3P with the selection that sums need.
        (0xb000_8000, 23, 5),
        (0xbf80_8000, 16, 7),
        (0xcc00_4000, 16, 7),
        // Images, with the masks of channels that they need.
        (0xf000_0100, 18, 8),
        (0xf000_0300, 18, 8),
        (0xf000_9f01, 18, 7),
        (0xf000_8f80, 18, 8),
        (0xd040_0000, 14, 8),
        (0xd0c0_0000, 14, 8),
        (0xd3c0_0010, 14, 8),
        (0xe440_0000, 14, 8),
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
        .flat_map(|first| (0..ROUNDS).map(move |round| (first, round)))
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

/// Text that cannot be compared: a marked register, a label, and some slips of LLVM 22. It puts `vcc`
/// inside a modifier, takes some immediates for inline constants or their codes, drops the halves of
/// some operands of two instructions, and gives GFX12 two modifiers of gfx1250.
fn is_misprinted(line: &Line) -> bool {
    let last = line.words[line.words.len() - 1];
    let immediate = if line.text.contains("dpp8") {
        last >> 8
    } else {
        last
    };
    let parts = ["/*", "piece", "vcc|", "vcc_lo|", " nv", "scale_offset"];
    let drops_half = ["v_cndmask_b16", "v_fmac_f16_e64"]
        .iter()
        .any(|name| line.text.starts_with(name))
        && line.text.matches('.').count() < 3;
    drops_half
        || is_misread(line)
        || line.text.starts_with("s_setreg_imm") && line.text.contains('.')
        || (128..256).contains(&immediate)
        || parts.iter().any(|part| line.text.contains(part))
}

/// LLVM 22 also leaves out the DPP word of `v_nop`, gives a formatted access a literal, and reads two
/// images of GFX12 as an instruction of GFX9.
fn is_misread(line: &Line) -> bool {
    match line.words[..] {
        [first] => line.text == "v_nop" && first & 0x1ff == 250,
        [_, second, _] if line.text.contains("_format_") => second >> 24 == 255,
        [first, ..] => line.text.starts_with("v_fma_mix") && first >> 24 == 0xd3,
        [] => false,
    }
}

/// Both wave sizes get their turn.
fn judged_target(generation: Generation) -> Target {
    match generation {
        Generation::Gfx9 | Generation::Gfx10_3 => Target::wave64(generation),
        _ => Target::wave32(generation),
    }
}

#[test]
fn whatever_decodes_means_the_same_to_llvm() {
    for &generation in Generation::ALL {
        let target = judged_target(generation);
        let mut unconfirmed = BTreeSet::new();
        let accepted: Vec<_> = candidates(generation)
            .enumerate()
            .filter_map(|(index, words)| {
                let instruction = decode(generation, target.wave_size, &words).ok()?;
                unconfirmed.insert(instruction.mnemonic());
                // What we lack decodes whatever its other bits are, so fewer rounds of it do.
                (instruction.is_simulated() || index % ROUNDS < 10)
                    .then(|| words[..instruction.size() / 4].to_vec())
            })
            .collect();
        assert!(
            unconfirmed.len() > 600,
            "{generation:?} decodes only {}",
            unconfirmed.len()
        );
        let pieces = disassemble(target, &accepted);
        // LLVM refuses junk in fields that hardware ignores.
        let judged = pieces
            .iter()
            .filter_map(|lines| lines.first())
            .filter(|line| !line.text.starts_with('.') && !is_misprinted(line));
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

/// Words that LLVM's assembler gives back from their own text are an instruction that the chip has.
#[test]
fn whatever_llvm_assembles_is_not_blamed_on_the_client() {
    for &generation in Generation::ALL {
        let target = judged_target(generation);
        // LLVM crashes on an SDWA selection of 7.
        let is_safe = |words: &Vec<u32>| {
            words[0] & 0x1ff != 249 || [8, 16, 24].iter().all(|at| words[1] >> at & 7 != 7)
        };
        let refused = candidates(generation)
            .filter(is_safe)
            .filter(|words| decode(generation, target.wave_size, words).is_err());
        let sample: Vec<_> = refused.step_by(37).collect();
        let pieces = disassemble(target, &sample);
        let lines: Vec<_> = pieces
            .iter()
            .filter_map(|lines| lines.first())
            .filter(|line| {
                !line.text.starts_with('.') && !is_misprinted(line) && line.text != "v_illegal"
            })
            .collect();
        assert!(lines.len() > 10, "{generation:?}");
        let texts: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
        let legal = lines
            .iter()
            .zip(llvm::assemble_each(target, &texts))
            .filter(|(line, code)| code.as_deref() == Some(bytemuck::cast_slice(&line.words)));
        assert_none(
            legal
                .filter_map(|(line, _)| difference(target, line))
                .collect(),
            generation.processor(),
        );
    }
}

#[test]
fn what_the_chip_lacks_is_an_error() {
    let refusal = |from: Target, snippet: &str, on: Target| {
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(&llvm::assemble(from, snippet));
        decode(on.generation, on.wave_size, &words).unwrap_err()
    };
    let error = refusal(Target::GFX12, "s_add_f32 s0, s1, s2", Target::GFX11);
    assert!(
        matches!(error, DecodeError::UnknownOpcode { .. }),
        "{error}"
    );
    let error = refusal(
        Target::GFX9,
        "v_mov_b32_dpp v0, v1 row_bcast:15",
        Target::GFX11,
    );
    assert!(matches!(error, DecodeError::UnknownField { .. }), "{error}");
}
