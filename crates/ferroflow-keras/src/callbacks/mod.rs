//! Callbacks: code that `fit` runs between steps and epochs.

mod backup;
mod checkpoint;
mod closures;
mod monitoring;
pub(crate) mod progress;
mod recording;
mod template;

pub use backup::BackupAndRestore;
pub use checkpoint::ModelCheckpoint;
pub use closures::{LambdaCallback, LearningRateScheduler};
pub use monitoring::{EarlyStopping, Mode, ReduceLROnPlateau, TerminateOnNaN};
pub use recording::{CSVLogger, ProgbarLogger, TensorBoard};

#[doc(no_inline)]
pub use crate::History;

use crate::prelude::*;
use crate::{Logs, Model};

/// Declares the hooks, each of which does nothing by default, and passes them on through `&mut`.
macro_rules! hooks {
    ($(#[$doc:meta])* trait Callback; $($(#[$hook_doc:meta])* $hook:ident($($argument:ident: $type:ty),*);)*) => {
        $(#[$doc])*
        pub trait Callback {
            /// Whether a distributed run leaves this to rank 0, as it should whatever prints or writes files.
            fn is_for_chief_only(&self) -> bool {
                false
            }

            $(
                $(#[$hook_doc])*
                fn $hook(&mut self, $($argument: $type,)* training: &mut Training) -> Result<()> {
                    let _ = ($($argument,)* training);
                    Ok(())
                }
            )*
        }

        impl<C: Callback + ?Sized> Callback for &mut C {
            fn is_for_chief_only(&self) -> bool {
                C::is_for_chief_only(self)
            }

            $(fn $hook(&mut self, $($argument: $type,)* training: &mut Training) -> Result<()> {
                C::$hook(self, $($argument,)* training)
            })*
        }
    };
}

hooks! {
    /// Hooks into `fit`, `evaluate` and `predict`. Epochs and batches count from 0, and an error that a hook returns ends the run.
    ///
    /// ```
    /// use ferroflow::keras::callbacks::{Callback, Training};
    /// use ferroflow::keras::{self, Logs, layers::*};
    /// use ferroflow as tf;
    ///
    /// struct StopBelow(f64);
    ///
    /// impl Callback for StopBelow {
    ///     fn on_epoch_end(&mut self, _: usize, logs: &mut Logs, training: &mut Training) -> tf::Result<()> {
    ///         if logs.get("loss")? < self.0 {
    ///             training.stop();
    ///         }
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let mut model = keras::sequential![Dense::new(1)]?;
    /// model.compile("sgd", "mse", ())?;
    /// let zeros = tf::zeros([4, 1], ())?;
    /// let history = model.fit(&zeros, &zeros, keras::Fit::new().epochs(9).callback(StopBelow(0.1)))?;
    /// assert_eq!(history.epochs(), [0]);
    /// # tf::Result::<()>::Ok(())
    /// ```
    trait Callback;
    /// Runs before the first epoch.
    on_train_begin();
    /// Runs after the last epoch, with its logs.
    on_train_end(logs: &Logs);
    /// Runs before each epoch.
    on_epoch_begin(epoch: usize);
    /// Runs after each epoch and its validation. What it adds to the logs goes into the history.
    on_epoch_end(epoch: usize, logs: &mut Logs);
    /// Runs before each step.
    on_train_batch_begin(batch: usize);
    /// Runs after each step, with the epoch's figures so far.
    on_train_batch_end(batch: usize, logs: &Logs);
    /// Runs before each validation or evaluation.
    on_test_begin();
    /// Runs after each step of one, with its figures so far.
    on_test_batch_end(batch: usize, logs: &Logs);
    /// Runs after each validation or evaluation.
    on_test_end(logs: &Logs);
    /// Runs before a prediction.
    on_predict_begin();
    /// Runs after each step of a prediction, with that step's outputs.
    on_predict_batch_end(batch: usize, outputs: &Tensors);
    /// Runs after a prediction.
    on_predict_end();
}

/// Declares a callback that is its own builder, in the notation of `options!`.
macro_rules! builders {
    ($(
        $(#[$doc:meta])*
        $name:ident {
            new($($argument:ident: $argument_type:ty),*)
            options { $($(#[$option_doc:meta])* $option:ident: $type:ty $(as $how:ident)? = $default:expr,)* }
            state { $($field:ident: $field_type:ty,)* }
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        #[must_use]
        #[non_exhaustive]
        pub struct $name {
            $($argument: $argument_type,)*
            $($option: tf::stored!($type $(as $how)?),)*
            $($field: $field_type,)*
        }

        // One pattern serves callbacks with and without arguments.
        #[allow(clippy::new_without_default)]
        impl $name {
            /// Makes one with Keras's defaults for all other options.
            pub fn new($($argument: impl Into<$argument_type>),*) -> Self {
                Self { $($argument: $argument.into(),)* $($option: $default,)* $($field: Default::default(),)* }
            }

            $(setter!($(#[$option_doc])* $option: $type $(as $how)?);)*
        }
    )*};
}

use builders;

/// The run that a callback is part of.
#[derive(Debug)]
pub struct Training<'a> {
    model: &'a Model,
    initial_epoch: usize,
    epochs: usize,
    steps: Option<usize>,
    is_stopped: bool,
    /// Whether the run was stopped during an epoch's steps, rather than at its end.
    is_epoch_cut: bool,
    /// Whether this epoch has no validation, but a later one will.
    is_validation_pending: bool,
}

impl Training<'_> {
    /// The model.
    pub fn model(&self) -> &Model {
        self.model
    }

    /// The number of the epoch that training stops before.
    pub fn epochs(&self) -> usize {
        self.epochs
    }

    /// The steps in an epoch, if that is known.
    pub fn steps(&self) -> Option<usize> {
        self.steps
    }

    /// Ends the training after this step, and the epoch's validation and callbacks. An evaluation or prediction goes on.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether the loss or a trained weight is not finite, or any other weight is NaN.
    fn has_diverged(&self, logs: &Logs) -> Result<bool> {
        if logs.get("loss").is_ok_and(|loss| !loss.is_finite()) {
            return Ok(true);
        }
        for weight in self.model.weights().iter().filter(|weight| weight.dtype().is_floating()) {
            let is_sound =
                if weight.trainable() { math::is_finite(weight) } else { tf::logical_not(math::is_nan(weight)) };
            if !tf::reduce_all(is_sound, ())?.item::<bool>()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(crate) struct Callbacks<'a> {
    list: Vec<Box<dyn Callback + 'a>>,
    training: Training<'a>,
}

impl<'a> Callbacks<'a> {
    pub(crate) fn new(
        model: &'a Model,
        list: Vec<Box<dyn Callback + 'a>>,
        epochs: std::ops::Range<usize>,
        steps: Option<usize>,
    ) -> Self {
        Self {
            list,
            training: Training {
                model,
                initial_epoch: epochs.start,
                epochs: epochs.end,
                steps,
                is_stopped: false,
                is_epoch_cut: false,
                is_validation_pending: false,
            },
        }
    }

    pub(crate) fn each(&mut self, mut hook: impl FnMut(&mut dyn Callback, &mut Training) -> Result<()>) -> Result<()> {
        self.list.iter_mut().try_for_each(|callback| hook(&mut **callback, &mut self.training))
    }

    pub(crate) fn initial_epoch(&self) -> usize {
        self.training.initial_epoch
    }

    /// Notes how an epoch's steps ended.
    pub(crate) fn end_steps(&mut self, is_validation_pending: bool) {
        self.training.is_epoch_cut = self.training.is_stopped;
        self.training.is_validation_pending = is_validation_pending;
    }

    pub(crate) fn stop(&mut self) {
        self.training.stop();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.training.is_stopped
    }
}
