//! Files that people give as a kernel or a job, and that are neither: what each is, and what to do.

use std::io::Read;
use std::path::Path;

use super::includes::without_comments;
use crate::file;

/// How much of a file is looked at. A model may have many gigabytes.
const HEAD_BYTES: u64 = 1 << 20;

const GGUF: &str = "it is a GGUF model, which holds weights and no kernel: \
    give a compute shader of the program that runs it, such as one of llama.cpp's";
const ONNX: &str = "it is an ONNX model, which holds a graph and no kernel: \
    race one of its operators as a built-in operation, such as gemm or conv2d, or give a compute shader";
const BITCODE: &str =
    "it is LLVM bitcode: compile it to a code object, without -fgpu-rdc or -emit-llvm";

/// Each language, by what its kernels are declared with.
const LANGUAGES: [(&[&str], &str); 5] = [
    (
        &["@compute"],
        "it is WGSL: compile it to SPIR-V with `naga FILE.wgsl FILE.spv`, and give that",
    ),
    (
        &["[numthreads(", "[shader(\"compute\")"],
        "it is Slang or HLSL: compile it to SPIR-V with `slangc FILE -target spirv -o FILE.spv` \
         or `dxc -spirv`, and give that",
    ),
    (
        &["<metal_stdlib>"],
        "it is Metal, which nothing here compiles: port it to GLSL",
    ),
    (
        &["__global__"],
        "it is HIP or CUDA source: compile it with \
         `hipcc --genco --offload-arch=CHIP FILE -o FILE.hsaco`, and give that",
    ),
    (
        &["kernelvoid"],
        "it is OpenCL C: compile it with \
         `clang -target amdgcn-amd-amdhsa -mcpu=CHIP -nogpulib -O2 FILE -o FILE.hsaco`, and give that",
    ),
];

/// What a file is and what to do with it, if it is of a known kind that cannot be run. Ask only
/// about one that has failed to load: a shader may hold any of these marks.
pub fn describe_foreign(path: &Path) -> Option<&'static str> {
    // A pipe has been read already, and opening it again would wait for a writer.
    let file = path.is_file().then(|| file::open(path))?.ok()?;
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    describe(&head)
}

pub(super) fn describe(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [b'G', b'G', b'U', b'F', ..] => Some(GGUF),
        // A `ModelProto` begins with `ir_version`, and then one of its fields 2 to 8.
        [
            0x08,
            1..=0x20,
            0x12 | 0x1A | 0x22 | 0x28 | 0x32 | 0x3A | 0x42,
            ..,
        ] => Some(ONNX),
        [b'B', b'C', 0xC0, 0xDE, ..] => Some(BITCODE),
        _ => {
            let code = without_comments(&String::from_utf8_lossy(bytes));
            let code = code.replace(|it: char| it.is_whitespace() || it == '\0', "");
            let is_marked = |marks: &[&str]| marks.iter().any(|mark| code.contains(mark));
            let language = LANGUAGES.iter().find(|it| is_marked(it.0));
            language
                .filter(|_| !code.contains("#version"))
                .map(|it| it.1)
        }
    }
}
