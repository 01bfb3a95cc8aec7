//! Consecutive arithmetic takes a shortcut, which must do just what the general path does.

use super::machine::{DATA, DENORMALS, Machine, awkward_bits};
use super::{Target, llvm};

/// `%v` and `%w` are a vector register and a pair, `%s` any source, and `%p` a byte or a word.
const FORMS: &str = "v_mov_b32 %v, %s; v_and_b32 %v, %s, %v; v_or3_b32 %v, %v, %s, %v; \
    v_add_nc_u32 %v, %s, %v; v_subrev_nc_u32 %v, %s, %v; v_add3_u32 %v, %v, %v, %s; \
    v_add_co_u32 %v, VCC, %s, %v; v_add_co_ci_u32 %v, VCC, %v, %v, VCC; v_subb_co_u32 %v, VCC, %v, %v, VCC; \
    v_cndmask_b32 %v, %v, %v, VCC; v_cndmask_b32 %v, -%v, |%v|, VCC; v_mov_b32 %v, vcc_lo; \
    v_mul_lo_u32 %v, %s, %v; v_mul_hi_i32 %v, %v, %s; v_mad_i32_i24 %v, %v, %s, %v; \
    v_mad_u64_u32 %w, VCC, %v, %s, %w; v_mad_co_u64_u32 %w, VCC, %v, %s, %w; v_mad_u32_u16 %v, %v, %v, %s; \
    v_lshlrev_b32 %v, %s, %v; v_lshlrev_b64 %w, %s, %w; v_ashrrev_i32 %v, %s, %v; v_bfe_i32 %v, %v, %s, %v; \
    v_min_i32 %v, %s, %v; v_max_u32 %v, %s, %v; v_add_u16 %v, %v, %v; \
    v_cmp_lt_i32 VCC, %s, %v; v_cmp_gt_u64 VCC, %w, %w; v_cmp_lt_i16 VCC, %v, %v; v_cmp_ge_f32 VCC, -%v, %s; \
    v_cmpx_ne_u32 %s, %v; v_cmpx_lt_u32 VCC, %s, %v; \
    v_add_f32 %v, %s, %v; v_mul_f32 %v, -%v, |%v|; v_fma_f32 %v, %v, %s, -%v; v_fmac_f32 %v, %v, %v; \
    v_mac_f32 %v, %v, %v; v_max_f32 %v, %s, %v; v_rcp_f32 %v, %v; v_fma_mix_f32 %v, %v, %v, %v op_sel_hi:[1,0,1]; \
    v_cvt_f32_f16 %v, %v; v_cvt_f32_i32 %v, %s; v_cvt_u32_f32 %v, %v; v_cvt_f32_ubyte2 %v, %v; \
    v_or_b32_sdwa %v, sext(%v), %v src0_sel:%p src1_sel:%p; v_cvt_f32_f16_sdwa %v, %v src0_sel:%p; \
    v_cmp_lt_i16_sdwa VCC, %v, sext(%v) src0_sel:%p src1_sel:%p; \
    v_add_f32_dpp %v, %v, %v quad_perm:[1,0,3,2]; v_xor_b32_dpp %v, %v, %v row_mirror; \
    v_mov_b32_dpp %v, %v row_shr:1; v_mov_b32_dpp %v, %v dpp8:[7,6,5,4,3,2,1,1]; \
    v_dual_mov_b32 v2, v5 :: v_dual_mov_b32 v5, v2; v_dual_fmac_f32 v4, %s, v7 :: v_dual_mul_f32 v7, v3, v8; \
    v_dual_cndmask_b32 v6, v3, v4 :: v_dual_add_nc_u32 v3, 9, v9; s_nop 0";

/// Sets rounding to nearest, and loads v[2:9], s2, VCC and EXEC.
const PROLOGUE: &str = "s_setreg_imm32_b32 hwreg(1, 0, 2), 0; v_lshlrev_b32 v1, 6, v0; \
    global_load_dwordx4 v[2:5], v1, s[0:1]; global_load_dwordx4 v[6:9], v1, s[0:1] offset:16; \
    s_load_dword s2, s[0:1], 32; s_load_dwordx2 vcc, s[0:1], 40; s_load_dwordx2 s[4:5], s[0:1], 48; \
    s_waitcnt 0; s_mov_bW EXEC, MASK";

const EPILOGUE: &str = "v_cndmask_b32 v10, 1, 2, VCC; s_mov_bW EXEC, -1; v_cndmask_b32 v11, 1, 2, VCC; \
    global_store_dwordx4 v1, v[2:5], s[0:1]; global_store_dwordx4 v1, v[6:9], s[0:1] offset:16; \
    global_store_dwordx2 v1, v[10:11], s[0:1] offset:32; s_endpgm";

fn with_operands(form: &str, random: &mut fastrand::Rng) -> String {
    let mut pieces = form.split('%');
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let first = random.u8(2..9);
        let mut one_of = |all: &[&str]| all[random.usize(..all.len())].to_owned();
        text += &match &piece[..1] {
            "v" => format!("v{first}"),
            "w" => format!("v[{first}:{}]", first + 1),
            "s" => one_of(&["v9", "v2", "s2", "0", "32", "33", "-3", "2.0", "0x1234567"]),
            _ => one_of(&["BYTE_0", "BYTE_3", "WORD_0", "WORD_1"]),
        };
        text += &piece[1..];
    }
    // Which of two NaNs a result carries is up to the host's compiler, so a maximum takes NaNs away.
    for operation in text.clone().split("::") {
        if let [name, result, ..] = Vec::from_iter(operation.split_whitespace())[..]
            && name.contains("_f32")
            && !name.starts_with("v_c")
        {
            text += &format!(
                "; v_max_f32 {result} 0xff7fffff, {}",
                result.trim_end_matches(',')
            );
        }
    }
    text
}

#[test]
fn a_run_of_arithmetic_gives_the_general_paths_bits_and_counts() {
    let random = &mut fastrand::Rng::with_seed(6);
    let forms = FORMS.split(';').flat_map(|form| [form; 6]);
    let texts = Vec::from_iter(forms.map(|form| with_operands(form, random)));
    let texts = Vec::from_iter(texts.iter().map(String::as_str));
    for target in Target::all() {
        let code = texts.iter().zip(llvm::assemble_each(target, &texts));
        let pool = Vec::from_iter(code.filter_map(|(text, code)| Some((*text, code?))));
        assert!(3 * pool.len() > 2 * texts.len(), "{target:?}");
        let mask = if target.lanes() == 32 { "s4" } else { "s[4:5]" };
        let prologue = format!("v_mov_b32 v10, 0; {}", PROLOGUE.replace("MASK", mask));
        let [prologue, epilogue] = [&prologue, EPILOGUE].map(|it| llvm::assemble(target, it));
        for round in 0..400 {
            let (mut listing, mut code) = (Vec::new(), prologue.clone());
            for _ in 0..4 {
                // Neighbours in the pool are often alike, and such instructions are joined.
                let first = random.usize(..pool.len() - 1);
                for (text, bytes) in &pool[first..][..random.usize(1..3)] {
                    listing.push(text);
                    code.extend(bytes);
                }
            }
            code.extend(&epilogue);
            let mut data = Vec::from_iter((0..8 * 64).map(|_| awkward_bits(random)));
            data[6] = [!0, !0, random.u64(..), random.u64(..) << 32][round % 4];
            let denormals = [DENORMALS, 0][round / 4 % 2];
            // A wave takes no shortcut in another mode than the one that it was launched in.
            let [short, general] = [0, 1 << 12].map(|rounding| {
                let mut machine = Machine::new(target, &code);
                machine.dispatch.rsrc1 = machine.dispatch.rsrc1 & !DENORMALS | denormals | rounding;
                machine.write(DATA, &data);
                let counters = machine.run();
                (counters.ok(), machine.read::<u32>(DATA, 16 * 64))
            });
            let differences = (short.1.iter().zip(&general.1)).filter(|(a, b)| a != b);
            assert!(
                short == general,
                "{target:?}: {listing:#?} gives {:x?}",
                Vec::from_iter(differences.take(4))
            );
            assert!(
                short.0.is_some() || listing.iter().any(|it| it.contains("dpp")),
                "{target:?} {listing:#?}"
            );
        }
    }
}
