//! Telling the loader about users' own classes.

use crate::config::registry::{GLOBAL, Registry};
use crate::layers::Lambda;
use crate::prelude::*;

/// What stands in for the Python code of a file, in one load: Python's `custom_objects`. It takes precedence over what is
/// registered for the process, and over built-in classes.
///
/// ```
/// use ferroflow::keras::{models::model_from_json, saving::CustomObjects};
/// use ferroflow as tf;
///
/// let json = r#"{"class_name": "Sequential", "config": {"layers": [
///     {"class_name": "Lambda", "config": {"name": "double", "batch_input_shape": [null, 1], "function": "..."}}]}}"#;
/// assert!(model_from_json(json).is_err());
///
/// let objects = CustomObjects::new().lambda("double", |x| tf::multiply(x, 2));
/// let model = objects.scope(|| model_from_json(json))?;
/// assert_eq!(model.apply(tf::constant([[4f32]]))?[0].item::<f32>()?, 8.0);
/// # tf::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CustomObjects(Registry);

impl CustomObjects {
    /// None at all.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `body` stand in for the `Lambda` layer of this name. The layer keeps its Python code, unread, and is saved with it.
    pub fn lambda<R: IntoTensors>(
        mut self,
        layer_name: &str,
        body: impl Fn(&Tensors) -> R + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(layer_name, Lambda::new(body));
        self
    }

    /// Runs `body`, in which whatever this thread loads or clones knows these objects: Python's `custom_object_scope`.
    pub fn scope<R>(&self, body: impl FnOnce() -> R) -> R {
        self.0.during(body)
    }
}

macro_rules! registrations {
    ($($function:ident $method:ident $trait:path, $noun:literal;)*) => {$(
        #[doc = concat!("Lets files that hold ", $noun, " of the class `class_name` load as a `T`.")]
        ///
        /// It holds for the whole process, and takes precedence over a built-in class of that name. [`CustomObjects`] does the
        /// same for one load.
        pub fn $function<T: $trait + FromConfig>(class_name: &str) {
            GLOBAL.write().add_class::<dyn $trait>(class_name, |config| Ok(Box::new(T::from_config(config)?)));
        }

        impl CustomObjects {
            #[doc = concat!("Lets ", $noun, " of the class `class_name` load as a `T`.")]
            pub fn $method<T: $trait + FromConfig>(mut self, class_name: &str) -> Self {
                self.0.add_class::<dyn $trait>(class_name, |config| Ok(Box::new(T::from_config(config)?)));
                self
            }
        }
    )*};
}

registrations! {
    register_layer layer crate::Layer, "a layer";
    register_loss loss crate::losses::Loss, "a loss";
    register_metric metric crate::metrics::Metric, "a metric";
    register_optimizer optimizer crate::optimizers::UpdateRule, "an optimizer";
    register_schedule schedule crate::optimizers::schedules::Schedule, "a learning-rate schedule";
    register_initializer initializer crate::initializers::Initializer, "an initializer";
    register_regularizer regularizer crate::regularizers::Regularizer, "a regularizer";
    register_constraint constraint crate::constraints::Constraint, "a constraint";
}
