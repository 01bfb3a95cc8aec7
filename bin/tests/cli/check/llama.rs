//! Packaged llama.cpp, through RADV, on a model of two narrow layers with random weights.

use std::collections::BTreeSet;
use std::path::Path;

use half::f16;

use crate::judges::Mesa;
use crate::support::{User, checked};

const WIDTH: u64 = 128;
const HEAD: u64 = 64;
const FEED_FORWARD: u64 = 256;
const LAYERS: u32 = 2;
/// Long enough for llama.cpp to choose its matrix kernels.
pub const PROMPT: &str = "aquickbrownfox";
const ALIGNMENT: usize = 32;

/// A file in GGUF 3 (ggml, `docs/gguf.md`).
#[derive(Default)]
struct Gguf {
    keys: Vec<Vec<u8>>,
    tensors: Vec<Vec<u8>>,
    data: Vec<u8>,
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl Gguf {
    const U32: u32 = 4;
    const F32: u32 = 6;
    const STRING: u32 = 8;
    const ARRAY: u32 = 9;

    fn key(&mut self, name: &str, kind: u32, value: &[u8]) {
        (self.keys).push([&string(name)[..], &kind.to_le_bytes(), value].concat());
    }

    fn tensor(&mut self, name: &str, shape: &[u64], kind: u32, bytes: Vec<u8>) {
        let mut entry = string(&format!("{name}.weight"));
        entry.extend((shape.len() as u32).to_le_bytes());
        entry.extend(shape.iter().flat_map(|it| it.to_le_bytes()));
        entry.extend(kind.to_le_bytes());
        entry.extend((self.data.len() as u64).to_le_bytes());
        self.tensors.push(entry);
        self.data.extend(bytes);
        (self.data).resize(self.data.len().next_multiple_of(ALIGNMENT), 0);
    }

    fn norm(&mut self, name: &str) {
        self.tensor(
            name,
            &[WIDTH],
            0,
            1_f32.to_le_bytes().repeat(WIDTH as usize),
        );
    }

    /// In Q4_0: a scale and 32 nibbles a block. The scale's sign varies, so that the mean is 0.
    fn matrix(&mut self, random: &mut fastrand::Rng, name: &str, shape: [u64; 2]) {
        let mut bytes = Vec::new();
        for _ in 0..shape[0] * shape[1] / 32 {
            let scale = f16::from_f32(if random.bool() { 0.02 } else { -0.02 });
            bytes.extend(scale.to_le_bytes());
            bytes.extend(random.u128(..).to_le_bytes());
        }
        self.tensor(name, &shape, 2, bytes);
    }

    fn finish(self) -> Vec<u8> {
        let mut file = b"GGUF\x03\0\0\0".to_vec();
        file.extend(
            [&self.tensors, &self.keys]
                .map(|it| (it.len() as u64).to_le_bytes())
                .concat(),
        );
        file.extend([self.keys, self.tensors].concat().concat());
        file.resize(file.len().next_multiple_of(ALIGNMENT), 0);
        [file, self.data].concat()
    }
}

/// Each of its ordinary tokens is one character.
pub fn model() -> Vec<u8> {
    let special = ["<unk>", "<s>", "</s>", "▁"].map(String::from);
    let letters = ('a'..='z')
        .chain('A'..='Z')
        .chain('0'..='7')
        .map(String::from);
    let tokens = Vec::from_iter(special.into_iter().chain(letters).map(|it| string(&it)));
    let vocabulary = tokens.len() as u64;
    let list = [
        &Gguf::STRING.to_le_bytes()[..],
        &vocabulary.to_le_bytes(),
        &tokens.concat(),
    ];

    let mut file = Gguf::default();
    file.key("general.architecture", Gguf::STRING, &string("llama"));
    file.key("tokenizer.ggml.model", Gguf::STRING, &string("llama"));
    file.key("tokenizer.ggml.tokens", Gguf::ARRAY, &list.concat());
    let epsilon = 1e-5_f32.to_le_bytes();
    file.key(
        "llama.attention.layer_norm_rms_epsilon",
        Gguf::F32,
        &epsilon,
    );
    for (name, value) in [
        ("context_length", 256),
        ("embedding_length", WIDTH as u32),
        ("feed_forward_length", FEED_FORWARD as u32),
        ("block_count", LAYERS),
        ("attention.head_count", (WIDTH / HEAD) as u32),
        ("attention.head_count_kv", 1),
    ] {
        file.key(&format!("llama.{name}"), Gguf::U32, &value.to_le_bytes());
    }

    let random = &mut fastrand::Rng::with_seed(1);
    file.matrix(random, "token_embd", [WIDTH, vocabulary]);
    file.matrix(random, "output", [WIDTH, vocabulary]);
    file.norm("output_norm");
    for layer in 0..LAYERS {
        file.norm(&format!("blk.{layer}.attn_norm"));
        file.norm(&format!("blk.{layer}.ffn_norm"));
        for (name, shape) in [
            ("attn_q", [WIDTH, WIDTH]),
            ("attn_k", [WIDTH, HEAD]),
            ("attn_v", [WIDTH, HEAD]),
            ("attn_output", [WIDTH, WIDTH]),
            ("ffn_gate", [WIDTH, FEED_FORWARD]),
            ("ffn_up", [WIDTH, FEED_FORWARD]),
            ("ffn_down", [FEED_FORWARD, WIDTH]),
        ] {
            file.matrix(random, &format!("blk.{layer}.{name}"), shape);
        }
    }
    file.finish()
}

/// Compares the tokens, and gives the matrix instructions that `chip` ran.
fn assert_cpus_tokens(chip: &str) -> u64 {
    let judges = std::env::var_os("GPUDERBY_JUDGES").expect("GPUDERBY_JUDGES");
    // `llama-completion` prints from a thread, and can exit before its last tokens.
    let llama = Path::new(&judges).join("bin/llama-simple");
    let words = ["-m", "model.gguf", "-n", "8", PROMPT];
    let user = Mesa::fetched().user().with("GPUDERBY_SIM_COUNTS", "counts");
    std::fs::write(user.file("model.gguf"), model()).unwrap();

    let mut on_the_cpu = user.program(llama.to_str().unwrap());
    let wanted = checked(on_the_cpu.args(words).env("VK_LOADER_DRIVERS_DISABLE", "*"));
    let (_, generated) = wanted.trim().split_once(PROMPT).unwrap();
    assert!(
        BTreeSet::from_iter(generated.chars()).len() >= 5,
        "{wanted}"
    );

    let mut simulated = user.command(&format!("check --device sim:{chip} --"));
    simulated.arg(llama).args(words);
    super::assert_clean(&User::finish(simulated), &wanted);
    let counts = std::fs::read_to_string(user.file("counts")).unwrap();
    assert!(
        counts.lines().count() > 8 * 10 * LAYERS as usize,
        "{counts}"
    );
    let matrix = |word: &str| {
        word.strip_prefix("matrix_instructions=")?
            .parse::<u64>()
            .ok()
    };
    counts.split_whitespace().filter_map(matrix).sum()
}

macro_rules! on {
    ($($chip:ident: $uses_matrix_cores:literal),+) => {
        $(#[test]
        #[ignore = "needs scripts/fetch-judges and scripts/fetch-mesa25"]
        fn $chip() {
            assert_eq!(assert_cpus_tokens(stringify!($chip)) > 0, $uses_matrix_cores);
        })+
    };
}

// RADV 25.0 offers the matrix cores of GFX11 only.
on!(gfx900: false, gfx1030: false, gfx1100: true, gfx1201: false);
