//! Dot products of integers and of narrow floats, in one instruction where the chip has one.

use gpuderby_pm4::Generation;
use rspirv::spirv::Op;

use super::llvm::Sign::{self, Signed, Unsigned};
use super::llvm::{Packed, Scalar, Shape, Ty};
use super::{Instruction, Result, Translator, require};

impl Translator<'_> {
    /// Gives `None` for an instruction of another family.
    pub(super) fn dot(&self, dot: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let sum = || self.scalar(dot.word(2)?).map(Some);
        let only = match dot.op {
            Op::SDot => self.integer_dot(dot, [Signed, Signed], None)?,
            Op::UDot => self.integer_dot(dot, [Unsigned, Unsigned], None)?,
            Op::SUDot => self.integer_dot(dot, [Signed, Unsigned], None)?,
            Op::SDotAccSat => self.integer_dot(dot, [Signed, Signed], sum()?)?,
            Op::UDotAccSat => self.integer_dot(dot, [Unsigned, Unsigned], sum()?)?,
            Op::SUDotAccSat => self.integer_dot(dot, [Signed, Unsigned], sum()?)?,
            Op::Dot if dot.operands.len() == 3 => self.mixed_dot(dot, sum()?)?,
            Op::Dot if self.result_component(dot)? == Ty::Bfloat16 => self.mixed_dot(dot, None)?,
            _ => return Ok(None),
        };
        Ok(Some(vec![only]))
    }

    /// With a `sum`, the last addition saturates.
    fn integer_dot(
        &self,
        dot: &Instruction<'_>,
        signs: [Sign; 2],
        sum: Option<Scalar>,
    ) -> Result<Scalar> {
        let (ir, ty) = (self.ir, self.result_component(dot)?);
        let [a, b] = [self.operand(dot, 0)?, self.operand(dot, 1)?];
        let types = |values: &[Scalar]| Vec::from_iter(values.iter().map(|it| it.ty));
        require(
            types(a) == types(b) && a.iter().all(|it| it.ty.is_int() && it.ty != Ty::BOOL),
            "the factors of a dot product are not integers of one type",
        )?;
        let is_four_bytes = types(a) == [Ty::I32] || types(a) == [Ty::Int(8); 4];
        if is_four_bytes && ty == Ty::I32 {
            let words = [a, b].map(|bytes| ir.repack(bytes, Ty::I32)[0]);
            if let Some(product) = self.dot_of_bytes(words, signs, sum) {
                return Ok(product);
            }
        }
        let widened = |values: &[Scalar], sign| {
            let components = match values {
                [_] => ir.repack(values, Ty::Int(8)),
                vector => vector.to_vec(),
            };
            components
                .into_iter()
                .map(move |it| ir.resize(it, ty, sign))
        };
        let terms = widened(a, signs[0]).zip(widened(b, signs[1]));
        let product = terms.fold(ty.constant(0), |sum, (a, b)| ir.add(sum, ir.mul(a, b)));
        Ok(sum.map_or(product, |sum| ir.saturating_add(product, sum, signs[0])))
    }

    /// `v_dot4`, if the chip has it for these signs.
    fn dot_of_bytes(
        &self,
        [a, b]: [Scalar; 2],
        signs: [Sign; 2],
        sum: Option<Scalar>,
    ) -> Option<Scalar> {
        let flag = |holds: bool| Ty::BOOL.constant(holds.into());
        let (clamp, sum) = (flag(sum.is_some()), sum.unwrap_or(Scalar::u32(0)));
        self.ir.expect(sum.ty == Ty::I32);
        let (name, arguments): (_, &[_]) = match (self.options.generation, signs) {
            (Generation::Gfx9 | Generation::Gfx10_1, _) => return None,
            (_, [Unsigned, Unsigned]) => ("amdgcn.udot4", &[a, b, sum, clamp]),
            (Generation::Gfx10_3, [Signed, Signed]) => ("amdgcn.sdot4", &[a, b, sum, clamp]),
            (Generation::Gfx10_3, _) => return None,
            (_, [_, second]) => (
                "amdgcn.sudot4",
                &[flag(true), a, flag(second == Signed), b, sum, clamp],
            ),
        };
        Some(self.ir.call(Ty::I32, name, arguments))
    }

    /// Sums in single precision, whatever the result's.
    fn mixed_dot(&self, dot: &Instruction<'_>, sum: Option<Scalar>) -> Result<Scalar> {
        let (ir, generation) = (self.ir, self.options.generation);
        let [a, b] = [self.operand(dot, 0)?, self.operand(dot, 1)?];
        require(a.len() == b.len(), "operands differ in length")?;
        let single = |value| ir.widened(value).convert(Ty::F32);
        let mut sum = sum.map_or(ir.literal(Ty::F32, 0.0), single);
        for (a, b) in a.chunks(2).zip(b.chunks(2)) {
            let (ty, total) = (a[0].ty, Shape::from(Ty::F32));
            let (name, pair) = match (ty, a.len()) {
                (Ty::F16, 2) if generation >= Generation::Gfx10_3 => ("amdgcn.fdot2", "<2 x half>"),
                (Ty::Bfloat16, 2) if generation >= Generation::Gfx11 => {
                    ("amdgcn.fdot2.f32.bf16", "<2 x bfloat>")
                }
                _ => {
                    for (&a, &b) in a.iter().zip(b) {
                        sum = single(a).apply_with("fma", &[single(b), sum]);
                    }
                    continue;
                }
            };
            let [a, b] = [a, b].map(|it| ir.recast(&ir.pack(Shape { ty, count: 2 }, it), pair));
            let arguments = [a, b, Packed::from(sum.scalar), Scalar::FALSE.into()];
            sum = ir.float(ir.unpack(total, &ir.call_packed(total, name, &arguments), 1)[0]);
        }
        Ok(sum.rounded(self.result_component(dot)?))
    }
}
