//! The built-in optimizers and their options.

use super::{Optimizer, UpdateRule};
use crate::config::family;

/// Declares a rule's options, and the optimizer that is its builder.
macro_rules! optimizers {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$option_doc:meta])* $option:ident: $type:ty = $default:expr,)* };
    )*) => {
        /// The types of the rules, which users meet only through the optimizers' names.
        // The names are Keras's.
        #[allow(clippy::upper_case_acronyms)]
        pub(super) mod rule {
            use crate::prelude::*;

            $(configurable!($(#[$doc])* $name { new() options { $($(#[$option_doc])* $option: $type = $default,)* } state { dialect: crate::dialect::Dialect, } });)*
        }

        $(
            $(#[$doc])*
            pub type $name = Optimizer<rule::$name>;

            impl $name {
                /// Makes one with Keras's defaults.
                pub fn new() -> Self {
                    Self::from_rule(rule::$name::new())
                }

                $(
                    $(#[$option_doc])*
                    pub fn $option(mut self, $option: $type) -> Self {
                        *self.rule = self.rule.$option($option);
                        self
                    }
                )*
            }

            impl Default for $name {
                fn default() -> Self {
                    Self::new()
                }
            }
        )*

        const _: () = {
            use rule::{$($name),*};

            use super::wrappers::rule::{LossScaleOptimizer, MultiOptimizer};
            family!(UpdateRule "optimizer" in "keras.optimizers": $($name,)* LossScaleOptimizer, MultiOptimizer;);
        };
    };
}

optimizers! {
    /// Gradient descent, perhaps with momentum. Its learning rate is 0.01 by default.
    SGD {
        /// The share of the last step that is kept; 0 by default.
        momentum: f64 = 0.0,
        /// Looks ahead along the momentum.
        nesterov: bool = false,
    };
    /// Divides each gradient by the root of a moving average of its square.
    RMSprop {
        /// The share of the average that each step keeps; 0.9 by default.
        rho: f64 = 0.9,
        /// The share of the last step that is kept; 0 by default.
        momentum: f64 = 0.0,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the gradient's spread instead.
        centered: bool = false,
    };
    /// Follows moving averages of each gradient and its square.
    Adam {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the greatest average square so far.
        amsgrad: bool = false,
    };
    /// [`Adam`] with a weight decay of 0.004 by default.
    AdamW {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// Divides by the greatest average square so far.
        amsgrad: bool = false,
    };
    /// Divides each gradient by the root of the sum of its squares so far.
    Adagrad {
        /// Where that sum starts; 0.1 by default.
        initial_accumulator_value: f64 = 0.1,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// Scales each gradient by the ratio of recent steps to recent gradients.
    Adadelta {
        /// The share of the averages that each step keeps; 0.95 by default.
        rho: f64 = 0.95,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// [`Adam`] with a decaying maximum in place of the average square.
    Adamax {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the maximum; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// [`Adam`] with Nesterov's momentum.
    Nadam {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// Steps by the sign of a moving average of the gradient.
    Lion {
        /// The share of the average in the sign; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The share of the average that each step keeps; 0.99 by default.
        beta_2: f64 = 0.99,
    };
    /// Follow The Regularized Leader, which gives linear models with many features sparse weights.
    Ftrl {
        /// How the rate falls with the sum of the squared gradients; -0.5 by default, and at most 0.
        learning_rate_power: f64 = -0.5,
        /// Where that sum starts; 0.1 by default.
        initial_accumulator_value: f64 = 0.1,
        /// Sets weights to zero; 0 by default.
        l1_regularization_strength: f64 = 0.0,
        /// Steadies the steps; 0 by default.
        l2_regularization_strength: f64 = 0.0,
        /// Pulls the weights towards zero; 0 by default.
        l2_shrinkage_regularization_strength: f64 = 0.0,
        /// Softens the first steps; 0 by default.
        beta: f64 = 0.0,
    };
    /// Averages its own steps in place of following a schedule. Its learning rate is 0.0025 by default.
    ScheduleFreeAdamW {
        /// The share of that average in the weights; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The share of the average square that each step keeps; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-8 by default.
        epsilon: f64 = 1e-8,
        /// The steps in which the rate rises from zero; none by default.
        warmup_steps: usize = 0,
    };
    /// Estimates a matrix's squared gradients from their means by row and by column.
    Adafactor {
        /// Step `t` keeps the share `1 - t^beta_2_decay` of those means; -0.8 by default.
        beta_2_decay: f64 = -0.8,
        /// Is added to each square; 1e-30 by default.
        epsilon_1: f64 = 1e-30,
        /// The least size of a weight that a step is scaled by; 0.001 by default.
        epsilon_2: f64 = 1e-3,
        /// Limits the root mean square of a step before it is scaled; 1 by default.
        clip_threshold: f64 = 1.0,
        /// As in Keras, this changes nothing: the rate of step `t` is at most `1 / sqrt(t)` either way.
        relative_step: bool = true,
    };
    /// [`Adam`] with each weight's step scaled to that weight's norm, for large batches.
    Lamb {
        /// The share of the gradient's average that each step keeps; 0.9 by default.
        beta_1: f64 = 0.9,
        /// The same for the square; 0.999 by default.
        beta_2: f64 = 0.999,
        /// Keeps the division finite; 1e-7 by default.
        epsilon: f64 = 1e-7,
    };
    /// Steps a matrix along its orthogonalised momentum, and any other weight as [`AdamW`] does. Its weight decay is
    /// 0.004 by default.
    Muon {
        /// The share of a matrix's momentum that each step keeps; 0.95 by default.
        momentum: f64 = 0.95,
        /// Looks ahead along the momentum, as by default.
        nesterov: bool = true,
        /// The rounds of the Newton-Schulz iteration that orthogonalises; 5 by default.
        ns_steps: usize = 5,
        /// That iteration's linear coefficient; 3.4445 by default.
        muon_a: f64 = 3.4445,
        /// Its cubic coefficient; -4.775 by default.
        muon_b: f64 = -4.775,
        /// Its quintic coefficient; 2.0315 by default.
        muon_c: f64 = 2.0315,
        /// Scales a matrix's step by this times the root of its longer side; 0.2 by default.
        rms_rate: Option<f64> = Some(0.2),
        /// Leaves to AdamW each weight whose path, such as `head/kernel`, has a match of one of these regular expressions.
        exclude_layers: Vec<String> = Vec::new(),
        /// Leaves to AdamW each weight with `embedding` in its path, as by default.
        exclude_embeddings: bool = true,
        /// AdamW's `beta_1`; 0.9 by default.
        adam_beta_1: f64 = 0.9,
        /// AdamW's `beta_2`; 0.999 by default.
        adam_beta_2: f64 = 0.999,
        /// AdamW's `epsilon`; 1e-7 by default.
        epsilon: f64 = 1e-7,
        /// AdamW's weight decay; 0.004 by default.
        adam_weight_decay: Option<f64> = Some(0.004),
        /// AdamW's learning rate as a multiple of the optimizer's; 1 by default.
        adam_lr_ratio: f64 = 1.0,
    };
}
