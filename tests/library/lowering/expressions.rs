//! Random shaders: arithmetic that mixes every integer type, on values that vary and that do not.

use fastrand::Rng;

const STATEMENTS: usize = 24;
const DEPTH: u32 = 3;

/// A pair of integers. Compilers pack the narrow ones into one register.
#[derive(Clone, Copy)]
struct Pair {
    signed: bool,
    bits: u32,
}

impl std::fmt::Display for Pair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}{}vec2",
            if self.signed { 'i' } else { 'u' },
            self.bits
        )
    }
}

pub fn shader(seed: u64) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        variables: 0,
    };
    let mut source = "void main() {\n".to_owned();
    for index in 0..STATEMENTS {
        let ty = writer.pair();
        let value = writer.expression(ty, DEPTH);
        source += &format!("{ty} v{index} = {value}; put(uvec2(v{index}));\n");
        if ty.bits == 64 {
            source += &format!("put(uvec2(v{index} >> 32));\n");
        }
        writer.variables += 1;
    }
    source + "}"
}

struct Writer {
    random: Rng,
    variables: usize,
}

impl Writer {
    fn pair(&mut self) -> Pair {
        Pair {
            signed: self.random.bool(),
            bits: [8, 16, 16, 32, 32, 64][self.random.usize(..6)],
        }
    }

    fn leaf(&mut self, ty: Pair) -> String {
        let [a, b] = [(); 2].map(|()| self.random.u32(..8));
        match self.random.u32(..8) {
            0 => format!(
                "{ty}(ivec2({}, {}))",
                self.random.i8(..),
                self.random.i32(-99_999..99_999)
            ),
            1 | 2 => format!("{ty}(inputs[gl_WorkGroupID.x + {a}u + 300u], inputs[{b}u + 400u])"),
            3 | 4 if self.variables > 0 => {
                format!("{ty}(v{}.yx)", self.random.usize(..self.variables))
            }
            _ => format!("{ty}(word({a}u), int(word({b}u)) >> {})", 4 * a),
        }
    }

    fn expression(&mut self, ty: Pair, depth: u32) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let [a, b, c] =
            [depth - 1, self.random.u32(..depth), 0].map(|depth| self.expression(ty, depth));
        let (count, unsigned) = (
            format!("({b} & {ty}({}))", ty.bits - 1),
            Pair {
                signed: false,
                ..ty
            },
        );
        match self.random.u32(..16) {
            0 => format!("({a} + {b} - {c})"),
            1 => format!("({a} * {b} + {c})"),
            2 => format!("({a} & {b} | ~{c})"),
            3 => format!("({a} ^ -{b})"),
            4 => format!("({a} << {count})"),
            5 => format!("({a} >> {count})"),
            6 => format!("({a} >> {ty}({}))", self.random.u32(..ty.bits)),
            7 => format!("min({a}, max({b}, {c}))"),
            8 => format!("mix({a}, {b}, lessThan({c}, {b}))"),
            // The divisor is positive, so the quotient is defined.
            9 if ty.bits < 64 => {
                format!("({a} / {ty}({unsigned}({b}) >> {unsigned}(1) | {unsigned}(1)))")
            }
            10 => format!(
                "{ty}({unsigned}({a}) % {unsigned}({}))",
                self.random.u32(3..128)
            ),
            11 if ty.signed => format!("(abs({a} >> {ty}(1)) * sign({b}))"),
            // Floats hold these exactly.
            12 => format!("{ty}(ivec2(floor(vec2(i8vec2({a})) * vec2(u8vec2({b})) / 4.0)))"),
            13 => format!("{ty}(ivec2(f16vec2(i8vec2({a})) * 2.0hf - f16vec2(u8vec2({b}))))"),
            _ => {
                let other = self.pair();
                format!("{ty}({})", self.expression(other, depth - 1))
            }
        }
    }
}
