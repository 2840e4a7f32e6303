//! Shapes that may be partly unknown, and the specs made of them.

use std::fmt;

use smallvec::SmallVec;

use crate::{DType, Result, Tensor, ensure, error};

/// A list of sizes, any of which may be [`dim::UNKNOWN`].
pub type Dims = SmallVec<[usize; 5]>;

/// Arithmetic on sizes that may be unknown.
pub mod dim {
    /// Stands for a size that is not known.
    pub const UNKNOWN: usize = usize::MAX;
    /// Where overflowing sizes end up, for the allocator to refuse.
    const HUGE: usize = UNKNOWN - 1;

    /// The size, unless it is unknown.
    pub fn known(size: usize) -> Option<usize> {
        (size != UNKNOWN).then_some(size)
    }

    /// The sum, if both sizes are known.
    pub fn add(a: usize, b: usize) -> usize {
        if a == UNKNOWN || b == UNKNOWN { UNKNOWN } else { a.saturating_add(b).min(HUGE) }
    }

    /// The product of two sizes that may be unknown.
    pub fn mul(a: usize, b: usize) -> usize {
        match (a, b) {
            (0, _) | (_, 0) => 0,
            (UNKNOWN, _) | (_, UNKNOWN) => UNKNOWN,
            _ => a.saturating_mul(b).min(HUGE),
        }
    }

    /// `a / b`, or `None` if that is known to leave a remainder.
    pub(crate) fn exact_div(a: usize, b: usize) -> Option<usize> {
        if a == UNKNOWN || b == UNKNOWN { Some(UNKNOWN) } else { (b != 0 && a.is_multiple_of(b)).then(|| a / b) }
    }

    /// The product of sizes that may be unknown.
    pub fn product(dims: &[usize]) -> usize {
        dims.iter().copied().fold(1, mul)
    }

    /// The size that both describe, if there is one.
    pub fn merge(a: usize, b: usize) -> Option<usize> {
        (a == b || a == UNKNOWN || b == UNKNOWN).then_some(a.min(b))
    }

    /// [`merge`] for each axis of two shapes, unless they contradict each other.
    pub fn merge_all(a: &[usize], b: &[usize]) -> Option<super::Dims> {
        if a.len() != b.len() {
            return None;
        }
        a.iter().zip(b).map(|(&a, &b)| merge(a, b)).collect()
    }

    /// Whether two sizes could be equal.
    pub fn agree(a: usize, b: usize) -> bool {
        merge(a, b).is_some()
    }
}

/// The shape that NumPy's broadcasting gives two shapes.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut dims = Dims::from_slice(long);
    for (size, &other) in dims.iter_mut().rev().zip(short.iter().rev()) {
        *size = match (*size, other) {
            (1, kept) | (kept, 1) => kept,
            (size, other) => dim::merge(size, other).ok_or_else(|| {
                error!(InvalidArgument, "shapes {} and {} cannot be broadcast together", Show(a), Show(b))
            })?,
        };
    }
    Ok(dims)
}

/// NumPy's limit. It bounds the depth of everything that recurses over axes.
pub(crate) const MAX_RANK: usize = 64;

#[inline]
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, "a tensor has at most {MAX_RANK} axes, not {rank}");
    Ok(())
}

/// An axis counted from the front, given one that may count from the back.
pub fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let signed_rank = rank as i64;
    ensure!((-signed_rank..signed_rank).contains(&axis), "axis {axis} is out of range for rank {rank}");
    Ok(if axis < 0 { axis + signed_rank } else { axis } as usize)
}

/// Prints sizes as Python's tuples: `(None, 3)`, `(3,)`.
pub struct Show<'a>(pub &'a [usize]);

impl fmt::Display for Show<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |&size| dim::known(size).map_or("None".into(), |size| size.to_string());
        let sizes: Vec<String> = self.0.iter().map(show).collect();
        f.pad(&format!("({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" }))
    }
}

/// The shape of a tensor. While tracing, sizes and even the rank may be unknown.
///
/// It converts from a list of sizes, in which `-1` or `None` is an unknown size, and from `()` for a scalar.
///
/// ```
/// # use ferroflow_core as tf;
/// let shape = tf::TensorShape::from([-1, 28, 28]);
/// assert_eq!((shape.rank(), shape.get(0), shape.dim(-1)?), (Some(3), None, 28));
/// assert_eq!(shape.to_string(), "(None, 28, 28)");
/// assert!(shape.is_compatible_with(&[5, 28, 28].into()));
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(PartialEq, Eq, Hash)]
pub struct TensorShape {
    dims: Dims,
    ranked: bool,
}

impl Clone for TensorShape {
    // `from_slice` copies where the derived clone would iterate, and every op clones a shape.
    #[inline]
    fn clone(&self) -> Self {
        Self { dims: Dims::from_slice(&self.dims), ranked: self.ranked }
    }
}

impl TensorShape {
    /// The shape of which not even the rank is known.
    pub const fn unknown() -> Self {
        Self { dims: Dims::new_const(), ranked: false }
    }

    /// The shape of a scalar.
    pub const fn scalar() -> Self {
        Self { dims: Dims::new_const(), ranked: true }
    }

    #[doc(hidden)]
    pub fn of_rank(rank: usize) -> Self {
        Dims::from_elem(dim::UNKNOWN, rank).into_shape()
    }

    /// The number of axes, if it is known.
    pub fn rank(&self) -> Option<usize> {
        self.ranked.then_some(self.dims.len())
    }

    /// The size of an axis, if the shape has that axis and its size is known. A negative axis counts from the back.
    pub fn get(&self, axis: i64) -> Option<usize> {
        dim::known(self.dims[resolve_axis(axis, self.dims.len()).ok()?])
    }

    /// The size of an axis. A negative axis counts from the back.
    ///
    /// # Errors
    /// If there is no such axis, or its size is unknown.
    pub fn dim(&self, axis: i64) -> Result<usize> {
        self.get(axis).ok_or_else(|| error!(InvalidArgument, "shape {self} has no known size at axis {axis}"))
    }

    /// All the sizes.
    ///
    /// # Errors
    /// If any is unknown.
    pub fn dims(&self) -> Result<&[usize]> {
        ensure!(self.is_fully_defined(), "shape {self} is not fully known");
        Ok(&self.dims)
    }

    /// The sizes, with `None` for each unknown one.
    ///
    /// # Errors
    /// If the rank is unknown.
    pub fn as_list(&self) -> Result<Vec<Option<usize>>> {
        ensure!(self.ranked, "the rank of the shape is unknown");
        Ok(self.dims.iter().copied().map(dim::known).collect())
    }

    /// Whether the rank and every size are known.
    pub fn is_fully_defined(&self) -> bool {
        self.ranked && !self.dims.contains(&dim::UNKNOWN)
    }

    /// The product of the sizes, if they are known.
    #[inline]
    pub fn num_elements(&self) -> Option<usize> {
        self.is_fully_defined().then(|| dim::product(&self.dims))
    }

    /// Whether some tensor could have both shapes.
    pub fn is_compatible_with(&self, other: &Self) -> bool {
        let agree = |(&a, &b)| dim::agree(a, b);
        !self.ranked || !other.ranked || (self.rank() == other.rank() && self.dims.iter().zip(&other.dims).all(agree))
    }

    /// All that the two shapes say about one tensor.
    ///
    /// # Errors
    /// If they are not compatible.
    pub fn merge_with(&self, other: &Self) -> Result<Self> {
        match (self.ranked, other.ranked) {
            (false, _) => Ok(other.clone()),
            (_, false) => Ok(self.clone()),
            _ => dim::merge_all(&self.dims, &other.dims)
                .map(Dims::into_shape)
                .ok_or_else(|| error!(InvalidArgument, "shapes {self} and {other} are not compatible")),
        }
    }

    /// All that the two shapes have in common.
    #[must_use]
    pub fn most_specific_compatible_shape(&self, other: &Self) -> Self {
        if !self.ranked || self.rank() != other.rank() {
            return Self::unknown();
        }
        let common = |(&a, &b)| if a == b { a } else { dim::UNKNOWN };
        self.dims.iter().zip(&other.dims).map(common).collect::<Dims>().into_shape()
    }

    /// These axes, followed by `other`'s.
    #[must_use]
    pub fn concatenate(&self, other: &Self) -> Self {
        if !self.ranked || !other.ranked {
            return Self::unknown();
        }
        self.dims.iter().chain(&other.dims).copied().collect::<Dims>().into_shape()
    }

    /// The sizes as they are stored: none for an unknown rank, and [`dim::UNKNOWN`] for an unknown size.
    #[inline]
    #[doc(hidden)]
    pub fn raw(&self) -> &[usize] {
        &self.dims
    }
}

/// Stands in for `From<Dims>`, which would put a dependency's type in the API.
pub trait IntoShape {
    /// The shape with these sizes.
    fn into_shape(self) -> TensorShape;
}

impl IntoShape for Dims {
    #[inline]
    fn into_shape(self) -> TensorShape {
        TensorShape { dims: self, ranked: true }
    }
}

macro_rules! shape_from_sizes {
    ($($type:ty, |$size:ident| $known:expr;)*) => {$(
        impl FromIterator<$type> for TensorShape {
            fn from_iter<I: IntoIterator<Item = $type>>(sizes: I) -> Self {
                sizes.into_iter().map(|$size| $known.unwrap_or(dim::UNKNOWN)).collect::<Dims>().into_shape()
            }
        }

        impl From<&[$type]> for TensorShape {
            #[inline]
            fn from(sizes: &[$type]) -> Self {
                sizes.iter().copied().collect()
            }
        }

        impl<const N: usize> From<[$type; N]> for TensorShape {
            fn from(sizes: [$type; N]) -> Self {
                sizes.as_slice().into()
            }
        }

        impl From<Vec<$type>> for TensorShape {
            fn from(sizes: Vec<$type>) -> Self {
                sizes.as_slice().into()
            }
        }
    )*};
}

shape_from_sizes! {
    usize, |size| dim::known(size);
    Option<usize>, |size| size;
    i32, |size| usize::try_from(size).ok();
    i64, |size| usize::try_from(size).ok();
}

impl From<()> for TensorShape {
    fn from((): ()) -> Self {
        Self::scalar()
    }
}

impl From<&TensorShape> for TensorShape {
    fn from(shape: &TensorShape) -> Self {
        shape.clone()
    }
}

impl<const N: usize> PartialEq<[usize; N]> for TensorShape {
    fn eq(&self, sizes: &[usize; N]) -> bool {
        self.ranked && *self.dims == *sizes
    }
}

impl<const N: usize> PartialEq<[usize; N]> for &TensorShape {
    fn eq(&self, sizes: &[usize; N]) -> bool {
        **self == *sizes
    }
}

impl fmt::Display for TensorShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranked { Show(&self.dims).fmt(f) } else { f.pad("<unknown>") }
    }
}

impl fmt::Debug for TensorShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The shape and dtype of a tensor, without its values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TensorSpec {
    #[doc(hidden)]
    pub shape: TensorShape,
    #[doc(hidden)]
    pub dtype: DType,
}

impl TensorSpec {
    /// Describes tensors of this shape and dtype.
    pub fn new(shape: impl Into<TensorShape>, dtype: DType) -> Self {
        Self { shape: shape.into(), dtype }
    }

    /// The shape, which may be partly unknown.
    pub fn shape(&self) -> &TensorShape {
        &self.shape
    }

    /// The dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether `tensor` has this dtype and a compatible shape.
    pub fn is_compatible_with(&self, tensor: &Tensor) -> bool {
        self.dtype == tensor.dtype() && self.shape.is_compatible_with(tensor.shape())
    }
}

impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, self.shape)
    }
}

impl fmt::Debug for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorSpec(shape={}, dtype={})", self.shape, self.dtype)
    }
}
