//! Finds where LLVM would take `x | -1` for `x`, and keeps it from doing so.
//!
//! `SIFoldOperands` drops the wrong operand (llvm-project pull request 189655). Earlier passes fold
//! such an OR correctly, so one arrives there only if its constant appears late, as in the high half
//! of `x | ~uint64_t(word)`. No flag turns the fold off, so the pass's input is searched.

use std::collections::HashMap;

use super::hiding;

/// Has LLVM print the machine code each time that the pass is about to run.
pub(super) const DUMP: &str = "-print-before=si-fold-operands";

/// Begins each such dump.
pub(super) const HEADING: &str = "# *** IR Dump ";

/// The last release without the cure.
pub(super) const LAST_VERSION: u32 = 22;

/// Whether any of the dumps has an OR with an operand that the pass can tell is all ones.
pub(super) fn is_at_risk(dumps: &str) -> bool {
    dumps.split(HEADING).any(|dump| {
        let instructions: Vec<_> = dump.lines().filter_map(Instruction::parse).collect();
        let constants = Constants::of(&instructions);
        let is_all_ones = |operand: &&str| constants.word(operand, 0) == Some(u32::MAX);
        let mut ors = instructions.iter().filter(|it| it.opcode == "OR_B32");
        ors.any(|or| or.operands.iter().any(is_all_ones))
    })
}

/// The module, with nothing to be known about the operands of its 64-bit ORs. LLVM makes ORs of
/// ANDs, so the same goes for those.
pub(super) fn hide_operands(module: &str) -> String {
    hiding::hide(module, &["or", "and"], 64, 2)
}

/// A line such as `%8:vgpr_32 = disjoint V_OR_B32_e64 killed %5.sub1:vreg_64, 7, implicit $exec`.
struct Instruction<'a> {
    result: &'a str,
    /// Without its unit and its encoding: `OR_B32`.
    opcode: &'a str,
    /// Without their flags and their classes: `%5.sub1`, `7`.
    operands: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let bare = |operand: &'a str| operand.rsplit(' ').next()?.split(':').next();
        let (result, rest) = line.split_once(" = ")?;
        let (opcode, operands) = rest[rest.find(char::is_uppercase)?..].split_once(' ')?;
        let opcode = opcode.trim_start_matches("S_").trim_start_matches("V_");
        Some(Self {
            result: bare(result).filter(|name| name.starts_with('%'))?,
            opcode: opcode.trim_end_matches("_e32").trim_end_matches("_e64"),
            operands: operands.split(", ").filter_map(bare).collect(),
        })
    }
}

/// The words that the pass can compute, by register and by place in it.
#[derive(Default)]
struct Constants<'a>(HashMap<(&'a str, usize), u32>);

impl<'a> Constants<'a> {
    /// The most words in a register.
    const WIDEST: usize = 32;

    fn of(instructions: &[Instruction<'a>]) -> Self {
        let mut constants = Self::default();
        // A use can be listed before its definition.
        loop {
            let known = constants.0.len();
            for instruction in instructions {
                for (place, word) in constants.results(instruction) {
                    constants.0.insert((instruction.result, place), word);
                }
            }
            if constants.0.len() == known {
                return constants;
            }
        }
    }

    fn word(&self, operand: &str, place: usize) -> Option<u32> {
        if let Ok(literal) = operand.parse::<i64>() {
            return (place < 2).then(|| (literal >> (32 * place)) as u32);
        }
        let key = match operand.split_once('.') {
            Some((register, part)) => (register, places(part).nth(place)?),
            None => (operand, place),
        };
        self.0.get(&key).copied()
    }

    fn results(&self, instruction: &Instruction<'_>) -> Vec<(usize, u32)> {
        let operands = instruction.operands.as_slice();
        let copy = |source, to: &mut dyn Iterator<Item = usize>| -> Vec<_> {
            let word = |(from, to)| Some((to, self.word(source, from)?));
            to.enumerate().filter_map(word).collect()
        };
        match (instruction.opcode, operands) {
            ("COPY", [source, ..]) => copy(source, &mut (0..Self::WIDEST)),
            ("MOV_B64" | "MOV_B64_PSEUDO" | "MOV_B64_IMM_PSEUDO", [source, ..]) => {
                copy(source, &mut (0..2))
            }
            ("REG_SEQUENCE", _) => operands
                .chunks_exact(2)
                .flat_map(|pair| copy(pair[0], &mut places(pair[1].trim_start_matches("%subreg."))))
                .collect(),
            _ => Vec::from_iter(self.compute(instruction).map(|word| (0, word))),
        }
    }

    fn compute(&self, instruction: &Instruction<'_>) -> Option<u32> {
        let operand = |index| self.word(instruction.operands.get::<usize>(index)?, 0);
        let (a, b) = (operand(0), operand(1));
        Some(match instruction.opcode {
            "MOV_B32" => a?,
            "NOT_B32" => !a?,
            "AND_B32" if a == Some(0) || b == Some(0) => 0,
            "AND_B32" => a? & b?,
            "OR_B32" => a? | b?,
            "XOR_B32" => a? ^ b?,
            "NAND_B32" => !(a? & b?),
            "NOR_B32" => !(a? | b?),
            "XNOR_B32" => !(a? ^ b?),
            "ANDN2_B32" => a? & !b?,
            "ORN2_B32" => a? | !b?,
            "LSHL_B32" => a?.wrapping_shl(b?),
            "LSHLREV_B32" => b?.wrapping_shl(a?),
            "LSHR_B32" => a?.wrapping_shr(b?),
            "LSHRREV_B32" => b?.wrapping_shr(a?),
            "ASHR_I32" => a?.cast_signed().wrapping_shr(b?).cast_unsigned(),
            "ASHRREV_I32" => b?.cast_signed().wrapping_shr(a?).cast_unsigned(),
            // Each choice follows its modifiers.
            "CNDMASK_B32" if b == operand(3) => b?,
            _ => return None,
        })
    }
}

/// The words that a part such as `sub2_sub3` names. A part of 16 bits has none.
fn places(part: &str) -> impl Iterator<Item = usize> {
    let names = part
        .split('_')
        .filter(move |_| !part.contains("i16") && !part.contains("o16"));
    names.filter_map(|name| name.strip_prefix("sub")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dump(high: i32, part: &str) -> String {
        format!(
            "  %6:vgpr_32 = disjoint V_OR_B32_e64 killed %0:vgpr_32, %5:vgpr_32, implicit $exec
               %1:sreg_32 = S_MOV_B32 {high}
               %2:vreg_64 = REG_SEQUENCE %0:vgpr_32, %subreg.sub0, killed %1:sreg_32, %subreg.sub1
               %3:sreg_64 = COPY %2:vreg_64
               %5:vgpr_32 = V_NOT_B32_e32 %3.{part}:sreg_64, implicit $exec"
        )
    }

    #[test]
    fn only_an_or_with_all_ones_is_at_risk() {
        assert!(is_at_risk(&dump(0, "sub1")));
        assert!(!is_at_risk(&dump(0, "sub0")));
        assert!(!is_at_risk(&dump(-1, "sub1")));
        assert!(!is_at_risk(&dump(0, "sub1").replace("V_OR", "V_XOR")));
    }
}
