//! Blocks of random layouts, which every path must read and write at the same offsets.

use std::fmt::Write;

use fastrand::Rng;
use gpuderby::kernel::Constants;
use gpuderby::kernel::source::Member;

use super::{run, source};
use crate::lowering::runners::long_run;

/// What lavapipe allows.
const MAX_PUSH_BYTES: usize = 128;
/// Keeps a shader quick to compile.
const MAX_BLOCK_BYTES: usize = 400;

#[derive(Clone)]
enum Type {
    /// A scalar's name, and the lengths of a matrix or a vector of it.
    Numbers(&'static str, Vec<usize>),
    Array(Box<Type>, usize),
    Struct(String, Vec<Type>),
}

struct Writer {
    random: Rng,
    structs: String,
}

impl Writer {
    fn ty(&mut self, depth: u32) -> Type {
        let random = &mut self.random;
        let scalar = ["float", "float", "int64_t", "int", "uint", "double"][random.usize(..6)];
        match random.u32(if depth == 0 { 0..4 } else { 0..8 }) {
            0 => Type::Numbers(scalar, vec![]),
            1 => Type::Numbers(scalar, vec![random.usize(2..=4)]),
            2 | 3 => {
                let scalar = if scalar == "double" { scalar } else { "float" };
                Type::Numbers(scalar, vec![random.usize(2..=3), random.usize(2..=3)])
            }
            4 | 5 => Type::Array(self.ty(depth - 1).into(), self.random.usize(1..=3)),
            _ => {
                let count = random.usize(1..=3);
                let members = Vec::from_iter((0..count).map(|_| self.ty(depth - 1)));
                let name = format!("S{}", self.structs.len());
                let lines = members.iter().enumerate();
                let lines =
                    String::from_iter(lines.map(|(at, it)| format!("{} m{at}; ", it.name())));
                _ = writeln!(self.structs, "struct {name} {{ {lines} }};");
                Type::Struct(name, members)
            }
        }
    }

    /// The members of a block, and their declaration.
    fn block(&mut self) -> (Vec<Type>, String) {
        let count = self.random.usize(1..=3);
        let members = Vec::from_iter((0..count).map(|_| self.ty(2)));
        let mut text = String::new();
        for (at, member) in members.iter().enumerate() {
            let order = ["column_major", "row_major"][self.random.usize(..2)];
            let gap = ["", "", "", ", align = 32"][self.random.usize(..4)];
            _ = write!(text, "layout({order}{gap}) {} m{at}; ", member.name());
        }
        (members, text)
    }

    /// The expressions for each scalar of `value`. Some indices are known only at run time.
    fn scalars(&mut self, value: &str, ty: &Type, all: &mut Vec<(&'static str, String)>) {
        let (part, count) = match ty {
            Type::Numbers(scalar, lengths) if lengths.is_empty() => {
                return all.push((scalar, value.into()));
            }
            Type::Numbers(scalar, lengths) => {
                (Type::Numbers(scalar, lengths[1..].into()), lengths[0])
            }
            Type::Array(element, length) => (*element.clone(), *length),
            Type::Struct(_, members) => {
                let members = members.iter().enumerate();
                return members
                    .for_each(|(at, it)| self.scalars(&format!("{value}.m{at}"), it, all));
            }
        };
        for at in 0..count {
            let zero = ["", " + zero"][self.random.usize(..2)];
            self.scalars(&format!("{value}[{at}{zero}]"), &part, all);
        }
    }
}

impl Type {
    fn name(&self) -> String {
        match self {
            Self::Numbers(scalar, lengths) => {
                let letter = match *scalar {
                    "float" => "",
                    "int64_t" => "i64",
                    _ => &scalar[..1],
                };
                match lengths[..] {
                    [] => scalar.to_string(),
                    [length] => format!("{letter}vec{length}"),
                    _ => format!("{letter}mat{}x{}", lengths[0], lengths[1]),
                }
            }
            Self::Array(element, length) => {
                let name = element.name();
                let (head, tail) = name.split_at(name.find('[').unwrap_or(name.len()));
                format!("{head}[{length}]{tail}")
            }
            Self::Struct(name, _) => name.clone(),
        }
    }
}

/// Push constants, a uniform block and a storage block are read scalar by scalar, some from copies of
/// whole members. Then the storage block is copied to one of another layout.
fn shader(random: &mut Rng) -> String {
    let mut writer = Writer {
        random: random.fork(),
        structs: String::new(),
    };
    let mut layout = || ["std140", "std430", "scalar"][random.usize(..3)];
    let blocks = [(); 3].map(|()| writer.block());
    let (mut body, mut count) = (String::new(), 0);
    for (block, (members, _)) in ["u", "s", "p"].into_iter().zip(&blocks) {
        for (at, member) in members.iter().enumerate() {
            let (mut value, mut scalars) = (format!("{block}.m{at}"), Vec::new());
            if writer.random.bool() {
                _ = writeln!(body, "{} {block}{at} = {value};", member.name());
                value = format!("{block}{at}");
            }
            writer.scalars(&value, member, &mut scalars);
            for (_, scalar) in scalars {
                _ = writeln!(body, "y[{count}] = uint({scalar});");
                count += 1;
            }
        }
    }
    for (at, member) in blocks[1].0.iter().enumerate() {
        let mut parts = vec![("", format!(".m{at}"))];
        if writer.random.bool() {
            writer.scalars(&parts.remove(0).1, member, &mut parts);
        }
        body.extend(parts.iter().map(|(_, it)| format!("t{it} = s{it};\n")));
    }
    let [u, s, p] = blocks.map(|it| it.1);
    format!(
        "#version 450\n#extension GL_EXT_scalar_block_layout : require
        #extension GL_ARB_gpu_shader_int64 : require\n{}
        layout({}, binding = 0) uniform U {{ {u} }} u;
        layout({}, binding = 1) readonly buffer S {{ {s} }} s;
        layout({}, binding = 2) buffer T {{ {s} }} t;
        layout(binding = 3) buffer Y {{ uint y[{count}]; }};
        layout({}, push_constant) uniform P {{ {p} }} p;
        void main() {{ int zero = int(gl_LocalInvocationIndex);\n{body} }}",
        writer.structs,
        layout(),
        layout(),
        layout(),
        layout(),
    )
}

/// A block whose scalars count up from `first`, in the order of their members.
fn numbered(members: &[Member], bytes: usize, first: u32) -> Vec<u32> {
    let mut words = vec![0; bytes / 4];
    let places = members
        .iter()
        .flat_map(|it| it.offsets().into_iter().map(|at| (it.dtype, at / 4)));
    for ((dtype, at), value) in places.zip(first..) {
        match (dtype.is_float(), dtype.size()) {
            (true, 8) => words[at + 1] = (f64::from(value).to_bits() >> 32) as u32,
            (true, _) => words[at] = (value as f32).to_bits(),
            _ => words[at] = value,
        }
    }
    words
}

#[test]
fn generated_layouts_give_every_path_the_same_values() {
    for seed in long_run().unwrap_or(0..4) {
        let mut random = Rng::with_seed(seed);
        let (text, source, found) = loop {
            let text = shader(&mut random);
            let source = source(&text);
            let found = source.reflect(&Constants::new()).unwrap();
            let is_small = found.blocks.iter().all(|it| it.bytes <= MAX_BLOCK_BYTES);
            if is_small && found.push_constant_bytes <= MAX_PUSH_BYTES {
                break (text, source, found);
            }
        };
        println!("seed {seed}:\n{text}");
        let block =
            |at: usize, first| numbered(&found.blocks[at].members, found.blocks[at].bytes, first);
        let push = numbered(&found.push_constants, found.push_constant_bytes, 3000);
        let empty = |at: usize| vec![0; found.blocks[at].bytes / 4];
        let buffers = [block(0, 1000), block(1, 2000), empty(2), empty(3)];
        let mut after = run(&source, Constants::new(), &push, &buffers);
        assert_eq!(after[2], block(2, 2000));
        after[3].sort_unstable();
        let follows = |&a: &u32, &b: &u32| b == a + 1 || b > a && b.is_multiple_of(1000);
        assert!(after[3][0] == 1000 && after[3].is_sorted_by(follows));
    }
}

#[test]
fn matrices_alone_in_their_blocks_keep_their_strides() {
    let source = source(
        "#version 450
        layout(push_constant) uniform P { mat2 pushed; };
        layout(std140, binding = 0) buffer W { mat2 wide; };
        layout(binding = 1) buffer Y { uvec2 y[2]; };
        void main() { y[0] = uvec2(pushed * vec2(1, 10)); y[1] = uvec2(wide * vec2(1, 10)); }",
    );
    let words = |floats: &[f32]| bytemuck::cast_slice::<_, u32>(floats).to_vec();
    let buffers = [words(&[5.0, 6.0, 0.0, 0.0, 7.0, 8.0, 0.0, 0.0]), vec![0; 4]];
    let after = run(
        &source,
        Constants::new(),
        &words(&[1.0, 2.0, 3.0, 4.0]),
        &buffers,
    );
    assert_eq!(after[1], [31, 42, 75, 86]);
}

#[test]
fn a_uniform_matrix_of_doubles_is_followed_where_std140_says() {
    let source = source(
        "#version 450
        struct Both { dmat2 m; uint after; };
        layout(binding = 0) uniform U { Both both; };
        layout(binding = 1) buffer Y { uint y; };
        void main() { y = both.after; }",
    );
    let buffers = [Vec::from_iter(0..12), vec![0]];
    assert_eq!(run(&source, Constants::new(), &[], &buffers)[1], [8]);
}

#[test]
fn two_views_of_a_packed_buffer_share_its_length_its_stores_and_its_atomics() {
    let source = source(
        "#version 450\n#extension GL_EXT_scalar_block_layout : require
        layout(local_size_x = 2) in;
        layout(scalar, binding = 0) coherent buffer Points { int count; uvec3 points[]; };
        layout(binding = 0) coherent buffer Words { uint words[]; };
        void main() {
            uint i = gl_LocalInvocationIndex;
            atomicAdd(count, -points.length());
            points[i].y = points[i].z + words[1 + 3 * i];
        }",
    );
    let after = run(
        &source,
        Constants::new(),
        &[],
        &[vec![1, 10, 0, 3, 20, 0, 4]],
    );
    assert_eq!(after, [[-3i32 as u32, 10, 13, 3, 20, 24, 4]]);
}
