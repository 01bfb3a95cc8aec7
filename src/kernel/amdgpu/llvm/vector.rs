//! Vectors, for the accesses and the intrinsics that take several scalars at once.

use std::fmt::{self, Display};

use super::scalar::Source;
use super::{Builder, Scalar, Ty, join};

/// An operand of any type. It displays with its type, as `<2 x half> %v7`.
#[derive(Clone, Debug)]
pub struct Packed {
    ty: String,
    /// All but its type.
    source: Source,
}

impl From<Scalar> for Packed {
    fn from(scalar: Scalar) -> Self {
        Self {
            ty: scalar.ty.to_string(),
            source: scalar.source,
        }
    }
}

impl Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.source)
    }
}

/// `count` values in one operand. One alone is a scalar.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub ty: Ty,
    pub count: u32,
}

impl From<Ty> for Shape {
    fn from(ty: Ty) -> Self {
        Self { ty, count: 1 }
    }
}

impl Shape {
    /// How the name of an overloaded intrinsic ends.
    pub fn suffix(self) -> String {
        match self.count {
            1 => self.ty.suffix(),
            count => format!("v{count}{}", self.ty.suffix()),
        }
    }

    pub fn size(self) -> u64 {
        self.ty.size() * u64::from(self.count)
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => self.ty.fmt(f),
            count => write!(f, "<{count} x {}>", self.ty),
        }
    }
}

impl Builder {
    pub(super) fn assign_packed(&self, ty: impl Display, instruction: impl Display) -> Packed {
        let source = Source::Register(self.number());
        self.emit(format_args!("{source} = {instruction}"));
        Packed {
            ty: ty.to_string(),
            source,
        }
    }

    /// Spreads `values` evenly over a vector. The elements between them must not be read.
    pub fn pack(&self, shape: Shape, values: &[Scalar]) -> Packed {
        self.expect(values.iter().all(|value| value.ty == shape.ty));
        if shape.count == 1 {
            return values[0].into();
        }
        let empty = Packed {
            ty: shape.to_string(),
            source: Source::Poison,
        };
        let places = (0..shape.count).step_by(shape.count as usize / values.len());
        places.zip(values).fold(empty, |vector, (at, value)| {
            self.assign_packed(
                shape,
                format_args!("insertelement {vector}, {value}, i32 {at}"),
            )
        })
    }

    /// The `count` values that [`pack`](Self::pack) would have spread over it.
    pub fn unpack(&self, shape: Shape, packed: &Packed, count: u32) -> Vec<Scalar> {
        if shape.count == 1 {
            return vec![Scalar {
                ty: shape.ty,
                source: packed.source,
            }];
        }
        let places = (0..shape.count).step_by((shape.count / count) as usize);
        let element = |at| self.assign(shape.ty, format_args!("extractelement {packed}, i32 {at}"));
        places.map(element).collect()
    }

    /// The same bits as another type.
    pub fn recast(&self, packed: &Packed, to: impl Display) -> Packed {
        match to.to_string() {
            same if same == packed.ty => packed.clone(),
            to => self.assign_packed(&to, format_args!("bitcast {packed} to {to}")),
        }
    }

    pub fn freeze_packed(&self, packed: &Packed) -> Packed {
        self.assign_packed(&packed.ty, format_args!("freeze {packed}"))
    }

    pub(super) fn select_packed(
        &self,
        condition: Scalar,
        yes: &Packed,
        no: impl Display,
    ) -> Packed {
        self.assign_packed(&yes.ty, format_args!("select {condition}, {yes}, {no}"))
    }

    pub fn zero_unless(&self, condition: Scalar, packed: Packed) -> Packed {
        match condition {
            Scalar::TRUE => packed,
            _ => self.select_packed(
                condition,
                &packed,
                format_args!("{} zeroinitializer", packed.ty),
            ),
        }
    }

    /// Calls an intrinsic that reads other lanes, and whose result is whole words. LLVM would sink some of
    /// them into a branch that alone uses the result, where those lanes are idle. An empty statement
    /// that it may not move holds the call in place.
    pub fn call_across_lanes(
        &self,
        returns: Shape,
        intrinsic: &str,
        arguments: &[Packed],
    ) -> Packed {
        let words = Shape {
            ty: Ty::I32,
            count: returns.size() as u32 / 4,
        };
        let result = self.recast(&self.call_packed(returns, intrinsic, arguments), words);
        let held = format_args!(
            r#"call {words} asm "", "=v,0"({result}) convergent nounwind willreturn memory(none)"#
        );
        self.recast(&self.assign_packed(words, held), returns)
    }

    pub fn call_packed(
        &self,
        returns: impl Display,
        intrinsic: &str,
        arguments: &[Packed],
    ) -> Packed {
        self.assign_packed(
            &returns,
            self.packed_call_text(&returns, intrinsic, arguments),
        )
    }

    /// Declares an intrinsic, and gives the text of a call to it.
    pub(super) fn packed_call_text(
        &self,
        returns: impl Display,
        name: &str,
        arguments: &[Packed],
    ) -> String {
        let types = join(arguments.iter().map(|argument| &argument.ty));
        self.definitions
            .borrow_mut()
            .insert(format!("declare {returns} @llvm.{name}({types})"));
        format!("call {returns} @llvm.{name}({})", join(arguments))
    }
}
