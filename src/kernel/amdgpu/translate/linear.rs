//! Products of vectors and matrices, determinants and inverses.

use rspirv::spirv::Op;

use super::llvm::{Float, Scalar};
use super::types::Kind;
use super::{Instruction, Result, Translator, malformed, require};

/// One to four columns of one to four rows. A vector is one column.
#[derive(Clone)]
pub struct Matrix<'b> {
    /// By column.
    pub elements: Vec<Float<'b>>,
    rows: usize,
}

impl<'b> Matrix<'b> {
    fn from_fn(rows: usize, columns: usize, element: impl Fn(usize, usize) -> Float<'b>) -> Self {
        Self {
            elements: (0..rows * columns)
                .map(|i| element(i % rows, i / rows))
                .collect(),
            rows,
        }
    }

    fn columns(&self) -> usize {
        self.elements.len() / self.rows
    }

    fn at(&self, row: usize, column: usize) -> Float<'b> {
        self.elements[column * self.rows + row]
    }

    pub fn map(&self, operation: impl Fn(Float<'b>) -> Float<'b>) -> Self {
        Self::from_fn(self.rows, self.columns(), |row, column| {
            operation(self.at(row, column))
        })
    }

    pub fn zip(
        &self,
        other: &Self,
        operation: impl Fn(Float<'b>, Float<'b>) -> Float<'b>,
    ) -> Result<Self> {
        require(
            (self.rows, self.columns()) == (other.rows, other.columns()),
            "operands differ in shape",
        )?;
        Ok(Self::from_fn(self.rows, self.columns(), |row, column| {
            operation(self.at(row, column), other.at(row, column))
        }))
    }

    pub fn scalars(&self) -> Vec<Scalar> {
        self.elements.iter().map(|element| element.scalar).collect()
    }

    fn transposed(&self) -> Self {
        Self::from_fn(self.columns(), self.rows, |row, column| {
            self.at(column, row)
        })
    }

    fn times(&self, other: &Self) -> Result<Self> {
        require(
            self.columns() == other.rows,
            "the shapes of a product do not fit",
        )?;
        Ok(Self::from_fn(self.rows, other.columns(), |row, column| {
            sum(other.rows, |k| self.at(row, k) * other.at(k, column))
        }))
    }

    pub fn dot(&self, other: &Self) -> Result<Float<'b>> {
        Ok(self.transposed().times(other)?.at(0, 0))
    }

    pub fn length(&self) -> Result<Float<'b>> {
        match *self.elements {
            [only] => Ok(only.abs()),
            _ => Ok(self.dot(self)?.sqrt()),
        }
    }

    pub fn cross(&self, other: &Self) -> Result<Self> {
        require(
            self.rows == 3 && other.rows == 3,
            "a cross product is not of three components",
        )?;
        Ok(Self::from_fn(3, 1, |row, _| {
            let (next, last) = ((row + 1) % 3, (row + 2) % 3);
            self.at(next, 0) * other.at(last, 0) - other.at(next, 0) * self.at(last, 0)
        }))
    }

    pub fn determinant(&self) -> Result<Float<'b>> {
        require(
            self.rows == self.columns() && self.rows > 1,
            "a matrix is not square",
        )?;
        Ok(self.expand())
    }

    pub fn inverse(&self) -> Result<Self> {
        let scale = 1.0 / self.determinant()?;
        Ok(Self::from_fn(self.rows, self.rows, |row, column| {
            self.cofactor(column, row) * scale
        }))
    }

    /// Laplace's expansion of the determinant.
    fn expand(&self) -> Float<'b> {
        match *self.elements {
            [only] => only,
            _ => sum(self.rows, |row| self.at(row, 0) * self.cofactor(row, 0)),
        }
    }

    fn cofactor(&self, row: usize, column: usize) -> Float<'b> {
        let skipping = |skipped, index| index + usize::from(index >= skipped);
        let minor = Self::from_fn(self.rows - 1, self.rows - 1, |i, j| {
            self.at(skipping(row, i), skipping(column, j))
        })
        .expand();
        if (row + column).is_multiple_of(2) {
            minor
        } else {
            -minor
        }
    }
}

fn sum<'b>(count: usize, term: impl Fn(usize) -> Float<'b>) -> Float<'b> {
    (1..count).fold(term(0), |sum, index| sum + term(index))
}

impl<'t> Translator<'t> {
    /// Gives `None` for an instruction of another family.
    pub(super) fn linear(&self, instruction: &Instruction<'_>) -> Result<Option<Vec<Scalar>>> {
        let operand = |index| self.matrix(instruction, index);
        let product = match instruction.op {
            Op::Transpose => operand(0)?.transposed(),
            Op::MatrixTimesVector | Op::MatrixTimesMatrix => operand(0)?.times(&operand(1)?)?,
            Op::Dot | Op::VectorTimesMatrix => operand(0)?.transposed().times(&operand(1)?)?,
            Op::OuterProduct => operand(0)?.times(&operand(1)?.transposed())?,
            _ => return Ok(None),
        };
        Ok(Some(product.scalars()))
    }

    pub(super) fn matrix(
        &self,
        instruction: &Instruction<'_>,
        operand: usize,
    ) -> Result<Matrix<'t>> {
        let value = self.value(instruction.word(operand)?)?;
        let rows = match &value.ty.kind {
            Kind::Scalar(_) | Kind::Vector { .. } => value.scalars.len(),
            Kind::Matrix { column, .. } => column.part_count() as usize,
            _ => {
                return Err(malformed(
                    "an operand is not a scalar, a vector or a matrix",
                ));
            }
        };
        Ok(Matrix {
            elements: value
                .scalars
                .iter()
                .map(|&scalar| self.ir.float(scalar))
                .collect(),
            rows,
        })
    }
}
