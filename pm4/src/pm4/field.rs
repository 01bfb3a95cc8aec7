//! A named range of bits in a dword.

use crate::chip::Generation;

/// The generations that have a register or a field.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    first: Generation,
    last: Generation,
}

impl Span {
    pub const ALL: Self = Self::new(Generation::Gfx9, Generation::Gfx12);

    pub const fn new(first: Generation, last: Generation) -> Self {
        Self { first, last }
    }

    pub const fn since(first: Generation) -> Self {
        Self::new(first, Self::ALL.last)
    }

    pub const fn until(last: Generation) -> Self {
        Self::new(Self::ALL.first, last)
    }

    pub fn contains(self, generation: Generation) -> bool {
        (self.first..=self.last).contains(&generation)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Field {
    pub name: &'static str,
    pub low: u32,
    pub high: u32,
    pub span: Span,
}

impl Field {
    /// Bits `low` to `high`, both included.
    pub const fn new(name: &'static str, low: u32, high: u32) -> Self {
        Self {
            name,
            low,
            high,
            span: Span::ALL,
        }
    }

    pub const fn bit(name: &'static str, bit: u32) -> Self {
        Self::new(name, bit, bit)
    }

    pub const fn only(self, span: Span) -> Self {
        Self { span, ..self }
    }

    pub const fn max(self) -> u32 {
        u32::MAX >> (31 - (self.high - self.low))
    }

    /// All of its bits; for a flag, the flag.
    pub const fn mask(self) -> u32 {
        self.max() << self.low
    }

    /// A value that does not fit is a bug in this crate, and must not reach the GPU masked.
    #[inline]
    pub fn encode(self, value: u32) -> u32 {
        assert!(value <= self.max(), "{value:#x} overflows {}", self.name);
        value << self.low
    }

    #[inline]
    pub fn when(self, condition: bool) -> u32 {
        self.encode(condition.into())
    }

    pub const fn decode(self, word: u32) -> u32 {
        (word & self.mask()) >> self.low
    }
}
