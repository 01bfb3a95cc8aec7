//! The packets that make others depend on a value in memory, as Vulkan's conditional rendering does.

use super::Run;
use super::packet::{address, bits};
use crate::Violation;
use crate::violation::require;

impl Run<'_> {
    /// Takes the dwords that a `COND_EXEC` passes over off the front of `rest`.
    pub(super) fn cond_exec(&mut self, body: &[u32], rest: &mut &[u32]) -> Result<(), Violation> {
        let count = bits(body[3], 0, 14) as usize;
        require!(
            count <= rest.len(),
            "truncated-packet",
            "the condition covers {count} dwords, but the command buffer ends after {}",
            rest.len()
        );
        if self.read_value(address(body), 4)? == 0 {
            *rest = &rest[count..];
        }
        Ok(())
    }

    pub(super) fn set_predication(&mut self, body: &[u32]) -> Result<(), Violation> {
        const CLEAR: u32 = 0;
        const BOOL64: u32 = 3;
        const BOOL32: u32 = 4;
        const RUNS_IF_SET: u32 = 1 << 8;
        let operation = bits(body[0], 16, 3);
        require!(
            [CLEAR, BOOL64, BOOL32].contains(&operation),
            "not-simulated",
            "the simulator lacks predicates on queries"
        );
        self.skips_predicated = operation != CLEAR && {
            let len = if operation == BOOL64 { 8 } else { 4 };
            let is_set = self.read_value(address(&body[1..]), len)? != 0;
            is_set != (body[0] & RUNS_IF_SET != 0)
        };
        Ok(())
    }
}
