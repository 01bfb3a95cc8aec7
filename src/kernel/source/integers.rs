//! What a shader takes the integers of each block for, so that random data can suit it.
//!
//! Values are followed from their loads through arithmetic, variables and calls, with no regard to
//! the order of the code.

use std::collections::HashMap;

use rspirv::spirv::{GlslStd450Op, Op};
use serde::{Deserialize, Serialize};

use crate::kernel::amdgpu::spirv::Id;
use crate::kernel::grammar::Statement;
use crate::kernel::reflect::Declarations;

/// Each follows values one step further against the order of the code.
const MAX_PASSES: usize = 16;

/// What the integers of a block are to a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Integers {
    /// Numbers. They may be indices or the bounds of loops, so large ones are not safe.
    Numbers,
    /// Fields that it shifts and masks out.
    Bits,
    /// The same, and it takes some of them for the bits of floats.
    Floats,
}

/// The blocks that a value comes from, one bit each.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origins {
    any: u64,
    /// Those that it can still be as large as a whole integer of.
    whole: u64,
}

impl std::ops::BitOr for Origins {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self {
            any: self.any | other.any,
            whole: self.whole | other.whole,
        }
    }
}

struct Flow<'a> {
    declared: &'a Declarations<'a>,
    blocks: &'a [Id],
    /// Of a value, of what a pointer points at, or of what a function returns.
    origins: HashMap<Id, Origins>,
    /// The variable or the parameter that each access chain starts from.
    roots: HashMap<Id, Id>,
    has_changed: bool,
    /// The blocks whose integers are indices or are compared.
    counted: u64,
    unpacked: u64,
    taken_for_floats: u64,
}

/// For each of these variables.
pub(super) fn of(declared: &Declarations, module: &[Statement], blocks: &[Id]) -> Vec<Integers> {
    let bit = |index: usize| 1 << (index % 64);
    let start = |(index, &id)| {
        (
            id,
            Origins {
                any: bit(index),
                whole: bit(index),
            },
        )
    };
    let mut flow = Flow {
        declared,
        blocks,
        origins: blocks.iter().enumerate().map(start).collect(),
        roots: HashMap::new(),
        has_changed: true,
        counted: 0,
        unpacked: 0,
        taken_for_floats: 0,
    };
    for _ in 0..MAX_PASSES {
        if std::mem::take(&mut flow.has_changed) {
            let mut function = 0;
            for statement in module.iter().skip_while(|it| it.op != Op::Function) {
                if statement.op == Op::Function {
                    function = statement.result;
                }
                flow.follow(statement, function);
            }
        }
    }
    let class = |index| match bit(index) {
        bit if flow.counted & bit != 0 || flow.has_changed => Integers::Numbers,
        bit if flow.taken_for_floats & bit != 0 => Integers::Floats,
        bit if flow.unpacked & bit != 0 => Integers::Bits,
        _ => Integers::Numbers,
    };
    (0..blocks.len()).map(class).collect()
}

impl Flow<'_> {
    fn of(&self, ids: &[Id]) -> Origins {
        let known = ids.iter().filter_map(|id| self.origins.get(id));
        known.fold(Origins::default(), |all, &it| all | it)
    }

    fn add(&mut self, to: Id, origins: Origins) {
        let to = *self.roots.get(&to).unwrap_or(&to);
        if origins != Origins::default() && !self.blocks.contains(&to) {
            let known = self.origins.entry(to).or_default();
            self.has_changed |= *known | origins != *known;
            *known = *known | origins;
        }
    }

    /// The kind and the width of the scalars of a scalar or a vector.
    fn scalar(&self, ty: Id) -> Option<(Op, u32)> {
        let ty = self.declared.get(ty).ok()?;
        match ty.op {
            Op::TypeVector | Op::TypeMatrix => self.scalar(ty.word(0).ok()?),
            Op::TypeInt | Op::TypeFloat => Some((ty.op, ty.word(0).ok()?)),
            _ => None,
        }
    }

    fn follow(&mut self, statement: &Statement, function: Id) {
        let &Statement {
            op,
            words,
            result,
            ref uses,
            ..
        } = statement;
        let (all, scalar) = (self.of(uses), self.scalar(statement.result_type));
        let is_float = matches!(scalar, Some((Op::TypeFloat, _)));
        let part = Origins { whole: 0, ..all };
        let is_unpacking = |it: GlslStd450Op| op == Op::ExtInst && words[3] == it as u32;
        let value = match op {
            Op::AccessChain | Op::InBoundsAccessChain => {
                self.counted |= self.of(&uses[1..]).whole;
                let root = *self.roots.get(&uses[0]).unwrap_or(&uses[0]);
                self.roots.insert(result, root);
                return;
            }
            Op::Load => self.of(&[*self.roots.get(&uses[0]).unwrap_or(&uses[0])]),
            Op::Store => return self.add(uses[0], self.of(&uses[1..2])),
            Op::ReturnValue => return self.add(function, all),
            Op::FunctionCall => {
                let callee = self.declared.module.functions.get(&uses[0]);
                for (&parameter, &argument) in
                    callee.iter().flat_map(|it| &it.parameters).zip(&uses[1..])
                {
                    self.add(parameter, self.of(&[argument]));
                    if self
                        .scalar(self.declared.module.result_types[&argument])
                        .is_none()
                    {
                        self.add(argument, self.of(&[parameter]));
                    }
                }
                self.of(&uses[..1])
            }
            Op::ArrayLength => return,
            _ if op == Op::Switch
                || (Op::IEqual as u32..=Op::SLessThanEqual as u32).contains(&(op as u32)) =>
            {
                self.counted |= all.whole;
                return;
            }
            _ if op == Op::Bitcast && is_float || is_unpacking(GlslStd450Op::UnpackHalf2x16) => {
                self.taken_for_floats |= all.any;
                return;
            }
            Op::ShiftRightLogical | Op::ShiftRightArithmetic | Op::BitwiseXor => {
                self.unpacked |= self.of(&uses[..1]).any;
                all
            }
            Op::BitwiseAnd => {
                self.unpacked |= all.any;
                let is_wide = |&id: &Id| self.declared.integer(id).is_ok_and(|mask| mask > 0xFFFF);
                if uses.iter().any(is_wide) { all } else { part }
            }
            Op::UMod | Op::SMod => part,
            _ if matches!(
                op,
                Op::BitFieldUExtract
                    | Op::BitFieldSExtract
                    | Op::BitCount
                    | Op::SDot
                    | Op::UDot
                    | Op::SUDot
                    | Op::SDotAccSat
                    | Op::UDotAccSat
                    | Op::SUDotAccSat
            ) || op == Op::Bitcast && scalar.is_some_and(|it| it.1 == 8)
                || [
                    GlslStd450Op::UnpackSnorm2x16,
                    GlslStd450Op::UnpackUnorm2x16,
                    GlslStd450Op::UnpackSnorm4x8,
                    GlslStd450Op::UnpackUnorm4x8,
                ]
                .into_iter()
                .any(is_unpacking) =>
            {
                self.unpacked |= all.any;
                part
            }
            _ => all,
        };
        match scalar {
            _ if is_float || result == 0 => {}
            // Any byte is a safe index or bound.
            Some((_, 8)) => self.add(result, Origins { whole: 0, ..value }),
            _ => self.add(result, value),
        }
    }
}
