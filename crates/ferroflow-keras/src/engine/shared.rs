//! A handle that remembers its layer's type.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::mixed_precision::AnyPolicy;
use crate::prelude::*;
use crate::regularizers::AnyRegularizer;
use crate::{AnyLayer, Layer};

/// A layer with its name, trainable flag and once-only `build`. Applying it twice, or a clone of it, shares its weights.
///
/// It dereferences to [`AnyLayer`], which has most of the methods.
///
/// ```
/// use ferroflow::keras::{self, layers::*};
///
/// let (left, right) = (keras::Input::new([4]), keras::Input::new([4]));
/// let tower = Dense::new(2).name("tower");
/// let model = keras::Model::new([&left, &right], Add::new().apply([tower.apply(&left)?, tower.apply(&right)?])?)?;
/// assert_eq!(model.count_params(), 4 * 2 + 2);
/// assert_eq!(tower.layer().kernel()?.shape(), [4, 2]);
/// # ferroflow::Result::<()>::Ok(())
/// ```
pub struct Shared<L>(AnyLayer, PhantomData<fn() -> L>);

impl<L: Layer> Shared<L> {
    /// Wraps a layer under Keras's next name for its type.
    pub fn new(layer: L) -> Self {
        Self(layer.into(), PhantomData)
    }

    pub(crate) fn named(layer: L, name: String) -> Self {
        Self(AnyLayer::wrap(Box::new(layer), Some(name)), PhantomData)
    }

    /// Keeps training from changing the weights: Python's `trainable=False`.
    #[must_use]
    pub fn frozen(self) -> Self {
        self.set_trainable(false);
        self
    }

    /// Adds a penalty on the layer's outputs to the loss.
    #[must_use]
    pub fn activity_regularizer(self, regularizer: impl Into<AnyRegularizer>) -> Self {
        self.changed_state().activity_regularizer = Some(regularizer.into());
        self
    }

    /// The dtype of the weights still to be made, to which floating-point inputs are cast.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        self.policy(dtype)
    }

    /// [`dtype`](Self::dtype) for any [policy](crate::mixed_precision), such as `"mixed_float16"`. One that is unknown is
    /// reported when the layer is applied.
    #[must_use]
    pub fn policy(self, policy: impl Into<AnyPolicy>) -> Self {
        let refusal = policy.into().0.and_then(|policy| self.set_policy(policy)).err();
        self.changed_state().refused_policy = refusal;
        self
    }

    /// The layer itself. Let go of it before the layer's first call, which needs it to itself.
    pub fn layer(&self) -> impl Deref<Target = L> {
        self.get().expect("the handle was made for this type")
    }

    /// The layer itself, to be changed. No call can run until you let go of it.
    pub fn layer_mut(&self) -> impl DerefMut<Target = L> {
        self.get_mut().expect("the handle was made for this type")
    }
}

impl AnyLayer {
    /// The same handle with its layer's type.
    ///
    /// # Errors
    /// If the layer is not an `L`.
    pub fn downcast<L: Layer>(&self) -> Result<Shared<L>> {
        let wanted = crate::config::short_type_name::<L>();
        ensure!(self.get::<L>().is_some(), "layer {:?} is a {}, not a {wanted}", self.name(), self.class_name());
        Ok(Shared(self.clone(), PhantomData))
    }
}

impl<L> Deref for Shared<L> {
    type Target = AnyLayer;

    fn deref(&self) -> &AnyLayer {
        &self.0
    }
}

impl<L> Clone for Shared<L> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<L> fmt::Debug for Shared<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Lets a type that dereferences to [`AnyLayer`] be tracked as that layer, and convert into it. After an arrow
/// comes the method that gives its optimizer.
macro_rules! stands_for_layer {
    ($([$($generics:tt)*] $type:ty $(=> $optimizer:ident)?),*) => {$(
        impl<$($generics)*> ::ferroflow::Module for $type {
            fn visit(&self, visitor: &mut dyn FnMut(&str, &dyn ::ferroflow::Module)) {
                <$crate::AnyLayer as ::ferroflow::Module>::visit(self, visitor);
            }

            fn role(&self) -> ::ferroflow::internal::Role<'_> {
                <$crate::AnyLayer as ::ferroflow::Module>::role(self)
            }

            fn deferred(&self) -> Option<&::ferroflow::internal::Deferred> {
                <$crate::AnyLayer as ::ferroflow::Module>::deferred(self)
            }

            $(fn training_state(&self) -> Option<(&str, &dyn ::ferroflow::Module)> {
                Some(("optimizer", self.$optimizer()))
            })?

            fn variables(&self) -> Vec<::ferroflow::Variable> {
                self.weights()
            }
        }

        impl<$($generics)*> From<&$type> for $crate::AnyLayer {
            fn from(layer: &$type) -> Self {
                Self::clone(layer)
            }
        }

        impl<$($generics)*> From<$type> for $crate::AnyLayer {
            fn from(layer: $type) -> Self {
                Self::clone(&layer)
            }
        }
    )*};
}

stands_for_layer!([L] Shared<L>, [] crate::Model => tracked_optimizer, [] crate::Sequential => tracked_optimizer);
