//! What can stand where a tensor is expected.

use super::{Literal, Operand};
use crate::value::shape::Show;
use crate::{BF16, ByteString, Complex, DType, Element, F16, IndexedSlices, Result, Tensor, TensorShape, ensure};

/// Anything that a function or operator takes as a tensor.
///
/// - Tensors, arrays, variables and gradients, owned or borrowed. An owned tensor may donate its memory to the result.
/// - An [`Expr`](crate::Expr) or a `Result`, whose error becomes the function's.
/// - Rust data: scalars, strings, and arrays, slices and `Vec`s of them nested to any depth. Data keeps its element
///   type, so `[1f32, 2.]` is float32 and `[1., 2.]` is float64. `()` is the empty list, the shape of a scalar.
/// - A bare number, which takes the dtype of the tensor that it meets.
/// - Tuples of the above, and lists of tensors, which are stacked: `(&batch_size, -1)` is a shape.
pub trait IntoTensor: Sized {
    /// Whether this is a tensor or variable already, whose dtype only a cast may change.
    #[doc(hidden)]
    const IS_TENSOR: bool = false;

    /// Converts.
    ///
    /// # Errors
    /// If nested lists differ in length, or the value is itself an error.
    fn into_tensor(self) -> Result<Tensor>;

    #[doc(hidden)]
    #[inline]
    fn into_operand(self) -> Result<Operand> {
        self.into_tensor().map(Operand::Tensor)
    }

    /// Converts, with a bare number taking `dtype`.
    #[doc(hidden)]
    fn into_tensor_like(self, dtype: DType) -> Result<Tensor> {
        self.into_operand()?.settle(Some(dtype))
    }

    /// The rows of a sparse gradient, for the functions that work on those rather than on their sum.
    #[doc(hidden)]
    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        None
    }
}

impl IntoTensor for Tensor {
    const IS_TENSOR: bool = true;

    #[inline]
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self)
    }
}

impl IntoTensor for &Tensor {
    const IS_TENSOR: bool = true;

    #[inline]
    fn into_tensor(self) -> Result<Tensor> {
        Ok(self.clone())
    }
}

impl IntoTensor for Operand {
    fn into_tensor(self) -> Result<Tensor> {
        self.settle(None)
    }

    #[inline]
    fn into_operand(self) -> Result<Operand> {
        Ok(self)
    }
}

impl<T: IntoTensor> IntoTensor for Result<T> {
    const IS_TENSOR: bool = T::IS_TENSOR;

    #[inline]
    fn into_tensor(self) -> Result<Tensor> {
        self?.into_tensor()
    }

    #[inline]
    fn into_operand(self) -> Result<Operand> {
        self?.into_operand()
    }

    fn indexed_slices(&self) -> Option<&IndexedSlices> {
        self.as_ref().ok()?.indexed_slices()
    }
}

impl IntoTensor for () {
    fn into_tensor(self) -> Result<Tensor> {
        Ok(Tensor::from_ints(&[], &[0]))
    }
}

impl IntoTensor for &TensorShape {
    fn into_tensor(self) -> Result<Tensor> {
        let sizes: Vec<i64> = self.dims()?.iter().map(|&size| size as i64).collect();
        Ok(Tensor::from_ints(&sizes, &[sizes.len()]))
    }
}

impl IntoTensor for TensorShape {
    fn into_tensor(self) -> Result<Tensor> {
        (&self).into_tensor()
    }
}

/// Rust data of any rank: a scalar or string, or arrays, slices and `Vec`s of such data.
pub trait Nested {
    /// The type of the innermost values, as a tensor holds them.
    type Element: Element;

    /// Appends the sizes of the axes, going by the first item of each list.
    #[doc(hidden)]
    fn push_dims(first: Option<&Self>, dims: &mut Vec<usize>);

    /// Appends the values, checking each list's length against `dims`.
    #[doc(hidden)]
    fn push_values(&self, dims: &[usize], values: &mut Vec<Self::Element>) -> Result<()>;

    /// Converts a `Vec` of these, without a copy if they are elements.
    #[doc(hidden)]
    fn vec_into_tensor(items: Vec<Self>) -> Result<Tensor>
    where
        Self: Sized,
    {
        flatten(&items)
    }
}

fn flatten<T: Nested + ?Sized>(data: &T) -> Result<Tensor> {
    let mut dims = Vec::new();
    T::push_dims(Some(data), &mut dims);
    let mut values = Vec::new();
    data.push_values(&dims, &mut values)?;
    Tensor::from_vec(values, dims)
}

macro_rules! leaf {
    ($type:ty => $element:ty, |$value:ident| $convert:expr $(, $extra:item)?) => {
        impl Nested for $type {
            type Element = $element;

            fn push_dims(_: Option<&Self>, _: &mut Vec<usize>) {}

            #[inline]
            fn push_values(&self, _: &[usize], values: &mut Vec<$element>) -> Result<()> {
                let $value = self;
                values.push($convert);
                Ok(())
            }

            $($extra)?
        }
    };
}

macro_rules! element_leaves {
    ($($type:ty),*) => {$(
        leaf!($type => $type, |value| Clone::clone(value), fn vec_into_tensor(items: Vec<Self>) -> Result<Tensor> {
            let len = items.len();
            Tensor::from_vec(items, [len])
        });
    )*};
}

element_leaves!(
    bool,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    F16,
    BF16,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>,
    ByteString
);
leaf!(usize => i64, |value| i64::try_from(*value).map_err(|_| crate::error!(InvalidArgument, "{value} does not fit in int64"))?);
leaf!(isize => i64, |value| *value as i64);
leaf!(str => ByteString, |value| value.into());
leaf!(String => ByteString, |value| value.as_str().into());

impl<T: Nested> Nested for [T] {
    type Element = T::Element;

    fn push_dims(first: Option<&Self>, dims: &mut Vec<usize>) {
        dims.push(first.map_or(0, <[T]>::len));
        T::push_dims(first.and_then(<[T]>::first), dims);
    }

    fn push_values(&self, dims: &[usize], values: &mut Vec<T::Element>) -> Result<()> {
        ensure!(
            self.len() == dims[0],
            "nested lists differ in length: one of {} where the first has shape {}",
            self.len(),
            Show(dims)
        );
        self.iter().try_for_each(|item| item.push_values(&dims[1..], values))
    }
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;

    fn push_dims(first: Option<&Self>, dims: &mut Vec<usize>) {
        dims.push(N);
        T::push_dims(first.and_then(|items| items.first()), dims);
    }

    fn push_values(&self, dims: &[usize], values: &mut Vec<T::Element>) -> Result<()> {
        self.as_slice().push_values(dims, values)
    }
}

impl<T: Nested> Nested for Vec<T> {
    type Element = T::Element;

    fn push_dims(first: Option<&Self>, dims: &mut Vec<usize>) {
        <[T]>::push_dims(first.map(Vec::as_slice), dims);
    }

    fn push_values(&self, dims: &[usize], values: &mut Vec<T::Element>) -> Result<()> {
        self.as_slice().push_values(dims, values)
    }
}

impl<T: Nested + ?Sized> Nested for &T {
    type Element = T::Element;

    fn push_dims(first: Option<&Self>, dims: &mut Vec<usize>) {
        T::push_dims(first.copied(), dims);
    }

    fn push_values(&self, dims: &[usize], values: &mut Vec<T::Element>) -> Result<()> {
        T::push_values(self, dims, values)
    }
}

macro_rules! data_into_tensor {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> IntoTensor for $type {
            fn into_tensor(self) -> Result<Tensor> {
                flatten(&self)
            }
        }
    )*};
}

data_into_tensor!([] bool, [] F16, [] BF16, [] Complex<f32>, [] Complex<f64>, [] ByteString, [] &ByteString);
data_into_tensor!([] &str, [] String, [] &String, [T: Nested] &[T], [T: Nested] &Vec<T>);
data_into_tensor!([T: Nested, const N: usize] [T; N], [T: Nested, const N: usize] &[T; N]);

impl<T: Nested> IntoTensor for Vec<T> {
    fn into_tensor(self) -> Result<Tensor> {
        T::vec_into_tensor(self)
    }
}

macro_rules! literals {
    ($($variant:ident($wide:ty): $($type:ty),*;)*) => {$($(
        impl IntoTensor for $type {
            fn into_tensor(self) -> Result<Tensor> {
                self.into_operand()?.settle(None)
            }

            #[inline]
            fn into_operand(self) -> Result<Operand> {
                Ok(Operand::Literal(Literal::$variant(self as $wide, <Self as Nested>::Element::DTYPE)))
            }
        }
    )*)*};
}

literals! {
    Int(i128): i8, i16, i32, i64, isize, u8, u16, u32, u64, usize;
    Float(f64): f32, f64;
}
