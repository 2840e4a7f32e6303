//! Conversions between [`Tensors`] and Rust's own ways to group values.

use std::collections::{BTreeMap, HashMap};

use super::{Structure, Tensors};
use crate::{Error, IntoTensor, Result, Tensor, ensure};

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

impl From<Tensor> for Tensors {
    fn from(tensor: Tensor) -> Self {
        Self::from_parts([tensor], Structure::One)
    }
}

impl From<&Tensor> for Tensors {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone().into()
    }
}

/// Lets types that convert into a tensor stand where one or many are taken.
macro_rules! converts_to_one_tensor {
    ($($type:ty),*) => {$(
        impl $crate::IntoTensors for $type {
            fn into_tensors(self) -> $crate::Result<$crate::Tensors> {
                $crate::IntoTensor::into_tensor(self).map($crate::Tensors::from)
            }
        }
    )*};
}

pub(crate) use converts_to_one_tensor;

converts_to_one_tensor!(Tensor, &Tensor);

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

try_from_tensors!([] Tensor, [const N: usize] [Tensor; N], [] (Tensor, Tensor), [] (Tensor, Tensor, Tensor));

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
