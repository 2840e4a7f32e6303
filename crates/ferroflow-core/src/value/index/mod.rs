//! What goes between NumPy's brackets.

mod parse;

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::value::tensor::Operand;
use crate::{DType, IntoTensor, NDArray, OpBuilder, Result, Tensor, bail, boolean_mask, cast, ensure, op};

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
pub struct Index(pub(crate) Result<Item>);

#[derive(Clone, Debug)]
pub(crate) enum Item {
    At(i64),
    Range {
        start: Option<Operand>,
        end: Option<Operand>,
        step: i64,
    },
    NewAxis,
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

macro_rules! arrays {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> From<$type> for Index where $type: IntoTensor {
            fn from(array: $type) -> Self {
                Self(array.into_tensor().map(Item::Tensor))
            }
        }
    )*};
}

arrays!([] Tensor, ['a] &'a Tensor, [] NDArray, ['a] &'a NDArray, [T] crate::Expr<T>, [T] Result<T>);
arrays!([] crate::NDArrayView, ['a] &'a crate::NDArrayView);
arrays!([T] Vec<T>, ['a, T] &'a Vec<T>, ['a, T] &'a [T], [T, const N: usize] [T; N]);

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

/// `tensor[index]` by TensorFlow's rules.
#[track_caller]
pub(crate) fn slice(tensor: &Tensor, index: &[Index]) -> Result<Tensor> {
    match index {
        [Index(Ok(Item::Tensor(mask)))] if mask.dtype() == DType::Bool => boolean_mask(tensor, mask, ()),
        _ => strided(op("StridedSlice").input(tensor), index)?.output(),
    }
}

/// Adds an index of positions, ranges, new axes and an ellipsis to a call of `StridedSlice` or one of its relatives.
#[track_caller]
pub(crate) fn strided(call: OpBuilder, index: &[Index]) -> Result<OpBuilder> {
    ensure!(index.len() < 64, "an index has fewer than 64 items, not {}", index.len());
    let [mut open_begin, mut open_end, mut ellipsis, mut new_axis, mut shrink] = [0i64; 5];
    let (mut begin, mut end, mut strides) = (Vec::new(), Vec::new(), Vec::new());
    for (position, item) in index.iter().enumerate() {
        let bit = 1 << position;
        let (start, stop, step) = match item.0.clone()? {
            Item::Range { start, end, step } => {
                open_begin |= if start.is_none() { bit } else { 0 };
                open_end |= if end.is_none() { bit } else { 0 };
                (start, end, step)
            }
            Item::At(position) => {
                shrink |= bit;
                (Some(position.into_operand()?), Some(position.saturating_add(1).into_operand()?), 1)
            }
            Item::Tensor(position) => {
                let is_position = position.dtype().is_integer() && position.rank().is_none_or(|rank| rank == 0);
                ensure!(
                    is_position,
                    "a tensor cannot be indexed by {} here; use gather or boolean_mask",
                    position.spec()
                );
                shrink |= bit;
                (Some(Operand::Tensor(position.clone())), Some((position + 1).into_operand()?), 1)
            }
            marker => {
                *(if matches!(marker, Item::NewAxis) { &mut new_axis } else { &mut ellipsis }) |= bit;
                (None, None, 1)
            }
        };
        begin.push(start);
        end.push(stop);
        strides.push(step);
    }
    let call = call.input(bounds(begin)?).input(bounds(end)?).input(strides);
    let masks = [
        ("begin_mask", open_begin),
        ("end_mask", open_end),
        ("ellipsis_mask", ellipsis),
        ("new_axis_mask", new_axis),
        ("shrink_axis_mask", shrink),
    ];
    Ok(masks.into_iter().filter(|(_, mask)| *mask != 0).fold(call, |call, (name, mask)| call.attr(name, mask)))
}

/// An int64 vector of bounds, with 0 for each absent one.
#[track_caller]
fn bounds(bounds: Vec<Option<Operand>>) -> Result<Tensor> {
    use crate::value::tensor::Literal::Int;

    let literal = |bound: &Option<Operand>| match bound {
        None => Some(0),
        Some(Operand::Literal(Int(value, _))) => Some((*value).min(i64::MAX.into()) as i64),
        Some(_) => None,
    };
    if let Some(literals) = bounds.iter().map(literal).collect::<Option<Vec<_>>>() {
        return literals.into_tensor();
    }
    let scalar = |bound: Option<Operand>| {
        let bound = bound.map_or_else(|| 0.into_tensor(), IntoTensor::into_tensor)?;
        ensure!(bound.dtype().is_integer(), "a slice's bounds must be integers, not {}", bound.dtype());
        cast(bound, DType::Int64)
    };
    op("Pack").inputs(bounds.into_iter().map(scalar)).output()
}
