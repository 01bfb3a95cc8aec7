//! Edits the IR that the lowering wrote, so that LLVM knows nothing about some operands.

use super::llvm::hidden_zero;

/// Hides the first `count` operands of each instruction that is one of `ops` and has this `width`.
pub(super) fn hide(module: &str, ops: &[&str], width: u32, count: usize) -> String {
    // Not the lowering's own zero: `(x | zero) ^ zero` is `x & !zero`, which shows what that hid.
    let (ty, zero) = (format!(" i{width} "), hidden_zero(width, "; operand"));
    let hide = |line: &str| {
        let (result, computation) = line.trim_start().split_once(" = ")?;
        let (op, operands) = computation
            .split_once(&ty)
            .filter(|(op, _)| ops.contains(op))?;
        let mut operands: Vec<_> = operands.split(", ").map(str::to_owned).collect();
        let mut lines = format!("  {result}.zero = {zero}\n");
        for (index, operand) in operands.iter_mut().enumerate().take(count) {
            lines += &format!("  {result}.{index} = xor{ty}{operand}, {result}.zero\n");
            *operand = format!("{result}.{index}");
        }
        Some(lines + &format!("  {result} = {op}{ty}{}\n", operands.join(", ")))
    };
    let edit = |line| hide(line).unwrap_or_else(|| format!("{line}\n"));
    module.lines().map(edit).collect()
}
