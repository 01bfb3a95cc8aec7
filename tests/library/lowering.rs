//! The lowering, judged by execution: a corpus of shaders runs on each simulated generation, and its
//! answers must be lavapipe's, or those computed here. So must those of Mesa's drivers on the simulator.

mod algorithms;
mod cooperative;
mod expressions;
mod features;
mod generated;
mod job;
mod refusals;
pub mod runners;
mod strays;
mod subgroups;

use job::{GROUP, Job, UNWRITTEN};
use runners::Runner;

macro_rules! shader {
    ($name:literal) => {
        Job::glsl(include_str!(concat!("lowering/", $name, ".comp")))
    };
}

#[test]
fn integer_arithmetic_and_bit_tricks_match_lavapipe() {
    shader!("integers").assert_matches_lavapipe();
}

#[test]
fn float_arithmetic_conversions_and_packing_match_lavapipe() {
    shader!("floats").assert_matches_lavapipe();
}

#[test]
fn matrices_and_geometry_match_lavapipe() {
    shader!("matrices").assert_matches_lavapipe();
}

#[test]
fn divergent_loops_switches_and_calls_match_lavapipe() {
    shader!("control_flow").assert_matches_lavapipe();
}

#[test]
fn local_arrays_and_constant_tables_match_lavapipe() {
    shader!("local_arrays").assert_matches_lavapipe();
}

#[test]
fn std140_std430_scalar_and_row_major_layouts_match_lavapipe() {
    shader!("layouts")
        .buffers(&[64, 2051, 4096])
        .push_constants(12)
        .vulkan_only()
        .assert_matches_lavapipe();
}

#[test]
fn types_of_8_16_and_64_bits_match_lavapipe() {
    shader!("widths")
        .buffers(&[416])
        .vulkan_only()
        .assert_matches_lavapipe();
}

#[test]
fn values_with_known_high_bits_are_divided_and_combined_exactly() {
    shader!("half_known").on_each_gpu(|job, outcome| {
        for (invocation, row) in outcome.rows().enumerate() {
            let word = |n| u64::from(job.word(invocation, n));
            let (a, b) = (i64::from(word(0) as i32), i64::from(word(1) as i32 | 1));
            let (ones, wide) = (!(word(2) ^ word(5)), word(4) << 32 | word(3));
            let expected: [u32; 10] = bytemuck::cast([
                (a / b).cast_unsigned(),
                a.cast_unsigned() % 31,
                ((word(2) | 0xffff_ff00) / (word(3) & 15 | 1))
                    | (((word(0) >> 25) as i64 - 128) / i64::from(b as i8)).cast_unsigned() << 32,
                (wide | ones) >> (word(6) & 63),
                (wide.wrapping_mul(wide) | ones).wrapping_mul(wide),
            ]);
            assert_eq!(row[0], ((a >> 24) / i64::from(b as i8)) as u32);
            assert_eq!(row[1..11], expected);
            let remainder = (word(2) >> 8 | 0xc0_0000) % (word(3) % 9 + 1);
            assert_eq!(u64::from(row[11]), remainder);
        }
    });
}

#[test]
fn a_scan_a_sort_and_a_transpose_in_shared_memory_match_lavapipe() {
    shader!("shared_memory")
        .buffers(&[256])
        .assert_matches_lavapipe();
}

#[test]
fn atomics_in_buffers_and_shared_memory_match_lavapipe() {
    shader!("atomics").buffers(&[153]).assert_matches_lavapipe();
}

#[test]
fn expressions_of_specialization_constants_match_lavapipe() {
    let constants = [
        (0, 5),
        (1, (-7i32).cast_unsigned()),
        (2, 2.5f32.to_bits()),
        (3, 1),
    ];
    shader!("specialization")
        .constants(constants)
        .assert_matches_lavapipe();
}

#[test]
fn narrow_and_wide_uniforms_push_constants_and_shared_memory_match_lavapipe() {
    let job = shader!("narrow_inputs").buffers(&[6]).push_constants(4);
    job.vulkan_only().assert_matches_lavapipe();
}

#[test]
fn shared_memory_with_an_initializer_matches_lavapipe() {
    shader!("zeroed_shared")
        .vulkan_only()
        .assert_matches_lavapipe();
}

#[test]
fn subgroup_operations_of_every_width_match_lavapipe() {
    shader!("subgroup_widths")
        .vulkan_only()
        .assert_matches_lavapipe();
}

#[test]
fn the_ballots_and_votes_of_opengl_equal_their_successors() {
    shader!("older_subgroups").on_each_gpu(|_, outcome| {
        for pair in outcome.rows().flat_map(|row| row[..16].chunks(2)) {
            assert!(pair[0] == pair[1] && pair[0] != UNWRITTEN, "{pair:?}");
        }
    });
}

#[test]
fn division_roots_and_float_atomics_are_correctly_rounded() {
    shader!("roundings").on_each_gpu(|job, outcome| {
        for (invocation, row) in outcome.rows().enumerate() {
            let word = |n| job.word(invocation, n);
            let real = |n| (word(n).cast_signed() >> 8) as f32 / 8388608.0;
            let a = f32::from_bits(word(2) >> (word(4) % 12 + 2));
            let b = f32::from_bits(word(3) >> 2 | 1 << 29);
            let (x, y) = (f64::from(word(2)), f64::from(word(3) | 1));
            let doubles: [u32; 6] = bytemuck::cast([x / y, x.sqrt(), x + y * 0.3]);
            assert_eq!(row[..2], [a / b, a.sqrt()].map(f32::to_bits));
            assert_eq!(row[2..8], doubles);
            assert_eq!(row[8], real(5).max(real(6)).to_bits());
        }
    });
}

/// Tries the shader of each seed, and names the seeds that fail.
fn for_each_seed(shader: impl Fn(u64) -> String) {
    // With this one, clang 19 and 22 each miscompile a shader unless they are kept from it.
    let seeds = runners::long_run().unwrap_or(7..8);
    let fails = |&seed: &u64| {
        let job = Job::glsl(&shader(seed)).vulkan_only();
        std::panic::catch_unwind(|| job.assert_matches_lavapipe()).is_err()
    };
    let failed: Vec<_> = seeds.filter(fails).collect();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
}

#[test]
fn random_control_flow_matches_lavapipe() {
    for_each_seed(|seed| generated::shader(seed, "lane & 3u"));
}

#[test]
fn random_control_flow_has_the_active_lanes_of_lavapipe() {
    for_each_seed(|seed| generated::shader(seed, generated::ACTIVE_LANES));
}

#[test]
fn random_arithmetic_of_mixed_types_matches_lavapipe() {
    for_each_seed(expressions::shader);
}

#[test]
fn atomics_on_floats_and_64_bit_integers_give_exact_totals() {
    shader!("wide_atomics")
        .buffers(&[4])
        .on_each_gpu(|job, outcome| {
            let word = |invocation, n| u64::from(job.word(invocation, n));
            let [mut total, mut greatest]: [u64; 2] =
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(&job.buffers[2]));
            for (invocation, row) in outcome.rows().enumerate() {
                let group = |n| {
                    (invocation / GROUP * GROUP..)
                        .take(GROUP)
                        .map(move |other| word(other, n))
                };
                let group_total: u64 = group(0).sum();
                assert_eq!(row[..2], [group_total as u32, (group_total >> 32) as u32]);
                let sum = group(0).map(|word| f32::from(word as u8)).sum();
                let least = (group(1).min().unwrap() >> 8) as f32 + 1.0;
                let own = 1.5 + f32::from(word(invocation, 0) as u8);
                assert_eq!(row[2..5], [sum, least, own].map(f32::to_bits));
                total = total.wrapping_add(word(invocation, 0));
                greatest = greatest.max(word(invocation, 0) << 32 | word(invocation, 1));
            }
            assert_eq!(
                outcome.buffers[2],
                bytemuck::cast::<_, [u32; 4]>([total, greatest])
            );
        });
}

#[test]
fn elementary_functions_are_good_to_a_few_parts_in_a_million() {
    // The steepest step, exp(20), loses 20 roundings of its argument.
    const TOLERANCE: f64 = 32.0 * f32::EPSILON as f64;
    // The hardware's sine and cosine promise an absolute error only.
    const PERIODIC: usize = 3;
    shader!("elementary").on_each_gpu(|_, outcome| {
        for row in outcome.rows() {
            let row: Vec<f64> = row.iter().map(|&bits| f32::from_bits(bits).into()).collect();
            let (x, y, wide) = (row[0], row[1], row[0] * 20.0);
            #[rustfmt::skip]
            let expected = [
                (x * 3.0).sin(), (x * 3.0).cos(), x.tan(),
                x.asin(), x.acos(), wide.atan(), y.atan2(x),
                wide.sinh(), wide.cosh(), wide.tanh(), (x * 1e6).tanh(),
                wide.asinh(), (x * 1e30).asinh(), (wide.abs() + 1.5).acosh(), (x * 0.75).atanh(),
                wide.exp(), wide.exp2(), (x.abs() + 2.0).ln(), (x.abs() + 2.0).log2(), (x.abs() + 0.5).powf(y * 4.0),
                x.abs().sqrt(), 1.0 / (x.abs() + 0.5).sqrt(), y / (x.abs() + 0.5), x.to_radians(), x.to_degrees(),
            ];
            for (index, (got, want)) in row[2..].iter().zip(expected).enumerate() {
                let scale = if index < PERIODIC { 1.0 } else { want.abs() };
                assert!((got - want).abs() <= TOLERANCE * scale, "function {index} of ({x}, {y}) is {got}, not {want}");
            }
        }
    });
}

#[test]
fn subgroup_operations_see_exactly_the_active_lanes() {
    shader!("subgroups")
        .vulkan_only()
        .by(&Runner::ALL, subgroups::check);
}

#[test]
fn subgroups_of_64_work_across_their_halves_on_every_generation() {
    let job = shader!("subgroups").subgroup_size(64).vulkan_only();
    job.by(&[Runner::Direct, Runner::Mesa25], |job, outcome| {
        assert!(outcome.rows().all(|row| row[0] == 64));
        subgroups::check(job, outcome);
    });
}

#[test]
fn a_shuffle_by_any_mask_reaches_its_lane() {
    for job in [
        shader!("butterflies").except("waves of 64"),
        shader!("butterflies").subgroup_size(64),
    ] {
        job.by(&[Runner::Direct], |job, outcome| {
            for (invocation, row) in outcome.rows().enumerate() {
                let across = |mask: usize| job.word(invocation ^ (mask % row[70] as usize), 0);
                let masks = (1..64).chain((0..6).map(|bit| 1 << bit));
                let last =
                    across(16).wrapping_add(across(32)) * (job.word(invocation & !48, 1) % 2);
                assert_eq!(row[..70], Vec::from_iter(masks.map(across).chain([last])));
            }
        });
    }
}

#[test]
fn what_reads_other_lanes_stays_out_of_the_one_branch_that_uses_it() {
    let source = "
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #define M(type, role) coopmat<type, gl_ScopeSubgroup, 16, 16, role>
        void main() {
            uint x = word(0) * 3u, near = subgroupShuffleXor(x, 16u) * 5u, far = subgroupShuffleXor(x, gl_SubgroupSize / 2u) * 7u;
            float16_t one = float16_t(gl_NumWorkGroups.y);
            M(float, 2) sum = coopMatMulAdd(M(float16_t, 0)(one), M(float16_t, 1)(one + one), M(float, 2)(0));
            if (LOCAL < 5u) { put(near); put(far); put(uint(round(sum[0]))); }
        }";
    for size in [32, 64] {
        let job = Job::glsl(source).subgroup_size(size).not_optimized();
        (job.on_chips("gfx1100+gfx1201")).on_each_gpu(|job, outcome| {
            for (invocation, row) in outcome.rows().enumerate().take(5) {
                let across = |mask, by| job.word(invocation ^ mask, 0).wrapping_mul(by);
                assert_eq!(
                    row[..3],
                    [across(16, 15), across(size as usize / 2, 21), 32]
                );
            }
        });
    }
}

#[test]
fn dot_products_saturate_and_mix_types_and_bfloat16_rounds_to_even() {
    shader!("dots").not_optimized().on_each_gpu(|job, outcome| {
        for (invocation, row) in outcome.rows().enumerate() {
            let word = |n| job.word(invocation, n);
            let byte = |n, at: usize, is_signed| match word(n).to_le_bytes()[at] {
                byte if is_signed => i64::from(byte.cast_signed()),
                byte => byte.into(),
            };
            let dot = |count, a, b| {
                (0..count)
                    .map(|at| byte(0, at, a) * byte(1, at, b))
                    .sum::<i64>()
            };
            let sum = (word(2) >> 16).wrapping_sub(0x8000);
            let saturated = |dot: i64| ((sum ^ 1 << 31) as i32).saturating_add(dot as i32) as u32;
            let [unsigned, signed, mixed] = [
                dot(4, false, false),
                dot(4, true, true),
                dot(4, true, false),
            ];
            assert_eq!(row[..3], [unsigned, signed, mixed].map(|it| it as u32));
            assert_eq!(row[3], sum.saturating_add(unsigned as u32));
            assert_eq!(
                row[4..8],
                [signed, mixed, signed, dot(2, true, true)].map(saturated)
            );

            let whole = |n| (word(n) & 15) as f32 - 8.0;
            let exact = whole(3) * whole(5) + whole(4) * whole(6) + whole(7);
            for found in row[8..12].iter().map(|&bits| f32::from_bits(bits)) {
                // RDNA 3 cuts its terms off, even small whole ones.
                assert!((found - exact).abs() < 1e-4, "{found} for {exact}");
            }
            let rounded = |bits| u32::from(half::bf16::from_f32(f32::from_bits(bits)).to_bits());
            assert_eq!(
                row[12..15],
                [
                    rounded(word(0)),
                    rounded(word(1) & !0xffff | 0x8000),
                    word(0) << 16
                ]
            );
        }
    });
}

#[test]
fn an_index_that_wraps_or_that_only_a_large_constant_brings_into_range_reads_its_buffer() {
    let source = "
        layout(binding = 2) readonly buffer Words { uint words[]; };
        void main() {
            int below = -int(word(2) & 7u) - 1;
            put(words[below + 3000]); put(words[int(gl_WorkGroupID.x) - int(gl_NumWorkGroups.x) + 3000]);
            put(words[0x40000000u + LOCAL]);
        }";
    Job::glsl(source)
        .buffers(&[3000])
        .always_checked()
        .on_each_gpu(|job, outcome| {
            for (invocation, row) in outcome.rows().enumerate() {
                let below = job.word(invocation, 2) as usize % 8;
                let places = [2999 - below, 2998 + invocation / GROUP, invocation % GROUP];
                assert_eq!(row[..3], places.map(|at| job.buffers[2][at]));
            }
        });
}

#[test]
fn loads_out_of_range_give_zero_and_stores_are_dropped() {
    let job = shader!("out_of_range")
        .buffers(&[10])
        .push_constants(4)
        .always_checked();
    job.on_each_gpu(|job, outcome| {
        assert_eq!(outcome.buffers[2], job.buffers[2]);
        for (invocation, row) in outcome.rows().enumerate() {
            assert_eq!(row[..9], [0; 9]);
            let last = [
                job.buffers[2][9],
                job.word(invocation, 1),
                1,
                2,
                job.push_constants[3 - invocation % 2],
            ];
            assert_eq!(row[9..14], last);
        }
    });
}

#[test]
fn an_undefined_value_does_not_stop_an_invocation() {
    shader!("undefined_values").on_each_gpu(|_, outcome| {
        outcome
            .rows()
            .for_each(|row| assert_eq!(row[..12], [1; 12]));
    });
}

#[test]
fn bindings_that_alias_see_each_others_writes() {
    let source = "
        layout(binding = 2) buffer Again { uint again[]; };
        void main() { put(1u); again[INVOCATION * ROW] = 2u; put(results[INVOCATION * ROW]); }";
    Job::glsl(source)
        .results_bound_twice()
        .on_each_gpu(|_, outcome| {
            outcome
                .rows()
                .for_each(|row| assert_eq!(row[..3], [2, 2, UNWRITTEN]));
        });
}

#[test]
fn instructions_that_glslang_never_emits_give_their_defined_answers() {
    Job::assembly(include_str!("lowering/other_compilers.spvasm")).on_each_gpu(|job, outcome| {
        for (invocation, row) in outcome.rows().enumerate() {
            let (a, b) = (job.word(invocation, 0), job.word(invocation, 1));
            let (x, small) = (a.cast_signed(), a.cast_signed() >> 24);
            let bytes = || a.to_le_bytes().into_iter().zip(b.to_le_bytes());
            let expected = [
                (x % -7).cast_unsigned(),
                (-(-i64::from(x)).rem_euclid(7)) as u32,
                (small % 5).cast_unsigned(),
                bytes()
                    .map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b))
                    .sum::<i32>()
                    .cast_unsigned(),
                if b % 4 == 2 { 99 } else { 0 },
                if a % 2 == 1 { 11 } else { 22 },
                (1.0 + 1.0 / 1024f32).to_bits(),
                a,
            ];
            assert_eq!(row[..expected.len()], expected, "invocation {invocation}");
        }
    });
}
