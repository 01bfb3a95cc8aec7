//! Edits the IR that the lowering wrote, so that LLVM knows nothing about some operands.

use super::llvm::commented_zero;

/// Hides the leading ones of unsigned words that are divided, for which LLVM 19 takes them for short.
///
/// The lowering has hidden their leading zeros by an OR with its zero, so this needs another:
/// `(x | zero) ^ zero` is `x & !zero`, which shows them again.
pub(super) fn hide_dividends(module: &str) -> String {
    hide(module, &["udiv", "urem"], 32, 1, "; dividend")
}

/// Hides the first `count` operands of each instruction that is one of `ops` and has this `width`.
/// The `comment` is that of the zero which hides them.
pub(super) fn hide(module: &str, ops: &[&str], width: u32, count: usize, comment: &str) -> String {
    let (ty, zero) = (format!(" i{width} "), commented_zero(width, comment));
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
