//! The conversions that run an op: a list or tuple that stands for one tensor is stacked.

use super::op;
use crate::value::tensors::Structure;
use crate::{IntoTensor, IntoTensors, Result, Tensor, Tensors, ensure};

macro_rules! stacked_lists {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> IntoTensor for $type {
            #[track_caller]
            fn into_tensor(self) -> Result<Tensor> {
                op("Pack").inputs(self).output()
            }
        }
    )*};
}

stacked_lists!([] Vec<Tensor>, [] &[Tensor], [const N: usize] [Tensor; N], [const N: usize] [&Tensor; N]);

macro_rules! stacked_tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<$($item: IntoTensor),*> IntoTensor for ($($item,)*) {
            #[track_caller]
            fn into_tensor(self) -> Result<Tensor> {
                op("Pack")$(.input(self.$index))*.output()
            }
        }
    )*};
}

stacked_tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

/// A list's items as the rows of one tensor.
fn stacked(list: Tensors) -> Result<Tensors> {
    let are_dense = !list.has_composite() && list.names().is_empty();
    ensure!(are_dense, "a list stands for one dense tensor here; put named, ragged or sparse values in a tuple");
    if *list.structure() == Structure::One {
        return Ok(list);
    }
    op("Pack").inputs(list.items().into_iter().map(stacked)).attr("axis", 0).output().into_tensors()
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
