//! Keeps LLVM 19 from a miscompilation, by giving every input of a phi a value.
//!
//! `StructurizeCFG` leaves undefined the inputs that no lane uses. Where such phis feed each other,
//! the register coalescer can lose a value that is used.

use super::clang::Repair;

pub(super) const REPAIR: Repair = Repair {
    versions: 19..=19,
    // Before uniformity is judged, as a zero can make a phi differ between lanes.
    dump: "-print-before=amdgpu-annotate-uniform",
    stop: "-stop-after=amdgpu-annotate-uniform",
    edit: define_inputs,
    resume: &[
        "-Xclang",
        "-disable-llvm-passes",
        "-mllvm",
        "-start-before=amdgpu-annotate-uniform",
        // This pass makes such phis of its own.
        "-mllvm",
        "-amdgpu-opt-vgpr-liverange=false",
    ],
};

fn define_inputs(module: &str) -> String {
    let zeroed =
        |module: &str, word| module.replace(&format!("[ {word}, %"), "[ zeroinitializer, %");
    zeroed(&zeroed(module, "undef"), "poison")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_inputs_of_phis_become_zero() {
        let module = |first: &str, second: &str| {
            format!(
                "@s = global [4 x i8] poison\n\
                 %y = phi i32 [ {first}, %a ], [ %undef, %b ], [ {second}, %Flow ]\n"
            )
        };
        let zeroed = module("zeroinitializer", "zeroinitializer");
        assert_eq!(define_inputs(&module("undef", "poison")), zeroed);
    }
}
