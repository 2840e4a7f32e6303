//! The closures that transformations take.

use ferroflow_core::FromTensors;
use ferroflow_core::internal::StageSeeds;

use crate::prelude::*;

/// A closure from an element to a `Result`. It takes the whole element as one parameter, or each of up to six items as
/// a parameter of its own: `|element: Tensors|`, `|image: Tensor, label: Tensor|`, `|row: NDArray|`.
///
/// It runs eagerly on each element, so it may hold any Rust code. `A` is the tuple of its parameters.
pub trait ElementFn<A, R>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call(&self, element: Tensors) -> Result<R>;
}

impl<F: Fn(A) -> Result<R> + Send + Sync + 'static, A: FromTensors, R> ElementFn<(A,), R> for F {
    fn call(&self, element: Tensors) -> Result<R> {
        self(element.unpack()?)
    }
}

macro_rules! arities {
    ($(($($type:ident $name:ident),*))*) => {$(
        impl<Closure, $($type: FromTensors,)* R> ElementFn<($($type,)*), R> for Closure
        where
            Closure: Fn($($type),*) -> Result<R> + Send + Sync + 'static,
        {
            fn call(&self, element: Tensors) -> Result<R> {
                let ($($name,)*) = element.unpack()?;
                self($($name),*)
            }
        }
    )*};
}

arities!((A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e) (A a, B b, C c, D d, E e, F f));

pub(crate) type Function<R> = Arc<dyn Fn(Tensors) -> Result<R> + Send + Sync>;
/// A function that also takes the element's position.
pub(crate) type Numbered<R> = Arc<dyn Fn(u64, Tensors) -> Result<R> + Send + Sync>;

/// For each pass, `function` with random streams that follow from the element's position rather than from the thread,
/// and with that position in its errors.
pub(crate) fn numbered<R: 'static>(stage: &'static str, function: Function<R>) -> impl Fn(&Pass) -> Numbered<R> {
    let seeds = StageSeeds::draw();
    move |pass| {
        let (numbers, function) = (pass.numbers(), function.clone());
        Arc::new(move |position, element| {
            let result = seeds.for_element(numbers, position).lend(|| function(element));
            result.map_err(|error| error.context(format_args!("{stage}, at element {position}")))
        })
    }
}
