//! What the compiler computes from constants must be what a GPU computes from the same values.

use std::fmt::Write;

use gpuderby::kernel::{Constants, Kernel};

use super::{refusal, run, source};
use crate::support::{dispatch, vulkan};

/// Of `a` and `b`. The divisors are never 0, and `%` has no negative operand, which GLSL leaves undefined.
const EXPRESSIONS: [&str; 20] = [
    "abs(a)",
    "sign(a) + b",
    "sign(abs(a) - abs(b))",
    "-abs(V(a, b)).y",
    "sign(V(a, b))[0]",
    "(a & M) % (b & M | T(b == T(0) || (b & M) == T(0)))",
    "b + -(-(a & M)) * T(1) % abs(T(1) << (W - 2)) % T(77)",
    "(V(a, b) & M).yx.x % V(T(1) << (W / 2), 3).x",
    "a / (b >> 1 | T(2))",
    "a * b - ~a",
    "a + b ^ -b",
    "a >> (int(b) & W - 1)",
    "a << (int(b) & W - 1)",
    "min(a, b)",
    "clamp(a, min(b, T(3)), max(b, T(3)))",
    "T(a < b) + T(a >= b) * T(2) + T(a == b) * T(4)",
    "T(lessThanEqual(V(a, b), V(b, a)).x)",
    "T(bool(a))",
    "T(int8_t(a)) + T(uint16_t(b))",
    "T(double(a >> (W / 2)))",
];

const VALUES: [i64; 6] = [-5, 0, 77, 3 << 32, -(1 << 32), 0x7F80_0001_8000_7F81];

#[test]
fn integers_of_every_width_fold_to_what_they_compute_to() {
    for (bits, signed) in [8, 16, 32, 64]
        .into_iter()
        .flat_map(|it| [(it, true), (it, false)])
    {
        let (prefix, letter) = if signed { ("", "i") } else { ("u", "u") };
        let mut text = format!(
            "#version 450\n#extension GL_EXT_shader_explicit_arithmetic_types : require
            #define T {prefix}int{bits}_t\n#define V {letter}{bits}vec2\n#define W {bits}
            #define M T(~0ul >> 65 - W)
            layout(binding = 0) buffer X {{ int64_t x[]; }};
            layout(binding = 1) buffer Y {{ i64vec2 y[]; }};\n"
        );
        let is_defined = |it: &&str| signed || !it.contains("abs") && !it.contains("sign");
        let all = Vec::from_iter(EXPRESSIONS.into_iter().filter(is_defined));
        let stores = |half: &str| {
            let store = |(at, it)| format!("y[row + {at}].{half} = int64_t(T({it}));\n");
            String::from_iter(all.iter().enumerate().map(store))
        };
        let pairs = VALUES.len().pow(2);
        _ = write!(
            text,
            "void compute(int row, T a, T b) {{ {} }} void main() {{",
            stores("x")
        );
        for pair in 0..pairs {
            let (a, b, row) = (
                VALUES[pair / VALUES.len()],
                VALUES[pair % VALUES.len()],
                pair * all.len(),
            );
            _ = write!(
                text,
                "{{ const T a = T({a}l), b = T({b}l); const int row = {row}; {} }}",
                stores("y")
            );
        }
        let (count, row) = (VALUES.len(), all.len());
        _ = write!(
            text,
            "for (int i = 0; i < {pairs}; i++) compute(i * {row}, T(x[i / {count}]), T(x[i % {count}])); }}"
        );
        let kernel = Kernel::from_glsl("folded", &text, Constants::new()).unwrap();
        let mut buffers = [
            bytemuck::cast_slice(&VALUES).to_vec(),
            vec![1; 4 * pairs * row],
        ];
        dispatch(&mut vulkan(), &kernel, [1; 3], &[], &mut buffers);
        for (at, both) in buffers[1].chunks(4).enumerate() {
            let (expression, pair) = (all[at % row], at / row);
            assert_eq!(
                both[..2],
                both[2..],
                "{expression} of pair {pair} as {letter}{bits}"
            );
        }
    }
}

#[test]
fn a_mended_constant_is_still_a_constant_and_is_right_on_every_path() {
    let text = "#version 450\n#extension GL_ARB_gpu_shader_int64 : require
        layout(constant_id = 0) const int64_t SET = -7l;
        const int64_t FIVE = abs(-5l
            );
        layout(binding = 0) buffer Y { uint y[int(FIVE)]; };
        float sign(vec2 a, vec2 b) { return a.x - b.y; }
        void main() {
            y[0] = y.length();
            y[1] = uint(abs(SET));
            y[2] = uint(sign(SET << 32) + 10l);
            y[3] = uint(0x500000003ul % 0x100000000ul >> 32) + uint(sign(vec2(9), vec2(1)));
            y[4] %= abs(int(y[4]) - 20);
        }";
    let after = run(&source(text), Constants::new(), &[], &[vec![13; 5]]);
    assert_eq!(after, [[5, 7, 9, 8, 6]]);
    let message = refusal(text.replace("y[4] %=", "oops %="));
    assert!(
        message.starts_with("user.comp:13: 'oops' : undeclared"),
        "{message}"
    );
}
