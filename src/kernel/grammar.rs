//! SPIR-V's instructions as they stand in the file, checked against the grammar's operands.

use std::collections::HashMap;
use std::sync::LazyLock;

use rspirv::dr::Operand;
use rspirv::grammar::{self, INSTRUCTION_TABLE, LogicalOperand, OperandKind, OperandQuantifier};
use rspirv::spirv::{self, Op};

use crate::kernel::amdgpu::spirv::Id;

pub(super) const HEADER_WORDS: usize = 5;

/// The capabilities of `SPV_VALVE_mixed_float_dot_product`, which is newer than rspirv's grammar.
/// They are in the order of their numbers, and of Vulkan's features.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum MixedDot {
    HalfInFloat,
    HalfInHalf,
    Bfloat16,
    Float8,
}

impl MixedDot {
    pub(super) fn from_u32(capability: u32) -> Option<Self> {
        let all = [
            Self::HalfInFloat,
            Self::HalfInHalf,
            Self::Bfloat16,
            Self::Float8,
        ];
        all.get(capability.checked_sub(6912)? as usize).copied()
    }
}

/// That extension's instructions are read as `OpDot` with a third operand, the sum.
const MIXED_DOT_OPCODES: [u32; 3] = [6916, 6917, 6918];
static MIXED_DOT: grammar::Instruction = {
    const fn one(kind: OperandKind) -> LogicalOperand {
        let quantifier = OperandQuantifier::One;
        LogicalOperand { kind, quantifier }
    }
    use OperandKind::{IdRef, IdResult, IdResultType};
    grammar::Instruction {
        opname: "FDotMixAccVALVE",
        opcode: Op::Dot,
        capabilities: &[],
        extensions: &["SPV_VALVE_mixed_float_dot_product"],
        operands: &[
            one(IdResultType),
            one(IdResult),
            one(IdRef),
            one(IdRef),
            one(IdRef),
        ],
    }
};

/// Every instruction that is known, by its opcode.
pub(super) static GRAMMAR: LazyLock<HashMap<u32, &grammar::Instruction>> = LazyLock::new(|| {
    let table = INSTRUCTION_TABLE.iter().map(|it| (it.opcode as u32, it));
    table
        .chain(MIXED_DOT_OPCODES.map(|opcode| (opcode, &MIXED_DOT)))
        .collect()
});

#[derive(Debug)]
pub(super) struct Statement<'m> {
    pub op: Op,
    /// As in the file, where `op` may only stand for it.
    pub opcode: u32,
    /// All but the word with the opcode.
    pub words: &'m [u32],
    /// Zero when there is none. Likewise `result`.
    pub result_type: Id,
    pub result: Id,
    /// The ids among the other operands.
    pub uses: Vec<Id>,
}

impl Statement<'_> {
    /// The string that starts at a word.
    pub fn string(&self, index: usize) -> String {
        string(&self.words[index..])
    }
}

/// The string that these words start with.
pub(super) fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
    let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).replace(char::is_control, "?")
}

/// Each instruction's place, its opcode, and its other words if the module has them all.
pub(super) fn split(module: &[u32]) -> impl Iterator<Item = (usize, u32, Option<&[u32]>)> {
    let mut next = HEADER_WORDS;
    std::iter::from_fn(move || {
        let (at, head) = (next, *module.get(next)?);
        let words = module.get(at + 1..at + (head as usize >> 16));
        next = words.map_or(module.len(), |words| at + 1 + words.len());
        Some((at, head & 0xffff, words))
    })
}

/// The instructions after the header.
pub(super) fn statements(module: &[u32]) -> Result<Vec<Statement<'_>>, String> {
    let mut statements = Vec::new();
    for (at, opcode, words) in split(module) {
        let head = module[at];
        let grammar = (GRAMMAR.get(&opcode).filter(|_| head >> 16 > 0))
            .ok_or_else(|| format!("word {at}, {head:#010x}, starts no known instruction"))?;
        let refuse = |why: &str| format!("Op{} at word {at} {why}", grammar.opname);
        let words = words.ok_or_else(|| refuse("runs past the end"))?;
        let mut reader = Reader {
            rest: words,
            statement: Statement {
                op: grammar.opcode,
                opcode,
                words,
                result_type: 0,
                result: 0,
                uses: Vec::new(),
            },
        };
        reader.operands(grammar.operands).map_err(refuse)?;
        if !reader.rest.is_empty() {
            return Err(refuse("has too many operands"));
        }
        statements.push(reader.statement);
    }
    Ok(statements)
}

/// The words that a string takes, with its NUL.
pub(super) fn string_words(words: &[u32]) -> Option<usize> {
    let end = words
        .iter()
        .position(|word| word.to_le_bytes().contains(&0));
    end.map(|end| end + 1)
}

struct Reader<'m> {
    rest: &'m [u32],
    statement: Statement<'m>,
}

type Outcome<T = ()> = Result<T, &'static str>;

impl Reader<'_> {
    fn operands(&mut self, operands: &[LogicalOperand]) -> Outcome {
        for operand in operands {
            match operand.quantifier {
                OperandQuantifier::One => self.operand(operand.kind)?,
                OperandQuantifier::ZeroOrOne if self.rest.is_empty() => {}
                OperandQuantifier::ZeroOrOne => self.operand(operand.kind)?,
                OperandQuantifier::ZeroOrMore => {
                    while !self.rest.is_empty() {
                        self.operand(operand.kind)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn word(&mut self) -> Outcome<u32> {
        (self.rest.split_off_first().copied()).ok_or("has too few operands")
    }

    fn id(&mut self) -> Outcome<Id> {
        Some(self.word()?)
            .filter(|&id| id != 0)
            .ok_or("has the id 0")
    }

    fn used(&mut self) -> Outcome {
        self.id().map(|id| self.statement.uses.push(id))
    }

    /// One that may bring operands of its own.
    fn enumerant<T: Into<Operand>>(&mut self, from_word: fn(u32) -> Option<T>) -> Outcome {
        let value = from_word(self.word()?).ok_or("has an operand with no meaning")?;
        self.operands(&value.into().additional_operands())
    }

    fn operand(&mut self, kind: OperandKind) -> Outcome {
        use OperandKind as K;
        match kind {
            K::IdResultType => self.statement.result_type = self.id()?,
            K::IdResult => self.statement.result = self.id()?,
            K::IdRef | K::IdScope | K::IdMemorySemantics => self.used()?,
            K::PairIdRefIdRef => self.used().and_then(|()| self.used())?,
            K::LiteralString => {
                let length = string_words(self.rest).ok_or("has a string with no end")?;
                self.rest = &self.rest[length..];
            }
            K::Capability
                if self
                    .rest
                    .first()
                    .and_then(|&it| MixedDot::from_u32(it))
                    .is_some() =>
            {
                self.word().map(drop)?
            }
            K::Capability => self.enumerant(spirv::Capability::from_u32)?,
            K::ExecutionModel => self.enumerant(spirv::ExecutionModel::from_u32)?,
            K::ExecutionMode => self.enumerant(spirv::ExecutionMode::from_u32)?,
            K::AddressingModel => self.enumerant(spirv::AddressingModel::from_u32)?,
            K::MemoryModel => self.enumerant(spirv::MemoryModel::from_u32)?,
            K::StorageClass => self.enumerant(spirv::StorageClass::from_u32)?,
            K::Decoration => self.enumerant(spirv::Decoration::from_u32)?,
            K::BuiltIn => self.enumerant(spirv::BuiltIn::from_u32)?,
            K::GroupOperation => self.enumerant(spirv::GroupOperation::from_u32)?,
            K::LoopControl => self.enumerant(spirv::LoopControl::from_bits)?,
            K::MemoryAccess => self.enumerant(spirv::MemoryAccess::from_bits)?,
            // How many words follow, and which are ids, depends on a type or on a mask.
            K::LiteralContextDependentNumber
            | K::LiteralSpecConstantOpInteger
            | K::PairLiteralIntegerIdRef
            | K::ImageOperands
            | K::TensorOperands
            | K::TensorAddressingOperands => self.word().map(|_| self.rest = &[])?,
            _ => _ = self.word()?,
        }
        Ok(())
    }
}
