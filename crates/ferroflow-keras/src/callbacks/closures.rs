//! Callbacks made of closures.

use std::fmt;

use super::{Callback, Training};
use crate::Logs;
use crate::prelude::*;

/// Sets the learning rate before each epoch, from the epoch's number and the rate so far.
pub struct LearningRateScheduler<'a>(Box<dyn FnMut(usize, f64) -> f64 + 'a>);

impl<'a> LearningRateScheduler<'a> {
    /// Makes one that follows `schedule`.
    pub fn new(schedule: impl FnMut(usize, f64) -> f64 + 'a) -> Self {
        Self(Box::new(schedule))
    }
}

impl Callback for LearningRateScheduler<'_> {
    fn on_epoch_begin(&mut self, epoch: usize, training: &mut Training) -> Result<()> {
        let optimizer = training.model().optimizer()?;
        optimizer.set_learning_rate(self.0(epoch, optimizer.get_learning_rate()?))
    }

    fn on_epoch_end(&mut self, _: usize, logs: &mut Logs, training: &mut Training) -> Result<()> {
        logs.insert("learning_rate", training.model().optimizer()?.get_learning_rate()?);
        Ok(())
    }
}

impl fmt::Debug for LearningRateScheduler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LearningRateScheduler")
    }
}

macro_rules! lambda_callback {
    ($($hook:ident($($argument:ident: $type:ty),*);)*) => {
        /// A callback whose hooks are closures.
        #[derive(Default)]
        #[must_use]
        pub struct LambdaCallback<'a> {
            $($hook: Option<Box<dyn FnMut($($type,)* &mut Training) -> Result<()> + 'a>>,)*
        }

        impl<'a> LambdaCallback<'a> {
            /// Makes one that does nothing.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                #[doc = concat!("Sets [`Callback::", stringify!($hook), "`].")]
                pub fn $hook(mut self, hook: impl FnMut($($type,)* &mut Training) -> Result<()> + 'a) -> Self {
                    self.$hook = Some(Box::new(hook));
                    self
                }
            )*
        }

        impl Callback for LambdaCallback<'_> {
            $(fn $hook(&mut self, $($argument: $type,)* training: &mut Training) -> Result<()> {
                self.$hook.as_mut().map_or(Ok(()), |hook| hook($($argument,)* training))
            })*
        }
    };
}

lambda_callback! {
    on_train_begin();
    on_train_end(logs: &Logs);
    on_epoch_begin(epoch: usize);
    on_epoch_end(epoch: usize, logs: &mut Logs);
    on_train_batch_begin(batch: usize);
    on_train_batch_end(batch: usize, logs: &Logs);
}

impl fmt::Debug for LambdaCallback<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LambdaCallback")
    }
}
