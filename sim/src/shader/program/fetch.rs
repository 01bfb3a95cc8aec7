//! Reads, decodes and checks one instruction.

use crate::isa::{self, DecodeError, Instruction, Op, ScalarOp, Space, WaveSize};
use crate::shader::error::{Result, Rule};
use crate::shader::launch::Launch;
use crate::shader::{Access, Memory, Port, ShaderError, Span, Violation};

const FETCH: Access = Access {
    port: Port::Instruction,
    bypasses_caches: false,
};

pub(super) fn read_code(
    address: u64,
    code: &mut [u8],
    memory: &mut dyn Memory,
) -> std::result::Result<(), ShaderError> {
    let span = Span::new(address, code.len());
    memory
        .load(FETCH, &[span], code)
        .map_err(|fault| Violation::Memory(fault).at("fetch", address))
}

/// Decodes the instruction at `address` and returns it with its words. It reads no word beyond them.
pub(super) fn fetch(
    address: u64,
    launch: &Launch,
    memory: &mut dyn Memory,
) -> std::result::Result<(Instruction, Vec<u32>), ShaderError> {
    let mut words = Vec::new();
    loop {
        let mut word = [0; 4];
        read_code(
            address.wrapping_add(4 * words.len() as u64),
            &mut word,
            memory,
        )?;
        words.push(u32::from_le_bytes(word));
        let error = match isa::decode(
            launch.dispatch.generation,
            launch.dispatch.wave_size,
            &words,
        ) {
            Ok(instruction) => return Ok((instruction, words)),
            Err(DecodeError::Truncated) => continue,
            Err(error) => error,
        };
        let mnemonic = match error {
            DecodeError::UnknownField { mnemonic, .. } => mnemonic,
            _ => "fetch",
        };
        return Err(Rule::UnknownInstruction
            .violation(error.to_string())
            .at(mnemonic, address));
    }
}

/// The rules that hold whether or not an instruction runs.
pub(super) fn check(instruction: &Instruction, launch: &Launch) -> Result<()> {
    let lanes = launch.dispatch.wave_size.lanes() as u32;
    if instruction.is_dual_issue() && launch.dispatch.wave_size == WaveSize::Wave64 {
        return Rule::WaveSize
            .broken("dual issue needs a wave32, but the initiator asks for wave64");
    }
    for operation in &instruction.operations {
        let mask_bits = operation.result.ty.bits();
        if matches!(
            operation.op,
            Op::Scalar(ScalarOp::SaveExec(_) | ScalarOp::WriteExec(_))
        ) && mask_bits != lanes
        {
            return Rule::WaveSize.broken(format!(
                "the code is for wave{mask_bits}, but the initiator asks for wave{lanes}"
            ));
        }
        if operation.addressing.space == Space::Scratch && launch.scratch_bytes == 0 {
            return Rule::ScratchSetup
                .broken("the code uses scratch, but RSRC2 does not enable it");
        }
        operation
            .operands()
            .try_for_each(|operand| launch.check_operand(operand))?;
    }
    Ok(())
}
