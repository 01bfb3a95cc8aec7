//! The float arithmetic of a kernel, as far as it decides how much two right answers may differ.
//!
//! The classes follow "Precision and Operation of SPIR-V Instructions" in the Vulkan specification.

use std::collections::{HashMap, HashSet};

use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op};

use super::amdgpu::spirv::{Id, Instruction, Module};

/// The roughest arithmetic that some kernels do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Precision {
    /// The narrowest type that they compute in.
    pub width: Width,
    /// Whether they round a wider value to a half float.
    pub narrows_to_half: bool,
    /// Their least exact instruction.
    pub instruction: Accuracy,
    /// Whether one result can sum any number of terms.
    pub summation: Summation,
}

/// A float type, from the most precise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    /// 64 bits, or no float arithmetic at all.
    #[default]
    Double,
    /// 32 bits.
    Single,
    /// 16 bits, or `RelaxedPrecision`.
    Half,
}

/// What Vulkan demands of an instruction, from the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accuracy {
    /// Sums and products are correctly rounded.
    #[default]
    Rounded,
    /// Quotients and roots are within a few units in the last place (ULP).
    FewUlp,
    /// `exp` and `pow` are within 3 + 2|x| ULP.
    Exponential,
    /// Near zero, `log` is only within 2^-21. The hyperbolic functions cancel there, and do no better.
    Logarithmic,
    /// `sin` and `cos` are within 2^-11, and `atan` within 4,096 ULP. The other angles derive from those.
    Trigonometric,
}

/// How long sums are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Summation {
    /// There is no loop, so there are none.
    #[default]
    None,
    /// In loops, across subgroups, or over several dispatches.
    Ordered,
    /// By atomic additions, in an order that changes from run to run.
    Unordered,
}

impl Precision {
    /// Reads a module. None if it is damaged.
    pub fn of(spirv: &[u32]) -> Option<Self> {
        let module = Module::parse(spirv).ok()?;
        let mut widths: HashMap<Id, Width> = HashMap::new();
        let mut bfloats = HashSet::new();
        for ty in &module.globals {
            match (ty.op, ty.operands) {
                (Op::TypeFloat, [16, _encoding]) => _ = bfloats.insert(ty.result),
                (Op::TypeVector | Op::TypeCooperativeMatrixKHR, [part, ..])
                    if bfloats.contains(part) =>
                {
                    _ = bfloats.insert(ty.result)
                }
                _ => {}
            }
            let width = match (ty.op, ty.operands) {
                (Op::TypeFloat, [64, ..]) => Some(Width::Double),
                (Op::TypeFloat, [32, ..]) => Some(Width::Single),
                (Op::TypeFloat, _) => Some(Width::Half),
                (Op::TypeVector | Op::TypeMatrix | Op::TypeCooperativeMatrixKHR, [part, ..]) => {
                    widths.get(part).copied()
                }
                _ => None,
            };
            widths.extend(width.map(|width| (ty.result, width)));
        }
        let of_instruction = |instruction: &Instruction| {
            let is_relaxed = (module.decoration(instruction.result, Decoration::RelaxedPrecision))
                .map(|_| Width::Half);
            let width = widths.get(&instruction.result_type);
            let width = width.map(|&width| is_relaxed.unwrap_or(width));
            let function = match (instruction.op, instruction.operands) {
                (Op::ExtInst, &[set, number, ..]) if module.string(set) == "GLSL.std.450" => {
                    Glsl::from_u32(number)
                }
                _ => None,
            };
            let arithmetic = width.zip(match (instruction.op, instruction.operands) {
                // AMD's matrix cores and mixed dot products cut off each term, and do not round it.
                (Op::CooperativeMatrixMulAddKHR, _) | (Op::Dot, [_, _, _]) => {
                    Some(Accuracy::FewUlp)
                }
                // One step of a bfloat16 is as large as the error of arithmetic in half floats.
                (Op::FConvert, _) if bfloats.contains(&instruction.result_type) => {
                    Some(Accuracy::Rounded)
                }
                (op, _) => accuracy(op, function),
            });
            Self {
                width: arithmetic.unwrap_or_default().0,
                instruction: arithmetic.unwrap_or_default().1,
                narrows_to_half: match instruction.op {
                    Op::FConvert | Op::ConvertSToF | Op::ConvertUToF => width == Some(Width::Half),
                    op => op == Op::QuantizeToF16 || function == Some(Glsl::PackHalf2x16),
                },
                summation: match instruction.op {
                    Op::AtomicFAddEXT => Summation::Unordered,
                    Op::LoopMerge | Op::GroupNonUniformFAdd | Op::CooperativeMatrixMulAddKHR => {
                        Summation::Ordered
                    }
                    _ => Summation::None,
                },
            }
        };
        let all = module.instructions().map(of_instruction);
        Some(all.fold(Self::default(), Self::and))
    }

    /// The rougher of two, in each respect.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            width: self.width.max(other.width),
            narrows_to_half: self.narrows_to_half || other.narrows_to_half,
            instruction: self.instruction.max(other.instruction),
            summation: self.summation.max(other.summation),
        }
    }
}

/// None for an instruction that never rounds.
fn accuracy(op: Op, function: Option<Glsl>) -> Option<Accuracy> {
    use Glsl as G;
    let Some(function) = function else {
        return match op {
            Op::FDiv | Op::FRem | Op::FMod => Some(Accuracy::FewUlp),
            Op::FAdd | Op::FSub | Op::FMul | Op::Dot | Op::OuterProduct => Some(Accuracy::Rounded),
            Op::VectorTimesScalar | Op::VectorTimesMatrix => Some(Accuracy::Rounded),
            Op::MatrixTimesScalar | Op::MatrixTimesVector | Op::MatrixTimesMatrix => {
                Some(Accuracy::Rounded)
            }
            Op::AtomicFAddEXT | Op::GroupNonUniformFAdd | Op::GroupNonUniformFMul => {
                Some(Accuracy::Rounded)
            }
            _ => None,
        };
    };
    Some(match function {
        G::Sin | G::Cos | G::Tan | G::Asin | G::Acos | G::Atan | G::Atan2 => {
            Accuracy::Trigonometric
        }
        G::Log | G::Log2 | G::Sinh | G::Cosh | G::Tanh | G::Asinh | G::Acosh | G::Atanh => {
            Accuracy::Logarithmic
        }
        G::Exp | G::Exp2 | G::Pow => Accuracy::Exponential,
        G::Fma | G::FMix | G::Cross | G::Determinant | G::Reflect => Accuracy::Rounded,
        G::FAbs | G::FSign | G::Floor | G::Ceil | G::Trunc | G::Round | G::RoundEven | G::Step => {
            return None;
        }
        G::FMin | G::FMax | G::FClamp | G::NMin | G::NMax | G::NClamp | G::UnpackHalf2x16 => {
            return None;
        }
        _ => Accuracy::FewUlp,
    })
}
