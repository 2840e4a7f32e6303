//! How many elements a dataset has.

/// The number of elements of a dataset, as far as it is known without reading them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cardinality {
    /// Exactly this many.
    Finite(usize),
    /// It never ends.
    Infinite,
    /// It depends on the data, as after a filter.
    Unknown,
}

impl Cardinality {
    /// The number, if it is known and finite.
    pub fn finite(self) -> Option<usize> {
        if let Self::Finite(count) = self { Some(count) } else { None }
    }

    /// Changes a finite number. `None` is one too large to count.
    pub(crate) fn map(self, change: impl FnOnce(usize) -> Option<usize>) -> Self {
        self.finite().map_or(self, |count| change(count).map_or(Self::Unknown, Self::Finite))
    }

    pub(crate) fn min(self, other: Self) -> Self {
        match (self, other) {
            (Self::Finite(a), Self::Finite(b)) => Self::Finite(a.min(b)),
            (Self::Infinite, least) | (least, Self::Infinite) => least,
            _ => Self::Unknown,
        }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Infinite, _) | (_, Self::Infinite) => Self::Infinite,
            _ => self.map(|count| count.checked_add(other.finite()?)),
        }
    }
}
