//! What one step of an expression can compute.

/// The order is that of the codes in `shaders/map_step.comp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    /// The one step of an expression that is only a name.
    Copy,
    Negate,
    Abs,
    Exp,
    Log,
    Sqrt,
    Relu,
    Gelu,
    Sigmoid,
    Tanh,
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Function {
    /// Those that an expression calls by name.
    pub const NAMED: [Self; 10] = [
        Self::Min,
        Self::Max,
        Self::Abs,
        Self::Exp,
        Self::Log,
        Self::Sqrt,
        Self::Tanh,
        Self::Relu,
        Self::Gelu,
        Self::Sigmoid,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.into_iter().find(|it| it.spelling() == name)
    }

    /// Its name or its operator.
    pub fn spelling(self) -> &'static str {
        match self {
            Self::Copy => "",
            Self::Negate | Self::Subtract => "-",
            Self::Abs => "abs",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Sqrt => "sqrt",
            Self::Relu => "relu",
            Self::Gelu => "gelu",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
            Self::Add => "+",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    /// How many operands it takes.
    pub fn arity(self) -> usize {
        if self as u8 >= Self::Add as u8 { 2 } else { 1 }
    }

    /// Whether rounding its operands to `f16` gives the same as rounding its result.
    pub fn commutes_with_rounding(self) -> bool {
        matches!(
            self,
            Self::Copy | Self::Negate | Self::Abs | Self::Relu | Self::Min | Self::Max
        )
    }
}
