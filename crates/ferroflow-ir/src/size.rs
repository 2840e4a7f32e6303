//! Sizes that may be known only when a call is made.

/// The size of an axis, or a count of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    /// The same in every call.
    Fixed(usize),
    /// One of the numbers that each call supplies, such as its batch size. It is never zero.
    Symbol(usize),
}

impl Size {
    /// The size of an axis that is broadcast.
    pub const ONE: Self = Self::Fixed(1);

    /// The number, if it is the same in every call.
    pub fn fixed(self) -> Option<usize> {
        match self {
            Self::Fixed(size) => Some(size),
            Self::Symbol(_) => None,
        }
    }

    /// The number in a call that gives the symbols these values.
    #[inline]
    pub fn given(self, symbols: &[usize]) -> usize {
        match self {
            Self::Fixed(size) => size,
            Self::Symbol(symbol) => symbols[symbol],
        }
    }
}
