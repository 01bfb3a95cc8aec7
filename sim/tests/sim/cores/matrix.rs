//! The matrix instructions. A is in v0 on, B in v8, C in v16 and D in v24.
//!
//! Layouts are those of AMD's matrix instruction calculator. Captured values are from the same
//! source as in `products`.

use gpuderby_sim::isa::Generation;
use gpuderby_sim::shader::{Counters, ShaderError};
use half::{bf16, f16};

use super::Target;
use super::disassembler::assert_agreement;
use super::llvm::assemble;
use super::machine::{DATA, Machine};

/// Each lane's 32 registers.
type Registers = [[u32; 32]; 64];

/// The lane, the first bit in the operand's registers, and the width of an element.
type Place = (usize, usize, usize);

/// One instruction on one target.
#[derive(Clone, Copy, Debug)]
struct Product {
    target: Target,
    /// The name after `v_wmma_`, such as `f32_16x16x16_f16`.
    name: &'static str,
}

fn bits_of(ty: &str) -> usize {
    ty.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

impl Product {
    fn part(self, index: usize) -> &'static str {
        self.name.split(['_', 'x']).nth(index).unwrap()
    }

    fn depth(self) -> usize {
        self.part(3).parse().unwrap()
    }

    fn is_gfx12(self) -> bool {
        self.target.generation == Generation::Gfx12
    }

    /// Where element `k` of a row of A or a column of B lies. GFX11 wants it in every 16 lanes.
    fn factor_places(self, line: usize, k: usize) -> Vec<Place> {
        let (bits, lanes) = (bits_of(self.part(4)), self.target.lanes());
        let (block, slot) = match (bits * self.depth(), lanes) {
            _ if !self.is_gfx12() => {
                return (line..lanes)
                    .step_by(16)
                    .map(|lane| (lane, bits * k, bits))
                    .collect();
            }
            (256, 32) => (k / 4 % 2, k / 8 * 4 + k % 4),
            (256, _) => (k / 4, k % 4),
            (128, 64) => (k * bits / 32 % 2 * 2 + k * bits / 64, k % (32 / bits)),
            _ => (2 * k / self.depth(), k % (self.depth() / 2)),
        };
        vec![(16 * block + line, bits * slot, bits)]
    }

    fn sum_place(self, row: usize, column: usize) -> Place {
        let (bits, blocks) = (bits_of(self.part(0)), self.target.lanes() / 16);
        match blocks {
            _ if !self.is_gfx12() => (row % blocks * 16 + column, row / blocks * 32, bits),
            2 => (row / 8 * 16 + column, row % 8 * bits, bits),
            _ => (
                row / 4 % 2 * 32 + row / 8 * 16 + column,
                row % 4 * bits,
                bits,
            ),
        }
    }

    fn text(self, addend: Option<&str>, modifiers: &str) -> String {
        let range = |first: usize, (_, lowest, bits): Place| match (lowest + bits - 1) / 32 {
            0 => format!("v{first}"),
            more => format!("v[{first}:{}]", first + more),
        };
        let (factor, sum) = (
            self.factor_places(0, self.depth() - 1)[0],
            self.sum_place(15, 0),
        );
        let [d, a, b, c] = [
            range(24, sum),
            range(0, factor),
            range(8, factor),
            range(16, sum),
        ];
        format!(
            "v_wmma_{} {d}, {a}, {b}, {} {modifiers}",
            self.name,
            addend.unwrap_or(&c)
        )
    }

    /// Runs `text` with EXEC cleared, which a matrix instruction ignores.
    fn run(self, text: &str, registers: &Registers) -> Result<(Registers, Counters), ShaderError> {
        let each = |text: &dyn Fn(usize) -> String| {
            (0..8).map(|at| text(4 * at)).collect::<Vec<_>>().join(";")
        };
        let load = each(&|v| {
            format!(
                "global_load_b128 v[{v}:{}], v32, s[0:1] offset:{}",
                v + 3,
                4 * v
            )
        });
        let store = each(&|v| {
            format!(
                "global_store_b128 v32, v[{v}:{}], s[0:1] offset:{}",
                v + 3,
                4 * v
            )
        });
        let text = format!(
            "v_lshlrev_b32 v32, 7, v0; {load}; s_mov_bW EXEC, 0; {text}; s_mov_bW EXEC, -1; {store}; s_endpgm"
        );
        let code = assemble(self.target, &text);
        assert_agreement(self.target, &code, &text);
        let mut machine = Machine::new(self.target, &code);
        machine.dispatch.rsrc1 |= 15;
        machine.write(DATA, registers);
        let counters = machine.run()?;
        Ok((machine.read(DATA, 64).try_into().unwrap(), counters))
    }

    /// The bits of D, row by row, from those of `a(row, k)`, `b(k, column)` and `c(row, column)`.
    fn multiply(self, modifiers: &str, [a, b, c]: [&dyn Fn(usize, usize) -> u32; 3]) -> Vec<u32> {
        let mut registers = [[0; 32]; 64];
        let mut put = |first: usize, (lane, lowest, bits): Place, value: u32| {
            registers[lane][first + lowest / 32] |=
                (value & u32::MAX >> (32 - bits)) << (lowest % 32);
        };
        for (line, k) in (0..16 * self.depth()).map(|at| (at % 16, at / 16)) {
            for place in self.factor_places(line, k) {
                put(0, place, a(line, k));
                put(8, place, b(k, line));
            }
        }
        let places = (0..256).map(|at| self.sum_place(at / 16, at % 16));
        for (at, place) in places.clone().enumerate() {
            put(16, place, c(at / 16, at % 16));
        }
        let (registers, counters) = self.run(&self.text(None, modifiers), &registers).unwrap();
        let floats = if self.name.starts_with('i') { 0 } else { 4096 };
        assert_eq!(
            [counters.matrix_instructions, counters.multiply_adds],
            [1, floats]
        );
        let get = |(lane, lowest, bits): Place| {
            registers[lane][24 + lowest / 32] >> (lowest % 32) & u32::MAX >> (32 - bits)
        };
        places.map(get).collect()
    }
}

/// `names` on GFX11 and GFX12 in both wave sizes, and `later` on GFX12.
fn products(names: &[&'static str], later: &[&'static str]) -> Vec<Product> {
    let on = |generation, names: &[&'static str]| {
        let targets = [Target::wave32(generation), Target::wave64(generation)];
        names
            .iter()
            .flat_map(|&name| targets.map(|target| Product { target, name }))
            .collect::<Vec<_>>()
    };
    [
        on(Generation::Gfx11, names),
        on(Generation::Gfx12, names),
        on(Generation::Gfx12, later),
    ]
    .concat()
}

/// The value of a normal float.
fn value(bits: u32, ty: &str) -> f64 {
    match ty {
        "f32" => f32::from_bits(bits).into(),
        "f16" => f16::from_bits(bits as u16).into(),
        "bf16" => bf16::from_bits(bits as u16).into(),
        "bf8" => value(bits << 8, "f16"),
        _ => 256.0 * value((bits & 0x80) << 8 | (bits & 0x7f) << 7, "f16"),
    }
}

/// Random floats of either sign between 1/4 and 4.
fn moderate(ty: &str, random: &mut fastrand::Rng) -> Vec<u32> {
    let (least, most) = match ty {
        "f32" => (0x3e80_0000, 0x4080_0000),
        "f16" => (0x3400, 0x4400),
        "bf16" => (0x3e80, 0x4080),
        "bf8" => (0x34, 0x44),
        _ => (0x28, 0x48),
    };
    (0..256)
        .map(|_| random.u32(least..most) | random.u32(..2) << (bits_of(ty) - 1))
        .collect()
}

/// The bound is that of `shader/vector/adder`, with all of a sum's magnitudes for each step's largest.
#[test]
fn float_products_are_within_the_stated_bound() {
    let halves = [
        "f32_16x16x16_f16",
        "f32_16x16x16_bf16",
        "f16_16x16x16_f16",
        "bf16_16x16x16_bf16",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for product in products(&halves, &["f32_16x16x16_fp8_bf8", "f32_16x16x16_bf8_fp8"]) {
        let (sum_type, b_type) = (product.part(0), product.name.rsplit('_').next().unwrap());
        let [a, b, c] = [product.part(4), b_type, sum_type].map(|ty| moderate(ty, &mut random));
        let has_modifiers = bits_of(b_type) == 16;
        let modifiers = if has_modifiers {
            "neg_lo:[1,0,1] neg_hi:[0,0,1]"
        } else {
            ""
        };
        let got = product.multiply(
            modifiers,
            [&|i, k| a[16 * i + k], &|k, j| b[16 * k + j], &|i, j| {
                c[16 * i + j]
            }],
        );
        let step = if product.is_gfx12() {
            64 / bits_of(b_type)
        } else {
            2
        } as f64;
        let rounding = 2_f64.powi(match sum_type {
            "f32" => -24,
            "f16" => -11,
            _ => -7,
        });
        for (at, &got) in got.iter().enumerate() {
            let sign = |k: usize| {
                if has_modifiers && k.is_multiple_of(2) {
                    -1.0
                } else {
                    1.0
                }
            };
            let term = |k| {
                sign(k)
                    * value(a[at / 16 * 16 + k], product.part(4))
                    * value(b[16 * k + at % 16], b_type)
            };
            let addend = if has_modifiers {
                -value(c[at], sum_type).abs()
            } else {
                value(c[at], sum_type)
            };
            let terms = (0..16).map(term).chain([addend]);
            let magnitudes: f64 = terms.clone().map(f64::abs).sum();
            let bound = 16.0 / step * ((step + 1.0) * 2_f64.powi(-24) + rounding) * magnitudes;
            let error = (value(got, sum_type) - terms.sum::<f64>()).abs();
            assert!(
                error <= bound,
                "{product:?}: element {at} is off by {error}"
            );
        }
    }
}

#[test]
fn integer_products_are_exact_and_saturate_on_the_way() {
    let mut random = fastrand::Rng::with_seed(8);
    for product in products(
        &["i32_16x16x16_iu8", "i32_16x16x16_iu4"],
        &["i32_16x16x32_iu4"],
    ) {
        let (range, depth) = (1 << bits_of(product.part(4)), product.depth());
        let mut numbers = |range: std::ops::Range<i32>| {
            (0..512)
                .map(|_| random.i32(range.clone()))
                .collect::<Vec<_>>()
        };
        let (a, b) = (numbers(-range / 2..range / 2), numbers(0..range));
        let c: Vec<_> = numbers(-range * range..range * range)
            .iter()
            .map(|near| near.wrapping_add(i32::MAX))
            .collect();
        let group = if product.is_gfx12() {
            depth / 2
        } else {
            16 / bits_of(product.part(4))
        };
        for (clamp, add) in [
            ("", i32::wrapping_add as fn(i32, i32) -> i32),
            ("clamp", i32::saturating_add),
        ] {
            let got = product.multiply(
                &format!("neg_lo:[1,0,0] {clamp}"),
                [
                    &|i, k| a[32 * i + k] as u32,
                    &|k, j| b[16 * k + j] as u32,
                    &|i, j| c[16 * i + j] as u32,
                ],
            );
            let wanted = (0..256).map(|at| {
                let terms: Vec<_> = (0..depth)
                    .map(|k| a[at / 16 * 32 + k] * b[16 * k + at % 16])
                    .collect();
                terms
                    .chunks(group)
                    .map(|terms| terms.iter().sum())
                    .fold(c[at], add) as u32
            });
            assert!(got.into_iter().eq(wanted), "{product:?} {clamp}");
        }
    }
}

#[test]
fn gfx11_is_inexact_on_small_integers_as_the_card_is() {
    let small = |at: usize, times: usize| {
        u32::from(f16::from_f32((at * times % 17) as f32 - 8.0).to_bits())
    };
    let addend = |i: usize, j: usize| (((16 * i + j) * 13 % 129) as f32 - 64.0).to_bits();
    for target in [Target::GFX11, Target::wave64(Generation::Gfx11)] {
        let product = Product {
            target,
            name: "f32_16x16x16_f16",
        };
        let got = product.multiply(
            "",
            [
                &|i, k| small(16 * i + k, 7),
                &|k, j| small(16 * k + j, 11),
                &addend,
            ],
        );
        assert_eq!(
            [got[0], got[1], got[2], got[84], got[253]],
            [
                0xbfff_ffc0,
                0xc277_fffe,
                0xc1a0_0002,
                0x3640_0000,
                0x4274_0003
            ]
        );
    }
}

/// The same registers give another sum in a wave64, as its lanes hold other values of `k`.
#[test]
fn gfx12_adds_in_the_order_of_the_card() {
    let a: [u32; 8] = [
        0xb1ea_c6e1,
        0x2d4f_d31d,
        0xd1f1_4a45,
        0xc244_3362,
        0x443e_4a75,
        0x4ec3_5623,
        0xb82e_57c7,
        0x3660_cf34,
    ];
    let b: [u32; 8] = [
        0xc886_d36c,
        0x30a3_2f3d,
        0xb2cb_d070,
        0xcf27_4759,
        0x3c97_4ed4,
        0xb63f_ae37,
        0x3a25_35f0,
        0x405a_b0d8,
    ];
    for (target, wanted) in [
        (Target::GFX12, 0x43df_c44b),
        (Target::wave64(Generation::Gfx12), 0x43df_c44a),
    ] {
        let (product, each) = (
            Product {
                target,
                name: "f32_16x16x16_f16",
            },
            128 / target.lanes(),
        );
        let mut registers = [[0xbf6b_a3b9; 32]; 64];
        for (lane, registers) in registers.iter_mut().enumerate().take(target.lanes()) {
            registers[..each].copy_from_slice(&a[lane / 16 * each..][..each]);
            registers[8..][..each].copy_from_slice(&b[lane / 16 * each..][..each]);
        }
        assert_eq!(
            product.run(&product.text(None, ""), &registers).unwrap().0[17][25],
            wanted
        );
    }
}

#[test]
fn sums_of_16_bits_take_half_a_register_on_gfx11() {
    let mut lane = [0x5678_1234; 32];
    lane[..24]
        .copy_from_slice([[0x4000_3c00; 8], [0x4400_4200; 8], [0xc500_c500; 8]].as_flattened());
    for (target, modifiers, wanted) in [
        (Target::GFX11, "neg_lo:[1,0,0]", 0x5678_5060),
        (Target::GFX11, "op_sel:[0,0,1] neg_hi:[0,1,1]", 0xd060_1234),
        (Target::GFX12, "neg_hi:[0,1,1]", 0xd060_d060),
    ] {
        let product = Product {
            target,
            name: "f16_16x16x16_f16",
        };
        let (got, _) = product
            .run(&product.text(None, modifiers), &[lane; 64])
            .unwrap();
        assert_eq!(got[31][27], wanted, "{modifiers}");
    }
    let product = Product {
        target: Target::GFX12,
        name: "f16_16x16x16_f16",
    };
    let (got, _) = product
        .run(&product.text(Some("0.5"), ""), &[[0; 32]; 64])
        .unwrap();
    assert_eq!(got[0][24], 0x3800_3800);
}

#[test]
fn an_undefined_row_spoils_only_its_own_sums() {
    let product = Product {
        target: Target::GFX12,
        name: "f32_16x16x16_f16",
    };
    // Row 9 of A comes from a register that was never written. Its sums are in v25 of the upper lanes.
    let spoil = format!(
        "s_mov_b32 exec_lo, 0x200; v_mov_b32 v2, v40; {}",
        product.text(None, "")
    );
    let mend = |lanes: &str| {
        product.run(&format!("{spoil}; s_mov_b32 exec_lo, -1; v_mov_b32 v2, 0; s_mov_b32 exec_lo, {lanes}; v_mov_b32 v25, 0"), &[[0; 32]; 64])
    };
    mend("0xffff0000").unwrap();
    let error = mend("0x7fff0000").unwrap_err();
    assert!(error.to_string().contains("depends on v40"), "{error}");
}
