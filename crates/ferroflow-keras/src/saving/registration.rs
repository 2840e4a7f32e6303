//! Telling the loader about users' own classes.

use crate::config::register;
use crate::prelude::*;

macro_rules! registrations {
    ($($function:ident $trait:path, $noun:literal;)*) => {$(
        #[doc = concat!("Lets files that hold ", $noun, " of the class `class_name` load as a `T`: Python's `custom_objects`.")]
        ///
        /// It holds for the whole process, and takes precedence over a built-in class of that name.
        pub fn $function<T: $trait + FromConfig>(class_name: &str) {
            register::<dyn $trait>(class_name, |config| Ok(Box::new(T::from_config(config)?)));
        }
    )*};
}

registrations! {
    register_layer crate::Layer, "a layer";
    register_loss crate::losses::Loss, "a loss";
    register_metric crate::metrics::Metric, "a metric";
    register_optimizer crate::optimizers::UpdateRule, "an optimizer";
    register_schedule crate::optimizers::schedules::Schedule, "a learning-rate schedule";
    register_initializer crate::initializers::Initializer, "an initializer";
    register_regularizer crate::regularizers::Regularizer, "a regularizer";
    register_constraint crate::constraints::Constraint, "a constraint";
}
