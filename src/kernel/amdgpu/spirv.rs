//! Splits a SPIR-V module into instructions, blocks and functions.
//!
//! Opcodes and their grammar are rspirv's. Its parser is not used: it panics on a truncated string,
//! and rejects valid modules with a shuffle in `OpSpecConstantOp` or with global debug information.

use std::collections::HashMap;

use rspirv::grammar::{self, OperandKind, reflect};
use rspirv::spirv::{Capability, Decoration, ExecutionModel, MAGIC_NUMBER, Op};

use super::error::{LowerError, Result, SourceLine, malformed, require, unsupported};
use crate::kernel::grammar::{GRAMMAR, HEADER_WORDS, MixedDot, split};

pub type Id = u32;

#[derive(Clone, Copy, Debug)]
pub struct Instruction<'m> {
    pub op: Op,
    pub grammar: &'static grammar::Instruction<'static>,
    /// Zero, which is never an id, when there is none. Likewise `result`.
    pub result_type: Id,
    pub result: Id,
    pub operands: &'m [u32],
    /// The file and number of the `OpLine` in force.
    line: Option<(Id, u32)>,
}

impl<'m> Instruction<'m> {
    fn decode(opcode: u32, mut operands: &'m [u32], line: Option<(Id, u32)>) -> Result<Self> {
        let grammar = GRAMMAR
            .get(&opcode)
            .ok_or_else(|| unsupported(format!("the unknown opcode {opcode}")))?;
        let mut take = |kind| {
            if !grammar.operands.iter().any(|operand| operand.kind == kind) {
                return Ok(0);
            }
            let id = operands.split_off_first().copied().filter(|&id| id != 0);
            id.ok_or_else(|| malformed(format!("Op{} lacks its result", grammar.opname)))
        };
        let (result_type, result) = (
            take(OperandKind::IdResultType)?,
            take(OperandKind::IdResult)?,
        );
        Ok(Self {
            op: grammar.opcode,
            grammar,
            result_type,
            result,
            operands,
            line,
        })
    }

    pub fn word(&self, index: usize) -> Result<u32> {
        let missing = || malformed(format!("Op{:?} has too few operands", self.op));
        self.operands.get(index).copied().ok_or_else(missing)
    }

    /// The operands from `index` on.
    pub fn rest(&self, index: usize) -> &'m [u32] {
        self.operands.get(index..).unwrap_or_default()
    }

    /// An operand that names a member of one of SPIR-V's enumerations.
    pub fn enumerant<T>(&self, index: usize, from_word: fn(u32) -> Option<T>) -> Result<T> {
        let word = self.word(index)?;
        from_word(word).ok_or_else(|| unsupported(format!("the value {word} in Op{:?}", self.op)))
    }

    /// The same result, computed by `op` from the operands after the first `skipped`.
    pub fn nested(&self, op: Op, skipped: usize) -> Self {
        Self {
            op,
            operands: self.rest(skipped),
            ..*self
        }
    }

    fn string(&self, index: usize) -> String {
        let bytes = self.rest(index).iter().flat_map(|word| word.to_le_bytes());
        String::from_utf8_lossy(&bytes.take_while(|&byte| byte != 0).collect::<Vec<_>>())
            .into_owned()
    }
}

pub fn is_subgroup_operation(op: Op) -> bool {
    (Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32).contains(&(op as u32))
        || successor(op).is_some()
}

/// What replaced an operation of `GL_ARB_shader_ballot` or `GL_ARB_shader_group_vote`. It has the
/// same operands, after a scope.
pub fn successor(op: Op) -> Option<Op> {
    Some(match op {
        Op::SubgroupBallotKHR => Op::GroupNonUniformBallot,
        Op::SubgroupFirstInvocationKHR => Op::GroupNonUniformBroadcastFirst,
        Op::SubgroupReadInvocationKHR => Op::GroupNonUniformBroadcast,
        Op::SubgroupAllKHR => Op::GroupNonUniformAll,
        Op::SubgroupAnyKHR => Op::GroupNonUniformAny,
        Op::SubgroupAllEqualKHR => Op::GroupNonUniformAllEqual,
        _ => return None,
    })
}

pub struct Block<'m> {
    pub body: Vec<Instruction<'m>>,
    pub terminator: Instruction<'m>,
}

pub struct Function<'m> {
    pub return_type: Id,
    pub parameters: Vec<Id>,
    /// The label of the first block.
    pub entry: Id,
    pub blocks: HashMap<Id, Block<'m>>,
}

impl<'m> Function<'m> {
    /// Reads what follows `header`, up to `OpFunctionEnd`.
    fn parse(
        header: Instruction<'m>,
        stream: &mut impl Iterator<Item = Instruction<'m>>,
    ) -> Result<Self> {
        let mut function = Self {
            return_type: header.result_type,
            parameters: Vec::new(),
            entry: 0,
            blocks: HashMap::new(),
        };
        let mut next = || {
            stream
                .next()
                .ok_or_else(|| malformed("the module ends inside a function"))
        };
        loop {
            let first = next()?;
            match first.op {
                Op::FunctionEnd => return Ok(function),
                Op::FunctionParameter => function.parameters.push(first.result),
                Op::Label => {
                    let mut body = Vec::new();
                    let terminator = loop {
                        let instruction = next()?;
                        require(
                            !matches!(instruction.op, Op::Label | Op::FunctionEnd),
                            "a block has no terminator",
                        )?;
                        if reflect::is_block_terminator(instruction.op) {
                            break instruction;
                        }
                        body.push(instruction);
                    };
                    if function.blocks.is_empty() {
                        function.entry = first.result;
                    }
                    function
                        .blocks
                        .insert(first.result, Block { body, terminator });
                }
                op => return Err(malformed(format!("Op{op:?} is outside a block"))),
            }
        }
    }

    pub fn block(&self, label: Id) -> Result<&Block<'m>> {
        self.blocks
            .get(&label)
            .ok_or_else(|| malformed(format!("%{label} is not a block of its function")))
    }
}

#[derive(Default)]
pub struct Module<'m> {
    /// The minor version of SPIR-V 1.
    pub version: u32,
    pub capabilities: Vec<Capability>,
    pub mixed_dots: Vec<MixedDot>,
    /// Whether its source asked for `GL_EXT_scalar_block_layout`.
    pub has_scalar_layout: bool,
    /// Types, constants and variables, in order of definition.
    pub globals: Vec<Instruction<'m>>,
    /// The function that is the compute shader.
    pub entry_point: Id,
    pub execution_modes: Vec<Instruction<'m>>,
    pub functions: HashMap<Id, Function<'m>>,
    /// The type of each result, or zero.
    pub result_types: HashMap<Id, Id>,
    /// The names of files, of variables and of extended instruction sets.
    strings: HashMap<Id, String>,
    /// The first operand, or zero, by target, struct member and decoration.
    decorations: HashMap<(Id, Option<u32>, u32), u32>,
}

impl<'m> Module<'m> {
    pub fn parse(words: &'m [u32]) -> Result<Self> {
        require(
            words.len() >= HEADER_WORDS && words[0] == MAGIC_NUMBER,
            "it does not begin with a SPIR-V header",
        )?;
        let mut module = Self {
            version: words[1] >> 8 & 0xff,
            ..Self::default()
        };
        let mut entry_points = Vec::new();
        let mut stream = module.decode(words)?.into_iter();
        while let Some(instruction) = stream.next() {
            match instruction.op {
                Op::EntryPoint if instruction.word(0)? == ExecutionModel::GLCompute as u32 => {
                    entry_points.push((instruction.word(1)?, instruction.string(2)));
                }
                Op::ExecutionMode | Op::ExecutionModeId => module.execution_modes.push(instruction),
                Op::Decorate => module.decorate(&instruction, None)?,
                Op::MemberDecorate => module.decorate(&instruction, Some(instruction.word(1)?))?,
                Op::Function => {
                    module.functions.insert(
                        instruction.result,
                        Function::parse(instruction, &mut stream)?,
                    );
                }
                Op::Capability if let Some(kind) = MixedDot::from_u32(instruction.word(0)?) => {
                    module.mixed_dots.push(kind)
                }
                Op::Capability => module
                    .capabilities
                    .push(instruction.enumerant(0, Capability::from_u32)?),
                Op::SourceExtension => {
                    module.has_scalar_layout |=
                        instruction.string(0) == "GL_EXT_scalar_block_layout"
                }
                Op::Extension | Op::MemoryModel | Op::EntryPoint => {}
                Op::Source | Op::SourceContinued | Op::ModuleProcessed => {}
                Op::Name => {
                    _ = module
                        .strings
                        .entry(instruction.word(0)?)
                        .or_insert(instruction.string(1))
                }
                Op::MemberName | Op::DecorateString | Op::MemberDecorateString => {}
                _ => module.globals.push(instruction),
            }
        }
        module.entry_point = match entry_points.as_slice() {
            [] => return Err(unsupported("modules with no compute entry point")),
            [(only, _)] => *only,
            several => {
                let main = several.iter().find(|(_, name)| name == "main");
                main.ok_or_else(|| unsupported("several entry points, none of them named `main`"))?
                    .0
            }
        };
        module
            .execution_modes
            .retain(|mode| mode.operands.first() == Some(&module.entry_point));
        Ok(module)
    }

    /// Decodes every instruction, and returns those that are more than debug information.
    fn decode(&mut self, words: &'m [u32]) -> Result<Vec<Instruction<'m>>> {
        let (mut instructions, mut line) = (Vec::new(), None);
        for (_, opcode, operands) in split(words) {
            let operands = operands
                .ok_or_else(|| malformed("an instruction is empty or runs past the end"))?;
            let instruction = Instruction::decode(opcode, operands, line)?;
            let Instruction {
                op,
                result,
                result_type,
                ..
            } = instruction;
            if result != 0 && self.result_types.insert(result, result_type).is_some() {
                return Err(malformed(format!("%{result} is defined twice")));
            }
            match op {
                Op::Line => line = Some((instruction.word(0)?, instruction.word(1)?)),
                Op::NoLine => line = None,
                Op::String | Op::ExtInstImport => {
                    _ = self.strings.insert(result, instruction.string(0))
                }
                Op::ExtInst | Op::ExtInstWithForwardRefsKHR
                    if self
                        .string(instruction.word(0)?)
                        .starts_with("NonSemantic.") => {}
                Op::Nop => {}
                _ => instructions.push(instruction),
            }
            if reflect::is_block_terminator(op) {
                line = None;
            }
        }
        Ok(instructions)
    }

    fn decorate(&mut self, instruction: &Instruction<'_>, member: Option<u32>) -> Result<()> {
        let at = 1 + usize::from(member.is_some());
        let key = (instruction.word(0)?, member, instruction.word(at)?);
        self.decorations
            .insert(key, instruction.word(at + 1).unwrap_or(0));
        Ok(())
    }

    /// What the blocks of all functions compute, in no particular order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'m>> {
        self.functions
            .values()
            .flat_map(|function| function.blocks.values())
            .flat_map(|block| &block.body)
    }

    pub fn decoration(&self, target: Id, decoration: Decoration) -> Option<u32> {
        self.decorations
            .get(&(target, None, decoration as u32))
            .copied()
    }

    pub fn member_decoration(
        &self,
        target: Id,
        member: u32,
        decoration: Decoration,
    ) -> Option<u32> {
        self.decorations
            .get(&(target, Some(member), decoration as u32))
            .copied()
    }

    pub fn string(&self, id: Id) -> &str {
        self.strings.get(&id).map_or("", String::as_str)
    }

    pub fn line_of(&self, instruction: &Instruction<'_>) -> Option<SourceLine> {
        instruction.line.map(|(file, number)| SourceLine {
            file: self.string(file).to_owned(),
            number,
        })
    }

    /// Gives a refusal the source line of `instruction`, unless it has one already.
    pub fn locate(&self, mut error: LowerError, instruction: &Instruction<'_>) -> LowerError {
        if let LowerError::Unsupported {
            line: line @ None, ..
        } = &mut error
        {
            *line = self.line_of(instruction);
        }
        error
    }
}
