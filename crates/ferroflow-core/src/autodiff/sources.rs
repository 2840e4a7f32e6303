//! What gradients are taken with respect to.

use crate::{Gradient, Tensor, Tensors, Variable};

/// A tensor or variable, or a tuple, array or list of them. Their gradients come back in the same form.
pub trait Sources {
    /// A [`Gradient`] in place of each tensor or variable.
    type Gradients;

    /// Appends the tensors, and the variables' handles.
    #[doc(hidden)]
    fn flatten(&self, flat: &mut Vec<Tensor>);

    /// Takes one gradient for each tensor that `flatten` gave.
    #[doc(hidden)]
    fn regroup(&self, flat: &mut dyn Iterator<Item = Gradient>) -> Self::Gradients;
}

/// The tensors and variables' handles among `sources`, in order.
pub fn flatten(sources: &impl Sources) -> Vec<Tensor> {
    let mut flat = Vec::new();
    sources.flatten(&mut flat);
    flat
}

macro_rules! lone_sources {
    ($($type:ty, |$source:ident| $tensor:expr;)*) => {$(
        impl Sources for $type {
            type Gradients = Gradient;

            fn flatten(&self, flat: &mut Vec<Tensor>) {
                let $source = self;
                flat.push(Tensor::clone($tensor));
            }

            fn regroup(&self, flat: &mut dyn Iterator<Item = Gradient>) -> Gradient {
                flat.next().unwrap_or_default()
            }
        }
    )*};
}

lone_sources! {
    Tensor, |tensor| tensor;
    Variable, |variable| variable.handle();
}

impl<S: Sources + ?Sized> Sources for &S {
    type Gradients = S::Gradients;

    fn flatten(&self, flat: &mut Vec<Tensor>) {
        S::flatten(self, flat);
    }

    fn regroup(&self, flat: &mut dyn Iterator<Item = Gradient>) -> S::Gradients {
        S::regroup(self, flat)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty => $gradients:ty, |$list:ident, $regroup:ident| $collect:expr;)*) => {$(
        impl<$($generics)*> Sources for $type {
            type Gradients = $gradients;

            fn flatten(&self, flat: &mut Vec<Tensor>) {
                self.iter().for_each(|source| Sources::flatten(source, flat));
            }

            fn regroup(&self, flat: &mut dyn Iterator<Item = Gradient>) -> $gradients {
                let ($list, $regroup) = (self, |source| Sources::regroup(source, flat));
                $collect
            }
        }
    )*};
}

lists! {
    [S: Sources] [S] => Vec<S::Gradients>, |list, regroup| list.iter().map(regroup).collect();
    [S: Sources] Vec<S> => Vec<S::Gradients>, |list, regroup| list.iter().map(regroup).collect();
    [] Tensors => Vec<Gradient>, |list, regroup| list.iter().map(regroup).collect();
    [S: Sources, const N: usize] [S; N] => [S::Gradients; N], |list, regroup| list.each_ref().map(regroup);
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<$($type: Sources),*> Sources for ($($type,)*) {
            type Gradients = ($($type::Gradients,)*);

            fn flatten(&self, flat: &mut Vec<Tensor>) {
                $(self.$index.flatten(flat);)*
            }

            fn regroup(&self, flat: &mut dyn Iterator<Item = Gradient>) -> Self::Gradients {
                ($(self.$index.regroup(flat),)*)
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
