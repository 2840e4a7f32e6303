//! The closures that [`function`](crate::function()) takes.

use crate::{FromTensors, IntoTensors, Result, Tensors};

/// A closure from tensors to a `Result` of tensors. `A` is the tuple of its parameters.
pub trait Traceable<A> {
    /// What the closure returns on success.
    type Output: FromTensors;

    #[doc(hidden)]
    fn trace(&self, inputs: Tensors) -> Result<Tensors>;
}

impl<F: Fn(A) -> Result<R>, A: FromTensors, R: IntoTensors + FromTensors> Traceable<(A,)> for F {
    type Output = R;

    fn trace(&self, inputs: Tensors) -> Result<Tensors> {
        self(inputs.unpack()?).into_tensors()
    }
}

macro_rules! arities {
    ($(($($type:ident $name:ident),*))*) => {$(
        impl<Closure, $($type: FromTensors,)* R: IntoTensors + FromTensors> Traceable<($($type,)*)> for Closure
        where
            Closure: Fn($($type),*) -> Result<R>,
        {
            type Output = R;

            fn trace(&self, inputs: Tensors) -> Result<Tensors> {
                let ($($name,)*) = inputs.unpack()?;
                self($($name),*).into_tensors()
            }
        }
    )*};
}

arities!(() (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));
