//! What goes between NumPy's brackets.

mod parse;

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::value::tensor::Operand;
use crate::{IntoTensor, Result, Tensor, bail};

/// Writes an index, with exactly the meaning of NumPy's brackets.
///
/// | NumPy | Here |
/// |---|---|
/// | `x[1, -1]` | `s![1, -1]` |
/// | `x[:, 1:-1, 2:]` | `s![.., 1..-1, 2..]` |
/// | `x[::-1, 5:1:-2]` | `s![..;-1, 5..1;-2]` |
/// | `x[..., None]` | `s![..., NewAxis]` |
/// | `x[mask]`, `x[[0, 2], rows]` | `s![&mask]`, `s![[0, 2], &rows]` |
///
/// Positions and bounds may be scalar tensors.
#[macro_export]
macro_rules! s {
    (@[$($done:expr,)*]) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let index: ::std::vec::Vec<$crate::Index> = ::std::vec![$($done),*];
        index
    }};
    (@[$($done:expr,)*] ... $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Index::ELLIPSIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] NewAxis $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Index::NEW_AXIS,] $($($rest)*)?)
    };
    (@[$($done:expr,)*] $item:expr $(; $step:expr)? $(, $($rest:tt)*)?) => {
        $crate::s!(@[$($done,)* $crate::Index::from($item)$(.step($step))?,] $($($rest)*)?)
    };
    ($($items:tt)*) => {
        $crate::s!(@[] $($items)*)
    };
}

/// One item of an index. [`s!`] makes a `Vec` of them, and so can you when the rank is known only at run time.
#[derive(Clone, Debug)]
pub struct Index(#[doc(hidden)] pub Result<Item>);

/// What one item of an index selects.
#[derive(Clone, Debug)]
pub enum Item {
    /// One position, which removes the axis.
    At(i64),
    /// Evenly spaced positions.
    Range {
        /// The first position, if one is given.
        start: Option<Operand>,
        /// The position to stop before, if one is given.
        end: Option<Operand>,
        /// Never zero.
        step: i64,
    },
    /// A new axis of size 1.
    NewAxis,
    /// All of as many axes as the other items leave.
    Ellipsis,
    /// A position, an array of positions, or a mask.
    Tensor(Tensor),
}

impl Index {
    /// NumPy's `None` or `np.newaxis`.
    pub const NEW_AXIS: Self = Self(Ok(Item::NewAxis));
    /// NumPy's `...`.
    pub const ELLIPSIS: Self = Self(Ok(Item::Ellipsis));

    /// Sets a range's step. A negative one walks backwards, from the range's start down to its end.
    #[must_use]
    pub fn step(self, step: impl TryInto<i64>) -> Self {
        Self(self.0.and_then(|item| match (item, step.try_into()) {
            (Item::Range { start, end, .. }, Ok(step)) if step != 0 => Ok(Item::Range { start, end, step }),
            (Item::Range { .. }, _) => bail!("a slice's step must be an int64 other than zero"),
            _ => bail!("only a range can have a step"),
        }))
    }

    fn range(start: Option<Result<Operand>>, end: Option<Result<Operand>>) -> Self {
        Self((|| Ok(Item::Range { start: start.transpose()?, end: end.transpose()?, step: 1 }))())
    }
}

macro_rules! positions {
    ($($type:ty),*) => {$(
        impl From<$type> for Index {
            fn from(position: $type) -> Self {
                Self(Ok(Item::At(i64::try_from(position as i128).unwrap_or(i64::MAX))))
            }
        }
    )*};
}

positions!(i32, i64, isize, u32, u64, usize);

/// Lets types that convert into a tensor be items of an index. Generics go in brackets before a type.
macro_rules! index_arrays {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> From<$type> for $crate::Index where $type: $crate::IntoTensor {
            fn from(array: $type) -> Self {
                Self($crate::IntoTensor::into_tensor(array).map($crate::value::index::Item::Tensor))
            }
        }
    )*};
}

pub(crate) use index_arrays;

index_arrays!([] Tensor, ['a] &'a Tensor, [T] Result<T>);
index_arrays!([T] Vec<T>, ['a, T] &'a Vec<T>, ['a, T] &'a [T], [T, const N: usize] [T; N]);

impl From<RangeFull> for Index {
    fn from(_: RangeFull) -> Self {
        Self::range(None, None)
    }
}

impl<T: IntoTensor> From<Range<T>> for Index {
    fn from(range: Range<T>) -> Self {
        Self::range(Some(range.start.into_operand()), Some(range.end.into_operand()))
    }
}

impl<T: IntoTensor> From<RangeFrom<T>> for Index {
    fn from(range: RangeFrom<T>) -> Self {
        Self::range(Some(range.start.into_operand()), None)
    }
}

impl<T: IntoTensor> From<RangeTo<T>> for Index {
    fn from(range: RangeTo<T>) -> Self {
        Self::range(None, Some(range.end.into_operand()))
    }
}

/// A whole index: what [`s!`] makes, or a string in Python's syntax such as `"1:3, ..., ::-1"`.
pub trait IntoIndex {
    /// Converts.
    ///
    /// # Errors
    /// If a string is not an index.
    fn into_index(self) -> Result<Vec<Index>>;
}

impl IntoIndex for Vec<Index> {
    fn into_index(self) -> Result<Vec<Index>> {
        Ok(self)
    }
}

impl IntoIndex for &[Index] {
    fn into_index(self) -> Result<Vec<Index>> {
        Ok(self.to_vec())
    }
}

impl IntoIndex for &str {
    fn into_index(self) -> Result<Vec<Index>> {
        parse::parse(self)
    }
}
