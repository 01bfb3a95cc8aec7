//! Spots a miscompilation by LLVM 21 and 22, from the IR before and after the pass at fault.
//!
//! `StructurizeCFG` hoists free instructions out of an `else` block. Where more than two paths meet
//! after that block, the hoisted value can reach the wrong ones (llvm-project pull request 183792).
//! No flag turns the hoisting off, and the passes just before it make such blocks of their own.

use std::collections::HashMap;
use std::ops::RangeInclusive;

pub(super) const AFFECTED_VERSIONS: RangeInclusive<u32> = 21..=22;

/// Has clang print the function on either side of the pass.
pub(super) const DUMP_FLAGS: [&str; 5] = [
    "-fno-discard-value-names",
    "-mllvm",
    "-print-after=unify-loop-exits",
    "-mllvm",
    "-print-before=amdgpu-annotate-uniform",
];

/// What the pass may rightly rewrite.
const CONTROL_FLOW: [&str; 5] = ["phi", "xor", "icmp", "fcmp", "select"];

#[derive(Default)]
struct Block<'d> {
    predecessors: Vec<&'d str>,
    /// How many values it computes, other than by [`CONTROL_FLOW`].
    values: usize,
}

/// Whether `dumps` show that nothing was hoisted from a block that joins two or more others.
pub(super) fn is_sound(dumps: &str) -> bool {
    let functions: Vec<_> = dumps.split("*** IR Dump ").skip(1).map(blocks).collect();
    let [before, after] = functions.as_slice() else {
        return false;
    };
    let joins = before.values().filter(|block| block.predecessors.len() > 2);
    joins.flat_map(|join| &join.predecessors).all(|name| {
        match (before.get(name), after.get(name)) {
            (Some(before), Some(after)) => after.values >= before.values,
            // Only the entry block has no label, and it is nobody's `else`.
            _ => true,
        }
    })
}

fn blocks(function: &str) -> HashMap<&str, Block<'_>> {
    let (mut blocks, mut current) = (HashMap::<_, Block<'_>>::new(), "");
    for line in function.lines() {
        if let Some((label, predecessors)) = line.split_once("; preds = ") {
            current = label.trim_end().trim_end_matches(':');
            blocks.entry(current).or_default().predecessors = predecessors
                .split(", ")
                .map(|name| name.trim_start_matches('%'))
                .collect();
        } else if let Some((_, computation)) = line.split_once(" = ")
            && !computation
                .split(' ')
                .next()
                .is_some_and(|opcode| CONTROL_FLOW.contains(&opcode))
        {
            blocks.entry(current).or_default().values += 1;
        }
    }
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dumps(joining: &str, hoists: bool) -> String {
        let value = "  %x = extractelement <2 x i32> %pair, i64 0\n";
        let function = |top, arm| {
            format!(
                "{top}else:   ; preds = %0\n{arm}  br label %join\njoin:   ; preds = {joining}\n"
            )
        };
        let after = if hoists {
            function(value, "")
        } else {
            function("", value)
        };
        format!(
            "*** IR Dump After\n{}*** IR Dump Before\n{after}",
            function("", value)
        )
    }

    #[test]
    fn a_hoist_is_unsound_only_before_a_join_of_three() {
        assert!(!is_sound(&dumps("%then, %else, %other", true)));
        assert!(is_sound(&dumps("%then, %else, %other", false)));
        assert!(is_sound(&dumps("%then, %else", true)));
    }

    #[test]
    fn missing_dumps_prove_nothing() {
        assert!(!is_sound(""));
    }
}
