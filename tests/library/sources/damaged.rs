//! SPIR-V that is cut short, corrupt or made to hurt.

use bytemuck::cast_slice;
use gpuderby::kernel::source::{Options, Source};
use gpuderby::kernel::{Constants, Kernel, opengl};

use super::refusal;
use super::spirv::sums;
use crate::support::spirv_tool;

#[test]
fn a_module_cut_anywhere_is_refused() {
    let whole = sums();
    for length in 4..4 * whole.len() {
        let message = refusal(&cast_slice(&whole)[..length]);
        assert!(
            message.starts_with("user.comp: damaged SPIR-V: "),
            "{message}"
        );
    }
}

#[test]
fn a_changed_word_is_refused_or_crashes_no_reader() {
    let (whole, mut random, mut refused) = (sums(), fastrand::Rng::with_seed(1), 0);
    for _ in 0..1500 {
        let mut words = whole.clone();
        let word = &mut words[random.usize(1..whole.len())];
        *word = [random.u32(..80), *word ^ 1 << random.u32(..32), u32::MAX][random.usize(..3)];
        let Ok(source) = Source::from_bytes("k", cast_slice(&words), &Options::default()) else {
            refused += 1;
            continue;
        };
        _ = source.reflect(&Constants::new());
        _ = Kernel::from_spirv(source.spirv().into(), Constants::new())
            .map(|it| opengl::to_glsl(&it));
    }
    assert!((750..1500).contains(&refused), "{refused}");
}

#[test]
fn each_kind_of_damage_names_its_cause() {
    let assembled = |model: &str, notes: &str, types: &str| {
        let text = format!(
            "OpCapability Shader\nOpMemoryModel Logical GLSL450\nOpEntryPoint {model} %main \"main\"
            OpExecutionMode %main LocalSize 1 1 1\n{notes}
            %void = OpTypeVoid\n%signature = OpTypeFunction %void\n%s0 = OpTypeInt 32 0\n{types}
            %main = OpFunction %void None %signature\n%entry = OpLabel\nOpReturn\nOpFunctionEnd"
        );
        spirv_tool("spirv-as", &[], text.as_bytes())
    };
    let module = |notes, types: &str| assembled("GLCompute", notes, types);
    let with_header = |at: usize, word| {
        let mut words = module("", "");
        words[at] = word;
        words
    };
    let nested = String::from_iter((0..100).map(|n| format!("%s{} = OpTypeStruct %s{n}\n", n + 1)));
    for (words, cause) in [
        (with_header(1, 0x10700), "none of 1.0 to 1.6"),
        (with_header(3, u32::MAX), "claims 4294967295 ids"),
        (with_header(3, 2), "beyond the header's 2 ids"),
        (
            with_header(5, 0),
            "word 5, 0x00000000, starts no known instruction",
        ),
        (module("", "%s = OpTypeStruct %s"), "is defined later"),
        (module("", "%s = OpTypeStruct %missing"), "is not defined"),
        (module("", &nested), "nest over 64 deep"),
        (
            module("", "%v = OpTypeVector %s0 4000000000"),
            "4000000000 parts",
        ),
        (
            module(
                "OpMemberName %s 4000000000 \"far\"",
                "%s = OpTypeStruct %s0",
            ),
            "OpMemberName uses",
        ),
        (
            module("", "OpCapability Int64"),
            "OpCapability is out of place",
        ),
        (
            assembled("Fragment", "", ""),
            "a Fragment shader, not a compute shader",
        ),
        (assembled("Kernel", "", ""), "for OpenCL"),
    ] {
        let message = refusal(cast_slice(&words));
        assert!(message.contains(cause), "{cause} in {message}");
    }
}
