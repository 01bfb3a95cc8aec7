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
