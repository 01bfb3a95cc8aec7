//! Keeps LLVM 21 and 22 from a miscompilation, by editing the IR just before the pass at fault.
//!
//! `StructurizeCFG` hoists free instructions out of an `else` block when a phi of the next block
//! uses them, and the hoisted value can reach the wrong paths (llvm-project pull request 183792).
//! No flag turns that off, and the passes just before it make such blocks of their own. But it
//! looks only one block ahead, so an empty block in between stops it.

use std::collections::{BTreeSet, HashMap};

use super::clang::Repair;

pub(super) const REPAIR: Repair = Repair {
    versions: 21..=22,
    dump: "-print-after=unify-loop-exits",
    stop: "-stop-before=amdgpu-annotate-uniform",
    edit: prevent,
    // The nearest pass that clang knows by name.
    resume: &[
        "-Xclang",
        "-disable-llvm-passes",
        "-mllvm",
        "-start-after=amdgpu-unify-divergent-exit-nodes",
    ],
};

/// Instructions that the pass never takes for free. Any other is at risk.
const STAYING: [&str; 12] = [
    "phi",
    "load",
    "atomicrmw",
    "add",
    "sub",
    "mul",
    "fadd",
    "fmul",
    "select",
    "icmp",
    "fcmp",
    "xor",
];

/// The module with an empty block after each that is at risk.
fn prevent(module: &str) -> String {
    let at_risk = blocks_at_risk(module);
    let (mut edited, mut block) = (String::new(), "");
    for line in module.lines() {
        block = label(line).unwrap_or(block);
        let mut line = line.to_owned();
        if is_jump(&line) && at_risk.contains(block) {
            edited += &format!("  br label %after.{block}\nafter.{block}:\n");
        } else if line.contains(" = phi ") {
            let rename = |pair: &str| match pair.rsplit_once(", %") {
                Some((value, from)) if at_risk.contains(from) => format!("{value}, %after.{from}"),
                _ => pair.to_owned(),
            };
            line = Vec::from_iter(line.split(" ]").map(rename)).join(" ]");
        }
        edited += &line;
        edited.push('\n');
    }
    edited
}

/// The blocks that end in a plain jump, and hand a phi a value of their own that may be free.
fn blocks_at_risk(module: &str) -> BTreeSet<&str> {
    let (mut homes, mut jumping, mut block) = (HashMap::new(), BTreeSet::new(), "");
    for line in module.lines() {
        block = label(line).unwrap_or(block);
        if is_jump(line) {
            jumping.insert(block);
        } else if let Some((value, computation)) = line.trim_start().split_once(" = ")
            && !STAYING.contains(&computation.split(' ').next().unwrap_or_default())
            && !computation.contains("@llvm.fmuladd.")
            && !computation.contains("@llvm.fma.")
        {
            homes.insert(value, block);
        }
    }
    let phis = module.lines().filter(|line| line.contains(" = phi "));
    let incoming = phis.flat_map(|phi| phi.split("[ ").skip(1));
    incoming
        .filter_map(|pair| {
            let (value, from) = pair.split_once(" ]")?.0.rsplit_once(", %")?;
            (homes.get(value) == Some(&from) && jumping.contains(from)).then_some(from)
        })
        .collect()
}

fn label(line: &str) -> Option<&str> {
    line.split(' ').next()?.strip_suffix(':')
}

fn is_jump(line: &str) -> bool {
    line.starts_with("  br label ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(computation: &str) -> String {
        format!(
            "7:   ; preds = %top\n  %x = {computation}\n  br label %join\n\
             join:\n  %y = phi i32 [ %x, %7 ], [ %x, %17 ]\n"
        )
    }

    #[test]
    fn a_free_value_is_parted_from_its_phi() {
        let edited = prevent(&module("trunc i64 %w to i32"));
        let expected = "7:   ; preds = %top\n  %x = trunc i64 %w to i32\n  br label %after.7\n\
            after.7:\n  br label %join\njoin:\n  %y = phi i32 [ %x, %after.7 ], [ %x, %17 ]\n";
        assert_eq!(edited, expected);
        assert_eq!(prevent(&edited), edited);
    }

    #[test]
    fn a_value_that_costs_something_is_left_alone() {
        let costly = module("load i32, ptr %p");
        assert_eq!(prevent(&costly), costly);
    }
}
