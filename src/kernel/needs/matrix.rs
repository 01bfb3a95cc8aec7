//! The products of cooperative matrices that a kernel asks for, and that a device offers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of a cooperative matrix's elements. Numbers are widths in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Component {
    Float(u32),
    Bfloat16,
    Signed(u32),
    Unsigned(u32),
}

impl Component {
    /// An integer of the same width with this sign. A float stays as it is.
    #[must_use]
    pub fn signed_if(self, is_signed: bool) -> Self {
        match self {
            Self::Signed(bits) | Self::Unsigned(bits) if is_signed => Self::Signed(bits),
            Self::Signed(bits) | Self::Unsigned(bits) => Self::Unsigned(bits),
            float => float,
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(bits) => write!(f, "f{bits}"),
            Self::Bfloat16 => f.write_str("bf16"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Unsigned(bits) => write!(f, "u{bits}"),
        }
    }
}

/// One form of `A * B + C` across a subgroup, where A is M by K and B is K by N.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatrixShape {
    /// M, N and K.
    pub size: [u32; 3],
    /// The elements of A and of B.
    pub factors: [Component; 2],
    /// The elements of C and of the result.
    pub sums: [Component; 2],
    /// Whether integer sums stop at the ends of their range.
    pub saturates: bool,
}

impl MatrixShape {
    /// 16 by 16 by 16, with half floats summed in floats.
    pub const HALF: Self = Self::cube([Component::Float(16); 2], Component::Float(32));

    /// 16 by 16 by 16.
    pub const fn cube(factors: [Component; 2], sum: Component) -> Self {
        Self {
            size: [16; 3],
            factors,
            sums: [sum; 2],
            saturates: false,
        }
    }

    /// Whether one of its matrices has this type. A type does not fix the sign of its integers.
    pub fn has(&self, wanted: MatrixType) -> bool {
        let ([m, n, k], [a, b], [c, result]) = (self.size, self.factors, self.sums);
        let own = [
            (0, [m, k], a),
            (1, [k, n], b),
            (2, [m, n], c),
            (2, [m, n], result),
        ];
        own.into_iter().any(|(role, size, component)| {
            (role, size) == (wanted.role, wanted.size)
                && component.signed_if(true) == wanted.component.signed_if(true)
        })
    }
}

impl fmt::Display for MatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([m, n, k], [a, b], [c, result]) = (self.size, self.factors, self.sums);
        let kind = if self.saturates { "saturating " } else { "" };
        write!(
            f,
            "{kind}matrix products of {m}x{n}x{k} ({a} * {b} + {c} = {result})"
        )
    }
}

/// The type of one cooperative matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixType {
    /// 0 for A, 1 for B and 2 for sums, as in SPIR-V.
    pub role: u32,
    /// Its rows and columns.
    pub size: [u32; 2],
    /// Its elements.
    pub component: Component,
}

impl fmt::Display for MatrixType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rows, columns] = self.size;
        let role = if self.role < 2 { "factors" } else { "sums" };
        write!(
            f,
            "cooperative matrices of {rows}x{columns} {} {role}",
            self.component
        )
    }
}
