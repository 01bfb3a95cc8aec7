//! Expressions as a program builds them.

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use super::function::Function;
use super::graph::MAX_STEPS;

/// An element-wise expression, for a [`Map`](super::Map).
///
/// Build one from [`Expr::input`] with operators and methods, or parse one. A clone or a reference is
/// cheap, and a part that is used twice is computed once.
///
/// ```
/// use gpuderby::Expr;
///
/// let (a, b) = (Expr::input("a"), Expr::input("b"));
/// let sum = &a + 2.0 * b;
/// let built = &sum * sum.sigmoid();
/// let parsed: Expr = "sum = a + 2 * b; sum * sigmoid(sum)".parse()?;
/// assert_eq!(format!("{built:?}"), format!("{parsed:?}"));
/// # Ok::<(), gpuderby::ExprError>(())
/// ```
///
/// It may have 256 steps and 32 inputs. [`Map::new`](super::Map::new) refuses a larger one.
#[derive(Clone)]
pub struct Expr(pub(super) Arc<Term>);

pub(super) enum Term {
    Input(String),
    Number(f32),
    /// A function of one operand names it twice.
    Apply {
        function: Function,
        operands: [Expr; 2],
        depth: usize,
    },
    /// It holds nothing, so no walk and no drop ever recurses far.
    TooDeep,
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident => $function:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $method(&self) -> Self {
            self.apply(Function::$function, self)
        }
    )*};
}

impl Expr {
    /// The array of this name: letters, digits and `_`, in any letter case.
    pub fn input(name: &str) -> Self {
        Self(Arc::new(Term::Input(name.to_lowercase())))
    }

    /// The lesser of the two, or NaN if either is.
    #[must_use]
    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.apply(Function::Min, &other.into())
    }

    /// The greater of the two, or NaN if either is.
    #[must_use]
    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.apply(Function::Max, &other.into())
    }

    methods! {
        /// The magnitude.
        abs => Abs,
        /// `e` to this power.
        exp => Exp,
        /// The natural logarithm.
        log => Log,
        /// The square root.
        sqrt => Sqrt,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// As [`Activation::Relu`](crate::Activation::Relu).
        relu => Relu,
        /// As [`Activation::Gelu`](crate::Activation::Gelu).
        gelu => Gelu,
        /// As [`Activation::Sigmoid`](crate::Activation::Sigmoid).
        sigmoid => Sigmoid,
    }

    pub(super) fn apply(&self, function: Function, other: &Self) -> Self {
        let depth = 1 + self.depth().max(other.depth());
        Self(Arc::new(match *self.0 {
            Term::Number(number) if function == Function::Negate => Term::Number(-number),
            _ if depth > MAX_STEPS => Term::TooDeep,
            _ => Term::Apply {
                function,
                operands: [self.clone(), other.clone()],
                depth,
            },
        }))
    }

    fn depth(&self) -> usize {
        match *self.0 {
            Term::Input(_) | Term::Number(_) => 0,
            Term::Apply { depth, .. } => depth,
            Term::TooDeep => MAX_STEPS,
        }
    }
}

impl From<f32> for Expr {
    fn from(number: f32) -> Self {
        Self(Arc::new(Term::Number(number)))
    }
}

impl From<&Self> for Expr {
    fn from(expr: &Self) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($owner:ty),*) => {$(
        impl Neg for $owner {
            type Output = Expr;

            fn neg(self) -> Expr {
                self.apply(Function::Negate, &self)
            }
        }
        operators!($owner: Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide);
    )*};
    ($owner:ty: $($trait:ident $method:ident $function:ident),*) => {$(
        impl<T: Into<Expr>> $trait<T> for $owner {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                self.apply(Function::$function, &other.into())
            }
        }

        impl $trait<$owner> for f32 {
            type Output = Expr;

            fn $method(self, other: $owner) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}
operators!(Expr, &Expr);
