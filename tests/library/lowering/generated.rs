//! Random shaders: nested, divergent control flow around integer arithmetic.

use fastrand::Rng;

/// Shows which lanes are active, among four: any driver's subgroups hold so many.
pub const ACTIVE_LANES: &str = "subgroupBallot(true)[lane / 32u] >> (lane & 28u) & 15u";

const FUNCTIONS: u32 = 3;
const STATEMENT_DEPTH: u32 = 3;

/// The statements that inlining may add. With thousands, lavapipe compiles for minutes.
const MAX_INLINED: usize = 100;

/// The shader mixes `observed`, an expression of `lane`, into its variables all along the way.
pub fn shader(seed: u64, observed: &str) -> String {
    let mut writer = Writer {
        random: Rng::with_seed(seed),
        sizes: Vec::new(),
        inlined: 0,
    };
    let mut source = format!(
        "uint v[6]; uint observe() {{ uint lane = gl_SubgroupInvocationID; return {observed}; }}"
    );
    for function in 0..FUNCTIONS {
        let before = writer.inlined;
        let body = writer.block(STATEMENT_DEPTH, false);
        writer
            .sizes
            .push(body.matches(';').count() + writer.inlined - before);
        source += &format!("\nuint f{function}(uint x) {{ {body} return x; }}");
    }
    let calls: String = (0..FUNCTIONS)
        .map(|function| format!("put(f{function}(word(6))); "))
        .collect();
    source
        + &format!(
            "\nvoid main() {{ for (uint i = 0; i < 6u; i++) v[i] = word(i); {calls} for (uint i = 0; i < 6u; i++) put(v[i]); }}"
        )
}

struct Writer {
    random: Rng,
    /// The statements of each function so far, with its calls inlined. The next may call them.
    sizes: Vec<usize>,
    inlined: usize,
}

impl Writer {
    fn variable(&mut self) -> String {
        match self.random.u32(..9) {
            index @ ..6 => format!("v[{index}]"),
            6 => "v[x % 6u]".to_owned(),
            _ => "x".to_owned(),
        }
    }

    fn expression(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.variable();
        }
        let (a, b) = (self.expression(depth - 1), self.expression(depth - 1));
        match self.random.u32(..8) {
            0 => format!("({a} + {b})"),
            1 => format!("({a} * {}u - {b})", self.random.u32(..)),
            2 => format!("({a} ^ {b} >> 3)"),
            3 => format!("({a} + {a} / ({b} >> {} | 1u))", self.random.u32(..32)),
            4 => format!("({a} + ({a} >> 8) % ({b} % 9u + 1u))"),
            5 => format!("({a} ^ uint(int({b}) >> ({a} & 31u)))"),
            6 => format!("({a} + bitfieldReverse({b}))"),
            _ => format!("({a} < {b} ? {a} + 1u : ~{b})"),
        }
    }

    fn condition(&mut self) -> String {
        format!(
            "({} >> {} & 3u) < {}u",
            self.expression(1),
            self.random.u32(..30),
            self.random.u32(1..4)
        )
    }

    fn block(&mut self, depth: u32, in_loop: bool) -> String {
        (0..self.random.u32(1..4))
            .map(|_| self.statement(depth, in_loop))
            .collect()
    }

    fn statement(&mut self, depth: u32, in_loop: bool) -> String {
        let (target, value, condition) = (self.variable(), self.expression(2), self.condition());
        let observe = format!("{target} = {target} * 17u + observe();");
        match self.random.u32(if depth == 0 { 0..5 } else { 2..10 }) {
            0 => format!("{target} += {value};"),
            1 => observe,
            2 if in_loop => format!(
                "if ({condition}) {{ {observe} {} }}",
                ["break;", "continue;"][self.random.usize(..2)]
            ),
            3 => format!(
                "if ({condition} && {}) {{ {observe} return {value}; }}",
                self.condition()
            ),
            4 if !self.sizes.is_empty() && depth > 0 => {
                let callee = self.random.u32(..self.sizes.len() as u32) as usize;
                if self.inlined + self.sizes[callee] > MAX_INLINED {
                    return observe;
                }
                self.inlined += self.sizes[callee];
                format!("x ^= f{callee}({value});")
            }
            2 | 4 => format!("{target} ^= {value};"),
            5 | 6 => format!(
                "if ({condition}) {{ {} }} else {{ {} }}",
                self.block(depth - 1, in_loop),
                self.block(depth - 1, in_loop)
            ),
            7 => format!(
                "for (uint i = {value} & 3u; i < 4u; i++) {{ {} }}",
                self.block(depth - 1, true)
            ),
            8 => format!(
                "{{ uint n = 0; do {{ {} }} while (++n < 3u && {condition}); }}",
                self.block(depth - 1, true)
            ),
            _ => {
                let [first, second] = [(); 2].map(|()| self.block(depth - 1, in_loop));
                format!(
                    "switch ({value} & 3u) {{ case 0u: {first} break; case 2u: break; default: {second} }}"
                )
            }
        }
    }
}
