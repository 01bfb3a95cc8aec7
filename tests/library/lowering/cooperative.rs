//! Seeded shaders that multiply cooperative matrices of every type and layout, judged by sums in f64
//! and by RADV.

use std::fmt::Write as _;

use fastrand::Rng;
use gpuderby::kernel::glsl;
use half::{bf16, f16};

use super::job::{GROUPS, Job, Outcome, UNWRITTEN};
use super::runners::{Runner, long_run};

/// Each work-group has two subgroups.
const SUBGROUPS: usize = 2 * GROUPS[0] as usize;
/// The bytes for one matrix, with its offset and the gaps between its lines.
const SLOT: usize = 2048;
/// Two of A, two of B and C going in. Coming out, the result and copies of the last A and B.
const SLOTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Element {
    F16,
    Bf16,
    F32,
    I8,
    U8,
    I32,
}
use Element::*;

impl Element {
    fn glsl(self) -> &'static str {
        [
            "float16_t",
            "bfloat16_t",
            "float",
            "int8_t",
            "uint8_t",
            "int",
        ][self as usize]
    }

    fn bytes(self) -> usize {
        [2, 2, 4, 1, 1, 4][self as usize]
    }

    /// What cutting a number off to this type can lose of it.
    fn epsilon(self) -> f64 {
        [
            f16::EPSILON.into(),
            bf16::EPSILON.into(),
            f32::EPSILON.into(),
            0.0,
            0.0,
            0.0,
        ][self as usize]
    }

    fn random(self, random: &mut Rng) -> [u8; 4] {
        let real = random.f32() * 2.0 - 1.0;
        u32::to_le_bytes(match self {
            F16 => f16::from_f32(real).to_bits().into(),
            Bf16 => bf16::from_f32(real).to_bits().into(),
            F32 => real.to_bits(),
            I8 | U8 => random.u32(..),
            // About half of the sums of unsigned bytes then overflow.
            I32 => i32::MAX as u32 - random.u32(..1 << 20),
        })
    }

    fn read(self, bytes: &[u8]) -> f64 {
        let (half, word) = (*bytes.first_chunk().unwrap(), *bytes.first_chunk().unwrap());
        match self {
            F16 => f16::from_le_bytes(half).into(),
            Bf16 => bf16::from_le_bytes(half).into(),
            F32 => f32::from_le_bytes(word).into(),
            I8 => bytes[0].cast_signed().into(),
            U8 => bytes[0].into(),
            I32 => i32::from_le_bytes(word).into(),
        }
    }
}

/// Where a matrix lies in its slot, and how the shader gets at it.
#[derive(Clone, Copy, Debug)]
struct Place {
    element: Element,
    by_rows: bool,
    offset: usize,
    stride: usize,
    /// The array has this many words in an element. With 0, it has the matrix's own type.
    words: usize,
    is_staged: bool,
    is_stride_hidden: bool,
}

impl Place {
    fn new(element: Element, random: &mut Rng) -> Self {
        let words = [0, 1, 2, 4][random.usize(..4)];
        Self {
            element,
            by_rows: random.bool(),
            offset: 16 * random.usize(..4),
            stride: 16 * (element.bytes() + random.usize(..3)),
            words,
            is_staged: words > 0 && random.bool(),
            is_stride_hidden: random.bool(),
        }
    }

    fn at(self, slot: usize, [row, column]: [usize; 2]) -> usize {
        let (line, along) = if self.by_rows {
            (row, column)
        } else {
            (column, row)
        };
        slot * SLOT + self.offset + line * self.stride + along * self.element.bytes()
    }

    /// Loads `matrix` from a slot of the inputs, or stores it in one of the results.
    fn access(self, is_store: bool, matrix: &str, slot: &str) -> String {
        let (verb, buffer) = if is_store {
            ("Store", "result")
        } else {
            ("Load", "input")
        };
        let (view, unit) = match self.words {
            0 => (self.element.glsl().into(), self.element.bytes()),
            words => (words.to_string(), 4 * words),
        };
        let (offset, stride, length) = (self.offset / unit, self.stride / unit, SLOT / unit);
        let hidden = if self.is_stride_hidden { " + zero" } else { "" };
        let order = if self.by_rows { "Row" } else { "Column" };
        let call = |array: &str, slot: &str| {
            format!(
                "coopMat{verb}({matrix}, {array}_{view}, ({slot}) * {length} + {offset}, {stride}{hidden}, \
                 gl_CooperativeMatrixLayout{order}Major);\n"
            )
        };
        if !self.is_staged {
            return call(buffer, slot);
        }
        let near = format!("staged_{view}[gl_SubgroupID * {length} + i]");
        let far = format!("{buffer}_{view}[({slot}) * {length} + i]");
        let copy = |to: &str, from: &str| {
            format!(
                "barrier(); for (uint i = gl_SubgroupInvocationID; i < {length}; i += gl_SubgroupSize) {to} = {from}; barrier();\n"
            )
        };
        let back = if is_store {
            copy(&far, &near)
        } else {
            String::new()
        };
        copy(&near, &far) + &call("staged", "gl_SubgroupID") + &back
    }
}

/// Two products summed onto C, something done to each element, and the result stored.
#[derive(Debug)]
struct Case {
    /// Of A, B and C.
    inputs: [Place; 3],
    /// Of the result, A and B.
    outputs: [Place; 3],
    saturates: bool,
    epilogue: usize,
}

type Epilogue = (&'static str, fn(f64, f64) -> f64);
const EPILOGUES: [Epilogue; 5] = [
    ("", |sum, _| sum),
    ("sum = -sum;", |sum, _| -sum),
    ("sum = sum * S(2);", |sum, _| 2.0 * sum),
    ("sum = sum - c;", |sum, c| sum - c),
    (
        "for (int i = 0; i < sum.length(); i++) sum[i] = max(sum[i], S(0));",
        |sum, _| sum.max(0.0),
    ),
];

impl Case {
    fn new([a, b, sum, result]: [Element; 4], saturates: bool, random: &mut Rng) -> Self {
        Self {
            inputs: [a, b, sum].map(|element| Place::new(element, random)),
            outputs: [result, a, b].map(|element| Place::new(element, random)),
            saturates,
            epilogue: match sum {
                Bf16 => 0,
                I32 => random.usize(..4),
                _ => random.usize(..5),
            },
        }
    }

    fn glsl(&self, number: usize) -> String {
        let ty = |place: Place, role| {
            format!(
                "coopmat<{}, gl_ScopeSubgroup, 16, 16, gl_MatrixUse{role}>",
                place.element.glsl()
            )
        };
        let ([a, b, c], [result, a_copy, b_copy]) = (self.inputs, self.outputs);
        let (sums, results) = (ty(c, "Accumulator"), ty(result, "Accumulator"));
        let flags = if self.saturates {
            ", gl_MatrixOperandsSaturatingAccumulation"
        } else {
            ""
        };
        [
            format!(
                "{{ uint slot = (subgroup + {}) * {SLOTS};\n",
                number * SUBGROUPS
            ),
            format!("{} a; {} b; {sums} c;\n", ty(a, "A"), ty(b, "B")),
            c.access(false, "c", "slot + 4"),
            format!("{sums} sum = c; for (uint k = 0; k < 2 + zero; k++) {{\n"),
            a.access(false, "a", "slot + k"),
            b.access(false, "b", "slot + 2 + k"),
            format!("sum = coopMatMulAdd(a, b, sum{flags}); }}\n"),
            EPILOGUES[self.epilogue].0.replace('S', c.element.glsl()),
            format!("\n{results} result = {results}(sum);\n"),
            result.access(true, "result", "slot"),
            a_copy.access(true, "a", "slot + 1"),
            b_copy.access(true, "b", "slot + 2"),
            "}\n".into(),
        ]
        .concat()
    }

    /// Checks one subgroup's results, and overwrites each with what it held before.
    fn check(&self, inputs: &[u8], results: &mut [u8]) {
        let [a, b, c] = self.inputs;
        let read = |place: Place, slot, at| place.element.read(&inputs[place.at(slot, at)..]);
        for at @ [row, column] in (0..256).map(|index| [index / 16, index % 16]) {
            let term =
                |k: usize| read(a, k / 16, [row, k % 16]) * read(b, 2 + k / 16, [k % 16, column]);
            let terms = || (0..32).map(term).chain([read(c, 4, at)]);
            let limit = if self.saturates {
                i32::MAX.into()
            } else {
                f64::MAX
            };
            let mut sum =
                EPILOGUES[self.epilogue].1(terms().sum::<f64>().min(limit), read(c, 4, at));
            if c.element == I32 {
                sum = f64::from(sum as i64 as i32);
            }
            // The hardware cuts a sum off up to 16 times, each time at half the terms on average.
            let error = 8.0 * c.element.epsilon() * terms().map(f64::abs).sum::<f64>();
            let error = error + self.outputs[0].element.epsilon() * sum.abs().max(1e-4);
            let expected = [(sum, error), (read(a, 1, at), 0.0), (read(b, 3, at), 0.0)];
            for (slot, (place, (wanted, error))) in self.outputs.iter().zip(expected).enumerate() {
                let start = place.at(slot, at);
                let found = place.element.read(&results[start..]);
                assert!(
                    (found - wanted).abs() <= error,
                    "{found} for {wanted} at {at:?} of output {slot} of {self:#?}"
                );
                (start..start + place.element.bytes())
                    .for_each(|at| results[at] = UNWRITTEN.to_le_bytes()[at % 4]);
            }
        }
    }
}

/// The types of A, B, the sums and what is stored, and whether the sums saturate.
const FORMS: [([Element; 4], bool); 8] = [
    ([F16, F16, F32, F32], false),
    ([F16, F16, F32, F16], false),
    ([F16, F16, F16, F32], false),
    ([I8, U8, I32, I32], false),
    ([U8, I8, I32, I32], false),
    ([U8, U8, I32, I32], true),
    ([Bf16, Bf16, F32, Bf16], false),
    ([Bf16, Bf16, Bf16, F32], false),
];

fn job(seed: u64, size: u32, forms: &[([Element; 4], bool)]) -> (Job, Vec<Case>) {
    let random = &mut Rng::with_seed(seed << 8 | u64::from(size));
    let cases = Vec::from_iter(forms.iter().map(|it| Case::new(it.0, it.1, random)));
    let mut source = format!(
        "#version 450
        #extension GL_EXT_bfloat16 : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_KHR_cooperative_matrix : require
        #extension GL_KHR_memory_scope_semantics : require
        #extension GL_KHR_shader_subgroup_basic : require
        layout(local_size_x = 2 * {size}) in;
        layout(push_constant) uniform Pushed {{ uint zero; }};\n"
    );
    let is_used = |element: &Element| forms.iter().any(|it| it.0.contains(element));
    let elements = [F16, Bf16, F32, I8, U8, I32].into_iter().filter(is_used);
    let words = [("1", "uint"), ("2", "uvec2"), ("4", "uvec4")];
    for (view, ty) in elements.map(|it| (it.glsl(), it.glsl())).chain(words) {
        _ = writeln!(
            source,
            "layout(binding = 0) readonly buffer I{view} {{ {ty} input_{view}[]; }};
            layout(binding = 1) buffer R{view} {{ {ty} result_{view}[]; }};"
        );
    }
    for (view, ty) in words {
        _ = writeln!(source, "shared {ty} staged_{view}[{SLOT} / 2 / {view}];");
    }
    source += "void main() { uint subgroup = 2 * gl_WorkGroupID.x + gl_SubgroupID;\n";
    source.extend(
        cases
            .iter()
            .enumerate()
            .map(|(number, case)| case.glsl(number)),
    );
    source += "}\n";

    let mut inputs = Vec::<u8>::new();
    for Case {
        inputs: [a, b, c], ..
    } in &cases
    {
        for Place { element, .. } in [a, a, b, b, c].repeat(SUBGROUPS) {
            for _ in 0..SLOT / element.bytes() {
                inputs.extend(&element.random(random)[..element.bytes()]);
            }
        }
    }
    let mut job = Job::new(glsl::compile("matrices", &source).unwrap());
    job.buffers = vec![
        bytemuck::pod_collect_to_vec(&inputs),
        vec![UNWRITTEN; inputs.len() / 4],
    ];
    job.push_constants = vec![0];
    (job.subgroup_size(size).not_optimized().vulkan_only(), cases)
}

fn check(cases: &[Case], job: &Job, outcome: &Outcome) {
    let mut results = outcome.buffers[1].clone();
    let inputs = bytemuck::cast_slice::<_, u8>(&job.buffers[0]).chunks(SLOTS * SLOT);
    let outputs = bytemuck::cast_slice_mut(&mut results).chunks_mut(SLOTS * SLOT);
    for (index, (inputs, outputs)) in inputs.zip(outputs).enumerate() {
        cases[index / SUBGROUPS].check(inputs, outputs);
    }
    assert!(results == job.buffers[1], "a gap between lines was written");
}

/// Each seed with each size of subgroup.
fn trials() -> impl Iterator<Item = (u64, u32)> {
    let trials = long_run()
        .unwrap_or(0..1)
        .flat_map(|seed| [(seed, 32), (seed, 64)]);
    trials.inspect(|(seed, size)| println!("seed {seed}, subgroups of {size}"))
}

#[test]
fn products_of_every_type_and_layout_match_f64() {
    for (seed, size) in trials() {
        let (job, cases) = job(seed, size, &FORMS);
        (job.on_chips("gfx1100+gfx1201")).on_each_gpu(|job, outcome| check(&cases, job, outcome));
    }
}

#[test]
#[ignore = "needs scripts/fetch-mesa25"]
fn products_match_radv_bit_for_bit() {
    for (seed, size) in trials() {
        // This release has no bfloat16, and no matrices on GFX12.
        let (job, cases) = job(seed + 1000, size, &FORMS[..6]);
        let job = job.on_chips("gfx1100+gfx1151");
        let run = |runner: Runner| runner.run(&job).unwrap_or_else(|log| panic!("{log}"));
        let outcomes = Vec::from_iter([Runner::Mesa25, Runner::Direct].into_iter().flat_map(run));
        assert_eq!(outcomes.len(), 4, "two paths on two chips");
        for (name, outcome) in &outcomes {
            println!("{name}");
            check(&cases, &job, outcome);
            assert!(
                outcome.buffers == outcomes[0].1.buffers,
                "{name} differs from {}",
                outcomes[0].0
            );
        }
    }
}
