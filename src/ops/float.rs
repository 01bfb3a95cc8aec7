//! The types that built-in operations compute in.

use crate::kernel::Shader;
use crate::tensor::{DType, Element};

/// Code that depends on the type matches on this, so the compiler finds all of it when one is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum FloatType {
    F32,
    F16,
}

/// Evaluates an expression with `$element` as the Rust type of a [`FloatType`].
macro_rules! with_float {
    ($float:expr, $element:ident => $body:expr) => {
        match $float {
            $crate::ops::FloatType::F32 => {
                type $element = f32;
                $body
            }
            $crate::ops::FloatType::F16 => {
                type $element = half::f16;
                $body
            }
        }
    };
}
pub(super) use with_float;

impl FloatType {
    /// Each of them.
    pub const ALL: [Self; 2] = [Self::F32, Self::F16];

    /// None if no built-in operation computes in it.
    #[inline]
    pub const fn new(dtype: DType) -> Option<Self> {
        match dtype {
            DType::F32 => Some(Self::F32),
            DType::F16 => Some(Self::F16),
            _ => None,
        }
    }

    /// For the type of an operation that has been checked, or of a [`Float`](crate::Float).
    #[inline]
    pub(super) const fn of(dtype: DType) -> Self {
        Self::new(dtype).expect("a checked operation's type")
    }

    /// The type of its arrays.
    pub fn dtype(self) -> DType {
        with_float!(self, T => <T as Element>::DTYPE)
    }

    /// A shader that includes `half.glsl`, for arrays of this type.
    pub(super) fn shader(
        self,
        name: &str,
        source: impl Into<std::borrow::Cow<'static, str>>,
    ) -> Shader {
        match self {
            Self::F32 => Shader::new(name, source),
            Self::F16 => Shader::new(name, source).define_if(true, "HALF"),
        }
    }
}
