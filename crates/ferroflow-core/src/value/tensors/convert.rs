//! Conversions between [`Tensors`] and Rust's own ways to group values.

use std::collections::{BTreeMap, HashMap};

use super::{Structure, Tensors};
use crate::{Error, Expr, Gradient, IntoTensor, NDArray, NDArrayView, Result, Tensor, Variable, ensure};

/// Anything that a layer or traced function takes: a tensor, an expression or a `Result`, and tuples, arrays, `Vec`s
/// and maps of those.
pub trait IntoTensors {
    /// Converts.
    ///
    /// # Errors
    /// If the value, or one inside it, is an error.
    fn into_tensors(self) -> Result<Tensors>;

    /// Converts as Python's `tf.data` does, for which a tuple is several tensors but a list is one, of its items stacked.
    #[doc(hidden)]
    fn into_element(self) -> Result<Tensors>
    where
        Self: Sized,
    {
        self.into_tensors()
    }
}

/// What a [`Tensors`] can be [unpacked](Tensors::unpack) into.
pub trait FromTensors: Sized {
    /// Converts.
    ///
    /// # Errors
    /// If the number of tensors does not fit.
    fn from_tensors(tensors: Tensors) -> Result<Self>;
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}

impl From<&Tensors> for Tensors {
    fn from(tensors: &Tensors) -> Self {
        tensors.clone()
    }
}

macro_rules! lone_tensors {
    (infallible: $($type:ty),*; fallible: $($fallible:ty),*) => {
        $(impl From<$type> for Tensors {
            fn from(tensor: $type) -> Self {
                Self::from_parts([tensor.into()], Structure::One)
            }
        })*
        lone_tensors!($($type,)* $($fallible),*);
    };
    ($($type:ty),*) => {$(
        impl IntoTensors for $type {
            fn into_tensors(self) -> Result<Tensors> {
                self.into_tensor().map(Tensors::from)
            }
        }
    )*};
}

lone_tensors!(
    infallible: Tensor, &Tensor, NDArray, &NDArray, NDArrayView, &NDArrayView;
    fallible: Gradient, &Gradient, Expr, Expr<NDArray>
);

impl IntoTensors for &Variable {
    fn into_tensors(self) -> Result<Tensors> {
        self.as_argument().map(Tensors::from)
    }
}

impl IntoTensors for Variable {
    fn into_tensors(self) -> Result<Tensors> {
        (&self).into_tensors()
    }
}

impl IntoTensors for Tensors {
    fn into_tensors(self) -> Result<Tensors> {
        Ok(self)
    }
}

impl IntoTensors for &Tensors {
    fn into_tensors(self) -> Result<Tensors> {
        Ok(self.clone())
    }
}

impl<T: IntoTensors> IntoTensors for Result<T> {
    fn into_tensors(self) -> Result<Tensors> {
        self?.into_tensors()
    }

    fn into_element(self) -> Result<Tensors> {
        self?.into_element()
    }
}

impl IntoTensor for &Tensors {
    const IS_TENSOR: bool = true;

    fn into_tensor(self) -> Result<Tensor> {
        self.single().cloned()
    }
}

impl IntoTensor for Tensors {
    const IS_TENSOR: bool = true;

    fn into_tensor(mut self) -> Result<Tensor> {
        self.single()?;
        Ok(self.flat.swap_remove(0))
    }
}

/// A list's items as the rows of one tensor.
fn stacked(list: Tensors) -> Result<Tensors> {
    let are_dense = !list.has_composite() && list.names().is_empty();
    ensure!(are_dense, "a list stands for one dense tensor here; put named, ragged or sparse values in a tuple");
    if list.structure == Structure::One {
        return Ok(list);
    }
    crate::stack(list.items().into_iter().map(stacked), 0).into_tensors()
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty, $item:ty;)*) => {$(
        impl<$($generics)*> From<$type> for Tensors where $item: Into<Tensors> {
            fn from(items: $type) -> Self {
                items.into_iter().collect()
            }
        }

        impl<$($generics)*> IntoTensors for $type where $item: IntoTensors {
            fn into_tensors(self) -> Result<Tensors> {
                self.into_iter().map(IntoTensors::into_tensors).collect()
            }

            fn into_element(self) -> Result<Tensors> {
                stacked(self.into_tensors()?)
            }
        }
    )*};
}

lists! {
    [T] Vec<T>, T;
    [T, const N: usize] [T; N], T;
    ['a] &'a [Tensor], &'a Tensor;
}

impl<K: Into<String>, T: IntoTensors> IntoTensors for BTreeMap<K, T> {
    fn into_tensors(self) -> Result<Tensors> {
        Tensors::named(self)
    }

    fn into_element(self) -> Result<Tensors> {
        Tensors::named(self.into_iter().map(|(name, value)| (name, value.into_element())))
    }
}

impl<K: Into<String>, T: IntoTensors, S> IntoTensors for HashMap<K, T, S> {
    fn into_tensors(self) -> Result<Tensors> {
        Tensors::named(self)
    }

    fn into_element(self) -> Result<Tensors> {
        Tensors::named(self.into_iter().map(|(name, value)| (name, value.into_element())))
    }
}

impl FromTensors for Tensors {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        Ok(tensors)
    }
}

impl FromTensors for Tensor {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        tensors.into_tensor()
    }
}

impl FromTensors for NDArray {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        tensors.single()?.numpy()
    }
}

impl<T: FromTensors> FromTensors for Vec<T> {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        tensors.items().into_iter().map(T::from_tensors).collect()
    }
}

impl<T: FromTensors> FromTensors for BTreeMap<String, T> {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        ensure!(matches!(tensors.structure, Structure::Named(_)), "expected named tensors, but got {tensors}");
        let fields = tensors.names().into_iter().zip(tensors.items());
        fields.map(|(name, field)| Ok((name.to_owned(), T::from_tensors(field)?))).collect()
    }
}

/// The outermost items if there are `N`, or else the tensors of the flat list.
fn split<const N: usize>(tensors: Tensors) -> Result<[Tensors; N]> {
    let flat = |_| tensors.iter().map(Tensors::from).collect::<Vec<_>>().try_into();
    let split = tensors.items().try_into().or_else(flat);
    split.map_err(|_| crate::error!(InvalidArgument, "expected {N} tensors, but got {}", tensors.len()))
}

impl<T: FromTensors, const N: usize> FromTensors for [T; N] {
    fn from_tensors(tensors: Tensors) -> Result<Self> {
        let items = split::<N>(tensors)?.into_iter().map(T::from_tensors).collect::<Result<Vec<_>>>()?;
        Ok(items.try_into().unwrap_or_else(|_| unreachable!("there is one item for each part")))
    }
}

macro_rules! try_from_tensors {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> TryFrom<Tensors> for $type {
            type Error = Error;

            fn try_from(tensors: Tensors) -> Result<Self> {
                tensors.unpack()
            }
        }
    )*};
}

try_from_tensors!([] Tensor, [] NDArray, [const N: usize] [Tensor; N], [] (Tensor, Tensor), [] (Tensor, Tensor, Tensor));

impl From<Tensors> for Vec<Tensor> {
    fn from(tensors: Tensors) -> Self {
        tensors.flat.into_vec()
    }
}

macro_rules! tuples {
    ($(($($type:ident $item:ident),*))*) => {$(
        impl<$($type: Into<Tensors>),*> From<($($type,)*)> for Tensors {
            fn from(($($item,)*): ($($type,)*)) -> Self {
                <[Tensors; _]>::into([$($item.into()),*])
            }
        }

        impl<$($type: IntoTensors),*> IntoTensors for ($($type,)*) {
            fn into_tensors(self) -> Result<Tensors> {
                let ($($item,)*) = self;
                Ok(($($item.into_tensors()?,)*).into())
            }

            fn into_element(self) -> Result<Tensors> {
                let ($($item,)*) = self;
                Ok(($($item.into_element()?,)*).into())
            }
        }

        impl<$($type: FromTensors),*> FromTensors for ($($type,)*) {
            fn from_tensors(tensors: Tensors) -> Result<Self> {
                let [$($item),*] = split(tensors)?;
                Ok(($($type::from_tensors($item)?,)*))
            }
        }
    )*};
}

tuples!(() (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));
