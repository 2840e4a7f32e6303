//! What all optimizers can be told, and an optimizer's config in both directions.

use serde_json::Value;

use super::schedules::LearningRate;
use super::{AsRule, Optimizer, UpdateRule};
use crate::config::{describe, revive, serialized};
use crate::prelude::*;
use crate::saving::{note_dialect, noted_dialect};

macro_rules! settings {
    ($($name:ident: $type:ty = $default:expr,)*) => {
        #[derive(Clone, PartialEq)]
        pub(super) struct Settings {
            $(pub $name: $type,)*
        }

        impl Settings {
            pub(super) fn new() -> Self {
                Self { $($name: $default,)* }
            }

            fn config(&self) -> Result<Config> {
                Config::from_entries(vec![$((stringify!($name), self.$name.to_json())),*])
            }

            /// Takes the settings out of an optimizer's config.
            fn take(config: &mut Config) -> Result<Self> {
                let settings = Self { $($name: config.get_or(stringify!($name), || $default)?,)* };
                $(config.0.shift_remove(stringify!($name));)*
                Ok(settings)
            }
        }
    };
}

settings! {
    weight_decay: Option<f64> = None,
    clipnorm: Option<f64> = None,
    global_clipnorm: Option<f64> = None,
    clipvalue: Option<f64> = None,
    use_ema: bool = false,
    ema_momentum: f64 = 0.99,
    ema_overwrite_frequency: Option<usize> = None,
    loss_scale_factor: Option<f64> = None,
    gradient_accumulation_steps: Option<usize> = None,
}

impl Settings {
    /// How many batches make one step, if there are several.
    pub(super) fn accumulated_batches(&self) -> Option<usize> {
        self.gradient_accumulation_steps.filter(|&count| count > 1)
    }
}

impl<R: AsRule + ?Sized> Optimizer<R> {
    /// The settings, under Keras's names.
    ///
    /// # Errors
    /// If the rule or schedule cannot be saved.
    pub fn get_config(&self) -> Result<Config> {
        self.common.check(self.rule())?;
        let mut config = Config::new().with("name", self.name())?;
        if self.rule().as_wrapper().is_none() {
            match self.common.learning_rate.schedule() {
                Some(schedule) => config.put("learning_rate", schedule)?,
                None => config.put("learning_rate", &self.get_learning_rate()?)?,
            }
            config.0.extend(self.common.settings.config()?.0);
        } else if let Some(factor) = self.common.settings.loss_scale_factor {
            config.put("loss_scale_factor", &factor)?;
        }
        config.0.extend(self.rule().config()?.0);
        Ok(config)
    }
}

impl ConfigValue for Optimizer {
    fn to_json(&self) -> Result<Value> {
        let mut entry = serialized::<dyn UpdateRule>(&self.rule.class_name(), self.get_config()?);
        note_dialect(&mut entry, self.dialect());
        Ok(entry)
    }

    fn from_json(value: &Value) -> Result<Self> {
        let mut saved = describe(value)?;
        let settings = Settings::take(&mut saved.config)?;
        let rate = saved.config.0.shift_remove("learning_rate");
        let mut optimizer = Self::boxed(revive(&saved)?);
        optimizer.common.dialect = noted_dialect(value)?;
        optimizer.rule.set_dialect(optimizer.common.dialect);
        // Older versions saved a rate for the wrappers too, which nothing reads.
        if let Some(rate) = rate.filter(|_| optimizer.rule.as_wrapper().is_none()) {
            optimizer.common.learning_rate = LearningRate::from_json(&rate)?;
        }
        if value["config"].is_object() {
            optimizer.common.settings = settings;
        }
        Ok(optimizer)
    }
}
